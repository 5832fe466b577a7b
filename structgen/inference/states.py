"""A network's hidden states, for texts that are packed into rows and do not see each other."""

import collections
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from structgen.inference.batching import PlacedNetwork, padded_size
from structgen.inference.language_model import Ids, Piece
from structgen.models.networks import Arrays, Network, Params
from structgen.models.segments import Segments
from structgen.tokens.packing import PADDING
from structgen.training import sharding

_LEAST_WIDTH = 64
_POSITIONS_PER_DEVICE = 2048
_POSITIONS_WITH_EVERY_LAYER = 512

_Slot = tuple[int, slice]  # A row of a batch, and columns.


def of_pieces(
    placed: PlacedNetwork, pieces: Iterable[Piece], depths: range, longest: int
) -> Iterator[np.ndarray]:
    """Each piece's states after the layers at `depths`. Every batch has one shape."""
    network, params, mesh = placed
    width = _width(longest)
    rows = max(1, _POSITIONS_PER_DEVICE // width) * mesh.shape["data"]
    for slots, batch in _in_batches(pieces, rows, width):
        states = sharding.fetch(_after(network, params, sharding.place_batch(batch, mesh), depths))
        yield from (states[slot] for slot in slots)


def of_every_layer(
    placed: PlacedNetwork, texts: Sequence[Ids], depth: int
) -> Iterator[tuple[int, np.ndarray]]:
    """Each text's index, and its (depth + 1, tokens, width) states."""
    network, params, mesh = placed
    by_width = collections.defaultdict(list)
    for index, ids in enumerate(texts):
        by_width[_width(len(ids))].append(index)
    for width, indices in by_width.items():
        pieces = [Piece(np.array(texts[at], np.int32), np.arange(len(texts[at]))) for at in indices]
        fit_one_row = sum(len(piece.inputs) for piece in pieces) <= width
        per_device = 1 if fit_one_row else max(1, _POSITIONS_WITH_EVERY_LAYER // width)
        waiting = iter(indices)
        for slots, batch in _in_batches(pieces, per_device * mesh.shape["data"], width):
            on_devices = sharding.place_batch(batch, mesh)
            states = sharding.fetch(_every_layer(network, params, on_devices, depth))
            yield from ((next(waiting), states[slot].swapaxes(0, 1)) for slot in slots)


def _width(tokens: int) -> int:
    return max(_LEAST_WIDTH, padded_size(tokens))


def _in_batches(
    pieces: Iterable[Piece], rows: int, width: int
) -> Iterator[tuple[list[_Slot], dict[str, np.ndarray]]]:
    for members in _packed(pieces, rows, width):
        like = members[0][1].inputs
        inputs = np.zeros((rows, width, *like.shape[1:]), like.dtype)
        positions = np.zeros((rows, width), np.int32)
        examples = np.full((rows, width), PADDING, np.int32)
        for number, (slot, piece) in enumerate(members):
            inputs[slot], positions[slot], examples[slot] = piece.inputs, piece.positions, number
        batch = {"inputs": inputs, "positions": positions, "examples": examples}
        yield [slot for slot, _ in members], batch


def _packed(pieces: Iterable[Piece], rows: int, width: int) -> Iterator[list[tuple[_Slot, Piece]]]:
    """The pieces of each batch, in order."""
    members: list[tuple[_Slot, Piece]] = []
    row = column = 0
    for piece in pieces:
        if column + len(piece.positions) > width:
            row, column = row + 1, 0
        if row == rows:
            yield members
            members, row = [], 0
        members.append(((row, slice(column, column + len(piece.positions))), piece))
        column += len(piece.positions)
    yield members


def _through(network: Network, params: Params, x: jax.Array, batch: Arrays, depths: range) -> Any:
    segments = Segments(batch["examples"], batch["positions"])
    return network.apply({"params": params}, x, segments, depths, method="hidden_states")


@functools.partial(jax.jit, static_argnames=("network", "depths"))
def _after(network: Network, params: Params, batch: Arrays, depths: range) -> jax.Array:
    return _through(network, params, batch["inputs"], batch, depths).astype(np.float32)


@functools.partial(jax.jit, static_argnames=("network", "depth"))
def _every_layer(network: Network, params: Params, batch: Arrays, depth: int) -> jax.Array:
    """(rows, positions, depth + 1, width)."""
    x = batch["inputs"]
    states = [_through(network, params, x, batch, range(0))]
    for layer in range(depth):
        x = _through(network, params, x, batch, range(layer, layer + 1))
        states.append(x)
    return jnp.stack(states, axis=2).astype(np.float32)
