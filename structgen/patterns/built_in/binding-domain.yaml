about: A marked ccomp with a later pronoun as its object or oblique, or a reflexive in a ccomp or xcomp.
labels: ud
language: en
targets:
  - principle_A_domain_1
  - principle_A_domain_2
  - principle_A_domain_3
patterns:
  - - {RIGHT_ID: clause, RIGHT_ATTRS: {DEP: ccomp}}
    - {LEFT_ID: clause, REL_OP: ">", RIGHT_ID: mark, RIGHT_ATTRS: {DEP: mark}}
    - LEFT_ID: mark
      REL_OP: "$++"
      RIGHT_ID: pronoun
      RIGHT_ATTRS: {POS: PRON, DEP: {IN: [obj, obl]}}
  - - {RIGHT_ID: reflexive, RIGHT_ATTRS: {LOWER: {REGEX: ".sel(f|ves)$"}, POS: PRON}}
    - {LEFT_ID: reflexive, REL_OP: "<", RIGHT_ID: clause, RIGHT_ATTRS: {DEP: {IN: [ccomp, xcomp]}}}
