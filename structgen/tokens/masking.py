"""The masked objective: which tokens are predicted, what stands in their place, and its batches."""

import dataclasses
from typing import cast

import numpy as np

from structgen.settings.schema import MaskedModeling
from structgen.tokens import order, packing
from structgen.tokens.batches import (
    ALL_ROWS,
    WIDEST_PACKED_ROW,
    Batch,
    Batches,
    ChunkBatches,
    RowSelection,
)
from structgen.tokens.packing import PADDING
from structgen.tokens.vocabulary import Vocabulary

_SAMPLED_EXAMPLES = 4096
_NARROW_SHARE, _SPARE_ROOM = 0.9, 1.25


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
        is_chosen, draws = self._choose(is_text, randomness)
        text = np.where(is_chosen, self._stand_ins(chunks, draws), np.maximum(chunks, 0))
        inputs = np.pad(text, [(0, 0), (len(prefix), len(suffix))]).astype(np.int32)
        ends = len(prefix) + is_text.sum(axis=1, keepdims=True)
        inputs[:, : len(prefix)] = prefix
        np.put_along_axis(inputs, ends + np.arange(len(suffix)), suffix, axis=1)
        chosen_first = np.argsort(~is_chosen, axis=1, kind="stable")
        target_mask = np.take_along_axis(is_chosen, chosen_first, axis=1)
        return {
            "inputs": inputs,
            "input_mask": np.arange(inputs.shape[1]) < ends + len(suffix),
            "targets": np.where(target_mask, np.take_along_axis(chunks, chosen_first, axis=1), 0),
            "target_mask": target_mask,
            "places": np.where(target_mask, len(prefix) + chosen_first, 0).astype(np.int32),
        }

    def _choose(self, is_text: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At least one token of each row, and a new uniform number for each that is chosen.

        A uniform number is still uniform within the side of `rate` on which it fell. Stretched,
        it serves for the next draw, so a row needs no randomness but its own.
        """
        rate = self.settings.rate
        while not (has_choice := (is_text & (draws < rate)).any(axis=1, keepdims=True)).all():
            draws = np.where(has_choice | ~is_text, draws, (draws - rate) / (1 - rate))
        return is_text & (draws < rate), draws / rate

    def _stand_ins(self, chunks: np.ndarray, draws: np.ndarray) -> np.ndarray:
        random, unchanged = self.settings.random_share, self.settings.unchanged_share
        ids = np.where(draws < random + unchanged, chunks, cast(int, self.vocabulary.mask_id))
        is_random = draws < random
        # Never id 0, which other tools take for padding.
        ids[is_random] = 1 + draws[is_random] / random * (self.vocabulary.size - 1)
        return ids


class MaskedBatches(ChunkBatches):
    """Its rows have room for the longest example that there could be, until they are packed."""

    def packed(self, per_row: int) -> Batches:
        return _PackedBatches(self, per_row)


class _PackedBatches(Batches):
    """The examples, masks and dropout seeds of `plain`, with up to `per_row` to a row."""

    def __init__(self, plain: MaskedBatches, per_row: int) -> None:
        super().__init__(plain.order, plain.batch_size)
        self._plain, sizes = plain, _sampled_sizes(plain)
        fitting = (n for n in range(per_row, 1, -1) if n * sizes[:, 0].mean() <= WIDEST_PACKED_ROW)
        self._per_row = next((n for n in fitting if per_row % n == 0), 1)
        narrow, widest_seen = (
            packing.usual_widths(sizes, self.batch_size, self._per_row, share)
            for share in (_NARROW_SHARE, 1.0)
        )
        wide = (_SPARE_ROOM * widest_seen).astype(int)
        # The slots for targets cost little, so only the inputs have a narrow shape.
        self._usual = [np.array([narrow[0], wide[1]]), wide]

    def count_tokens(self, step: int) -> int:
        return self._plain.count_tokens(step)

    def read(self, step: int, rows: RowSelection = ALL_ROWS) -> Batch:
        whole = self._plain.read(step)  # All hosts must agree on the shape.
        sizes = _sizes(whole)
        dealt = packing.deal(sizes[:, 0], self._per_row)
        shape = self._shape(sizes[dealt].sum(axis=1).max(axis=0))
        width, slots = np.minimum(shape, self._per_row * whole["inputs"].shape[1])
        local = dealt[np.arange(self.batch_size)[rows][:: self._per_row] // self._per_row]

        def joined(name: str, lengths: np.ndarray, room: int) -> tuple[np.ndarray, ...]:
            return packing.join(
                [[whole[name][i, : lengths[i]] for i in row] for row in local], room
            )

        inputs, examples, positions = joined("inputs", sizes[:, 0], width)
        targets, owners, _ = joined("targets", sizes[:, 1], slots)
        places, _, _ = joined("places", sizes[:, 1], slots)
        starts = sizes[local, 0].cumsum(axis=1) - sizes[local, 0]
        return {
            "inputs": inputs,
            "input_examples": examples,
            "input_positions": positions,
            "targets": targets,
            "target_mask": owners != PADDING,
            "places": (places + np.take_along_axis(starts, owners, axis=1)).astype(np.int32),
            "dropout_seeds": whole["dropout_seeds"][local],
        }

    def _shape(self, needed: np.ndarray) -> np.ndarray:
        """The rare batch that fits no usual shape takes twice the room, to keep shapes few."""
        shape = next((usual for usual in self._usual if (needed <= usual).all()), self._usual[-1])
        while (needed > shape).any():
            shape = 2 * shape
        return shape


def _sizes(batch: Batch) -> np.ndarray:
    """(examples, 2): the tokens that each reads, and those that it predicts."""
    return np.stack([batch["input_mask"].sum(axis=1), batch["target_mask"].sum(axis=1)], axis=1)


def _sampled_sizes(plain: MaskedBatches) -> np.ndarray:
    """They depend on the data alone, so that runs of any seed share their compiled steps."""
    draw = order.generator(0, order.NOISE)
    samples = [
        corpus[draw.integers(len(corpus), size=_SAMPLED_EXAMPLES)] for corpus in plain.corpora
    ]
    chunks = np.concatenate(samples)
    return _sizes(plain.objective(chunks, draw.random(chunks.shape)))
