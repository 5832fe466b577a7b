"""Each word's surprisal: as the sum over its tokens, and corrected for where words end."""

import enum
import itertools
import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from structgen.errors import InputError
from structgen.eval.words.regions import count_in_parts, finite
from structgen.inference.language_model import Causal, Expectations, Tokens
from structgen.inference.sentence_rules import space_before_word
from structgen.tokens.vocabulary import Vocabulary


class Flag(enum.StrEnum):
    """Why a word has no surprisal."""

    LOST = "lost_characters"
    UNKNOWN = "unknown_token"
    SHARED = "shared_token"
    NO_TOKEN = "no_token"


class Tokenized(NamedTuple):
    """A text as the model reads it, and how that falls into its words or other parts."""

    text: str
    ids: Tokens  # From the start token.
    edges: np.ndarray  # Part k has ids[edges[k] + 1 : edges[k + 1] + 1].
    flags: list[Flag | None]


class Surprisals(NamedTuple):
    bits: list[float | None]
    word_bits: list[float | None]


def tokenize(
    vocabulary: Vocabulary,
    texts: Sequence[Sequence[str]],
    places: Sequence[str],
    space_first: bool = False,
) -> list[Tokenized]:
    """Each of `texts` is in parts, which spell it when they are joined with nothing between."""
    lead = space_before_word(vocabulary) if space_first else ""
    led = [[lead, *parts] for parts in texts]
    joined = ["".join(parts) for parts in led]
    for text, place in zip(joined, places, strict=True):
        vocabulary.check_words(text, place)
    encoded = zip(led, vocabulary.encode(joined), vocabulary.find_lost(joined), places, strict=True)
    return [_divide(vocabulary, parts, ids, lost, place) for parts, ids, lost, place in encoded]


def _divide(
    vocabulary: Vocabulary, led: Sequence[str], ids: Sequence[int], lost: Sequence[int], place: str
) -> Tokenized:
    lead, first, *others = led
    parts, text = [lead + first, *others], "".join(led)
    if not (ids and text.strip()):
        raise InputError(f"{place}: a sentence has no tokens. Give it some words.")
    spans = vocabulary.token_spans(text)
    starts = [start for start, _ in spans]
    unknown = [at for at, token in zip(starts, ids, strict=True) if token == vocabulary.unknown_id]
    sizes = count_in_parts(starts, parts)
    # A space at a token's end belongs to the next part, and is no reason to doubt either.
    lasts = [start + max(len(text[start:end].rstrip()) - 1, 0) for start, end in spans]
    edges = list(itertools.accumulate(sizes, initial=0))
    ended = itertools.accumulate(count_in_parts(lasts, parts), initial=0)
    is_crossed = [begun > whole for begun, whole in zip(edges, ended, strict=True)]
    faults = {
        Flag.LOST: count_in_parts(lost, parts),
        Flag.UNKNOWN: count_in_parts(unknown, parts),
        Flag.SHARED: list(map(any, itertools.pairwise(is_crossed))),
        Flag.NO_TOKEN: [size == 0 for size in sizes],
    }
    by_part = zip(*faults.values(), strict=True)
    flags = [next(itertools.compress(faults, its), None) for its in by_part]
    return Tokenized(text, (vocabulary.start_id, *ids), np.array(edges), flags)


def surprisals(model: Causal, texts: Sequence[Tokenized], window: int) -> list[Surprisals]:
    expected = model.expectations([text.ids for text in texts], window)
    return [_of_parts(text, expected[text.ids], model.vocabulary.word_openers) for text in texts]


def _of_parts(text: Tokenized, expected: Expectations, openers: Collection[int]) -> Surprisals:
    """P(word) = P(its tokens) * P(a boundary after it) / P(a boundary before it)."""
    nats = np.array(
        [math.fsum(part) for part in np.split(expected.token[1:], text.edges[1:-1])], float
    )
    corrected = nats + np.diff(_boundaries(text.ids, expected, openers)[text.edges])

    def in_bits(values: np.ndarray) -> list[float | None]:
        flagged = zip(values.tolist(), text.flags, strict=True)
        return [None if flag else finite(-value / math.log(2)) for value, flag in flagged]

    return Surprisals(in_bits(nats), in_bits(corrected))


def _boundaries(ids: Tokens, expected: Expectations, openers: Collection[int]) -> np.ndarray:
    """After each token, the log-probability of the kind of boundary that the text has there.

    It is 0 where the tokens mark none, as before a comma, so that parts add up to their word.
    """
    if not openers:
        return np.zeros(len(ids))
    is_marked = [*(token in openers for token in ids[1:]), True]
    boundaries = np.where(is_marked, expected.word_end, 0)
    if not is_marked[0]:
        boundaries[0] = expected.no_opener[0]
    return boundaries
