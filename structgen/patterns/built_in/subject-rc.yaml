about: A subject with a relative clause.
labels: ud
targets:
  - distractor_agreement_relative_clause
  - agreement_subject_verb-across_relative_clause
patterns:
  - - {RIGHT_ID: clause, RIGHT_ATTRS: {DEP: "acl:relcl"}}
    - {LEFT_ID: clause, REL_OP: "<", RIGHT_ID: subject, RIGHT_ATTRS: {DEP: {IN: [nsubj, "nsubj:pass"]}}}
