about: The verb "be" with an expletive "there" and a quantified subject.
labels: ud
language: en
targets:
  - existential_there_quantifiers_1
  - quantifiers-existential_there
patterns:
  - - {RIGHT_ID: there, RIGHT_ATTRS: {LOWER: there, DEP: expl}}
    - {LEFT_ID: there, REL_OP: "<", RIGHT_ID: be, RIGHT_ATTRS: {LEMMA: be}}
    - {LEFT_ID: be, REL_OP: ">", RIGHT_ID: subject, RIGHT_ATTRS: {DEP: {IN: [nsubj, "nsubj:pass"]}}}
    - LEFT_ID: subject
      REL_OP: ">"
      RIGHT_ID: quantifier
      RIGHT_ATTRS: {LOWER: {IN: [a, an, "no", some, few, many, all, most, every, each]}}
