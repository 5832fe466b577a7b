"""The labels and tags that trees can have, against which a pattern's are checked.

A small corpus lacks many labels by chance. Trees therefore count as having every name of the
standard that they follow, beside those that they use.
"""

import difflib
from collections.abc import Iterable, Set

import numpy as np

from structgen.errors import InputError
from structgen.patterns.matching import ATTRIBUTES, Condition
from structgen.trees import Column, Trees


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_UD_LABELS = _names(
    """acl advcl advmod amod appos aux case cc ccomp clf compound conj cop csubj dep det discourse
    dislocated expl fixed flat goeswith iobj list mark nmod nsubj nummod obj obl orphan parataxis
    punct reparandum root vocative xcomp acl:relcl aux:pass cc:preconj compound:prt csubj:pass
    det:predet nmod:poss nsubj:outer nsubj:pass obl:agent"""
)
_PARSER_LABELS = _names(
    """ROOT acl acomp advcl advmod agent amod appos attr aux auxpass case cc ccomp compound conj
    csubj csubjpass dative dep det dobj expl intj mark meta neg nmod npadvmod nsubj nsubjpass nummod
    oprd parataxis pcomp pobj poss preconj predet prep prt punct quantmod relcl xcomp"""
)
_UD_TAGS = _names("ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X")
_PENN_TAGS = _names(
    """CC CD DT EX FW IN JJ JJR JJS LS MD NN NNP NNPS NNS PDT POS PRP PRP$ RB RBR RBS RP SYM TO UH
    VB VBD VBG VBN VBP VBZ WDT WP WP$ WRB . , : `` '' $ -LRB- -RRB- HYPH"""
)
# Labels of the same job whose spelling would not lead from one to the other.
_COUNTERPARTS = {"prep": "case", "pobj": "obl", "attr": "cop", "dative": "iobj", "neg": "advmod"}
_NOUNS = {"DEP": "label", "POS": "part of speech", "TAG": "tag", "MORPH": "feature"}


def has_parser_labels(trees: Trees) -> bool:
    """Whether the labels are those of spaCy's English parsers, which CoNLL-U may hold too."""
    return bool(trees.deprel.isin(["ROOT", "pobj", "relcl"]).any())


class Inventory:
    """The names that a stream of trees has shown so far."""

    def __init__(self) -> None:
        self._used: dict[str, set[str]] = {name: set() for name in (*_NOUNS, "LEMMA")}
        self._label_standards: set[frozenset[str]] = set()

    def add(self, trees: Trees) -> None:
        for attribute, used in self._used.items():
            if attribute != "LEMMA" or not used:  # It matters only whether there are lemmas.
                values = _used_values(getattr(trees, ATTRIBUTES[attribute][0]))
                used.update(_parts(values) if attribute == "MORPH" else values)
                used.discard("")
        if len(trees.head):
            self._label_standards.add(_PARSER_LABELS if has_parser_labels(trees) else _UD_LABELS)

    def check(self, conditions: Iterable[Condition], *, is_whole: bool) -> None:
        """Refuses a name that the trees lack; until they are whole, only one that they must."""
        if not self._label_standards:
            return
        for condition in conditions:
            attribute = condition.attribute
            if is_whole and attribute in self._used and not self._used[attribute]:
                raise InputError(
                    f"{condition.place}: these trees have no {attribute} at all. Use a pattern that"
                    " does without it."
                )
            if attribute in _NOUNS and condition.comparison != "REGEX":
                known = self._known(attribute)
                for name in sorted(_named(condition) - known):
                    if is_whole or self._is_impossible(attribute, name):
                        raise _lacking(condition, name, known)

    def _known(self, attribute: str) -> set[str]:
        used = self._used[attribute]
        if attribute == "DEP":
            return used.union(*self._label_standards)
        standard = {"POS": _UD_TAGS, "TAG": _PENN_TAGS}.get(attribute, frozenset())
        return used | standard if len(used & standard) > len(used - standard) else used

    def _is_impossible(self, attribute: str, name: str) -> bool:
        """A treebank is free to have its own tags, features and subtypes of UD's labels."""
        if attribute == "DEP" and _UD_LABELS in self._label_standards:
            return name.partition(":")[0] not in _UD_LABELS
        if attribute == "DEP":
            return True
        return attribute == "POS" and name not in _UD_TAGS


def _used_values(column: Column) -> list[str]:
    return [column.values[code] for code in np.flatnonzero(np.bincount(column.codes))]


def _parts(features: Iterable[str]) -> set[str]:
    return {part for joined in features for part in joined.split("|")}


def _named(condition: Condition) -> set[str]:
    operand = condition.operand
    names = set(map(str, operand if isinstance(operand, frozenset) else [operand]))
    return (_parts(names) if condition.attribute == "MORPH" else names) - {""}


def _lacking(condition: Condition, name: str, known: Set[str]) -> InputError:
    nearest = _nearest(name, known)
    remedy = f"Did you mean {nearest!r}?" if nearest else f"They have: {' '.join(sorted(known))}."
    if condition.attribute == "DEP" and name in _UD_LABELS:
        remedy += " To use UD's labels on any trees, give the file the key `labels: ud`."
    noun = _NOUNS[condition.attribute]
    return InputError(f"{condition.place}: these trees have no {noun} {name!r}. {remedy}")


def _nearest(name: str, known: Set[str]) -> str | None:
    by_lower_case = {other.lower(): other for other in sorted(known)}
    counterparts = _COUNTERPARTS | {ud: label for label, ud in _COUNTERPARTS.items()}
    guesses = [
        counterparts.get(name),
        name.partition(":")[2],
        *(other for other in by_lower_case if other.endswith(f":{name}")),
        *difflib.get_close_matches(name.lower(), by_lower_case),
    ]
    return next((by_lower_case[guess] for guess in guesses if guess in by_lower_case), None)
