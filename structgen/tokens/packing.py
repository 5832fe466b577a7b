"""Several examples to a row, so that a batch holds almost no padding.

Every row gets the same number of the batch's own examples. The count of rows is thus fixed, and
they divide over devices and microbatches as the examples would.
"""

from collections.abc import Sequence

import numpy as np

PADDING = -1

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


def usual_widths(
    lengths: np.ndarray, batch_size: int, per_row: int, share: float = 1.0
) -> np.ndarray:
    """A width for each side of (examples, sides) `lengths`, which about `share` of batches fit.

    It depends on the data alone, so that runs of any seed share their compiled steps.
    """
    trials = lengths[np.random.default_rng(0).choice(len(lengths), (_TRIAL_BATCHES, batch_size))]
    rows = trials[np.arange(_TRIAL_BATCHES)[:, None, None], deal(trials.sum(axis=-1), per_row)]
    widest = np.quantile(rows.sum(axis=2).max(axis=1), share, axis=0, method="higher")
    return rounded_up(widest, _WIDTH_STEP)


def rounded_up(lengths: np.ndarray, step: int) -> np.ndarray:
    return (lengths + step - 1) // step * step


def join(rows: Sequence[Sequence[np.ndarray]], width: int) -> tuple[np.ndarray, ...]:
    """(rows, width) ids, with the example in its row, and the position in it, of each."""
    ids, positions = np.zeros((2, len(rows), width), np.int32)
    examples = np.full(ids.shape, PADDING, np.int32)
    lengths = np.array([[len(sequence) for sequence in row] for row in rows])
    real, sizes = np.arange(width) < lengths.sum(axis=1, keepdims=True), lengths.ravel()
    ids[real] = np.concatenate([sequence for row in rows for sequence in row])
    examples[real] = np.repeat(np.indices(lengths.shape)[1].ravel(), sizes)
    positions[real] = np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes)
    return ids, examples, positions
