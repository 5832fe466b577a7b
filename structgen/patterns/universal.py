"""Turns the trees of spaCy's English parsers into those of Universal Dependencies.

One pattern then serves both. The conversion covers the clause and its arguments; names, numbers
and conjunctions keep the parser's heads.
"""

import dataclasses
import functools
import itertools

import numpy as np

from structgen.patterns.labels import PARSER_ONLY_LABELS, has_parser_labels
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
# For trees without lemmas.
_FORMS = {
    "be": ("be", "am", "is", "are", "was", "were", "been", "being", "'m", "'s", "'re"),
    "do": ("do", "does", "did"),
    "have": ("have", "has", "had", "'ve"),
}
# What a copula's predicate can be, from the likeliest.
_PREDICATES = (("attr", "acomp"), ("ccomp", "xcomp"), ("obl",), ("advmod",))


@functools.lru_cache(maxsize=1)  # Several patterns ask for the same batch in turn.
def as_universal(trees: Trees) -> Trees:
    """The same tokens with UD's heads and labels. Trees that have those are left alone."""
    if not has_parser_labels(trees):
        return trees
    conversion = _Conversion(trees)
    conversion.relabel(conversion.labelled("root"), "ROOT")
    conversion.relabel(conversion.labelled("nmod"), "compound")
    conversion.mark_infinitives()
    conversion.part_run_on_questions()
    conversion.raise_subjects_to_objects()
    conversion.demote_prepositions()
    conversion.find_subjects_of_be()
    conversion.demote_stranded_auxiliaries()
    conversion.demote_copulas()
    for label, universal in _RENAMED.items():
        conversion.relabel(conversion.labelled(label), universal)
    # A file that was joined from two may have both kinds of tree.
    is_converted = trees.any(trees.deprel.isin(PARSER_ONLY_LABELS))[trees.sentence]
    head = np.where(is_converted, conversion.head, trees.head)
    codes = np.where(is_converted, conversion.codes, trees.deprel.codes)
    return dataclasses.replace(trees, head=head, deprel=Column(codes, conversion.labels))


class _Conversion:
    """Heads and labels as they are being changed. Sets of tokens are masks."""

    def __init__(self, trees: Trees) -> None:
        self.trees = trees
        self.head = trees.head.copy()
        self.codes = trees.deprel.codes.astype(np.int32)
        self.labels = list(trees.deprel.values)
        self.position = np.arange(len(self.head))
        self.is_in_question = trees.any(trees.form.isin(["?"]))[trees.sentence]

    def labelled(self, *labels: str) -> np.ndarray:
        return Column(self.codes, self.labels).isin(labels)

    def is_form_of(self, *lemmas: str) -> np.ndarray:
        is_form = self.trees.lemma.isin(lemmas)
        if (lacks_lemma := self.trees.lemma.isin([""])).any():
            forms = {form for lemma in lemmas for form in _FORMS[lemma]}
            is_form |= lacks_lemma & self.trees.form.where(lambda form: form.lower() in forms)
        return is_form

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

    def mark_infinitives(self) -> None:
        """In UD, "to" is no auxiliary, and "things to do" has no relative clause."""
        markers = self.labelled("aux") & self.trees.xpos.isin(["TO"])
        self.relabel(markers, "mark")
        self.relabel(self.labelled("relcl") & self.heads_of(markers), "acl")

    def part_run_on_questions(self) -> None:
        """A relative clause is never inverted, so "your car where did it go" has none."""
        is_finite_auxiliary = self.labelled("aux", "auxpass") & self.trees.xpos.isin(_FINITE_TAGS)
        first_verb = self.position.copy()
        auxiliaries = self.first_children(is_finite_auxiliary)
        first_verb[self.head[auxiliaries]] = auxiliaries
        subjects = self.labelled("nsubj", "nsubjpass")
        is_early = self.position < first_verb[self.head]
        is_inverted = self.heads_of(subjects & ~is_early) & ~self.heads_of(subjects & is_early)
        self.relabel(self.labelled("relcl") & is_inverted, "parataxis")

    def raise_subjects_to_objects(self) -> None:
        """In "want him to go" and "make it red", UD has an object and an xcomp."""
        is_finite = self.trees.xpos.isin([*_FINITE_TAGS, ""])  # Without tags, most clauses are.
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

    def find_subjects_of_be(self) -> None:
        """The parser calls some subjects `attr`, as it does a predicate."""
        trees = self.trees
        is_existential = self.heads_of(self.labelled("expl"))
        self.relabel(self.labelled("attr") & is_existential[self.head], "nsubj")

        # In "what is the thing", the question word is the predicate.
        nominals = self.labelled("attr") & trees.upos.isin(["NOUN", "PROPN", "PRON"])
        nominals &= (self.position > self.head) & ~self.labelled("relcl")[self.head]
        asking = self.labelled("nsubj") & trees.xpos.isin(["WP"])
        self.relabel(asking & self.heads_of(nominals)[self.head], "attr")
        lacks_subject = ~self.heads_of(self.labelled("nsubj", "csubj"))
        asks = (self.is_in_question & self.labelled("ROOT")) | self.heads_of(asking)
        self.relabel(self.first_children(nominals & (lacks_subject & asks)[self.head]), "nsubj")

    def find_subjects_of_have_and_do(self) -> np.ndarray:
        """Gives a subject to such a verb that opens a question, and returns those that got one."""
        trees = self.trees
        verbs = self.labelled("ROOT") & self.is_form_of("have", "do") & self.is_in_question
        verbs &= self.position == trees.offsets[trees.sentence]
        verbs &= ~self.heads_of(self.labelled("nsubj"))
        lower = self.labelled("nsubj") & (self.labelled("ccomp") & verbs[self.head])[self.head]
        self.head[lower] = self.head[self.head[lower]]
        subjects = self.first_children(lower | (self.labelled("dobj") & verbs[self.head]))
        self.relabel(subjects, "nsubj")
        return self.heads_of(subjects)

    def demote_stranded_auxiliaries(self) -> None:
        """The parser often takes all of "is the boy who smiles happy" for "is" and a subject.

        The predicate is then somewhere in the subject, and the last word stands for it.
        """
        trees = self.trees
        is_be = self.is_form_of("be")
        is_auxiliary = is_be | self.is_form_of("do", "have") | trees.xpos.isin(["MD"])
        is_complete = self.heads_of(self.labelled("expl", "dobj", *itertools.chain(*_PREDICATES)))
        is_complete &= ~self.find_subjects_of_have_and_do()
        is_inverted = self.heads_of(self.labelled("nsubj") & (self.position > self.head))
        verbs = np.flatnonzero(self.labelled("ROOT") & is_auxiliary & is_inverted & ~is_complete)

        words = np.flatnonzero(~trees.upos.isin(["PUNCT"]))
        last_word = np.full(len(trees.offsets), -1)
        np.maximum.at(last_word, trees.sentence[words], words)
        predicates = last_word[trees.sentence[verbs]]
        is_free = (predicates > verbs) & ~self.labelled("nsubj", "relcl", "ROOT")[predicates]
        verbs, predicates = verbs[is_free], predicates[is_free]
        self.promote(predicates, verbs)
        self.relabel(verbs, "aux")
        self.relabel(verbs[is_be[verbs]], "cop")

    def demote_copulas(self) -> None:
        """A copula depends on its predicate, but "there is" keeps its verb."""
        is_be = self.is_form_of("be") & ~self.labelled("aux", "auxpass", "cop")
        copulas = is_be & ~self.heads_of(self.labelled("expl"))
        for labels in _PREDICATES:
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
