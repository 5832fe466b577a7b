"""Fine-tuning batches of prompts and their targets."""

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np

from structgen.tokens import packing
from structgen.tokens.batches import ALL_ROWS, Batches, RowSelection, Stack, by_shape
from structgen.tokens.order import Order
from structgen.tokens.packing import of_dealt
from structgen.tokens.store import TokenStore

_LENGTH_STEP = 8
# The lengths of small batches vary so much that most of them gain from a narrower second shape.
_NARROW_SHARE, _LEAST_SAVING = 0.8, 0.1


@dataclasses.dataclass
class _Pairs(Batches):
    prompts: TokenStore
    targets: TokenStore
    seed: int
    batch_size: int

    def __post_init__(self) -> None:
        self.order = Order([len(self.prompts)], self.seed)
        self._lengths = np.stack([self.prompts.lengths, self.targets.lengths], axis=1)
        self._tokens, self._widths = self._lengths.sum(axis=1), self._lengths.max(axis=1)

    def count_tokens(self, steps: np.ndarray) -> np.ndarray:
        _, indices = self._locate(steps, ALL_ROWS)
        return self._tokens[indices].sum(axis=1)

    def _padded(
        self, steps: np.ndarray, rows: RowSelection, lengths: np.ndarray
    ) -> Iterator[tuple[Stack, np.ndarray, int]]:
        """For each width: a stack with its seeds, its (steps, rows, 1) examples, and the width."""
        _, indices = self._locate(steps, ALL_ROWS)
        # Rounding up keeps compiled shapes few.
        widths = packing.rounded_up(lengths[indices].max(axis=1, keepdims=True), _LENGTH_STEP)
        for chosen, (width,) in by_shape(np.minimum(widths, lengths.max())):
            seeds = {"dropout_seeds": self._dropout_seeds(steps[chosen])[:, rows]}
            yield Stack(steps[chosen], seeds), indices[chosen][:, rows, None], width

    def _packed(
        self,
        steps: np.ndarray,
        rows: RowSelection,
        per_row: int,
        lengths: np.ndarray,
        usual: np.ndarray,
    ) -> Iterator[tuple[Stack, np.ndarray, tuple[int, ...]]]:
        """Like `_padded`, with `per_row` examples to a row and a width for each side."""
        _, indices = self._locate(steps, ALL_ROWS)
        dealt = packing.deal(self._tokens[indices], per_row)
        needed = packing.widest_rows(lengths, of_dealt(indices, dealt))
        for chosen, widths in by_shape(packing.fitting_widths(needed, usual)):
            own = self._own(dealt[chosen], rows)
            seeds = {"dropout_seeds": of_dealt(self._dropout_seeds(steps[chosen]), own)}
            yield Stack(steps[chosen], seeds), of_dealt(indices[chosen], own), widths

    @property
    def _sides(self) -> dict[str, TokenStore]:
        return {"input": self.prompts, "target": self.targets}


class PairBatches(_Pairs):
    """For an encoder-decoder."""

    def stacks(self, steps: np.ndarray, rows: RowSelection = ALL_ROWS) -> Iterator[Stack]:
        for stack, examples, width in self._padded(steps, rows, self._widths):
            for lengths, (side, store) in zip(self._lengths.T, self._sides.items(), strict=True):
                laid = packing.Rows(lengths[examples], width)
                stack.arrays[f"{side}s"] = laid.take(store.tokens, store.offsets[examples])
                stack.arrays[f"{side}_mask"] = laid.mask
            yield stack

    def packed(self, per_row: int) -> Batches:
        is_worthwhile = per_row > 1 and per_row * self._widths.mean() <= packing.WIDEST_ROW
        return PackedPairBatches(self, per_row) if is_worthwhile else self


