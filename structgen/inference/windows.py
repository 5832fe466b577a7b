"""Texts of any length as overlapping windows, for any engine that can score a window."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from structgen.inference.language_model import Expectations, Tokens
from structgen.tokens.vocabulary import Vocabulary


class Window(NamedTuple):
    inputs: Tokens
    targets: Tokens
    overlap: int  # Its first positions, which an earlier window has scored.


def windows(ids: Tokens, size: int, prefix: Tokens = ()) -> Iterator[Window]:
    """Each starts half a window after the last, with `prefix` in place of its first tokens.

    They are laid from the start of the text, so that no score depends on what follows.
    """
    stride, targets = size // 2, (*ids[1:], ids[0])  # The last target is never looked at.
    overlap, prefix = size - stride, prefix[:stride]
    yield Window(ids[:size], targets[:size], 0)
    for start in range(stride, len(ids) - overlap, stride):
        end = start + size
        yield Window(prefix + ids[start + len(prefix) : end], targets[start:end], overlap)


def token_classes(rows: int, vocabulary: Vocabulary) -> np.ndarray:
    """(2, rows): the tokens before which a word has ended, and those that open none."""
    is_opener = np.isin(tokens := np.arange(rows), list(vocabulary.word_openers))
    return np.stack([is_opener | (tokens == vocabulary.eos_id), ~is_opener])


def in_windows(
    score: Callable[[Sequence[Window]], Iterable[tuple[Window, np.ndarray]]],
    texts: Collection[Tokens],
    window: int,
    prefix: Tokens,
) -> dict[Tokens, Expectations]:
    """`score` gives each window (positions, 3) scores: of the target, and of `token_classes`."""
    of_text = {ids: list(windows(ids, window, prefix)) for ids in sorted(set(texts))}
    scores = dict(score(list(itertools.chain(*of_text.values()))))
    expected = {}
    for ids, parts in of_text.items():
        joined = np.concatenate([scores[part][part.overlap :] for part in parts], dtype=float)
        of_next, word_end, no_opener = joined.T
        expected[ids] = Expectations(np.append(0, of_next[:-1]), word_end, no_opener)
    # Rounding varies with a row's place in a batch, and must not part texts that begin alike.
    for earlier, later in itertools.pairwise(expected):
        shared = _shared_length(earlier, later)
        for source, copy in zip(expected[earlier], expected[later], strict=True):
            copy[:shared] = source[:shared]
    return expected


def _shared_length(one: Tokens, other: Tokens) -> int:
    differences = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))
