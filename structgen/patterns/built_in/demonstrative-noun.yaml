about: A demonstrative as the determiner of a listed noun.
labels: ud
language: en
targets:
  - determiner_noun_agreement_1
  - determiner_noun_agreement_2
  - determiner_noun_agreement_irregular_1
  - determiner_noun_agreement_irregular_2
  - agreement_determiner_noun-between_neighbors
listed: noun
patterns:
  - - {RIGHT_ID: demonstrative, RIGHT_ATTRS: {DEP: det, LOWER: {IN: [this, that, these, those]}}}
    - {LEFT_ID: demonstrative, REL_OP: "<", RIGHT_ID: noun, RIGHT_ATTRS: {POS: NOUN}}
