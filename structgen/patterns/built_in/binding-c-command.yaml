about: A subject with a relative clause, and then a reflexive of the same head.
labels: ud
language: en
targets:
  - principle_A_c_command
patterns:
  - - {RIGHT_ID: reflexive, RIGHT_ATTRS: {LOWER: {REGEX: ".sel(f|ves)$"}, POS: PRON}}
    - {LEFT_ID: reflexive, REL_OP: "$--", RIGHT_ID: subject, RIGHT_ATTRS: {DEP: {IN: [nsubj, "nsubj:pass", "nsubj:outer"]}}}
    - {LEFT_ID: subject, REL_OP: ">", RIGHT_ID: clause, RIGHT_ATTRS: {DEP: "acl:relcl"}}
