about: A passive auxiliary or a passive subject.
labels: ud
targets:
  - passive_1
  - passive_2
  - animate_subject_passive
patterns:
  - - {RIGHT_ID: sign, RIGHT_ATTRS: {DEP: {IN: ["aux:pass", "nsubj:pass", "csubj:pass"]}}}
    - {LEFT_ID: sign, REL_OP: "<", RIGHT_ID: verb, RIGHT_ATTRS: {}}
