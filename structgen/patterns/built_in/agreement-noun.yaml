about: A listed noun or name as a subject.
labels: ud
targets:
  - irregular_plural_subject_verb_agreement_1
  - irregular_plural_subject_verb_agreement_2
  - regular_plural_subject_verb_agreement_1
  - regular_plural_subject_verb_agreement_2
  - agreement_subject_verb-in_question_with_aux
  - agreement_subject_verb-in_simple_question
listed: noun
patterns:
  - - {RIGHT_ID: noun, RIGHT_ATTRS: {POS: {IN: [NOUN, PROPN]}, DEP: {IN: [nsubj, "nsubj:pass", "nsubj:outer"]}}}
