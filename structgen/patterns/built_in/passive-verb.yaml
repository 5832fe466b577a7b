about: A listed participle that is passive or has a copula.
labels: ud
language: en
targets:
  - passive_1
  - passive_2
listed: verb
patterns:
  - - {RIGHT_ID: sign, RIGHT_ATTRS: {DEP: {IN: ["aux:pass", "nsubj:pass", "csubj:pass"]}}}
    - {LEFT_ID: sign, REL_OP: "<", RIGHT_ID: verb, RIGHT_ATTRS: {}}
  - - {RIGHT_ID: copula, RIGHT_ATTRS: {DEP: cop}}
    - {LEFT_ID: copula, REL_OP: "<", RIGHT_ID: verb, RIGHT_ATTRS: {LOWER: {REGEX: "..ed$"}, POS: {IN: [ADJ, VERB]}}}
