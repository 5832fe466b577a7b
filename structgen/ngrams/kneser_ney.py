"""Interpolated modified Kneser-Ney smoothing (Chen & Goodman 1998), as KenLM's lmplz estimates it.

The result is that of `lmplz --discount_fallback --vocab_pad SIZE`, so that a token which the text
lacks has a probability too.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from structgen.ngrams.tables import ABSENT, Level, Tables

FALLBACK = (0.5, 1.0, 1.5)
BYTES_PER_NGRAM = 24  # For each word of a text and each order, by benchmarks/ngrams.py.


class Discounts(NamedTuple):
    amounts: tuple[float, ...]  # What is taken from a count of 1, of 2, and of 3 or more.
    are_estimated: bool  # Otherwise the text leaves them undefined, and they are `FALLBACK`.


class _Counted(NamedTuple):
    """The distinct n-grams of one length."""

    keys: np.ndarray  # As in a `Level`.
    counts: np.ndarray
    # For each n-gram that is one shorter, how many different tokens come before it.
    predecessors: np.ndarray


def estimate(
    tokens: np.ndarray, order: int, size: int, end_id: int
) -> tuple[Tables, list[Discounts]]:
    """`tokens` are sentences that each end with `end_id`, or one text that has no such token."""
    levels, discounts, contexts = list[Level](), list[Discounts](), 1
    counted = itertools.chain(_count(tokens, order, size, end_id), [None])
    for ngrams, longer in itertools.pairwise(counted):
        assert ngrams
        counts = ngrams.counts
        if longer:  # Nothing precedes the start of a sentence, so such n-grams keep their counts.
            np.copyto(counts, longer.predecessors, where=longer.predecessors > 0)
        discounts.append(_discounts(counts))
        levels.append(_smoothed(ngrams.keys, counts, discounts[-1], contexts, size))
        contexts = len(counts)
    return Tables(levels), discounts


def _count(tokens: np.ndarray, order: int, size: int, end_id: int) -> Iterator[_Counted]:
    index_type = np.int32 if len(tokens) < np.iinfo(np.int32).max else np.int64
    unigrams = np.bincount(tokens, minlength=size).astype(index_type)
    yield _Counted(np.arange(size), unigrams, np.empty(0))
    if tokens[-1] == end_id:
        tokens = np.insert(tokens, 0, end_id)
    # At each place in the text, the index of the n-gram that ends there.
    ending, distinct = tokens.astype(index_type), size
    for length in range(2, order + 1):
        goes_on = ending[:-1] != ABSENT
        if length > 2:
            goes_on &= tokens[:-1] != end_id
        places = np.arange(1, len(tokens), dtype=index_type)[goes_on]
        counted = _lengthen(ending, tokens, places, size, distinct)
        distinct = len(counted.keys)
        yield counted


def _lengthen(
    ending: np.ndarray, tokens: np.ndarray, places: np.ndarray, size: int, distinct: int
) -> _Counted:
    """Counts the n-grams at `places` that are one longer than those in `ending`, and updates that.

    `np.unique` would do most of this, in twice the memory.
    """
    keys = ending[places - 1].astype(np.int64) * size + tokens[places]
    places = places[keys.argsort()]
    keys.sort()
    is_first = np.ones(len(keys), bool)
    is_first[1:] = keys[1:] != keys[:-1]
    keys = keys[is_first]
    predecessors = np.bincount(ending[places[is_first]], minlength=distinct).astype(ending.dtype)
    indices = np.cumsum(is_first, dtype=ending.dtype) - 1
    ending[:], ending[places] = ABSENT, indices
    return _Counted(keys, np.bincount(indices).astype(ending.dtype), predecessors)


def _discounts(counts: np.ndarray) -> Discounts:
    """Equation 26 of Chen and Goodman. A discount of 0 could leave nothing for unseen tokens."""
    having = {count: int(np.count_nonzero(counts == count)) for count in (1, 2, 3, 4)}
    if having[1] and having[2] and having[3]:
        scale = having[1] / (having[1] + 2 * having[2])
        amounts = tuple(n - (n + 1) * scale * having[n + 1] / having[n] for n in (1, 2, 3))
        if min(amounts) > 0:
            return Discounts(amounts, are_estimated=True)
    return Discounts(FALLBACK, are_estimated=False)


def _smoothed(
    keys: np.ndarray, counts: np.ndarray, discounts: Discounts, contexts: int, size: int
) -> Level:
    context_of = keys // size
    taken = np.array([0, *discounts.amounts], np.float32).take(counts, mode="clip")
    totals = np.bincount(context_of, counts, contexts).astype(np.float32)
    backoffs = np.ones(contexts, np.float32)
    np.divide(np.bincount(context_of, taken, contexts), totals, out=backoffs, where=totals > 0)
    return Level(keys, (counts.astype(np.float32) - taken) / totals[context_of], backoffs)
