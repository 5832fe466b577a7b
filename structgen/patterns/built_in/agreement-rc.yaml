about: A relative clause on a subject, nsubj:outer among them, or on a subject's nmod.
labels: ud
targets:
  - distractor_agreement_relative_clause
  - agreement_subject_verb-across_relative_clause
patterns:
  - - {RIGHT_ID: clause, RIGHT_ATTRS: {DEP: "acl:relcl"}}
    - {LEFT_ID: clause, REL_OP: "<", RIGHT_ID: subject, RIGHT_ATTRS: &subject {DEP: {IN: [nsubj, "nsubj:pass", "nsubj:outer"]}}}
  - - {RIGHT_ID: clause, RIGHT_ATTRS: {DEP: "acl:relcl"}}
    - {LEFT_ID: clause, REL_OP: "<", RIGHT_ID: modifier, RIGHT_ATTRS: {DEP: nmod}}
    - {LEFT_ID: modifier, REL_OP: "<", RIGHT_ID: subject, RIGHT_ATTRS: *subject}
