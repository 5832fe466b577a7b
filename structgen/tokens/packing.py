"""Several examples to a row, so that a batch holds almost no padding.

Every row gets the same number of the batch's own examples. The count of rows is thus fixed, and
they divide over devices and microbatches as the examples would.
"""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

Lengths = TypeVar("Lengths", int, np.ndarray)

PADDING = -1
# Attention over a row costs the square of its width, which past this outweighs the padding saved.
_WIDEST_ROW = 256
# The share of batches that a second, narrower shape is for. Each change of shape costs a dispatch.
NARROW_SHARE = 0.9

_TRIAL_BATCHES = 1000
_WIDTH_STEP = 4


def fitting_per_row(most: int, mean_length: float) -> int:
    """The largest divisor of `most` that leaves rows narrow enough."""
    fitting = (n for n in range(most, 1, -1) if n * mean_length <= _WIDEST_ROW)
    return next((n for n in fitting if most % n == 0), 1)


def deal(lengths: np.ndarray, per_row: int) -> np.ndarray:
    """From (..., examples) lengths to (..., rows, per_row) indices that make rows of like length.

    In each round, the longest examples that are left go to the shortest rows.
    """
    longest_first = np.argsort(-lengths, axis=-1, kind="stable")
    rounds = np.split(longest_first, per_row, axis=-1)
    totals, dealt = np.zeros(rounds[0].shape, np.int64), []
    for examples in rounds:
        rank = totals.argsort(axis=-1, kind="stable").argsort(axis=-1)
        dealt.append(np.take_along_axis(examples, rank, axis=-1))
        totals += np.take_along_axis(lengths, dealt[-1], axis=-1)
    return np.stack(dealt, axis=-1)


def of_dealt(values: np.ndarray, dealt: np.ndarray) -> np.ndarray:
    """(steps, batch, ...) values of examples, as (steps, rows, per_row) indices have dealt them."""
    return values[np.arange(len(values))[:, None, None], dealt]


def usual_widths(
    lengths: np.ndarray, batch_size: int, per_row: int, shares: Sequence[float]
) -> np.ndarray:
    """(shares, sides) widths that about each share of batches fit, from (examples, sides) lengths.

    They depend on the data alone, so that runs of any seed share their compiled steps.
    """
    trials = np.random.default_rng(0).choice(len(lengths), (_TRIAL_BATCHES, batch_size))
    dealt = of_dealt(trials, deal(lengths.sum(axis=1)[trials], per_row))
    widest = np.quantile(widest_rows(lengths, dealt), shares, axis=0, method="higher")
    return rounded_up(widest, _WIDTH_STEP)


def widest_rows(lengths: np.ndarray, dealt: np.ndarray) -> np.ndarray:
    """(batches, sides), from (examples, sides) lengths and (batches, rows, per_row) examples."""
    return np.stack([side[dealt].sum(axis=2).max(axis=1) for side in lengths.T], axis=1)


def rounded_up(lengths: Lengths, step: int) -> Lengths:
    return (lengths + step - 1) // step * step


def fitting_widths(needed: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """For (batches, sides) `needed`, the first of the (shapes, sides) `usual` that each fits.

    The rare batch that fits none takes twice the room, so that few shapes are compiled.
    """
    while (needed > usual[-1]).any():
        usual = np.vstack([usual, 2 * usual[-1]])
    return usual[(needed[:, None] <= usual).all(axis=2).argmax(axis=1)]


class Rows:
    """Sequences of (..., rows, per_row) `lengths`, laid end to end in rows of `width`."""

    def __init__(self, lengths: np.ndarray, width: int) -> None:
        self._firsts = lengths.cumsum(axis=-1) - lengths
        self._columns = np.arange(width, dtype=np.int32)
        filled = lengths.sum(axis=-1, keepdims=True, dtype=np.int32)
        # A row's padding counts as one more sequence.
        self._sizes = np.concatenate([lengths, width - filled], axis=-1)
        self.mask = self._columns < filled

    def take(self, tokens: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """The rows, padded with 0, where each sequence is the part of `tokens` from its start."""
        sources = self.repeat(starts - self._firsts, dtype=np.intp)
        sources += self._columns
        return np.multiply(tokens.take(sources, mode="clip"), self.mask, dtype=np.int32)

    def positions(self) -> np.ndarray:
        """Of each token in its sequence."""
        positions = self.repeat(-self._firsts)
        positions += self._columns
        positions *= self.mask
        return positions

    def examples(self) -> np.ndarray:
        """Which of its row's sequences each token is in."""
        return self.repeat(np.arange(self._firsts.shape[-1]), PADDING)

    def repeat(self, values: np.ndarray, padding: int = 0, dtype: type = np.int32) -> np.ndarray:
        """Each sequence's value, at all of its tokens."""
        by_sequence: np.ndarray = np.full(self._sizes.shape, padding, dtype)
        by_sequence[..., :-1] = values
        return by_sequence.repeat(self._sizes.ravel()).reshape(self.mask.shape)
