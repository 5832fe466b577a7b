"""Fine-tuning batches of prompts and their targets."""

import abc
import dataclasses
import functools
import math
from collections.abc import Iterator

import numpy as np

from structgen.tokens import packing
from structgen.tokens.batches import ALL_ROWS, Batch, Batches, RowSelection, Stack, by_shape
from structgen.tokens.order import Order
from structgen.tokens.packing import of_dealt
from structgen.tokens.store import TokenStore

_LENGTH_STEP = 8


def _rounded_widths(lengths: np.ndarray) -> np.ndarray:
    """(shapes, 1) widths for rows of one example. Rounding up keeps compiled shapes few."""
    return np.unique(np.minimum(packing.rounded_up(lengths, _LENGTH_STEP), lengths.max()))[:, None]


@dataclasses.dataclass
class _Pairs(Batches):
    """A step has the same examples and dropout seeds, however many share a row."""

    prompts: TokenStore
    targets: TokenStore
    seed: int
    batch_size: int
    _: dataclasses.KW_ONLY
    per_row: int = 1
    packed_widths: np.ndarray | None = None

    def __post_init__(self) -> None:
        self.order = Order([len(self.prompts)], self.seed)
        self._lengths = np.stack([self.prompts.lengths, self.targets.lengths], axis=1)
        self._tokens = self._lengths.sum(axis=1)
        # (shapes, sides), from the narrowest on.
        self._widths = self._padded_widths() if self.packed_widths is None else self.packed_widths

    @property
    @abc.abstractmethod
    def _places(self) -> np.ndarray:
        """(examples, sides): how many each takes in a row."""

    @abc.abstractmethod
    def _padded_widths(self) -> np.ndarray:
        """(shapes, sides), for rows of one example."""

    @abc.abstractmethod
    def _laid_out(self, examples: np.ndarray, widths: tuple[int, ...]) -> Batch:
        """The arrays of (steps, rows, per_row) `examples`."""

    def stacks(self, steps: np.ndarray, rows: RowSelection = ALL_ROWS) -> Iterator[Stack]:
        _, indices = self._locate(steps, ALL_ROWS)
        if self.per_row > 1:
            dealt = packing.deal(self._tokens[indices], self.per_row)
        else:
            dealt = np.indices((*indices.shape, 1))[1]
        needed = packing.widest_rows(self._places, of_dealt(indices, dealt))
        own = self._own(dealt, rows)
        examples, seeds = of_dealt(indices, own), of_dealt(self._dropout_seeds(steps), own)
        seeds = seeds if self.per_row > 1 else seeds[..., 0]
        for chosen, widths in by_shape(packing.fitting_widths(needed, self._widths)):
            arrays = self._laid_out(examples[chosen], widths)
            yield Stack(steps[chosen], {"dropout_seeds": seeds[chosen], **arrays})

    def count_tokens(self, steps: np.ndarray) -> np.ndarray:
        _, indices = self._locate(steps, ALL_ROWS)
        return self._tokens[indices].sum(axis=1)

    def room(self) -> int:
        return self.batch_size // self.per_row * int(self._widths.max(axis=1).sum())

    def packed(self, per_row: int, least_saving: float = math.inf) -> Batches:
        lengths, size = self._places, self.batch_size
        per_row = packing.fitting_per_row(per_row, lengths.max(axis=1).mean())
        if per_row == 1:
            return self
        narrow, wide = packing.usual_widths(lengths, size, per_row, [packing.NARROW_SHARE, 1.0])
        saving = packing.NARROW_SHARE * (wide - narrow).mean() * size / per_row
        usual = np.array([narrow, wide] if saving > least_saving else [wide])
        # A few very long examples would widen every packed batch, but only their own padded ones.
        median = packing.usual_widths(lengths, size, 1, [0.5]).max()
        if usual[0].mean() > per_row * packing.rounded_up(median, _LENGTH_STEP):
            return self
        return dataclasses.replace(self, per_row=per_row, packed_widths=usual)


class PairBatches(_Pairs):
    """For an encoder-decoder."""

    @property
    def _places(self) -> np.ndarray:
        return self._lengths

    def _padded_widths(self) -> np.ndarray:
        return _rounded_widths(self._lengths.max(axis=1)).repeat(2, axis=1)

    def _laid_out(self, examples: np.ndarray, widths: tuple[int, ...]) -> Batch:
        sides, arrays = {"input": self.prompts, "target": self.targets}, {}
        for at, (side, store) in enumerate(sides.items()):
            laid = packing.Rows(self._lengths[:, at][examples], widths[at])
            arrays[f"{side}s"] = laid.take(store.tokens, store.offsets[examples])
            arrays[f"{side}_mask"] = laid.mask
            if self.per_row > 1:
                arrays[f"{side}_examples"] = laid.examples()
                arrays[f"{side}_positions"] = laid.positions()
        return arrays


@dataclasses.dataclass
class JoinedPairBatches(_Pairs):
    """For a decoder alone: the target continues the prompt, which is learned too if `whole`."""

    whole: bool = False

    @functools.cached_property
    def _places(self) -> np.ndarray:
        return self._tokens[:, None] - 1  # The end token is no input.

    @functools.cached_property
    def _joined(self) -> np.ndarray:
        """Each prompt and then its target, end to end."""
        is_prompt = np.tile([True, False], len(self.prompts)).repeat(self._lengths.ravel())
        tokens = np.empty(len(is_prompt), self.prompts.tokens.dtype)
        tokens[is_prompt], tokens[~is_prompt] = self.prompts.tokens, self.targets.tokens
        return tokens

    def _padded_widths(self) -> np.ndarray:
        return _rounded_widths(self._tokens) - 1

    def _laid_out(self, examples: np.ndarray, widths: tuple[int, ...]) -> Batch:
        (width,), prompts = widths, self._lengths[examples, 0]
        starts = self.prompts.offsets[examples] + self.targets.offsets[examples]
        if self.per_row == 1:
            laid = packing.Rows(self._tokens[examples], width + 1)
            ids, is_prompt = laid.take(self._joined, starts), np.arange(width + 1) < prompts
            return {
                "inputs": ids[..., :-1],
                "input_mask": is_prompt[..., :-1],
                "targets": ids[..., 1:],
                "target_mask": (laid.mask & (self.whole | ~is_prompt))[..., 1:],
            }
        laid = packing.Rows(self._places[examples, 0], width)
        positions = laid.positions()
        return {
            "inputs": laid.take(self._joined, starts),
            "input_examples": laid.examples(),
            "input_positions": positions,
            "targets": laid.take(self._joined, starts + 1),
            "target_mask": laid.mask & (self.whole | (positions + 1 >= laid.repeat(prompts))),
        }
