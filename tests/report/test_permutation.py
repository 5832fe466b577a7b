"""The test of a difference, against SciPy's and against counting by hand."""

import importlib
import itertools
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

from structgen.reporting import permutation
from structgen.reporting.permutation import Stratum


def shares(fewest, most):
    """Coarse, so that ties are common."""
    return st.lists(st.integers(0, 20).map(lambda n: n / 20), min_size=fewest, max_size=most)


def stratum(first, second):
    return Stratum([[score] for score in first], [[score] for score in second])


def compare(first, second, comparisons=1):
    return permutation.compare([stratum(first, second)], comparisons)


def scipys_p(first, second, shift=0.0):
    """Whole numbers keep ties exact."""
    samples = np.round(np.array(first) * 1e6), np.round((np.array(second) - shift) * 1e6)
    gap = lambda a, b, axis: b.sum(axis)  # noqa: E731
    return scipy.stats.permutation_test(samples, gap, n_resamples=np.inf).pvalue


@settings(max_examples=25)
@given(shares(4, 6), shares(4, 6))
def test_p_is_scipys_and_the_interval_holds_the_shifts_that_scipy_accepts(first, second):
    result = compare(first, second)
    assert result.p == pytest.approx(scipys_p(first, second))
    low, high = result.interval
    assert max(scipys_p(first, second, s) for s in (low - 1e-4, high + 1e-4)) <= permutation.LEVEL
    if high - low > 1e-3:
        assert (
            min(scipys_p(first, second, s) for s in (low + 1e-4, high - 1e-4)) > permutation.LEVEL
        )


@given(shares(5, 8), shares(5, 8), st.integers(1, 3), st.sampled_from([0, 0.5, 0.9]))
def test_the_verdict_the_p_and_the_interval_agree(first, second, comparisons, lift):
    second = [lift + score * (1 - lift) for score in second]
    result = compare(first, second, comparisons)
    low, high = result.interval
    assert result.exceeds_spread == (result.p_corrected <= permutation.LEVEL) == (low * high > 0)
    assert -1 <= low <= np.mean(second) - np.mean(first) + 1e-9 <= high + 2e-9 <= 1 + 2e-9


@given(st.lists(st.floats(0, 1), min_size=12, max_size=12))
def test_six_seeds_that_do_not_overlap_always_pass(scores):
    scores = sorted(scores)
    assert compare(scores[:6], [score + 1e-6 for score in scores[6:]]).exceeds_spread


@pytest.mark.parametrize(("comparisons", "seeds"), [(1, 4), (3, 5), (10, 6), (45, 7), (300, 9)])
def test_the_seeds_that_are_asked_for_are_just_enough(comparisons, seeds):
    assert permutation.seeds_needed(comparisons) == seeds
    assert compare([0] * seeds, [1] * seeds, comparisons).exceeds_spread
    assert compare([0] * (seeds - 1), [1] * (seeds - 1), comparisons) is None


def test_one_unit_is_never_enough():
    assert compare([0.0], [1.0] * 200) is None


def test_seeds_are_swapped_within_their_strata():
    strata = [([0.1, 0.3], [0.2, 0.5, 0.4]), ([0.7, 0.6, 0.9], [0.8, 1.0]), ([0.0], [0.15])]

    def gaps(first, second):
        for chosen in itertools.combinations(first + second, len(first)):
            yield np.mean([s for s in first + second if s not in chosen]) - np.mean(chosen)

    real, *others = map(sum, itertools.product(*itertools.starmap(gaps, strata)))
    as_wide = 1 + sum(gap >= real - 1e-9 for gap in others)
    result = permutation.compare(list(itertools.starmap(stratum, strata)))
    assert result.p == pytest.approx(2 * as_wide / 200)


def test_many_seeds_are_dealt_at_random_and_alike_each_time(monkeypatch):
    first, second = np.random.default_rng(1).normal([[0], [1]], 1, (2, 9)).tolist()
    exact = compare(first, second)
    monkeypatch.setattr(permutation, "MOST_DEALS", 100)
    drawn = compare(first, second)
    assert exact.name == "exact permutation test"
    assert drawn.name == "Monte Carlo permutation test"
    assert drawn.p == pytest.approx(exact.p, abs=0.01)
    assert drawn.interval == pytest.approx(exact.interval, abs=0.05)
    assert drawn == compare(first[::-1], second)


def test_means_of_many_runs_are_not_swapped_with_single_runs():
    # One run in six succeeds on both sides. Only the means have no overlap.
    pretrained = [[float(run == model) for run in range(6)] for model in range(6)]
    assert not permutation.compare([Stratum([[0.0]] * 6, pretrained)]).exceeds_spread


@pytest.fixture
def simulation(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    return importlib.import_module("benchmarks.false_claims")


@pytest.mark.parametrize("shape", ["Normal", "Two clusters", "0/32 or 1/32"])
@pytest.mark.parametrize(
    "design", [((2,), (4,)), ((2,), (3, 8)), ((5,), (6,)), ((2, 2), (6,)), ((2,), (2,), 4)]
)
def test_at_most_one_claim_in_twenty_is_made_of_chance(simulation, design, shape):
    design, rng = simulation.Design(*design), np.random.default_rng(0)
    assert simulation.false_claims(design, simulation.SHAPES[shape], 400, rng) <= 0.05
