about: A ccomp's mark and then a subject pronoun, or a reflexive and then an xcomp or advcl of its head.
labels: ud
language: en
targets:
  - principle_A_case_1
  - principle_A_case_2
  - binding-principle_a
patterns:
  - - {RIGHT_ID: clause, RIGHT_ATTRS: {DEP: ccomp}}
    - {LEFT_ID: clause, REL_OP: ">", RIGHT_ID: mark, RIGHT_ATTRS: {DEP: mark}}
    - LEFT_ID: mark
      REL_OP: "."
      RIGHT_ID: pronoun
      RIGHT_ATTRS: {LOWER: {IN: [i, you, he, she, it, we, they]}, DEP: {IN: [nsubj, "nsubj:pass"]}}
  - - {RIGHT_ID: reflexive, RIGHT_ATTRS: {LOWER: {REGEX: ".sel(f|ves)$"}, POS: PRON}}
    - {LEFT_ID: reflexive, REL_OP: "$++", RIGHT_ID: clause, RIGHT_ATTRS: {DEP: {IN: [xcomp, advcl]}}}
  # "Ben thinks about himself calling" is also analysed with the reflexive inside the clause.
  - - {RIGHT_ID: reflexive, RIGHT_ATTRS: {LOWER: {REGEX: ".sel(f|ves)$"}, POS: PRON, DEP: nsubj}}
    - {LEFT_ID: reflexive, REL_OP: "<++", RIGHT_ID: clause, RIGHT_ATTRS: {DEP: {IN: [xcomp, advcl]}}}
