"""The test of a difference between two conditions, and the interval that agrees with it.

Seeds often fall into two clusters, or nearly all score the same, so nothing may rest on a normal
distribution. A permutation test asks how often the seeds, dealt out to the conditions afresh, lie
as far apart. Its p is that of `scipy.stats.permutation_test` on the difference of means. SciPy
gives no interval for it, so both are read off one array here.
"""

import dataclasses
import functools
import itertools
import math
import statistics
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import scipy

# Under 5%, with room for conditions whose spreads differ. Four seeds a side can still reach it.
LEVEL = Fraction(3, 100)
MOST_DEALS = 200_000  # Enough for ten seeds a side. Beyond it, deals are drawn at random.

_DRAWN_DEALS = 20_000
_DECIMALS = 12  # Scores that agree this far are tied.

Unit = Sequence[float]  # The scores of runs that count as one, such as those of one pre-training.


class Stratum(NamedTuple):
    """Units that could have been in either condition, such as the fine-tunings of one model."""

    first: Sequence[Unit]
    second: Sequence[Unit]


@dataclasses.dataclass(frozen=True)
class Result:
    p: float  # Two-sided.
    interval: tuple[float, float]  # Of the second condition's mean less the first's.
    comparisons: int  # The interval is widened for these, and so agrees with `p_corrected`.
    is_exact: bool

    @property
    def p_corrected(self) -> float:
        """Bonferroni's correction."""
        return min(1.0, self.p * self.comparisons)

    @property
    def exceeds_spread(self) -> bool:
        low, high = self.interval
        return low > 0 or high < 0

    @property
    def name(self) -> str:
        return f"{'exact' if self.is_exact else 'Monte Carlo'} permutation test"


def is_possible(strata: Sequence[Stratum], comparisons: int) -> bool:
    """Whether any scores at all could pass. One unit has no spread, however many it faces."""
    sizes = [sum(map(len, side)) for side in zip(*strata, strict=True)]
    return min(sizes) > 1 and _tail(_count_deals(strata), comparisons) > 0


def seeds_needed(comparisons: int) -> int:
    """The fewest in each condition with which a difference can pass."""
    return next(n for n in itertools.count(2) if _tail(math.comb(2 * n, n), comparisons))


def compare(strata: Sequence[Stratum], comparisons: int = 1) -> Result | None:
    """Tests one of several `comparisons`. None if there are too few units for any to pass."""
    if not is_possible(strata, comparisons):
        return None
    runs = {len(unit) for stratum in strata for side in stratum for unit in side}
    # A mean of many runs varies less than a mean of few, so the two cannot be swapped. The test
    # must then also pass on equally many runs of each unit.
    results = [_test(strata, comparisons, kept) for kept in {min(runs), max(runs)}]
    lows, highs = zip(*(result.interval for result in results), strict=True)
    p = max(result.p for result in results)
    return dataclasses.replace(results[0], p=p, interval=(min(lows), max(highs)))


def _test(strata: Sequence[Stratum], comparisons: int, runs: int) -> Result:
    """On the mean of each unit's first `runs`."""

    def means(units: Sequence[Unit]) -> np.ndarray:
        return np.sort([statistics.fmean(unit[:runs]) for unit in units])

    is_exact = _count_deals(strata) <= MOST_DEALS
    samples = [(means(first), means(second)) for first, second in strata]
    if is_exact:
        swaps = functools.reduce(_crossed, itertools.starmap(_all_swaps, samples))
    else:
        rng, count = np.random.default_rng(0), max(_DRAWN_DEALS, int(4 * comparisons / LEVEL))
        swaps = np.sum([_drawn_swaps(*sample, count, rng) for sample in samples], axis=0)
    # Each other deal is as extreme as the real one at one true difference: that of what it swaps.
    gained, swapped = swaps
    crossings = np.sort(np.round(gained[swapped > 0] / swapped[swapped > 0], _DECIMALS))
    deals = len(crossings) + 1
    as_extreme = 1 + min(np.count_nonzero(crossings <= 0), np.count_nonzero(crossings >= 0))
    tail = _tail(deals, comparisons)
    interval = float(crossings[tail - 1]), float(crossings[-tail])
    return Result(min(1.0, 2 * int(as_extreme) / deals), interval, comparisons, is_exact)


def _count_deals(strata: Sequence[Stratum]) -> int:
    sizes = ((len(first) + len(second), len(first)) for first, second in strata)
    return math.prod(scipy.special.comb(*size, exact=True) for size in sizes)


def _tail(deals: int, comparisons: int) -> int:
    """How many of the deals, at each end, are extreme enough to pass."""
    return deals * LEVEL // (2 * comparisons)


def _all_swaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[2, deals]: the score that each deal moves to `first`, and the units that it swaps."""
    swaps = []
    for count in range(min(len(first), len(second)) + 1):
        given, taken = (side[_subsets(len(side), count)].sum(axis=1) for side in (first, second))
        gained = np.subtract.outer(taken, given).ravel()
        swaps.append(np.stack([gained, np.full_like(gained, count)]))
    return np.concatenate(swaps, axis=1) * _weight(first, second)


def _drawn_swaps(
    first: np.ndarray, second: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Like `_all_swaps`, for `count` random deals."""
    scores = np.concatenate([first, second])
    in_first = np.arange(len(scores)) < len(first)
    dealt = rng.permuted(np.tile(in_first, (count, 1)), axis=1)
    swaps = np.stack([dealt @ scores - first.sum(), dealt[:, len(first) :].sum(axis=1)])
    return swaps * _weight(first, second)


def _weight(first: np.ndarray, second: np.ndarray) -> float:
    """By how much a swap moves the difference of the two means."""
    return 1 / len(first) + 1 / len(second)


def _crossed(swaps: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Every deal of one stratum with every deal of another."""
    return (swaps[:, :, None] + others[:, None, :]).reshape(2, -1)


@functools.cache
def _subsets(size: int, count: int) -> np.ndarray:
    return np.array(list(itertools.combinations(range(size), count)), dtype=int)
