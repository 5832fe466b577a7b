"""How much each span of a sentence keeps of its representation when it is read by itself.

Masking all but a span gives the same states as running the span alone at its own positions, which
costs less. A decoder's spans that start at one word are all read in one pass, since none of them
sees what follows it. Layers below the threshold read each sentence once.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from structgen.eval.likelihood import Runner, padded_size
from structgen.models.architecture import Architecture
from structgen.models.networks import Arrays, Network, Params
from structgen.models.places import Places
from structgen.tokens.packing import PADDING
from structgen.training import sharding

_LEAST_WIDTH = 64
_POSITIONS_PER_DEVICE = 2048


class Tokenized(NamedTuple):
    """A sentence. The tokens before its first word and after its last are part of every span."""

    ids: np.ndarray
    bounds: list[int]  # Where each word starts, and then where the last one ends.

    def columns(self, first: int, stop: int) -> np.ndarray:
        """The tokens that are read with the words from `first` up to `stop`."""
        at = self.bounds
        return np.r_[: at[0], at[first] : at[stop], at[-1] : len(self.ids)]


class _Piece(NamedTuple):
    inputs: np.ndarray  # Ids, or states.
    positions: np.ndarray


def depth_of(architecture: Architecture) -> int:
    """The layers that read a sentence: the encoder's, if there is one."""
    encoder, decoder = architecture.layers_per_token()
    return encoder or decoder


def charts(runner: Runner, sentences: Sequence[Tokenized], threshold: int) -> Iterator[np.ndarray]:
    """For each sentence, at [first, stop], the cosine of a span's vectors in and out of context.

    A vector is the sum of the span's last states. Layers from `threshold` on see only the span.
    """
    architecture = runner.model.architecture
    width = max(_LEAST_WIDTH, padded_size(max(len(sentence.ids) for sentence in sentences)))
    inputs: Iterable[np.ndarray] = (sentence.ids for sentence in sentences)
    if threshold:
        whole = (_Piece(sentence.ids, np.arange(len(sentence.ids))) for sentence in sentences)
        inputs = _states(runner, whole, range(threshold), width)
    pieces = (
        _Piece(own[columns := sentence.columns(*span)], columns)
        for sentence, own in zip(sentences, inputs, strict=True)
        for span in _passes(sentence, architecture.is_decoder)
    )
    states = _states(runner, pieces, range(threshold, depth_of(architecture)), width)
    for sentence in sentences:
        read = {span: next(states) for span in _passes(sentence, architecture.is_decoder)}
        yield _chart(sentence.bounds, read)


def _passes(sentence: Tokenized, is_causal: bool) -> list[tuple[int, int]]:
    """The spans that have to be read."""
    words = len(sentence.bounds) - 1
    spans = itertools.combinations(range(words + 1), 2)
    return [(first, stop) for first, stop in spans if stop == words or not is_causal]


def _chart(bounds: list[int], states: dict[tuple[int, int], np.ndarray]) -> np.ndarray:
    words, lead = len(bounds) - 1, bounds[0]
    spans = list(itertools.combinations(range(words + 1), 2))
    alone, within = np.zeros((2, len(spans), states[0, words].shape[1]))
    for index, (first, stop) in enumerate(spans):
        own = states.get((first, stop), states[first, words])
        alone[index] = own[lead : lead + bounds[stop] - bounds[first]].sum(axis=0)
        within[index] = states[0, words][bounds[first] : bounds[stop]].sum(axis=0)
    sizes = np.linalg.norm(alone, axis=1) * np.linalg.norm(within, axis=1)
    chart = np.zeros((words + 1, words + 1))
    chart[tuple(np.transpose(spans))] = (alone * within).sum(axis=1) / np.where(sizes, sizes, 1)
    return chart


def _states(
    runner: Runner, pieces: Iterable[_Piece], depths: range, width: int
) -> Iterator[np.ndarray]:
    """Each piece's states after the layers at `depths`. Every batch has one shape."""
    count = max(1, _POSITIONS_PER_DEVICE // width) * runner.mesh.shape["data"]
    for placed in _packed(pieces, count, width):
        like = placed[0][1].inputs
        inputs = np.zeros((count, width, *like.shape[1:]), like.dtype)
        positions = np.zeros((count, width), np.int32)
        examples = np.full((count, width), PADDING, np.int32)
        for number, (place, piece) in enumerate(placed):
            inputs[place], positions[place], examples[place] = *piece, number
        batch = {"inputs": inputs, "positions": positions, "examples": examples}
        on_devices = sharding.place_batch(batch, runner.mesh)
        states = sharding.fetch(_hidden_states(runner.network, runner.params, on_devices, depths))
        yield from (states[place] for place, _ in placed)


def _packed(
    pieces: Iterable[_Piece], rows: int, width: int
) -> Iterator[list[tuple[tuple[int, slice], _Piece]]]:
    """The pieces of each batch, in order, with their row and columns."""
    placed: list[tuple[tuple[int, slice], _Piece]] = []
    row = column = 0
    for piece in pieces:
        if column + len(piece.positions) > width:
            row, column = row + 1, 0
        if row == rows:
            yield placed
            placed, row = [], 0
        placed.append(((row, slice(column, column + len(piece.positions))), piece))
        column += len(piece.positions)
    yield placed


@functools.partial(jax.jit, static_argnames=("network", "depths"))
def _hidden_states(network: Network, params: Params, batch: Arrays, depths: range) -> jax.Array:
    places = Places(batch["examples"], batch["positions"])
    states: Any = network.apply(
        {"params": params}, batch["inputs"], places, depths, method="hidden_states"
    )
    return states.astype(np.float32)
