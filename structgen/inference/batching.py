"""Any number of sequences as batches, in few compiled shapes and bounded memory."""

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh

from structgen.inference import bounds
from structgen.inference.language_model import Ids
from structgen.inference.progress import with_progress
from structgen.models.networks import Arrays, Network, Params
from structgen.tokens import batches
from structgen.training import sharding

_SHORTEST, _FEW_ROWS = 8, 16
# Short texts share rows of this width. Wider ones would lose more to attention than they save.
SHARED_WIDTH = 128
# For fewer tokens than this, a pass takes as long as reading the weights does.
_NARROWEST = 16

Row = TypeVar("Row")
Program = Callable[[Network, Params, Arrays], jax.Array]


class PlacedNetwork(NamedTuple):
    """A network whose weights are on the devices."""

    network: Network
    params: Params
    mesh: Mesh


def by_width(lengths: Sequence[int], limit: int | None) -> dict[int, list[int]]:
    """The indices of the texts that share rows of each width.

    A call for a sentence or two, as in a notebook, gets one narrow row and so ends sooner.
    """
    narrowest = min(SHARED_WIDTH, max(_NARROWEST, next_power_of_two(sum(lengths))))
    indices = collections.defaultdict(list)
    for index, length in enumerate(lengths):
        indices[narrowest if length <= narrowest else padded_size(length, limit)].append(index)
    return indices


def run(
    placed: PlacedNetwork,
    program: Program,
    rows: Sequence[Row],
    as_batch: Callable[[Sequence[Row]], batches.Batch],
    width: int,
) -> Iterator[tuple[Row, np.ndarray]]:
    """Each row with its part of the program's result."""
    network, params, mesh = placed

    def start(part: Sequence[Row], size: int) -> jax.Array:
        batch = batches.fill_rows(as_batch(part), size)
        return program(network, params, sharding.place_batch(batch, mesh))

    parts = _cut(rows, batch_size(width, mesh), mesh)
    results = fetched(itertools.starmap(start, with_progress(parts)))
    for (part, _), result in zip(parts, results, strict=True):
        yield from zip(part, result, strict=False)


def fetched(results: Iterable[jax.Array]) -> Iterator[np.ndarray]:
    """The next is begun before one is waited for, so that the devices never wait for the host."""
    waiting = collections.deque[jax.Array]()
    for result in results:
        waiting.append(result)
        if len(waiting) > 1:
            yield sharding.fetch(waiting.popleft())
    yield from map(sharding.fetch, waiting)


def batch_size(width: int, mesh: Mesh) -> int:
    return max(1, bounds.SCORED_POSITIONS // width) * mesh.shape["data"]


def _cut(rows: Sequence[Row], size: int, mesh: Mesh) -> list[tuple[Sequence[Row], int]]:
    """Full batches, then small ones for what is left, each with its size."""
    full = len(rows) - len(rows) % size
    small = sharding.round_up(min(-(-size // 4), next_power_of_two(len(rows))), mesh)
    starts = [(at, size) for at in range(0, full, size)]
    starts += [(at, small) for at in range(full, len(rows), small)]
    return [(rows[at : at + count], count) for at, count in starts]


def next_power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()


def padded_size(size: int, limit: int | None = None) -> int:
    """A length to pad to, so that few shapes are compiled."""
    padded = max(_SHORTEST, next_power_of_two(size))
    return min(padded, limit or padded)


def in_batches(
    texts: Sequence[Ids], mesh: Mesh, max_length: int | None
) -> Iterator[tuple[list[int], Arrays]]:
    """Texts of like length, as their indices and a batch on the devices that begins with them."""
    by_length = collections.defaultdict(list)
    for index, ids in enumerate(texts):
        by_length[padded_size(len(ids), max_length)].append(index)
    parts = []
    for length, indices in sorted(by_length.items()):
        size = batch_size(length, mesh)
        if len(texts) <= _FEW_ROWS:
            size = min(size, sharding.round_up(_FEW_ROWS, mesh))
        parts += [(indices[at : at + size], length, size) for at in range(0, len(indices), size)]
    for indices, length, size in with_progress(parts):
        inputs, mask = batches.pad([texts[index] for index in indices], length)
        batch = batches.fill_rows({"inputs": inputs, "input_mask": mask}, size)
        yield indices, sharding.place_batch(batch, mesh)
