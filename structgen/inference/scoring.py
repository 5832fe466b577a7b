"""A network's log-probabilities of many rows. They are in float32, whatever the products are in."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import optax

from structgen.inference import batching
from structgen.inference.batching import PlacedNetwork
from structgen.inference.language_model import TokenRow
from structgen.models.dropout import NO_DROPOUT
from structgen.models.networks import Arrays, Params
from structgen.tokens import batches, prefix_trees
from structgen.training import sharding
from structgen.training.trainer import summed_loss

FOREST_WIDTH = 128

_summed_loss = jax.jit(summed_loss, static_argnums=0)


def in_padded_rows(placed: PlacedNetwork, rows: Sequence[TokenRow]) -> list[np.ndarray]:
    network, params, mesh = placed
    by_index = {}
    for indices, batch in batching.in_batches(rows, mesh, network.config.context):
        scores = sharding.fetch(of_targets(network, params, batch))
        for index, padded in zip(indices, scores, strict=False):
            by_index[index] = padded[: len(rows[index].targets)]
    return [by_index[index] for index in range(len(rows))]


def in_forests(placed: PlacedNetwork, rows: Sequence[TokenRow]) -> list[np.ndarray]:
    """The two sentences of a minimal pair begin alike, as do many pairs of a paradigm."""
    network, params, mesh = placed
    inputs = [list(map(int, row.inputs)) for row in rows]
    targets = [row.targets for row in rows]
    if sum(map(len, inputs)) <= batching.FEW_TOKENS:
        width, full_size = batching.FEW_TOKENS, mesh.shape["data"]
    else:
        width, full_size = FOREST_WIDTH, batching.batch_size(FOREST_WIDTH, mesh)
    parts = batching.cut(list(prefix_trees.forests(inputs, width)), full_size, mesh)
    by_index = dict[int, np.ndarray]()
    for part, size in batching.with_progress(parts):
        batch = batches.fill_rows(prefix_trees.as_batch(part, targets, width), size)
        scores = tree_log_probabilities(network, params, sharding.place_batch(batch, mesh))
        by_index.update(by_sequence(part, sharding.fetch(scores)))
    return [by_index[index] for index in range(len(rows))]


def by_sequence(
    forests: Sequence[prefix_trees.Forest], scores: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    """The index and the scores of each sequence in a batch of forests."""
    for forest, joined in zip(forests, scores, strict=False):
        ends = np.cumsum([len(path) for path in forest.paths.values()])
        yield from zip(forest.paths, np.split(joined, ends), strict=False)


def mean_loss(placed: PlacedNetwork, stream: Iterable[batches.Batch]) -> float:
    network, params, mesh = placed
    total, targets = 0.0, 0
    for batch in stream:
        total += float(_summed_loss(network, params, sharding.place_batch(batch, mesh), NO_DROPOUT))
        targets += int(batch["target_mask"].sum())
    return total / targets


@functools.partial(jax.jit, static_argnums=0)
def of_targets(network: nn.Module, params: Params, batch: Arrays) -> jax.Array:
    logits: Any = network.apply({"params": params}, batch)
    return -optax.softmax_cross_entropy_with_integer_labels(logits, batch["targets"])


@functools.partial(jax.jit, static_argnums=0)
def tree_log_probabilities(
    network: nn.Module, params: Params, batch: Arrays, opening: Any = None
) -> jax.Array:
    trees = (batch["ids"], batch["depths"], batch["ends"])
    logits: Any = network.apply({"params": params}, *trees, opening, method="tree_logits")
    return jax.vmap(
        lambda row, nodes, targets: row[nodes, targets] - jax.nn.logsumexp(row, axis=-1)[nodes]
    )(logits, batch["nodes"], batch["targets"])
