about: A comparative or superlative at or under an object or oblique.
labels: ud
targets:
  - superlative_quantifiers_1
  - superlative_quantifiers_2
  - quantifiers-superlative
patterns:
  - - {RIGHT_ID: degree, RIGHT_ATTRS: {TAG: &degrees {IN: [JJR, JJS, RBR, RBS]}, DEP: &objects {IN: [obj, iobj, obl]}}}
  - - {RIGHT_ID: degree, RIGHT_ATTRS: {TAG: *degrees}}
    - {LEFT_ID: degree, REL_OP: "<<", RIGHT_ID: object, RIGHT_ATTRS: {DEP: *objects}}
