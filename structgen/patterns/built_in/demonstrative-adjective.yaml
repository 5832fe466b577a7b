about: A demonstrative determiner whose next word is no noun.
labels: ud
language: en
targets:
  - determiner_noun_agreement_with_adj_2
  - determiner_noun_agreement_with_adj_irregular_1
  - determiner_noun_agreement_with_adj_irregular_2
  - determiner_noun_agreement_with_adjective_1
  - agreement_determiner_noun-across_1_adjective
patterns:
  - - {RIGHT_ID: demonstrative, RIGHT_ATTRS: {POS: DET, LOWER: {IN: [this, that, these, those]}}}
    - {LEFT_ID: demonstrative, REL_OP: ".", RIGHT_ID: next, RIGHT_ATTRS: {POS: {NOT_IN: [NOUN, PROPN]}}}
