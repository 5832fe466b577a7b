"""Turns the trees of spaCy's English parsers into those of Universal Dependencies.

One pattern then serves both. The conversion covers the clause and its arguments; names, numbers
and conjunctions keep the parser's heads.
"""

import dataclasses
import functools

import numpy as np

from structgen.patterns.labels import has_parser_labels
from structgen.trees import Column, Trees

# What remains to be done once the heads have moved.
_RENAMED = {
    "ROOT": "root",
    "acomp": "xcomp",
    "agent": "obl:agent",
    "attr": "xcomp",
    "auxpass": "aux:pass",
    "csubjpass": "csubj:pass",
    "dative": "iobj",
    "dobj": "obj",
    "intj": "discourse",
    "meta": "dep",
    "neg": "advmod",
    "npadvmod": "obl:unmarked",
    "nsubjpass": "nsubj:pass",
    "oprd": "xcomp",
    "pcomp": "advcl",
    "pobj": "obl",
    "poss": "nmod:poss",
    "preconj": "cc:preconj",
    "predet": "det:predet",
    "prep": "obl",
    "prt": "compound:prt",
    "quantmod": "advmod",
    "relcl": "acl:relcl",
}
_NOMINAL_TAGS = ("NOUN", "PROPN", "PRON", "NUM", "DET", "SYM")
_NOMINAL_LABELS = ("nsubj", "nsubjpass", "dobj", "pobj", "attr")
_FINITE_TAGS = ("VBD", "VBP", "VBZ", "MD")


@functools.lru_cache(maxsize=1)  # Several patterns ask for the same batch in turn.
def as_universal(trees: Trees) -> Trees:
    """The same tokens with UD's heads and labels. Trees that have those are left alone."""
    if not has_parser_labels(trees):
        return trees
    conversion = _Conversion(trees)
    conversion.relabel(conversion.labelled("nmod"), "compound")
    conversion.relabel(conversion.labelled("aux") & trees.xpos.isin(["TO"]), "mark")
    conversion.raise_subjects_to_objects()
    conversion.demote_prepositions()
    conversion.demote_copulas()
    for label, universal in _RENAMED.items():
        conversion.relabel(conversion.labelled(label), universal)
    labels = Column(conversion.codes, conversion.labels)
    return dataclasses.replace(trees, head=conversion.head, deprel=labels)


