"""The masked objective: which tokens are predicted, what stands in their place, and its batches."""

import dataclasses
import math
from collections.abc import Iterator
from typing import cast

import numpy as np

from structgen.settings.schema import MaskedModeling
from structgen.tokens import order, packing
from structgen.tokens.batches import (
    ALL_ROWS,
    Batch,
    Batches,
    ChunkBatches,
    RowSelection,
    Stack,
    by_shape,
)
from structgen.tokens.packing import PADDING, of_dealt
from structgen.tokens.vocabulary import Vocabulary

_SAMPLED_EXAMPLES = 4096
_SPARE_ROOM = 1.25


@dataclasses.dataclass(frozen=True)
class Masking:
    """An `Objective`. Its batches have `places`: where in the inputs each target stands."""

    settings: MaskedModeling
    vocabulary: Vocabulary

    @property
    def chunk_length(self) -> int:
        return self.settings.length - len(self.vocabulary.prefix) - len(self.vocabulary.suffix)

    def __call__(self, chunks: np.ndarray, randomness: np.ndarray) -> Batch:
        is_text, prefix, suffix = chunks != PADDING, self.vocabulary.prefix, self.vocabulary.suffix
        chosen, draws = self._choose(is_text, randomness)
        rows, columns = np.divmod(chosen, chunks.shape[1])
        hidden = chunks[rows, columns]
        inputs = np.pad(np.maximum(chunks, 0, dtype=np.int32), [(0, 0), (len(prefix), len(suffix))])
        ends = len(prefix) + is_text.sum(axis=1, keepdims=True)
        inputs[:, : len(prefix)] = prefix
        np.put_along_axis(inputs, ends + np.arange(len(suffix)), suffix, axis=1)
        inputs[rows, len(prefix) + columns] = self._stand_ins(hidden, draws)
        target_mask = np.arange(chunks.shape[1]) < np.bincount(rows, minlength=len(chunks))[:, None]
        targets, places = np.zeros((2, *chunks.shape), np.int32)
        targets[target_mask], places[target_mask] = hidden, len(prefix) + columns
        return {
            "inputs": inputs,
            "input_mask": np.arange(inputs.shape[1]) < ends + len(suffix),
            "targets": targets,
            "target_mask": target_mask,
            "places": places,
        }

    def _choose(self, is_text: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The flat indices of at least one token of each row, and a new uniform number for each.

        A uniform number is still uniform within the side of `rate` on which it fell. Stretched,
        it serves for the next draw, so a row needs no randomness but its own.
        """
        rate, tokens = self.settings.rate, np.flatnonzero(is_text)
        rows, draws = tokens // is_text.shape[1], draws.take(tokens)
        has_choice, left = np.zeros(len(is_text), bool), np.arange(len(tokens))
        while len(left):
            has_choice[rows[left[draws[left] < rate]]] = True
            left = left[~has_choice[rows[left]]]
            draws[left] = (draws[left] - rate) / (1 - rate)
        return tokens[draws < rate], draws[draws < rate] / rate

    def _stand_ins(self, hidden: np.ndarray, draws: np.ndarray) -> np.ndarray:
        random, unchanged = self.settings.random_share, self.settings.unchanged_share
        ids = np.where(draws < random + unchanged, hidden, cast(int, self.vocabulary.mask_id))
        is_random = draws < random
        # Never id 0, which other tools take for padding.
        ids[is_random] = 1 + draws[is_random] / random * (self.vocabulary.size - 1)
        return ids


class MaskedBatches(ChunkBatches):
    """Its rows have room for the longest example that there could be, until they are packed."""

    def packed(self, per_row: int, least_saving: float = math.inf) -> Batches:
        return _PackedBatches(self, per_row)


class _PackedBatches(Batches):
    """The examples, masks and dropout seeds of `plain`, with up to `per_row` to a row."""

    def __init__(self, plain: MaskedBatches, per_row: int) -> None:
        super().__init__(plain.order, plain.batch_size)
        self._plain, sizes = plain, _sampled_sizes(plain)
        self._per_row = packing.fitting_per_row(per_row, sizes[:, 0].mean())
        shares = [packing.NARROW_SHARE, 1.0]
        narrow, widest_seen = packing.usual_widths(sizes, self.batch_size, self._per_row, shares)
        wide = (_SPARE_ROOM * widest_seen).astype(int)
        # The slots for targets cost little, so only the inputs have a narrow shape.
        self._usual = np.array([[narrow[0], wide[1]], wide])

    def count_tokens(self, steps: np.ndarray) -> np.ndarray:
        return self._plain.count_tokens(steps)

    def room(self) -> int:
        return self._plain.room()  # Its batches are made first, and are the larger.

    def stacks(self, steps: np.ndarray, rows: RowSelection = ALL_ROWS) -> Iterator[Stack]:
        ((_, whole),) = self._plain.stacks(steps)
        sizes = _sizes(whole)
        dealt = packing.deal(sizes[..., 0], self._per_row)
        shapes = packing.fitting_widths(of_dealt(sizes, dealt).sum(axis=2).max(axis=1), self._usual)
        # Examples are numbered through all the steps.
        own = self._own(dealt, rows) + self.batch_size * np.arange(len(steps))[:, None, None]
        for chosen, shape in by_shape(np.minimum(shapes, self._per_row * whole["inputs"].shape[2])):
            yield Stack(steps[chosen], _joined(whole, sizes.reshape(-1, 2), own[chosen], *shape))


def _joined(whole: Batch, sizes: np.ndarray, examples: np.ndarray, width: int, slots: int) -> Batch:
    lengths = sizes[examples, 0]
    read, predicted = packing.Rows(lengths, width), packing.Rows(sizes[examples, 1], slots)

    def take(name: str, rows: packing.Rows) -> np.ndarray:
        return rows.take(whole[name].ravel(), examples * whole[name].shape[2])

    # An empty slot points to the start of its row's last example, as any place would serve.
    starts = lengths.cumsum(axis=2, dtype=np.int32) - lengths.astype(np.int32)
    starts = np.where(predicted.mask, predicted.repeat(starts), starts[..., -1:])
    return {
        "inputs": take("inputs", read),
        "input_examples": read.examples(),
        "input_positions": read.positions(),
        "targets": take("targets", predicted),
        "target_mask": predicted.mask,
        "places": take("places", predicted) + starts,
        "dropout_seeds": whole["dropout_seeds"].take(examples),
    }


def _sizes(batch: Batch) -> np.ndarray:
    """(..., examples, 2): the tokens that each reads, and those that it predicts."""
    return np.stack([batch[name].sum(axis=-1) for name in ("input_mask", "target_mask")], axis=-1)


def _sampled_sizes(plain: MaskedBatches) -> np.ndarray:
    """They depend on the data alone, so that runs of any seed share their compiled steps."""
    draw = order.generator(0, order.NOISE)
    samples = [
        corpus[draw.integers(len(corpus), size=_SAMPLED_EXAMPLES)] for corpus in plain.corpora
    ]
    chunks = np.concatenate(samples)
    return _sizes(plain.objective(chunks, draw.random(chunks.shape)))
