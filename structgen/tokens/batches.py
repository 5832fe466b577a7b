"""Batches, each a pure function of the seed and the step."""

import abc
import dataclasses
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from structgen.tokens import order, packing, span_corruption
from structgen.tokens.order import Order
from structgen.tokens.store import Chunks, TokenStore
from structgen.tokens.vocabulary import Vocabulary

# Arrays with a row for each example: `inputs`, `input_mask`, `targets` and `target_mask`.
# Padding is marked by the masks alone, so any id may occur in text. A packed batch has several
# examples to a row, and `{input,target}_{examples,positions}` to tell them apart.
Batch = dict[str, np.ndarray]
# Turns (batch, length) chunks, and as many uniform random numbers, into a batch.
Objective = Callable[[np.ndarray, np.ndarray], Batch]
RowSelection = np.ndarray | slice
ALL_ROWS = slice(None)

_LENGTH_STEP = 8
# Attention over a row costs the square of its width, which past this outweighs the padding saved.
WIDEST_PACKED_ROW = 256
# The lengths of small batches vary so much that most of them gain from a narrower second shape.
_NARROW_SHARE, _LEAST_SAVING = 0.8, 0.1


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

    @abc.abstractmethod
    def read(self, step: int, rows: RowSelection = ALL_ROWS) -> Batch:
        """Some `rows` of the batch of update `step`, from 0, with a dropout seed for each."""

    @abc.abstractmethod
    def count_tokens(self, step: int) -> int:
        """The tokens of text in a whole batch, before any noise and without padding."""

    def packed(self, per_row: int) -> "Batches":
        """The same batches with `per_row` examples to a row, where that saves padding."""
        return self

    def drawn(self, steps: int) -> list[int]:
        """The examples that each source gives in the first `steps` updates."""
        return self.order.drawn_before(np.array([steps * self.batch_size]))[0].tolist()

    def passes(self, steps: int) -> float:
        return steps * self.batch_size / sum(self.order.sizes)

    def _locate(self, step: int, rows: RowSelection) -> tuple[np.ndarray, np.ndarray]:
        return self.order.locate(step * self.batch_size + np.arange(self.batch_size)[rows])

    def _dropout_seeds(self, step: int, rows: RowSelection) -> Batch:
        draw = order.generator(self.order.seed, order.DROPOUT, step)
        return {"dropout_seeds": draw.integers(2**32, size=self.batch_size, dtype=np.uint32)[rows]}


class ChunkBatches(Batches):
    """Pre-training batches. A chunk gets new noise each time that it comes up."""

    def __init__(
        self, corpora: Sequence[Chunks], objective: Objective, examples: Order, batch_size: int
    ) -> None:
        super().__init__(examples, batch_size)
        self.corpora, self.objective = corpora, objective

    def read(self, step: int, rows: RowSelection = ALL_ROWS) -> Batch:
        sources, indices = self._locate(step, rows)
        chunks = np.empty((len(indices), self.corpora[0].length), np.int32)
        for source, corpus in enumerate(self.corpora):
            chunks[sources == source] = corpus[indices[sources == source]]
        noise = order.generator(self.order.seed, order.NOISE, step)
        batch = self.objective(chunks, noise.random((self.batch_size, chunks.shape[1]))[rows])
        return batch | self._dropout_seeds(step, rows)

    def count_tokens(self, step: int) -> int:
        sources, indices = self._locate(step, ALL_ROWS)
        sizes = (corpus.sizes(indices[sources == at]) for at, corpus in enumerate(self.corpora))
        return int(sum(map(np.sum, sizes)))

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


