"""Batches, each a pure function of the seed and the step.

Those of many steps are made at once, since NumPy's cost on one batch is mostly that of its calls.
"""

import abc
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from structgen.tokens import order, span_corruption
from structgen.tokens.order import Order
from structgen.tokens.store import Chunks
from structgen.tokens.vocabulary import Vocabulary

# Arrays with a row for each example: `inputs`, `input_mask`, `targets` and `target_mask`.
# Padding is marked by the masks alone, so any id may occur in text. A packed batch has several
# examples to a row, and `{input,target}_{examples,positions}` to tell them apart.
Batch = dict[str, np.ndarray]
# Turns (batch, length) chunks, and as many uniform random numbers, into a batch.
Objective = Callable[[np.ndarray, np.ndarray], Batch]
RowSelection = np.ndarray | slice
ALL_ROWS = slice(None)


class Stack(NamedTuple):
    """The batches of some steps, which have one shape. Each array's first axis runs over them."""

    steps: np.ndarray
    arrays: Batch


def span_objective(lengths: span_corruption.SpanLengths, vocabulary: Vocabulary) -> Objective:
    span_corruption.check_sentinels(lengths, vocabulary)
    return lambda chunks, randomness: _unpadded(
        *span_corruption.corrupt(chunks, randomness, lengths, vocabulary)
    )


def causal_objective(chunks: np.ndarray, randomness: np.ndarray) -> Batch:
    return _unpadded(chunks[:, :-1], chunks[:, 1:])


def _unpadded(inputs: np.ndarray, targets: np.ndarray) -> Batch:
    return {
        "inputs": inputs,
        "input_mask": np.ones(inputs.shape, bool),
        "targets": targets,
        "target_mask": np.ones(targets.shape, bool),
    }


def pad(
    sequences: Sequence[Sequence[int] | np.ndarray], length: int
) -> tuple[np.ndarray, np.ndarray]:
    """(sequences, length) ids, padded at the end, and the mask of the real ones."""
    mask = np.arange(length) < np.array([len(sequence) for sequence in sequences])[:, None]
    ids = np.zeros(mask.shape, np.int32)
    ids[mask] = np.concatenate(sequences)
    return ids, mask


def fill_rows(batch: Batch, rows: int) -> Batch:
    """Brings a short batch up to `rows` with copies of its last row that count for nothing."""
    present = len(next(iter(batch.values())))
    source = np.minimum(np.arange(rows), present - 1)
    filled = {name: array[source] for name, array in batch.items()}
    if "target_mask" in filled:
        filled["target_mask"][present:] = False
    return filled


def stacked(batches: Sequence[Batch]) -> Batch:
    return {name: np.stack([batch[name] for batch in batches]) for name in batches[0]}


