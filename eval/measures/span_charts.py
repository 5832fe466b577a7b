"""How much each span of a sentence keeps of its representation when it is read by itself.

Masking all but a span gives the same states as running the span alone at its own positions, which
costs less. A decoder's spans that start at one word are all read in one pass, since none of them
sees what follows it. Layers below the threshold read each sentence once.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from structgen.inference.language_model import Causal, Piece, Piecewise


class WordTokens(NamedTuple):
    """A sentence. The tokens before its first word and after its last are part of every span."""

    ids: np.ndarray
    bounds: list[int]  # Where each word starts, and then where the last one ends.

    def columns(self, first: int, stop: int) -> np.ndarray:
        """The tokens that are read with the words from `first` up to `stop`."""
        at = self.bounds
        return np.r_[: at[0], at[first] : at[stop], at[-1] : len(self.ids)]


def charts(
    model: Piecewise, sentences: Sequence[WordTokens], threshold: int
) -> Iterator[np.ndarray]:
    """For each sentence, at [first, stop], the cosine of a span's vectors in and out of context.

    A vector is the sum of the span's last states. Layers from `threshold` on see only the span.
    """
    is_causal, longest = isinstance(model, Causal), max(len(s.ids) for s in sentences)
    inputs: Iterable[np.ndarray] = (sentence.ids for sentence in sentences)
    if threshold:
        whole = (Piece(sentence.ids, np.arange(len(sentence.ids))) for sentence in sentences)
        inputs = model.piece_states(whole, range(threshold), longest)
    pieces = (
        Piece(of_sentence[columns := sentence.columns(*span)], columns)
        for sentence, of_sentence in zip(sentences, inputs, strict=True)
        for span in _passes(sentence, is_causal)
    )
    states = model.piece_states(pieces, range(threshold, model.depth), longest)
    for sentence in sentences:
        read = {span: next(states) for span in _passes(sentence, is_causal)}
        yield _chart(sentence.bounds, read)


def _passes(sentence: WordTokens, is_causal: bool) -> list[tuple[int, int]]:
    """The spans that have to be read."""
    words = len(sentence.bounds) - 1
    spans = itertools.combinations(range(words + 1), 2)
    return [(first, stop) for first, stop in spans if stop == words or not is_causal]


def _chart(bounds: list[int], states: dict[tuple[int, int], np.ndarray]) -> np.ndarray:
    words, lead = len(bounds) - 1, bounds[0]
    spans = list(itertools.combinations(range(words + 1), 2))
    alone, within = np.zeros((2, len(spans), states[0, words].shape[1]))
    for index, (first, stop) in enumerate(spans):
        by_itself = states.get((first, stop), states[first, words])
        alone[index] = by_itself[lead : lead + bounds[stop] - bounds[first]].sum(axis=0)
        within[index] = states[0, words][bounds[first] : bounds[stop]].sum(axis=0)
    sizes = np.linalg.norm(alone, axis=1) * np.linalg.norm(within, axis=1)
    chart = np.zeros((words + 1, words + 1))
    chart[tuple(np.transpose(spans))] = (alone * within).sum(axis=1) / np.where(sizes, sizes, 1)
    return chart
