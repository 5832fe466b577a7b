about: A reflexive that has a subject, as in a cleft.
labels: ud
language: en
targets:
  - principle_A_reconstruction
patterns:
  - - {RIGHT_ID: reflexive, RIGHT_ATTRS: {LOWER: {REGEX: ".sel(f|ves)$"}, POS: PRON}}
    - {LEFT_ID: reflexive, REL_OP: ">", RIGHT_ID: subject, RIGHT_ATTRS: {DEP: {IN: [nsubj, "nsubj:pass", "nsubj:outer"]}}}
