"""A network's log-probabilities of many rows. They are in float32, whatever the products are in."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import numpy as np
from etils import epy

from structgen.inference import batching, head, packed_rows
from structgen.inference.batching import PlacedNetwork, Program
from structgen.inference.language_model import TokenRow, Tokens
from structgen.models.dropout import NO_DROPOUT
from structgen.models.networks import Arrays, Network, Params
from structgen.tokens import batches, prefix_trees
from structgen.training import sharding

with epy.lazy_imports():
    from structgen.training import update


def left_to_right(placed: PlacedNetwork, rows: Sequence[TokenRow]) -> list[np.ndarray]:
    """Sentences share their beginnings, and blocks of running text do not."""
    if all(len(row.inputs) <= batching.SHARED_WIDTH for row in rows):
        return in_forests(placed, tree_log_probabilities, rows)
    return packed_rows.log_probabilities(
        placed, [row._replace(places=range(len(row.inputs))) for row in rows]
    )


def from_both_sides(placed: PlacedNetwork, rows: Sequence[TokenRow]) -> list[np.ndarray]:
    """Equal inputs are read once, as when a pair's sentences differ in the word that is masked."""
    merged, asked = dict[Tokens, tuple[list[int], list[int]]](), []
    for row in rows:
        targets, places = merged.setdefault(ids := tuple(row.inputs), ([], []))
        asked.append((ids, slice(len(places), len(places) + len(row.places))))
        targets.extend(row.targets)
        places.extend(row.places)
    distinct = [TokenRow(ids, *predicted) for ids, predicted in merged.items()]
    scores = dict(zip(merged, packed_rows.log_probabilities(placed, distinct), strict=True))
    return [scores[ids][its] for ids, its in asked]


def in_forests(
    placed: PlacedNetwork, program: Program, rows: Sequence[TokenRow], limit: int | None = None
) -> list[np.ndarray]:
    """What `program` gives each row's targets. A prefix that rows share is read once.

    The two sentences of a minimal pair begin alike, as do many pairs of a paradigm.
    """
    by_index = {}
    for width, indices in batching.by_width([len(row.inputs) for row in rows], limit).items():
        inputs = [list(map(int, rows[index].inputs)) for index in indices]
        targets = [rows[index].targets for index in indices]
        forests = list(prefix_trees.forests(inputs, width))
        as_batch = functools.partial(prefix_trees.as_batch, targets=targets, width=width)
        for forest, joined in batching.run(placed, program, forests, as_batch, width):
            start = 0
            for member, path in forest.paths.items():
                by_index[indices[member]] = joined[start : start + len(path)]
                start += len(path)
    return [by_index[index] for index in range(len(rows))]


def mean_loss(placed: PlacedNetwork, stream: Iterable[batches.Batch]) -> float:
    network, params, mesh = placed
    total, targets = 0.0, 0
    for batch in stream:
        total += float(_summed_loss(network, params, sharding.place_batch(batch, mesh)))
        targets += int(batch["target_mask"].sum())
    return total / targets


def mean_masked_loss(placed: PlacedNetwork, stream: Iterable[batches.Batch]) -> float:
    """As they stand, the batches of the masked objective are mostly padding."""
    rows = []
    for batch in stream:
        for at in np.flatnonzero(batch["target_mask"].any(axis=1)):
            read, predicted = (at, batch["input_mask"][at]), (at, batch["target_mask"][at])
            inputs, targets = batch["inputs"][read], batch["targets"][predicted]
            rows.append(TokenRow(inputs, targets, batch["places"][predicted]))
    return -float(np.concatenate(from_both_sides(placed, rows)).mean(dtype=float))


@functools.partial(jax.jit, static_argnums=0)
def _summed_loss(network: Network, params: Params, batch: Arrays) -> jax.Array:
    return update.summed_loss(network, params, batch, NO_DROPOUT)


@functools.partial(jax.jit, static_argnums=0)
def tree_log_probabilities(
    network: Network, params: Params, batch: Arrays, opening: Any = None, classes: Any = None
) -> jax.Array:
    """Those of the targets. With `classes`, a last axis has those and then each class's."""
    trees = (batch["ids"], batch["depths"], batch["ends"])
    x: Any = network.apply({"params": params}, *trees, opening, method="tree_features")
    return head.log_probabilities(network, params, x, batch["nodes"], batch["targets"], classes)