class Batches(abc.ABC):
    def __init__(self, examples: Order, batch_size: int) -> None:
        self.order, self.batch_size = examples, batch_size

    @abc.abstractmethod
    def stacks(self, steps: np.ndarray, rows: RowSelection = ALL_ROWS) -> Iterator[Stack]:
        """Some `rows` of the batches of `steps`, from 0, with a dropout seed for each example.

        The whole batch decides the shape, so that hosts agree.
        """

    @abc.abstractmethod
    def count_tokens(self, steps: np.ndarray) -> np.ndarray:
        """The tokens of text in each whole batch, before any noise and without padding."""

    def read(self, step: int, rows: RowSelection = ALL_ROWS) -> Batch:
        (stack,) = self.stacks(np.array([step]), rows)
        return {name: array[0] for name, array in stack.arrays.items()}

    def room(self) -> int:
        """The tokens in one batch of each shape together, padding included. Here there is one."""
        return self.read(0)["inputs"].size

    def packed(self, per_row: int, least_saving: float = math.inf) -> "Batches":
        """The same batches with up to `per_row` examples to a row, where that saves padding.

        A task's get a second shape if that saves `least_saving` tokens in the average step.
        """
        return self

    def drawn(self, steps: int) -> list[int]:
        """The examples that each source gives in the first `steps` updates."""
        return self.order.drawn_before(np.array([steps * self.batch_size]))[0].tolist()

    def passes(self, steps: int) -> float:
        return steps * self.batch_size / sum(self.order.sizes)

    def _locate(self, steps: np.ndarray, rows: RowSelection) -> tuple[np.ndarray, np.ndarray]:
        """The source of each example, and its index there. Both are (steps, rows)."""
        positions = steps[:, None] * self.batch_size + np.arange(self.batch_size)[rows]
        sources, indices = self.order.locate(positions.ravel())
        return sources.reshape(positions.shape), indices.reshape(positions.shape)

    def _dropout_seeds(self, steps: np.ndarray) -> np.ndarray:
        """(steps, batch)."""
        draws = self._generators(order.DROPOUT, steps)
        return np.stack([draw.integers(2**32, size=self.batch_size, dtype="u4") for draw in draws])

    def _generators(self, stream: int, steps: np.ndarray) -> Iterator[np.random.Generator]:
        return (order.generator(self.order.seed, stream, step) for step in steps.tolist())

    def _own(self, dealt: np.ndarray, rows: RowSelection) -> np.ndarray:
        """Of (steps, rows, per_row) examples, those of `rows`.

        `rows` count examples, as in a plain batch: each `per_row` of them stand for a row.
        """
        per_row = dealt.shape[2]
        return dealt[:, np.arange(self.batch_size)[rows][::per_row] // per_row]


def by_shape(widths: np.ndarray) -> Iterator[tuple[np.ndarray, tuple[int, ...]]]:
    """For each shape among (steps, sides) `widths`: which steps have it, and the shape."""
    for shape in sorted(set(map(tuple, widths.tolist()))):
        yield (widths == shape).all(axis=1), shape


class ChunkBatches(Batches):
    """Pre-training batches. A chunk gets new noise each time that it comes up."""

    def __init__(
        self, corpora: Sequence[Chunks], objective: Objective, examples: Order, batch_size: int
    ) -> None:
        super().__init__(examples, batch_size)
        self.corpora, self.objective = corpora, objective

    def stacks(self, steps: np.ndarray, rows: RowSelection = ALL_ROWS) -> Iterator[Stack]:
        sources, indices = self._locate(steps, rows)
        length = self.corpora[0].length
        chunks = np.empty((*indices.shape, length), np.int32)
        for source, corpus in enumerate(self.corpora):
            chunks[sources == source] = corpus[indices[sources == source]]
        noise = np.empty((len(steps), self.batch_size, length))
        for draw, of_step in zip(self._generators(order.NOISE, steps), noise, strict=True):
            draw.random(out=of_step)
        examples = self.objective(chunks.reshape(-1, length), noise[:, rows].reshape(-1, length))
        arrays = {name: array.reshape(*indices.shape, -1) for name, array in examples.items()}
        yield Stack(steps, arrays | {"dropout_seeds": self._dropout_seeds(steps)[:, rows]})

    def count_tokens(self, steps: np.ndarray) -> np.ndarray:
        sources, indices = self._locate(steps, ALL_ROWS)
        sizes = np.empty_like(indices)
        for source, corpus in enumerate(self.corpora):
            sizes[sources == source] = corpus.sizes(indices[sources == source])
        return sizes.sum(axis=1)

    def tokens_drawn(self, steps: int) -> list[int]:
        """Those that each corpus gives in the first `steps` updates."""
        return [
            count * corpus.length
            if corpus.lengths is None
            else self.order.total(at, count, corpus.lengths)
            for at, (corpus, count) in enumerate(zip(self.corpora, self.drawn(steps), strict=True))
        ]


def held_out_batches(chunks: Chunks, objective: Objective, batch_size: int) -> Iterator[Batch]:
    """One pass, with the same noise whatever the seed, step or batch size: losses compare."""
    noise = order.generator(0, order.HELD_OUT_NOISE)
    for start in range(0, len(chunks), batch_size):
        rows = chunks[np.arange(start, min(start + batch_size, len(chunks)))]
        yield fill_rows(objective(rows, noise.random(rows.shape)), batch_size)
