"""Means, intervals, differences and trends over seeds."""

import dataclasses
import math
import statistics
from collections.abc import Hashable, Sequence

import numpy as np
import scipy  # It loads its parts on first use, and `stats` takes a second.

CONFIDENCE = 0.95
MIN_TREND_POINTS = 3


@dataclasses.dataclass(frozen=True)
class Estimate:
    mean: float
    sd: float | None = None
    interval: tuple[float, float] | None = None
    units: tuple[float, ...] = ()  # The independent values that the three above come from.
    marks: tuple[
        str, ...
    ] = ()  # Those of its runs. Whatever shows it, or derives from it, does too.

    @property
    def spread(self) -> dict[str, float | None]:
        low, high = self.interval or (None, None)
        return {"sd": self.sd, "low": low, "high": high}


def estimate(values: Sequence[float], groups: Sequence[Hashable]) -> Estimate:
    """Student's t over the groups' means: runs of one group are not independent of each other."""
    members: dict[Hashable, list[float]] = {}
    for group, value in zip(groups, values, strict=True):
        members.setdefault(group, []).append(value)
    units = tuple(map(statistics.fmean, members.values()))
    mean = statistics.fmean(units)
    if len(units) == 1:
        return Estimate(mean, units=units)
    sd = float(np.std(units, ddof=1))
    return Estimate(mean, sd, _around(mean, sd / math.sqrt(len(units)), len(units) - 1), units)


def difference(first: Estimate, second: Estimate) -> tuple[Estimate, float | None]:
    """`first` minus `second`, with Welch's interval and two-sided p where both have a spread."""
    gap = first.mean - second.mean
    if first.sd is None or second.sd is None or math.isclose(first.sd + second.sd + 1, 1):
        return Estimate(gap), None
    parts = [(first.sd**2, len(first.units)), (second.sd**2, len(second.units))]
    variance = sum(spread / count for spread, count in parts)
    freedom = variance**2 / sum((spread / count) ** 2 / (count - 1) for spread, count in parts)
    p = 2 * scipy.special.stdtr(freedom, -abs(gap) / math.sqrt(variance))
    return Estimate(gap, interval=_around(gap, math.sqrt(variance), freedom)), float(p)


def spearman(x: Sequence[float], y: Sequence[float]) -> tuple[float, float] | None:
    """The correlation and its p. None with too few points, or where one side never changes."""
    if len(x) < MIN_TREND_POINTS or min(len(set(x)), len(set(y))) < 2:
        return None
    result = scipy.stats.spearmanr(x, y)
    return float(result.statistic), float(result.pvalue)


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
