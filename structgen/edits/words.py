"""Words apart from their case and punctuation, and how many of each kind a corpus holds."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import numpy as np

from structgen.corpora.statistics import CorpusCounter, TypeCounter
from structgen.edits.account import Contents
from structgen.trees import Batch, Column

# Accents, and the vowel signs of scripts such as Devanagari, are no letters to `re`.
_MARKS = "".join(filter(lambda c: unicodedata.category(c)[0] == "M", map(chr, range(0x3100))))
# From the first letter or digit to the last, with any marks that follow it.
BARE = re.compile(rf"[^\W_](?:\S*[^\W_])?[{_MARKS}]*")


def word_type(word: str) -> str:
    """`Dog,` is of the type `dog`. Punctuation that stands alone has none."""
    if word.isalnum():
        return word.lower()
    bare = BARE.search(word)
    return bare[0].lower().replace("\u2019", "'") if bare else ""


def words_in(batch: Batch) -> Column:
    """What stands between spaces, in all the sentences end to end."""
    # Arrow makes a Python string only of each distinct word, which is three times as fast.
    from pyarrow import array, compute, string

    pieces = compute.utf8_split_whitespace(array(batch.texts, string())).flatten()
    return Column.of_arrow(pieces.filter(compute.not_equal(pieces, "")))


def lengths_of(batch: Batch) -> np.ndarray:
    """Each sentence's number of words, of which punctuation is none."""
    return _by_sentence(batch, words_in(batch).where(BARE.search))


def _by_sentence(batch: Batch, is_word: np.ndarray) -> np.ndarray:
    so_far = np.concatenate([[0], np.cumsum(is_word)])
    return np.diff(so_far[np.cumsum(batch.words)], prepend=0)


class ContentsCounter:
    """`as_written` counts the same words with their case and punctuation."""

    def __init__(self) -> None:
        self.as_written, self._lengths, self._types = CorpusCounter(), Counter[int](), TypeCounter()

    def add(self, batch: Batch) -> None:
        words = words_in(batch)
        counts = dict(zip(words.values, np.bincount(words.codes).tolist(), strict=True))
        self.as_written.add_counts(counts, batch)
        types = Column(words.codes, list(map(word_type, words.values)))
        self._lengths.update(_by_sentence(batch, types.where(bool)).tolist())
        self._types.add(filter(None, types.values))

    def contents(self) -> Contents:
        lengths, sentences = dict(sorted(self._lengths.items())), self._lengths.total()
        words, bare = self.as_written.words, sum(size * count for size, count in lengths.items())
        return Contents(sentences, words, bare, self._types.count, bare / sentences, lengths)


def contents_of(batches: Iterable[Batch]) -> Contents:
    counter = ContentsCounter()
    for batch in batches:
        counter.add(batch)
    return counter.contents()
