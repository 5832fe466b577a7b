"""Choosing the common word that is to stand in for each rare one."""

import functools
import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from structgen.edits.edit import Context
from structgen.edits.words import BARE, word_type
from structgen.tokens.habits import CLITIC
from structgen.trees import Column

_CLITIC = re.compile(rf"{CLITIC}\Z")


class Replacements(NamedTuple):
    """For each tagged word: what replaces `lengths` of its characters, from `offsets` on."""

    words: list[str]
    offsets: np.ndarray
    lengths: np.ndarray  # 0 for a word that stays.


def choose_replacements(
    tagged: Sequence[str], counts: np.ndarray, types: int, context: Context
) -> Replacements:
    """A word's replacement depends on its type and tags, and not on its case or punctuation."""
    names = Column.of([word_type(word.partition("\t")[0]) for word in tagged])
    codes, ranks = _by_rank(tagged, names, counts)
    if (held := ranks.max(initial=-1) + 1) <= types:
        context.notes.append(f"the corpus has only {held:,} types, so no word is replaced.")
    name_of = names.strings()
    # A common word stands in as what it mostly is, so that it is read as that part of speech.
    stand_ins = defaultdict[str, list[str]](list)
    for code in codes[(ranks < types) & (np.diff(ranks, prepend=-1) > 0)].tolist():
        written, _, tags = tagged[code].partition("\t")
        for likeness in _likenesses(name_of[code], tags):
            stand_ins[likeness].append(BARE.findall(written)[0])

    words, offsets, lengths = [""] * len(tagged), [0] * len(tagged), [0] * len(tagged)
    spared = []
    for code in codes[ranks >= types].tolist():
        name, (written, _, tags) = name_of[code], tagged[code].partition("\t")
        old = written if written.isalnum() else BARE.findall(written)[0]
        for likeness in _likenesses(name, tags):
            if alike := stand_ins[likeness]:
                break
        else:
            alike.append(old)
            spared.append(name)
        lot = hashlib.sha256(f"{context.seed} {name} {tags}".encode()).digest()
        new = alike[int.from_bytes(lot[:8]) % len(alike)]
        if word_type(new) != name:
            words[code], offsets[code] = _in_case_of(old, new), written.index(old)
            lengths[code] = len(old)
    if spared:
        context.notes.append(
            f"some parts of speech have no word among the {types:,} commonest, so each keeps its"
            f" own commonest: {', '.join(spared)}."
        )
    return Replacements(words, np.array(offsets), np.array(lengths))


def _by_rank(
    tagged: Sequence[str], names: Column, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The tagged words but for punctuation, from the commonest type on, and their types' ranks.

    Within a type, the commonest use is first. Ties go by the alphabet.
    """
    totals = np.bincount(names.codes, counts)
    codes = np.lexsort(
        (_places(tagged), -counts, _places(names.values)[names.codes], -totals[names.codes])
    )
    codes = codes[names.where(bool)[codes]]
    return codes, np.cumsum(np.diff(names.codes[codes], prepend=-1) != 0) - 1


def _places(strings: Sequence[str]) -> np.ndarray:
    """The place of each in the alphabet."""
    return np.argsort(sorted(range(len(strings)), key=strings.__getitem__))


def _likenesses(name: str, tags: str) -> tuple[str, ...]:
    """What a replacement should share with a word, from the most to the least."""
    clitic = _CLITIC.search(name) if "'" in name else None
    return _described(tags, clitic[0] if clitic else "", takes_an=name[0] in "aeiou")


@functools.lru_cache(maxsize=4096)
def _described(tags: str, clitic: str, *, takes_an: bool) -> tuple[str, ...]:
    upos = tags.partition("\t")[0]
    return f"{tags}\t{clitic}\t{takes_an}", f"{tags}\t{clitic}", f"{upos}\t{clitic}", upos


def _in_case_of(old: str, new: str) -> str:
    if old.islower():
        return new.lower()
    return new[0].upper() + new[1:] if old[0].isupper() else new
