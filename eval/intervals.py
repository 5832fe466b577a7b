"""95% intervals for the choice of test items. They say nothing of the choice of seed."""

import math
import statistics
from collections.abc import Sequence

import numpy as np

RESAMPLES = 9999
_Z = statistics.NormalDist().inv_cdf(0.975)

Interval = list[float]


def wilson(successes: int, total: int) -> Interval:
    spread = _Z * math.sqrt(_Z**2 + 4 * successes * (total - successes) / total)
    low, high = ((2 * successes + _Z**2 + s) / (2 * (total + _Z**2)) for s in (-spread, spread))
    return [low if successes else 0.0, high if successes < total else 1.0]


def of_mean(scores: Sequence[float], intervals: Sequence[Interval]) -> Interval:
    """For the unweighted mean of independent scores: on each side, margins add in squares.

    This is MOVER, the method of variance estimates recovery. One score keeps its own interval.
    """
    below, above = (np.array(intervals) - np.array(scores)[:, None]).T
    mean, count = statistics.fmean(scores), len(scores)
    return [mean - math.hypot(*below) / count, mean + math.hypot(*above) / count]


def of_scores(scores: Sequence[float]) -> Interval | None:
    """For the mean of many items' scores, by its standard error. One item gives none."""
    if len(scores) < 2:
        return None
    mean, margin = statistics.fmean(scores), _Z * statistics.stdev(scores) / math.sqrt(len(scores))
    return [mean - margin, mean + margin]


def of_ratio(numerators: Sequence[float], denominators: Sequence[float]) -> Interval:
    """A percentile bootstrap, over two or more items, of one sum divided by another."""
    import scipy.stats  # It takes seconds to load, and training uses only `wilson`.

    result = scipy.stats.bootstrap(
        (numerators, denominators),
        lambda above, below, axis: above.sum(axis) / below.sum(axis),
        n_resamples=RESAMPLES,
        batch=100,
        paired=True,
        method="percentile",
        rng=0,
    )
    return [float(bound) for bound in result.confidence_interval]
