"""The labels and tags that trees can have, against which a pattern's are checked.

A small corpus lacks many labels by chance. Trees therefore count as having every name of the
standard that they follow, beside those that they use.
"""

import difflib
import re
from collections import Counter
from collections.abc import Iterable, Set

import numpy as np

from structgen.errors import InputError
from structgen.patterns.matching import ATTRIBUTES, Condition, features
from structgen.trees import Column, Trees, english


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
PARSER_ONLY_LABELS = _PARSER_LABELS - _UD_LABELS
# UD's first version had some of the parser's labels, but none of these.
_NEVER_IN_UD = _names("pobj relcl attr acomp")
# Labels of the same job whose spelling would not lead from one to the other.
_COUNTERPARTS = {"prep": "case", "pobj": "obl", "attr": "cop", "dative": "iobj", "neg": "advmod"}
# With a greater share, trees follow another standard, such as UD's first version.
_MAX_ODD_LABELS = 0.01
_FEW_TOKENS = 5000
# A subtype with a smaller share of its label's tokens is a slip of the annotators.
_STRAY_SHARE = 0.02
_NOUNS = {"DEP": "label", "POS": "part of speech", "TAG": "tag", "MORPH": "feature"}


def has_parser_labels(trees: Trees) -> bool:
    """Whether the labels are those of spaCy's English parsers, which CoNLL-U may hold too.

    Its parsers of most other languages have UD's labels, but write ROOT as these do.
    """
    used = set(_used_values(trees.deprel))
    is_universal = not used.isdisjoint(_UD_LABELS - _PARSER_LABELS)
    return not used.isdisjoint(_NEVER_IN_UD) or ("ROOT" in used and not is_universal)


class Inventory:
    """The names that a stream of trees with one kind of labels has shown so far."""

    def __init__(self, of_parser: bool, relies_on_ud: bool) -> None:
        self._of_parser, self._relies_on_ud = of_parser, relies_on_ud
        self._used: dict[str, set[str]] = {name: set() for name in (*_NOUNS, "LEMMA")}
        self._labels = _PARSER_LABELS if of_parser else _UD_LABELS
        self._label_counts = Counter[str]()
        self._first_words: list[str] = []

    @property
    def is_foreign(self) -> bool:
        """Whether the trees are surely of another language than English."""
        return (
            len(self._first_words) == _FEW_TOKENS
            and not _follows(self._used["TAG"], _PENN_TAGS)
            and english.is_surely_not_english(" ".join(self._first_words))
        )

    def add(self, trees: Trees) -> None:
        for attribute, used in self._used.items():
            if attribute != "LEMMA" or not used:  # It matters only whether there are lemmas.
                values = _used_values(getattr(trees, ATTRIBUTES[attribute][0]))
                used.update(_parts(values) if attribute == "MORPH" else values)
                used.discard("")
        counts = np.bincount(trees.deprel.codes).tolist()
        self._label_counts += Counter(dict(zip(trees.deprel.values, counts, strict=False)))
        self._first_words += trees.form.take(slice(_FEW_TOKENS - len(self._first_words))).strings()

    def check(self, conditions: Iterable[Condition], *, is_whole: bool) -> None:
        """Refuses a name that the trees lack; until they are whole, only one that they must."""
        for condition in conditions:
            attribute = condition.attribute
            if is_whole and attribute in self._used and not self._used[attribute]:
                raise InputError(
                    f"{condition.place}: these trees have no {attribute} at all. Use a pattern that"
                    " does without it."
                )
            if attribute not in _NOUNS:
                continue
            if condition.comparison != "REGEX":
                self._check_names(condition, is_whole)
            elif is_whole:
                self._check_expression(condition)

    def _check_names(self, condition: Condition, is_whole: bool) -> None:
        named = _named(condition)
        known = self._known(condition.attribute, named)
        for name in sorted(named - known):
            # A list may have both kinds' labels for one thing, as relcl and acl:relcl.
            is_twin = name in _UD_LABELS | _PARSER_LABELS and _nearest(name, known) in named
            if not is_twin and (is_whole or self._is_impossible(condition.attribute, name)):
                raise _lacking(condition, name, known)

    def _check_expression(self, condition: Condition) -> None:
        attribute, expression = condition.attribute, str(condition.operand)
        known = self._known(attribute, set())
        # An expression for features may span several of them.
        if attribute != "MORPH" and not any(re.search(expression, name) for name in known):
            raise InputError(
                f"{condition.place}: these trees have no {_NOUNS[attribute]} that {expression!r}"
                f" matches. They have: {' '.join(sorted(known))}."
            )

    def _known(self, attribute: str, named: Set[str]) -> set[str]:
        used = self._used[attribute]
        if attribute != "DEP":
            standard = {"POS": _UD_TAGS, "TAG": _PENN_TAGS}.get(attribute, frozenset())
            return used | standard if _follows(used, standard) else used
        counts = self._label_counts
        odd_labels = sum(count for label, count in counts.items() if not self._allows(label))
        if odd_labels > _MAX_ODD_LABELS * counts.total():
            return used
        # The subtypes are English's. Other languages may label a relative clause plain `acl`.
        if self.is_foreign:
            regular = {label for label in used if not self._is_stray(label)}
            if regular.isdisjoint(named):
                return regular | {label for label in self._labels if ":" not in label}
        return used | self._labels

    def _is_stray(self, label: str) -> bool:
        counts = self._label_counts
        return self._relies_on_ud and counts[label] < _STRAY_SHARE * counts[label.partition(":")[0]]

    def _allows(self, label: str) -> bool:
        """A treebank is free to have its own subtypes of UD's labels."""
        return (label if self._of_parser else label.lower().partition(":")[0]) in self._labels

    def _is_impossible(self, attribute: str, name: str) -> bool:
        if attribute == "DEP":
            return not self._allows(name)
        return attribute == "POS" and name not in _UD_TAGS


def _follows(used: Set[str], standard: Set[str]) -> bool:
    return len(used & standard) > len(used - standard)


def _used_values(column: Column) -> list[str]:
    return [column.values[code] for code in np.flatnonzero(np.bincount(column.codes)).tolist()]


def _parts(joined: Iterable[str]) -> set[str]:
    return set[str]().union(*map(features, joined))


def _named(condition: Condition) -> set[str]:
    operand = condition.operand
    names = set(map(str, operand if isinstance(operand, frozenset) else [operand]))
    return (_parts(names) if condition.attribute == "MORPH" else names) - {""}


def _lacking(condition: Condition, name: str, known: Set[str]) -> InputError:
    nearest = _nearest(name, known)
    remedy = f"Did you mean {nearest!r}?" if nearest else f"They have: {' '.join(sorted(known))}."
    if name in _UD_LABELS and known >= _PARSER_LABELS:
        remedy += " To use UD's labels on the parser's trees, give the file the key `labels: ud`."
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
        name.partition(":")[0],
    ]
    return next((by_lower_case[guess] for guess in guesses if guess in by_lower_case), None)
