"""Fine-tuning batches of prompts and their targets."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from structgen.tokens import packing
from structgen.tokens.batches import ALL_ROWS, Batches, RowSelection, Stack, by_shape
from structgen.tokens.order import Order
from structgen.tokens.packing import of_dealt
from structgen.tokens.store import TokenStore

_LENGTH_STEP = 8


class _Packing(NamedTuple):
    lengths: np.ndarray  # (examples, sides).
    per_row: int
    usual_widths: np.ndarray  # (shapes, sides).


def _choose_packing(
    lengths: np.ndarray, batch_size: int, most: int, least_saving: float
) -> _Packing | None:
    """None if examples are better off with a row each."""
    per_row = packing.fitting_per_row(most, lengths.max(axis=1).mean())
    if per_row == 1:
        return None
    narrow, wide = packing.usual_widths(lengths, batch_size, per_row, [packing.NARROW_SHARE, 1.0])
    saving = packing.NARROW_SHARE * (wide - narrow).mean() * batch_size / per_row
    usual = np.array([narrow, wide] if saving > least_saving else [wide])
    # A few very long examples would widen every packed batch, but only their own padded ones.
    median = packing.usual_widths(lengths, batch_size, 1, [0.5]).max()
    is_worthwhile = usual[0].mean() <= per_row * packing.rounded_up(median, _LENGTH_STEP)
    return _Packing(lengths, per_row, usual) if is_worthwhile else None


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
        self, steps: np.ndarray, rows: RowSelection, plan: _Packing
    ) -> Iterator[tuple[Stack, np.ndarray, tuple[int, ...]]]:
        """Like `_padded`, with several examples to a row and a width for each side."""
        _, indices = self._locate(steps, ALL_ROWS)
        dealt = packing.deal(self._tokens[indices], plan.per_row)
        needed = packing.widest_rows(plan.lengths, of_dealt(indices, dealt))
        for chosen, widths in by_shape(packing.fitting_widths(needed, plan.usual_widths)):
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

    def packed(self, per_row: int, least_saving: float = math.inf) -> Batches:
        plan = _choose_packing(self._lengths, self.batch_size, per_row, least_saving)
        return _PackedPairs(self, plan) if plan else self


class _PackedPairs(_Pairs):
    """The examples and dropout seeds of `plain`, step for step."""

    def __init__(self, plain: PairBatches, plan: _Packing) -> None:
        super().__init__(plain.prompts, plain.targets, plain.seed, plain.batch_size)
        self._plan = plan

    def stacks(self, steps: np.ndarray, rows: RowSelection = ALL_ROWS) -> Iterator[Stack]:
        for stack, examples, widths in self._packed(steps, rows, self._plan):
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

    def packed(self, per_row: int, least_saving: float = math.inf) -> Batches:
        read = self._tokens[:, None] - 1  # The end token is no input.
        plan = _choose_packing(read, self.batch_size, per_row, least_saving)
        return _PackedJoinedPairs(self, plan) if plan else self


class _PackedJoinedPairs(_JoinedPairs):
    """The examples and dropout seeds of `plain`, step for step."""

    def __init__(self, plain: JoinedPairBatches, plan: _Packing) -> None:
        super().__init__(plain.prompts, plain.targets, plain.seed, plain.batch_size, plain.whole)
        self._plan = plan

    def stacks(self, steps: np.ndarray, rows: RowSelection = ALL_ROWS) -> Iterator[Stack]:
        for stack, examples, (width,) in self._packed(steps, rows, self._plan):
            laid = packing.Rows(self._plan.lengths[examples, 0], width)
            starts = self._starts(examples)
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
