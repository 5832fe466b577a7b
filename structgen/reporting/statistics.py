"""Means, intervals and trends over seeds."""

import dataclasses
import math
import statistics
from collections.abc import Hashable, Sequence

import numpy as np
import scipy  # It loads its parts on first use, and `stats` takes a second.

CONFIDENCE = 0.95
MIN_TREND_POINTS = 3
UNBOUNDED = (-math.inf, math.inf)

_ORDERS = math.factorial(8)  # Every order of eight models. Of more, this many are drawn.


@dataclasses.dataclass(frozen=True)
class Estimate:
    mean: float
    sd: float | None = None
    interval: tuple[float, float] | None = None
    units: tuple[float, ...] = ()  # The independent values that the three above come from.
    # Those of its runs. Whatever shows it, or derives from it, does too.
    marks: tuple[str, ...] = ()

    @property
    def spread(self) -> dict[str, float | None]:
        low, high = self.interval or (None, None)
        return {"sd": self.sd, "low": low, "high": high}


def estimate(
    values: Sequence[float], groups: Sequence[Hashable], bounds: tuple[float, float] = UNBOUNDED
) -> Estimate:
    """Student's t over the groups' means: runs of one group are not independent of each other.

    The true mean lies within `bounds`, so cutting the interval there loses no coverage.
    """
    members: dict[Hashable, list[float]] = {}
    for group, value in zip(groups, values, strict=True):
        members.setdefault(group, []).append(value)
    units = tuple(map(statistics.fmean, members.values()))
    mean = statistics.fmean(units)
    if len(units) == 1:
        return Estimate(mean, units=units)
    # Rounding would give equal values a deviation above 0.
    sd = float(np.std(units, ddof=1)) if len(set(units)) > 1 else 0.0
    low, high = _around(mean, sd / math.sqrt(len(units)), len(units) - 1)
    return Estimate(mean, sd, (max(low, bounds[0]), min(high, bounds[1])), units)


def spearman(x: Sequence[float], y: Sequence[float]) -> tuple[float, float] | None:
    """The correlation and its two-sided p. None with too few points, or if one side is constant.

    The p is a permutation test's. That from Student's t needs hundreds of points.
    """
    if len(x) < MIN_TREND_POINTS or min(len(set(x)), len(set(y))) < 2:
        return None
    ranks, others = scipy.stats.rankdata([x, y], axis=1)
    test = scipy.stats.permutation_test(
        (ranks,),
        lambda order, axis: np.sum(order * others, axis),  # It rises with the correlation.
        permutation_type="pairings",
        n_resamples=_ORDERS,
        rng=0,
    )
    return float(scipy.stats.spearmanr(x, y).statistic), float(test.pvalue)


def slope(x: Sequence[float], y: Sequence[float]) -> Estimate | None:
    """The least-squares slope. A line through two points has no interval."""
    if len(set(x)) < 2:
        return None
    if len(x) < MIN_TREND_POINTS or len(set(y)) < 2:
        return Estimate(statistics.linear_regression(x, y).slope)
    fit = scipy.stats.linregress(x, y)
    return Estimate(float(fit.slope), interval=_around(fit.slope, fit.stderr, len(x) - 2))


def _around(centre: float, error: float, freedom: float) -> tuple[float, float]:
    margin = error * scipy.special.stdtrit(freedom, (1 + CONFIDENCE) / 2)
    return float(centre - margin), float(centre + margin)