@dataclasses.dataclass
class _Pairs(Batches):
    """Fine-tuning batches of prompts and their targets."""

    prompts: TokenStore
    targets: TokenStore
    seed: int
    batch_size: int

    def __post_init__(self) -> None:
        self.order = Order([len(self.prompts)], self.seed)
        self._lengths = np.stack([self.prompts.lengths, self.targets.lengths], axis=1)
        self._tokens, self._widths = self._lengths.sum(axis=1), self._lengths.max(axis=1)

    def count_tokens(self, step: int) -> int:
        _, indices = self._locate(step, ALL_ROWS)
        return int(self._tokens[indices].sum())

    def _padded_length(self, step: int, lengths: np.ndarray) -> int:
        """Fits the whole batch, so that hosts agree. Rounding up keeps compiled shapes few."""
        _, indices = self._locate(step, ALL_ROWS)
        return int(min(packing.rounded_up(lengths[indices].max(), _LENGTH_STEP), lengths.max()))

    def _deal(
        self, step: int, rows: RowSelection, per_row: int
    ) -> tuple[np.ndarray, np.ndarray, Batch]:
        """The (rows, per_row) examples of a whole batch, those among `rows`, and their seeds.

        `rows` count examples, as in a plain batch: each `per_row` of them stand for a row.
        """
        _, indices = self._locate(step, ALL_ROWS)
        dealt = packing.deal(self._tokens[indices], per_row)
        first_of_each_row = np.arange(self.batch_size)[rows][::per_row]
        local = dealt[first_of_each_row // per_row]
        return indices[dealt], indices[local], self._dropout_seeds(step, local)


class PairBatches(_Pairs):
    """For an encoder-decoder."""

    def read(self, step: int, rows: RowSelection = ALL_ROWS) -> Batch:
        _, indices = self._locate(step, rows)
        length, batch = self._padded_length(step, self._widths), self._dropout_seeds(step, rows)
        batch["inputs"], batch["input_mask"] = pad([self.prompts[i] for i in indices], length)
        batch["targets"], batch["target_mask"] = pad([self.targets[i] for i in indices], length)
        return batch

    def packed(self, per_row: int) -> Batches:
        is_worthwhile = per_row > 1 and per_row * self._widths.mean() <= WIDEST_PACKED_ROW
        return PackedPairBatches(self, per_row) if is_worthwhile else self


class PackedPairBatches(_Pairs):
    """The examples and dropout seeds of `plain`, step for step, with `per_row` to a row."""

    def __init__(self, plain: PairBatches, per_row: int) -> None:
        super().__init__(plain.prompts, plain.targets, plain.seed, plain.batch_size)
        self.per_row = per_row
        self._usual = packing.usual_widths(self._lengths, self.batch_size, per_row)

    def read(self, step: int, rows: RowSelection = ALL_ROWS) -> Batch:
        whole, local, batch = self._deal(step, rows, self.per_row)
        needed = self._lengths[whole].sum(axis=1).max(axis=0)
        # The rare batch that does not fit takes twice the room, so that few shapes are compiled.
        widths = self._usual
        while (needed > widths).any():
            widths = 2 * widths
        sides = {"input": self.prompts, "target": self.targets}
        for (side, store), width in zip(sides.items(), widths, strict=True):
            ids, examples, positions = packing.join(
                [[store[index] for index in row] for row in local], width
            )
            batch |= {f"{side}s": ids, f"{side}_mask": examples != packing.PADDING}
            batch |= {f"{side}_examples": examples, f"{side}_positions": positions}
        return batch


@dataclasses.dataclass
class JoinedPairBatches(_Pairs):
    """For a decoder alone: the target continues the prompt, which is learned too if `whole`."""

    whole: bool = False

    def read(self, step: int, rows: RowSelection = ALL_ROWS) -> Batch:
        _, indices = self._locate(step, rows)
        prompts = [self.prompts[index] for index in indices]
        joined = [np.append(p, self.targets[i]) for p, i in zip(prompts, indices, strict=True)]
        ids, real = pad(joined, self._padded_length(step, self._tokens))
        _, is_prompt = pad(prompts, ids.shape[1])
        is_target = real & ~is_prompt
        return self._dropout_seeds(step, rows) | {
            "inputs": ids[:, :-1],
            "input_mask": (real & ~is_target)[:, :-1],
            "targets": ids[:, 1:],
            "target_mask": (real if self.whole else is_target)[:, 1:],
        }

    def packed(self, per_row: int) -> Batches:
        is_worthwhile = per_row > 1 and per_row * self._tokens.mean() <= WIDEST_PACKED_ROW
        return PackedJoinedBatches(self, per_row) if is_worthwhile else self


class PackedJoinedBatches(_Pairs):
    """The examples and dropout seeds of `plain`, step for step, with `per_row` to a row."""

    def __init__(self, plain: JoinedPairBatches, per_row: int) -> None:
        super().__init__(plain.prompts, plain.targets, plain.seed, plain.batch_size)
        self.whole, self.per_row = plain.whole, per_row
        self._read = self._tokens - 1  # The end token is no input.
        narrow, wide = (
            packing.usual_widths(self._read[:, None], self.batch_size, per_row, share).item()
            for share in (_NARROW_SHARE, 1.0)
        )
        self._usual = [narrow, wide] if narrow < (1 - _LEAST_SAVING) * wide else [wide]

    def read(self, step: int, rows: RowSelection = ALL_ROWS) -> Batch:
        whole, local, batch = self._deal(step, rows, self.per_row)
        needed = self._read[whole].sum(axis=1).max()
        width = next((usual for usual in self._usual if usual >= needed), self._usual[-1])
        while width < needed:
            width *= 2
        joined = [[np.append(self.prompts[i], self.targets[i]) for i in row] for row in local]
        read = [[ids[:-1] for ids in row] for row in joined]
        predicted = [[ids[1:] for ids in row] for row in joined]
        inputs, examples, positions = packing.join(read, width)
        targets, _, _ = packing.join(predicted, width)
        real = examples != packing.PADDING
        prompt_lengths = np.take_along_axis(self._lengths[local, 0], examples, axis=1)
        return batch | {
            "inputs": inputs,
            "input_examples": examples,
            "input_positions": positions,
            "targets": targets,
            "target_mask": real & (self.whole | (positions + 1 >= prompt_lengths)),
        }
