import numpy as np
import pytest
import scipy.stats

from structgen.eval import intervals
from structgen.eval.glue import glue_tasks


def bootstrap(samples, statistic, **options):
    result = scipy.stats.bootstrap(samples, statistic, method="percentile", rng=1, **options)
    return list(result.confidence_interval)


@pytest.mark.parametrize(("successes", "total"), [(81, 263), (0, 20), (29, 29)])
def test_wilson_bounds_solve_the_score_equation(successes, total):
    share, spread = successes / total, scipy.stats.norm.ppf(0.975) ** 2 / total
    roots = np.roots([1 + spread, -2 * share - spread, share**2])
    assert intervals.wilson(successes, total) == pytest.approx(sorted(roots), abs=1e-9)


def test_the_interval_of_a_mean_agrees_with_a_stratified_bootstrap():
    samples = [np.arange(total) < right for right, total in [(50, 64), (400, 900), (150, 280)]]
    bounds = [intervals.wilson(int(sample.sum()), len(sample)) for sample in samples]
    expected = bootstrap(samples, lambda *all, axis: np.mean([s.mean(axis) for s in all], axis=0))
    scores = [sample.mean() for sample in samples]
    assert intervals.of_mean(scores, bounds) == pytest.approx(expected, abs=0.006)
    assert intervals.of_mean(scores[:1], bounds[:1]) == pytest.approx(bounds[0])


def test_the_interval_of_a_ratio_of_equal_blocks_is_that_of_a_mean():
    losses = np.random.default_rng(0).normal(40, 5, 300)
    expected = scipy.stats.ttest_1samp(losses / 10, 0).confidence_interval()
    assert intervals.of_ratio(losses, [10] * 300) == pytest.approx(list(expected), abs=0.003)


def f1(labels, predictions, axis=-1):
    hits = (labels * predictions).sum(axis)
    return scipy.stats.hmean([hits / labels.sum(axis), hits / predictions.sum(axis)])


def correlation(labels, predictions, axis=-1):
    return scipy.stats.pearsonr(labels, predictions, axis=axis).statistic


@pytest.mark.parametrize(("name", "reference"), [("f1", f1), ("matthews_correlation", correlation)])
def test_metrics_and_their_intervals_agree_with_scipy(name, reference):
    rng = np.random.default_rng(0)
    labels = (rng.random(300) < 0.7).astype(int)
    predictions = labels ^ (rng.random(300) < 0.25)
    table = glue_tasks.confusion_table(labels, np.eye(2)[predictions])
    assert glue_tasks.METRICS[name](table) == pytest.approx(reference(labels, predictions))
    expected = bootstrap((labels, predictions), reference, paired=True)
    assert glue_tasks.metric_interval(name, table) == pytest.approx(expected, abs=0.006)


def test_a_classifier_with_one_answer_has_no_correlation():
    table = glue_tasks.confusion_table(np.array([0, 1, 0]), np.array([[1.0, 0.0]] * 3))
    assert (glue_tasks.matthews_correlation(table), glue_tasks.f1(table)) == (0, 0)


def test_tied_logits_are_never_right():
    logits = np.array([[1.0, 1, 0], [1, 1, 0], [0, 0, 1]])
    table = glue_tasks.confusion_table(np.array([0, 1, 2]), logits)
    assert table.tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 1]]
