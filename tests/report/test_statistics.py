import math

import numpy as np
import pytest
import scipy.stats
from hypothesis import assume, given
from hypothesis import strategies as st

from structgen.reporting import statistics

shares = st.lists(st.integers(0, 100).map(lambda n: n / 100), min_size=2, max_size=8)


def independent(values):
    return statistics.estimate(values, range(len(values)))


def test_worked_example_of_five_seeds():
    # The squared deviations sum to 0.004, and t(0.975, 4) is 2.776.
    result = independent([0.69, 0.71, 0.73, 0.75, 0.77])
    assert (result.mean, result.sd) == pytest.approx((0.73, math.sqrt(0.001)))
    assert result.interval == pytest.approx((0.6907, 0.7693), abs=5e-5)


def test_worked_example_of_nested_seeds():
    # The groups' means are 0.2, 0.5 and 0.8, and t(0.975, 2) is 4.303.
    result = statistics.estimate([0.1, 0.2, 0.3, 0.4, 0.6, 0.8], "aaabbc")
    assert (result.mean, result.sd) == pytest.approx((0.5, 0.3))
    assert result.interval == pytest.approx((0.5 - 0.7452, 0.5 + 0.7452), abs=5e-5)


def test_one_seed_has_no_spread():
    result = independent([0.4])
    assert result.mean == 0.4
    assert result.sd is None
    assert result.interval is None


@given(shares)
def test_interval_agrees_with_scipy(values):
    assume(len(set(values)) > 1)
    expected = scipy.stats.ttest_1samp(values, 0).confidence_interval()
    assert independent(values).interval == pytest.approx(tuple(expected), abs=1e-9)


@given(shares)
def test_a_shares_interval_lies_within_its_bounds_and_holds_its_mean(values):
    bounded = statistics.estimate(values, range(len(values)), (0, 1))
    assert 0 <= bounded.interval[0] <= bounded.mean <= bounded.interval[1] <= 1


@pytest.mark.parametrize(("models", "p"), [(3, 2 / 6), (4, 2 / 24), (5, 2 / 120), (8, 2 / 40320)])
def test_models_in_order_have_the_p_of_two_orders_among_all(models, p):
    falling = [-(size**2) for size in range(models)]
    assert statistics.spearman(range(models), falling) == pytest.approx((-1, p))


def test_spearman_with_ties_and_with_many_models():
    # The two best scores can lie on the two largest of four models in one way of six.
    assert statistics.spearman([1, 2, 3, 4], [0, 0, 1, 1])[1] == pytest.approx(2 / 6)
    x, y = np.random.default_rng(0).random((2, 40))
    assert statistics.spearman(x, y) == pytest.approx(tuple(scipy.stats.spearmanr(x, y)), abs=0.01)


def test_worked_example_of_spearman():
    # Ranks differ by 1, 1, 0, 1 and 1, so rho is 1 - 6 * 4 / (5 * 24).
    # Of the 120 orders, 8 have squares that sum to 4 or less.
    result = statistics.spearman([10, 20, 30, 40, 900], [0.2, 0.1, 0.5, 0.9, 0.7])
    assert result == pytest.approx((0.8, 16 / 120))


@pytest.mark.parametrize(("x", "y"), [([1, 2], [1, 2]), ([1, 2, 3], [1, 1, 1]), ([], [])])
def test_undefined_correlation(x, y):
    assert statistics.spearman(x, y) is None


def test_worked_example_of_a_slope():
    # Residuals are -1/6, 1/3 and -1/6, so the error is sqrt(1/12); t(0.975, 1) is 12.706.
    result = statistics.slope([0, 1, 2], [0, 2, 3])
    assert result.mean == pytest.approx(1.5)
    assert result.interval == pytest.approx((1.5 - 3.668, 1.5 + 3.668), abs=5e-4)


@given(shares)
def test_slope_agrees_with_numpy(values):
    x = [index**2 for index in range(len(values))]
    assert statistics.slope(x, values).mean == pytest.approx(np.polyfit(x, values, 1)[0], abs=1e-9)


def test_equal_seeds_have_no_deviation_at_all():
    assert statistics.estimate([0.003] * 3, range(3)).sd == 0
