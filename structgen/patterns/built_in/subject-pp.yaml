about: A subject with an nmod that stands between it and its head.
labels: ud
targets:
  - distractor_agreement_relational_noun
  - agreement_subject_verb-across_prepositional_phrase
patterns:
  - - {RIGHT_ID: subject, RIGHT_ATTRS: {DEP: {IN: [nsubj, "nsubj:pass"]}}}
    - {LEFT_ID: subject, REL_OP: ">++", RIGHT_ID: modifier, RIGHT_ATTRS: {DEP: nmod}}
    - {LEFT_ID: subject, REL_OP: "<", RIGHT_ID: head, RIGHT_ATTRS: {}}
    - {LEFT_ID: modifier, REL_OP: ".*", RIGHT_ID: head}
  - - {RIGHT_ID: subject, RIGHT_ATTRS: {DEP: {IN: [nsubj, "nsubj:pass"]}}}
    - {LEFT_ID: subject, REL_OP: ">--", RIGHT_ID: modifier, RIGHT_ATTRS: {DEP: nmod}}
    - {LEFT_ID: subject, REL_OP: "<", RIGHT_ID: head, RIGHT_ATTRS: {}}
    - {LEFT_ID: modifier, REL_OP: ";*", RIGHT_ID: head}
