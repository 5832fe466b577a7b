about: A subject with a relative clause, after its head's auxiliary or copula, in a question.
labels: ud
patterns:
  - - {RIGHT_ID: clause, RIGHT_ATTRS: {DEP: "acl:relcl"}}
    - {LEFT_ID: clause, REL_OP: "<", RIGHT_ID: subject, RIGHT_ATTRS: {DEP: {IN: [nsubj, "nsubj:pass"]}}}
    - {LEFT_ID: subject, REL_OP: "$--", RIGHT_ID: auxiliary, RIGHT_ATTRS: {DEP: {IN: [aux, "aux:pass", cop]}}}
    - {LEFT_ID: clause, REL_OP: ".*", RIGHT_ID: question_mark, RIGHT_ATTRS: {ORTH: {REGEX: '^\W*\?\W*$'}}}
