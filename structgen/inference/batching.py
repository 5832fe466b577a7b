"""Any number of sequences as batches, in few compiled shapes and bounded memory."""

import collections
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from jax.sharding import Mesh
from rich.console import Console
from rich.progress import track

from structgen.inference.language_model import TokenRow
from structgen.models.networks import Arrays, Network, Params
from structgen.tokens import batches
from structgen.training import sharding

# With GPT-2's vocabulary, the logits of this many positions take 200 MB.
_POSITIONS_PER_DEVICE = 1024
_SHORTEST = 8
# A call for a sentence or two, as in a notebook, gets a small shape of its own and so ends sooner.
FEW_TOKENS, _FEW_ROWS = 32, 16

Member = TypeVar("Member")


class PlacedNetwork(NamedTuple):
    """A network whose weights are on the devices."""

    network: Network
    params: Params
    mesh: Mesh


def batch_size(width: int, mesh: Mesh) -> int:
    return max(1, _POSITIONS_PER_DEVICE // width) * mesh.shape["data"]


def cut(items: Sequence[Member], size: int, mesh: Mesh) -> list[tuple[Sequence[Member], int]]:
    """Full batches, then small ones for what is left, each with its size."""
    full, small = len(items) - len(items) % size, sharding.round_up(-(-size // 4), mesh)
    starts = [(at, size) for at in range(0, full, size)]
    starts += [(at, small) for at in range(full, len(items), small)]
    return [(items[at : at + count], count) for at, count in starts]


def with_progress(parts: Sequence[Member]) -> Iterable[Member]:
    console = Console(stderr=True)
    return track(parts, "scoring", console=console, transient=True, disable=not console.is_terminal)


def next_power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()


def padded_size(size: int, limit: int | None = None) -> int:
    """A length to pad to, so that few shapes are compiled."""
    padded = max(_SHORTEST, next_power_of_two(size))
    return min(padded, limit or padded)


def in_batches(
    rows: Sequence[TokenRow], mesh: Mesh, max_length: int | None
) -> Iterator[tuple[list[int], Arrays]]:
    """Rows of like length, as their indices and a batch on the devices that begins with them."""
    by_shape = collections.defaultdict(list)
    for index, row in enumerate(rows):
        by_shape[tuple(padded_size(len(ids), max_length) for ids in row[:2])].append(index)
    parts = []
    for lengths, indices in sorted(by_shape.items()):
        size = batch_size(max(lengths), mesh)
        if len(rows) <= _FEW_ROWS:
            size = min(size, sharding.round_up(_FEW_ROWS, mesh))
        parts += [(indices[at : at + size], lengths, size) for at in range(0, len(indices), size)]
    for indices, (input_length, target_length), size in with_progress(parts):
        inputs, mask = batches.pad([rows[index].inputs for index in indices], input_length)
        targets, _ = batches.pad([rows[index].targets for index in indices], target_length)
        batch = batches.fill_rows({"inputs": inputs, "input_mask": mask, "targets": targets}, size)
        yield indices, sharding.place_batch(batch, mesh)
