"""Sequences merged at their shared beginnings, so that a causal model reads each prefix once."""

import dataclasses
import itertools
import operator
from collections.abc import Iterator, Sequence

import numpy as np

from structgen.tokens.batches import Batch, pad

# The most sequences that a node serves, on average over a row.
_SHARING = 4


@dataclasses.dataclass
class Forest:
    """One row: nodes in depth-first order, and the sequences that pass through them."""

    ids: list[int] = dataclasses.field(default_factory=list)
    depths: list[int] = dataclasses.field(default_factory=list)
    ends: list[int] = dataclasses.field(default_factory=list)  # Just past the last descendant.
    paths: dict[int, list[int]] = dataclasses.field(default_factory=dict)  # A sequence's nodes.

    def add(self, index: int, sequence: Sequence[int], shared: list[int]) -> list[int]:
        """Adds what `sequence` has past its `shared` nodes, and returns its path."""
        new = range(len(shared), len(sequence))
        path = self.paths[index] = shared + [len(self.ids) + step for step in range(len(new))]
        self.ids += sequence[new.start :]
        self.depths += new
        self.ends += [0] * len(new)
        for node in path:
            self.ends[node] = len(self.ids)
        return path


def forests(sequences: Sequence[list[int]], width: int) -> Iterator[Forest]:
    """Rows of at most `width` nodes, which no sequence may be longer than."""
    forest, previous, path, visits = Forest(), list[int](), list[int](), 0
    # In sorted order, a sequence shares most with the one before it, and only adds to its right.
    for index in sorted(range(len(sequences)), key=sequences.__getitem__):
        sequence = sequences[index]
        shared = sum(itertools.takewhile(bool, map(operator.eq, previous, sequence)))
        visits += len(sequence)
        if len(forest.ids) + len(sequence) - shared > width or visits > _SHARING * width:
            yield forest
            forest, shared, visits = Forest(), 0, len(sequence)
        previous, path = sequence, forest.add(index, sequence, path[:shared])
    yield forest


def as_batch(
    rows: Sequence[Forest], targets: Sequence[Sequence[int] | np.ndarray], width: int
) -> Batch:
    """The nodes, and for each row its sequences' `targets` in turn, with the node before each."""
    per_node = {
        name: pad([getattr(row, name) for row in rows], width)[0]
        for name in ("ids", "depths", "ends")
    }
    nodes = [np.concatenate(list(row.paths.values())) for row in rows]
    wanted = [np.concatenate([targets[index] for index in row.paths]) for row in rows]
    return per_node | {
        "nodes": pad(nodes, _SHARING * width)[0],
        "targets": pad(wanted, _SHARING * width)[0],
    }
