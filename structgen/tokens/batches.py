"""Batches, each a pure function of the seed and the step."""

import abc
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from structgen.tokens import order, span_corruption
from structgen.tokens.chunks import Chunks
from structgen.tokens.order import Order
from structgen.tokens.vocabulary import Vocabulary

# Arrays with a row for each example: `inputs`, `input_mask`, `targets` and `target_mask`.
# Padding is marked by the masks alone, so any id may occur in text. A packed batch has several
# examples to a row, and `{input,target}_{examples,positions}` to tell them apart.
Batch = dict[str, np.ndarray]
# Turns (batch, length) chunks, and as many uniform random numbers, into a batch.
Objective = Callable[[np.ndarray, np.ndarray], Batch]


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


class Batches(abc.ABC):
    def __init__(self, examples: Order, batch_size: int) -> None:
        self.order, self.batch_size = examples, batch_size

    def read(self, step: int, rows: np.ndarray | slice = slice(None)) -> Batch:
        """Some `rows` of the batch of update `step`, from 0, with a dropout seed for each."""
        return self._build(step, rows) | {"dropout_seeds": self._dropout_seeds(step)[rows]}

    def packed(self, per_row: int) -> "Batches":
        """The same batches with `per_row` examples to a row, where that saves padding."""
        return self

    def _dropout_seeds(self, step: int) -> np.ndarray:
        dropout = order.generator(self.order.seed, order.DROPOUT, step)
        return dropout.integers(2**32, size=self.batch_size, dtype=np.uint32)

    @abc.abstractmethod
    def count_tokens(self, step: int) -> int:
        """The tokens of text in a whole batch, before any noise and without padding."""

    @abc.abstractmethod
    def _build(self, step: int, rows: np.ndarray | slice) -> Batch: ...

    def _locate(self, step: int, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        return self.order.locate(step * self.batch_size + np.arange(self.batch_size)[rows])

    def drawn(self, steps: int) -> list[int]:
        """The examples that each source gives in the first `steps` updates."""
        return self.order.drawn_before(np.array([steps * self.batch_size]))[0].tolist()

    def passes(self, steps: int) -> float:
        return steps * self.batch_size / sum(self.order.sizes)


class ChunkBatches(Batches):
    """Pre-training batches. A chunk gets new noise each time that it comes up."""

    def __init__(
        self, corpora: Sequence[Chunks], objective: Objective, examples: Order, batch_size: int
    ) -> None:
        super().__init__(examples, batch_size)
        self.corpora, self.objective = corpora, objective

    def _build(self, step: int, rows: np.ndarray | slice) -> Batch:
        sources, indices = self._locate(step, rows)
        chunks = np.empty((len(indices), self.corpora[0].length), np.int32)
        for source, corpus in enumerate(self.corpora):
            chunks[sources == source] = corpus[indices[sources == source]]
        noise = order.generator(self.order.seed, order.NOISE, step)
        return self.objective(chunks, noise.random((self.batch_size, chunks.shape[1]))[rows])

    def count_tokens(self, step: int) -> int:
        return self.batch_size * self.corpora[0].length


def held_out_batches(chunks: Chunks, objective: Objective, batch_size: int) -> Iterator[Batch]:
    """One pass, with the same noise whatever the seed, step or batch size: losses compare."""
    noise = order.generator(0, order.HELD_OUT_NOISE)
    for start in range(0, len(chunks), batch_size):
        rows = chunks[np.arange(start, min(start + batch_size, len(chunks)))]
        yield fill_rows(objective(rows, noise.random(rows.shape)), batch_size)
