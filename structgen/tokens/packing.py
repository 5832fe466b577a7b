"""Several examples to a row, so that a batch holds almost no padding.

Every row gets the same number of the batch's own examples. The count of rows is thus fixed, and
they divide over devices and microbatches as the examples would.
"""

import numpy as np

PADDING = -1
# Attention over a row costs the square of its width, which past this outweighs the padding saved.
WIDEST_ROW = 256

_TRIAL_BATCHES = 1000
_WIDTH_STEP = 4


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
    lengths: np.ndarray, batch_size: int, per_row: int, share: float = 1.0
) -> np.ndarray:
    """A width for each side of (examples, sides) `lengths`, which about `share` of batches fit.

    It depends on the data alone, so that runs of any seed share their compiled steps.
    """
    trials = np.random.default_rng(0).choice(len(lengths), (_TRIAL_BATCHES, batch_size))
    dealt = of_dealt(trials, deal(lengths.sum(axis=1)[trials], per_row))
    widest = np.quantile(widest_rows(lengths, dealt), share, axis=0, method="higher")
    return rounded_up(widest, _WIDTH_STEP)


def widest_rows(lengths: np.ndarray, dealt: np.ndarray) -> np.ndarray:
    """(batches, sides), from (examples, sides) lengths and (batches, rows, per_row) examples."""
    return np.stack([side[dealt].sum(axis=2).max(axis=1) for side in lengths.T], axis=1)


def rounded_up(lengths: np.ndarray, step: int) -> np.ndarray:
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
        self._lengths = lengths
        self._firsts = lengths.cumsum().reshape(lengths.shape) - lengths
        self._numbers = np.arange(lengths.sum())
        self.mask = np.arange(width) < lengths.sum(axis=-1, keepdims=True)

    def take(self, tokens: np.ndarray, starts: np.ndarray, padding: int = 0) -> np.ndarray:
        """The rows, where each sequence is a part of `tokens` that begins at its start."""
        return self._padded(tokens.take(self._counting_from(starts)), padding)

    def positions(self) -> np.ndarray:
        """Of each token in its sequence."""
        return self._padded(self._counting_from(0), 0)

    def examples(self) -> np.ndarray:
        """Which of its row's sequences each token is in."""
        return self.repeat(np.arange(self._lengths.shape[-1]), PADDING)

    def repeat(self, values: np.ndarray, padding: int = 0) -> np.ndarray:
        """Each sequence's value, at all of its tokens."""
        by_sequence = np.broadcast_to(values, self._lengths.shape).astype(np.int32)
        return self._padded(by_sequence.repeat(self._lengths.ravel()), padding)

    def _counting_from(self, starts: np.ndarray | int) -> np.ndarray:
        numbers = (starts - self._firsts).repeat(self._lengths.ravel())
        numbers += self._numbers
        return numbers

    def _padded(self, values: np.ndarray, padding: int) -> np.ndarray:
        rows = np.full(self.mask.shape, padding, np.int32)
        rows[self.mask] = values.astype(np.int32, copy=False)
        return rows