class PackedPairBatches(_Pairs):
    """The examples and dropout seeds of `plain`, step for step, with `per_row` to a row."""

    def __init__(self, plain: PairBatches, per_row: int) -> None:
        super().__init__(plain.prompts, plain.targets, plain.seed, plain.batch_size)
        self.per_row = per_row
        self._usual = packing.usual_widths(self._lengths, self.batch_size, per_row)[None]

    def stacks(self, steps: np.ndarray, rows: RowSelection = ALL_ROWS) -> Iterator[Stack]:
        shapes = self._packed(steps, rows, self.per_row, self._lengths, self._usual)
        for stack, examples, widths in shapes:
            sides = zip(self._sides.items(), self._lengths.T, widths, strict=True)
            for (side, store), lengths, width in sides:
                laid = packing.Rows(lengths[examples], width)
                stack.arrays[f"{side}s"] = laid.take(store.tokens, store.offsets[examples])
                stack.arrays[f"{side}_mask"] = laid.mask
                stack.arrays[f"{side}_examples"] = laid.examples()
                stack.arrays[f"{side}_positions"] = laid.positions()
            yield stack


@dataclasses.dataclass
class _JoinedPairs(_Pairs):
    whole: bool = False

    @functools.cached_property
    def _joined(self) -> np.ndarray:
        """Each prompt and then its target, end to end."""
        is_prompt = np.tile([True, False], len(self.prompts)).repeat(self._lengths.ravel())
        tokens = np.empty(len(is_prompt), self.prompts.tokens.dtype)
        tokens[is_prompt], tokens[~is_prompt] = self.prompts.tokens, self.targets.tokens
        return tokens

    def _starts(self, examples: np.ndarray) -> np.ndarray:
        return self.prompts.offsets[examples] + self.targets.offsets[examples]


class JoinedPairBatches(_JoinedPairs):
    """For a decoder alone: the target continues the prompt, which is learned too if `whole`."""

    def stacks(self, steps: np.ndarray, rows: RowSelection = ALL_ROWS) -> Iterator[Stack]:
        for stack, examples, width in self._padded(steps, rows, self._tokens):
            laid = packing.Rows(self._tokens[examples], width)
            ids = laid.take(self._joined, self._starts(examples))
            is_prompt = np.arange(width) < self._lengths[examples, 0]
            stack.arrays.update(
                inputs=ids[..., :-1],
                input_mask=is_prompt[..., :-1],
                targets=ids[..., 1:],
                target_mask=(laid.mask & (self.whole | ~is_prompt))[..., 1:],
            )
            yield stack

    def packed(self, per_row: int) -> Batches:
        is_worthwhile = per_row > 1 and per_row * self._tokens.mean() <= packing.WIDEST_ROW
        return PackedJoinedBatches(self, per_row) if is_worthwhile else self


class PackedJoinedBatches(_JoinedPairs):
    """The examples and dropout seeds of `plain`, step for step, with `per_row` to a row."""

    def __init__(self, plain: JoinedPairBatches, per_row: int) -> None:
        super().__init__(plain.prompts, plain.targets, plain.seed, plain.batch_size, plain.whole)
        self.per_row = per_row
        self._read = self._tokens[:, None] - 1  # The end token is no input.
        narrow, wide = (
            packing.usual_widths(self._read, self.batch_size, per_row, share)
            for share in (_NARROW_SHARE, 1.0)
        )
        self._usual = np.array([narrow, wide] if narrow < (1 - _LEAST_SAVING) * wide else [wide])

    def stacks(self, steps: np.ndarray, rows: RowSelection = ALL_ROWS) -> Iterator[Stack]:
        shapes = self._packed(steps, rows, self.per_row, self._read, self._usual)
        for stack, examples, (width,) in shapes:
            laid, starts = packing.Rows(self._read[examples, 0], width), self._starts(examples)
            positions = laid.positions()
            is_past_prompt = positions + 1 >= laid.repeat(self._lengths[examples, 0])
            stack.arrays.update(
                inputs=laid.take(self._joined, starts),
                input_examples=laid.examples(),
                input_positions=positions,
                targets=laid.take(self._joined, starts + 1),
                target_mask=laid.mask & (self.whole | is_past_prompt),
            )
            yield stack
