"""Finds the matches of spaCy's DependencyMatcher, in all the sentences of a batch at once.

spaCy tries every combination of tokens in Python. Here each step of a pattern is a join: the
matches so far are paired with the candidates in their sentence, and the related pairs stay.
"""

import dataclasses
import operator
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from structgen.trees import Trees

# Loose patterns on long sentences have very many partial matches, which must not all be in memory.
_MAX_PAIRS = 2**18


def _is_punctuation(form: str) -> bool:
    return all(unicodedata.category(character).startswith("P") for character in form)


def features(feats: str) -> frozenset[str]:
    """As in spaCy, PronType=Int,Rel is two features."""
    parts = (feature.partition("=") for feature in feats.split("|") if feature)
    return frozenset(f"{name}={value}" for name, _, values in parts for value in values.split(","))


# The column that each of spaCy's token attributes is read from, and how.
ATTRIBUTES: dict[str, tuple[str, Callable[[str], Any]]] = {
    "ORTH": ("form", str),
    "TEXT": ("form", str),
    "LOWER": ("form", str.lower),
    "LEMMA": ("lemma", str),
    "POS": ("upos", str),
    "TAG": ("xpos", str),
    "DEP": ("deprel", str),
    "MORPH": ("feats", str),
    "LENGTH": ("form", len),
    "IS_ALPHA": ("form", str.isalpha),
    "IS_ASCII": ("form", str.isascii),
    "IS_DIGIT": ("form", str.isdigit),
    "IS_LOWER": ("form", str.islower),
    "IS_UPPER": ("form", str.isupper),
    "IS_TITLE": ("form", str.istitle),
    "IS_PUNCT": ("form", _is_punctuation),
}
# Each takes a token's value, and then the pattern's.
COMPARISONS: dict[str, Callable[[Any, Any], object]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "IN": lambda value, wanted: value in wanted,
    "NOT_IN": lambda value, unwanted: value not in unwanted,
    "REGEX": lambda value, expression: re.search(expression, value),
    "IS_SUBSET": lambda feats, wanted: features(feats) <= wanted,
    "IS_SUPERSET": lambda feats, wanted: features(feats) >= wanted,
    "INTERSECTS": lambda feats, wanted: features(feats) & wanted,
}

# Takes every token's head, and the left and right tokens of some pairs.
_Relation = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def _is_under(head: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    is_under = np.zeros(len(lower), bool)
    pairs = np.arange(len(lower))
    while (is_climbing := head[lower] != lower).any():
        pairs, lower = pairs[is_climbing], head[lower[is_climbing]]
        is_under[pairs[lower == upper[pairs]]] = True
    return is_under


def _are_siblings(head: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """As in spaCy, the root's children count as its siblings, but it does not count as theirs."""
    return (head[left] == head[right]) & (head[right] != right)


RELATIONS: dict[str, _Relation] = {
    "<": lambda head, left, right: (head[left] == right) & (left != right),
    ">": lambda head, left, right: (head[right] == left) & (left != right),
    "<<": _is_under,
    ">>": lambda head, left, right: _is_under(head, right, left),
    ".": lambda head, left, right: right == left + 1,
    ".*": lambda head, left, right: right > left,
    ";": lambda head, left, right: right == left - 1,
    ";*": lambda head, left, right: right < left,
    "$+": lambda head, left, right: _are_siblings(head, left, right) & (right == left + 1),
    "$-": lambda head, left, right: _are_siblings(head, left, right) & (right == left - 1),
    "$++": lambda head, left, right: _are_siblings(head, left, right) & (right > left),
    "$--": lambda head, left, right: _are_siblings(head, left, right) & (right < left),
    ">+": lambda head, left, right: (head[right] == left) & (right == left + 1),
    ">-": lambda head, left, right: (head[right] == left) & (right == left - 1),
    ">++": lambda head, left, right: (head[right] == left) & (right > left),
    ">--": lambda head, left, right: (head[right] == left) & (right < left),
    "<+": lambda head, left, right: (head[left] == right) & (right == left + 1),
    "<-": lambda head, left, right: (head[left] == right) & (right == left - 1),
    "<++": lambda head, left, right: (head[left] == right) & (right > left),
    "<--": lambda head, left, right: (head[left] == right) & (right < left),
}


@dataclasses.dataclass(frozen=True)
class Condition:
    """One demand on a token, such as DEP IN {nsubj, obj}."""

    attribute: str
    comparison: str
    operand: str | int | frozenset[str | int]
    place: str = dataclasses.field(default="", compare=False)

    def holds(self, trees: Trees) -> np.ndarray:
        column, read = ATTRIBUTES[self.attribute]
        compare = COMPARISONS[self.comparison]
        return getattr(trees, column).where(lambda value: compare(read(value), self.operand))


@dataclasses.dataclass(frozen=True)
class Step:
    """Finds the token `right`, or tests it if an earlier step has. The first has no `left`."""

    right: str
    conditions: tuple[Condition, ...] = ()
    left: str = ""
    relation: str = ""


def find(steps: Sequence[Step], trees: Trees) -> Iterator[np.ndarray]:
    """Tables with a row for each match, and a column of token indices for each named token."""
    names = list(dict.fromkeys(step.right for step in steps))
    fits = {name: np.ones(len(trees.head), bool) for name in names}
    for step in steps:
        for condition in step.conditions:
            fits[step.right] &= condition.holds(trees)

    def follow(matches: np.ndarray, remaining: Sequence[Step]) -> Iterator[np.ndarray]:
        if not remaining or not len(matches):
            yield matches
            return
        step = remaining[0]
        left, right = names.index(step.left), names.index(step.right)
        is_new = right == matches.shape[1]
        for rows in _with_candidates(matches, fits[step.right], trees) if is_new else [matches]:
            is_related = RELATIONS[step.relation](trees.head, rows[:, left], rows[:, right])
            yield from follow(rows[is_related], remaining[1:])

    first_tokens = np.flatnonzero(fits[names[0]])
    return (table for table in follow(first_tokens[:, None], steps[1:]) if len(table))


def _with_candidates(matches: np.ndarray, fits: np.ndarray, trees: Trees) -> Iterator[np.ndarray]:
    """Each match, lengthened by each token of its sentence that fits."""
    candidates = np.flatnonzero(fits)
    bounds = np.searchsorted(candidates, trees.offsets)
    sentences = trees.sentence[matches[:, 0]]
    firsts, counts = bounds[sentences], np.diff(bounds)[sentences]
    rows_at_once = max(1, _MAX_PAIRS // max(1, counts.max()))
    for start in range(0, len(matches), rows_at_once):
        part = slice(start, start + rows_at_once)
        rows = np.repeat(matches[part], counts[part], axis=0)
        shifts = firsts[part] - (np.cumsum(counts[part]) - counts[part])
        chosen = np.arange(len(rows)) + np.repeat(shifts, counts[part])
        yield np.column_stack([rows, candidates[chosen]])