class _Conversion:
    """Heads and labels as they are being changed. Sets of tokens are masks."""

    def __init__(self, trees: Trees) -> None:
        self.trees = trees
        self.head = trees.head.copy()
        self.codes = trees.deprel.codes.astype(np.int32)
        self.labels = list(trees.deprel.values)
        self.position = np.arange(len(self.head))

    def labelled(self, *labels: str) -> np.ndarray:
        return Column(self.codes, self.labels).isin(labels)

    def relabel(self, tokens: np.ndarray, label: str) -> None:
        if label not in self.labels:
            self.labels.append(label)
        self.codes[tokens] = self.labels.index(label)

    def heads_of(self, tokens: np.ndarray) -> np.ndarray:
        return np.bincount(self.head[tokens], minlength=len(self.head)) > 0

    def first_children(self, tokens: np.ndarray) -> np.ndarray:
        """The indices of those tokens that have no earlier sibling among them."""
        children = np.flatnonzero(tokens & (self.head != self.position))
        return children[np.unique(self.head[children], return_index=True)[1]]

    def promote(self, lower: np.ndarray, upper: np.ndarray) -> None:
        """Each index in `lower` takes the head, label and children of its like in `upper`."""
        successor = self.position.copy()
        successor[upper] = lower
        self.head[lower], self.codes[lower] = self.head[upper], self.codes[upper]
        self.head = successor[self.head]
        self.head[upper] = lower

    def raise_subjects_to_objects(self) -> None:
        """In "want him to go" and "make it red", UD has an object and an xcomp."""
        is_finite = self.trees.xpos.isin(_FINITE_TAGS)
        has_tense = is_finite | self.heads_of(is_finite & self.labelled("aux", "auxpass"))
        is_marked = self.heads_of(self.labelled("mark") & ~self.trees.xpos.isin(["TO"]))
        clauses = self.labelled("ccomp") & ~has_tense & ~is_marked & (self.position > self.head)
        subjects = self.labelled("nsubj", "nsubjpass") & clauses[self.head]
        self.head[subjects] = self.head[self.head[subjects]]
        self.relabel(subjects, "dobj")
        self.relabel(clauses, "xcomp")

    def demote_prepositions(self) -> None:
        """A preposition depends on its object, and the object on what the phrase modifies."""
        prepositions = self.labelled("prep", "agent", "dative")
        # The second word of "out of" or "because of" hands its object to the first.
        lacks_object = prepositions & ~self.heads_of(self.labelled("pobj"))
        is_adposition = self.trees.upos.isin(["ADP"])
        seconds = self.labelled("prep", "pcomp") & is_adposition & lacks_object[self.head]
        self.head = np.where(seconds[self.head], self.head[self.head], self.head)
        self.relabel(seconds, "case")
        prepositions &= ~seconds

        is_nominal = self.trees.upos.isin(_NOMINAL_TAGS) | self.labelled(*_NOMINAL_LABELS)
        objects = self.first_children(self.labelled("pobj", "pcomp") & prepositions[self.head])
        markers = self.head[objects]
        is_clause = self.labelled("pcomp")[objects]
        modifies_noun = is_nominal[self.head[markers]]
        is_agent = self.labelled("agent")[markers]
        self.promote(objects, markers)
        self.relabel(objects[~is_agent], "obl")
        self.relabel(objects[modifies_noun], "nmod")
        self.relabel(objects[is_clause], "advcl")
        self.relabel(objects[is_clause & modifies_noun], "acl")
        self.relabel(markers, "case")
        self.relabel(markers[is_clause], "mark")

    def demote_copulas(self) -> None:
        """A copula depends on its predicate, but "there is" keeps its verb, and has a subject."""
        is_be = self.trees.lemma.isin(["be"]) & ~self.labelled("aux", "auxpass")
        is_existential = self.heads_of(self.labelled("expl"))
        self.relabel(self.labelled("attr") & is_existential[self.head], "nsubj")
        copulas = is_be & ~is_existential

        # In "what is the thing", the question word is the predicate.
        nominals = self.labelled("attr") & self.trees.upos.isin(["NOUN", "PROPN", "PRON"])
        asking = (
            self.labelled("nsubj")
            & self.trees.xpos.isin(["WP"])
            & self.heads_of(nominals)[self.head]
        )
        asking &= (copulas & ~self.labelled("relcl"))[self.head]
        self.relabel(nominals & self.heads_of(asking)[self.head], "nsubj")
        self.relabel(asking, "attr")

        for labels in (["attr", "acomp"], ["ccomp", "xcomp"], ["obl"], ["advmod"]):
            candidates = self.labelled(*labels) & copulas[self.head] & ~is_be
            if "ccomp" in labels:  # As in "the trouble is that he left".
                candidates &= self.position > self.head
                outer = self.labelled("nsubj") & self.heads_of(candidates)[self.head]
                self.relabel(outer & (self.position < self.head), "nsubj:outer")
            predicates = self.first_children(candidates)
            verbs = self.head[predicates]
            self.promote(predicates, verbs)
            self.relabel(verbs, "cop")
            copulas[verbs] = False

        # The parser hides the predicate of "is the boy who smiles happy" in the relative clause.
        words = np.flatnonzero(~self.trees.upos.isin(["PUNCT"]))
        last_words = words[np.diff(self.trees.sentence[words], append=-1) != 0]
        subjects = self.labelled("nsubj") & (self.position > self.head)
        verbs = np.flatnonzero(copulas & self.labelled("ROOT") & self.heads_of(subjects))
        last_word = np.full(len(self.trees.offsets), -1)
        last_word[self.trees.sentence[last_words]] = last_words
        predicates = last_word[self.trees.sentence[verbs]]
        is_free = (predicates > verbs) & ~self.labelled("nsubj", "relcl", "ROOT")[predicates]
        self.promote(predicates[is_free], verbs[is_free])
        self.relabel(verbs[is_free], "cop")
