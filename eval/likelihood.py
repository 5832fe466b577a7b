"""A model's outputs on many sequences: in float32, in few compiled shapes and bounded memory."""

import collections
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import flax.linen as nn
import jax
import numpy as np
import optax
from jax.sharding import Mesh
from rich.console import Console
from rich.progress import track

from structgen.interop.model import Model
from structgen.models import networks
from structgen.models.networks import Network, Params
from structgen.settings.schema import GPT2, Layout
from structgen.tokens import batches, prefix_trees
from structgen.training import sharding
from structgen.training.update import Arrays

# With GPT-2's vocabulary, the logits of this many positions take 200 MB.
_POSITIONS_PER_DEVICE = 1024
_SHORTEST = 8
_FOREST_WIDTH = 128

Ids = Sequence[int] | np.ndarray
Part = TypeVar("Part")


class Row(NamedTuple):
    inputs: Ids
    targets: Ids


class Runner:
    """A model on the devices. Its weights go there when they are first needed."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.network: Network = networks.build_network(model.architecture)
        self.mesh = sharding.build_mesh(Layout())

    @functools.cached_property
    def params(self) -> Params:
        return sharding.place_params(
            self.model.params, sharding.param_shardings(self.network, self.mesh)
        )

    def log_probabilities(self, rows: Sequence[Row]) -> list[np.ndarray]:
        """The natural log-probability of each target of each row."""
        # Sentences share prefixes and leave padding; blocks of running text do neither.
        are_short = all(len(row.inputs) <= _FOREST_WIDTH for row in rows)
        can_share = are_short and isinstance(self.model.architecture, GPT2)
        found = dict(self._in_forests(rows) if can_share else self._in_padded_rows(rows))
        return [found[index] for index in range(len(rows))]

    def _in_padded_rows(self, rows: Sequence[Row]) -> Iterator[tuple[int, np.ndarray]]:
        for indices, batch in in_batches(rows, self.mesh, context_length(self.network)):
            scores = sharding.fetch(_log_probabilities(self.network, self.params, batch))
            for index, padded in zip(indices, scores, strict=False):
                yield index, padded[: len(rows[index].targets)]

    def _in_forests(self, rows: Sequence[Row]) -> Iterator[tuple[int, np.ndarray]]:
        """The two sentences of a minimal pair begin alike, as do many pairs of a paradigm."""
        inputs = [list(map(int, row.inputs)) for row in rows]
        targets = [row.targets for row in rows]
        forests = list(prefix_trees.forests(inputs, _FOREST_WIDTH))
        for part, size in _shown(_cut(forests, _batch_size(_FOREST_WIDTH, self.mesh), self.mesh)):
            batch = batches.fill_rows(prefix_trees.as_batch(part, targets, _FOREST_WIDTH), size)
            placed = sharding.place_batch(batch, self.mesh)
            scores = sharding.fetch(_tree_log_probabilities(self.network, self.params, placed))
            for forest, joined in zip(part, scores, strict=False):
                ends = np.cumsum([len(path) for path in forest.paths.values()])
                yield from zip(forest.paths, np.split(joined, ends), strict=False)


@functools.partial(jax.jit, static_argnums=0)
def _log_probabilities(network: nn.Module, params: Params, batch: Arrays) -> jax.Array:
    logits: Any = network.apply({"params": params}, batch)
    return -optax.softmax_cross_entropy_with_integer_labels(logits, batch["targets"])


@functools.partial(jax.jit, static_argnums=0)
def _tree_log_probabilities(network: nn.Module, params: Params, batch: Arrays) -> jax.Array:
    trees = (batch["ids"], batch["depths"], batch["ends"])
    logits: Any = network.apply({"params": params}, *trees, method="tree_logits")
    return jax.vmap(
        lambda row, nodes, targets: row[nodes, targets] - jax.nn.logsumexp(row, axis=-1)[nodes]
    )(logits, batch["nodes"], batch["targets"])


def _batch_size(width: int, mesh: Mesh) -> int:
    return max(1, _POSITIONS_PER_DEVICE // width) * mesh.shape["data"]


def _cut(items: Sequence[Part], size: int, mesh: Mesh) -> list[tuple[Sequence[Part], int]]:
    """Full batches, then small ones for what is left, each with its size."""
    full, small = len(items) - len(items) % size, sharding.round_up(-(-size // 4), mesh)
    starts = [(at, size) for at in range(0, full, size)]
    starts += [(at, small) for at in range(full, len(items), small)]
    return [(items[at : at + count], count) for at, count in starts]


def _shown(parts: Sequence[Part]) -> Iterable[Part]:
    console = Console(stderr=True)
    return track(parts, "scoring", console=console, transient=True, disable=not console.is_terminal)


def context_length(network: nn.Module) -> int | None:
    """None for T5, whose positions are relative."""
    return getattr(network.config, "context_length", None)


def padded_size(size: int, limit: int | None = None) -> int:
    """The next power of two, so that few shapes are compiled."""
    padded = max(_SHORTEST, 1 << (size - 1).bit_length())
    return min(padded, limit or padded)


def in_batches(
    rows: Sequence[Row], mesh: Mesh, max_length: int | None
) -> Iterator[tuple[list[int], Arrays]]:
    """Rows of like length, as their indices and a batch on the devices that begins with them."""
    by_shape = collections.defaultdict(list)
    for index, row in enumerate(rows):
        by_shape[tuple(padded_size(len(ids), max_length) for ids in row)].append(index)
    parts = []
    for lengths, indices in sorted(by_shape.items()):
        size = _batch_size(max(lengths), mesh)
        parts += [(indices[at : at + size], lengths, size) for at in range(0, len(indices), size)]
    for indices, (input_length, target_length), size in _shown(parts):
        inputs, mask = batches.pad([rows[index].inputs for index in indices], input_length)
        targets, _ = batches.pad([rows[index].targets for index in indices], target_length)
        batch = batches.fill_rows({"inputs": inputs, "input_mask": mask, "targets": targets}, size)
        yield indices, sharding.place_batch(batch, mesh)
