import numpy as np
import pytest
from scipy import stats

from bqpg.analysis import statistics


def test_the_mean_interval_agrees_with_scipy_and_works_point_by_point():
    values = np.random.default_rng(0).exponential(size=(30, 4))
    estimate = statistics.mean(values)
    theirs = stats.bootstrap([values], np.mean, method="percentile", random_state=0)
    assert estimate.value == pytest.approx(values.mean(0))
    assert estimate.low == pytest.approx(theirs.confidence_interval.low, abs=0.03)
    assert estimate.high == pytest.approx(theirs.confidence_interval.high, abs=0.05)
    assert statistics.mean(values[:, 2]).high == pytest.approx(estimate.high[2])


def test_the_interquartile_mean_ignores_the_outer_quarters():
    estimate = statistics.interquartile_mean([[-1000, 1, 2, 3], [0, 6, 50, 1000]])
    assert estimate.value == (1 + 2 + 3 + 6) / 4


@pytest.mark.parametrize("runs", [1, 2, 3, 5])
def test_the_interquartile_mean_is_scipys_when_tasks_have_as_many_runs(runs):
    scores = np.random.default_rng(runs).normal(size=(3, runs))
    expected = stats.trim_mean(scores.ravel(), 0.25)
    assert statistics.interquartile_mean(scores).value == pytest.approx(expected)


def test_more_runs_on_an_easy_task_do_not_raise_the_interquartile_mean():
    assert statistics.interquartile_mean([[0] * 2, [1] * 10]).value == pytest.approx(0.5)


def test_one_run_is_written_with_no_interval():
    assert statistics.mean([839]).text() == "839"
    assert statistics.mean([800, 1800]).text() == "1,300 (800 to 1,800)"


def test_resampling_stays_within_each_task():
    assert statistics.interquartile_mean([[0, 0], [1, 1]]) == (0.5, 0.5, 0.5)


@pytest.mark.parametrize("seed", range(3))
def test_probability_of_improvement_is_the_mean_mann_whitney_statistic(seed):
    random = np.random.default_rng(seed)
    ours, theirs = ([random.integers(5, size=n) for n in sizes] for sizes in ((3, 6), (4, 2)))
    pairs = zip(ours, theirs, strict=True)
    expected = np.mean([stats.mannwhitneyu(x, y).statistic / (x.size * y.size) for x, y in pairs])
    estimate = statistics.probability_of_improvement(ours, theirs)
    assert estimate.value == pytest.approx(expected)
    assert estimate.low < expected < estimate.high
    assert statistics.probability_of_improvement(theirs, ours).value == pytest.approx(1 - expected)


def test_the_mean_ratio_weighs_each_task_alike_whatever_its_scale_and_runs():
    estimate = statistics.mean_ratio([[1, 3], [500]], [[1, 1, 1], [900, 1100]])
    assert estimate.value == pytest.approx((2 + 0.5) / 2)
    assert estimate.low == pytest.approx((1 + 500 / 1100) / 2)
    assert estimate.high == pytest.approx((3 + 500 / 900) / 2)


def test_the_trailing_mean_skips_gaps_and_never_looks_ahead():
    values = np.array([np.nan, 2, 4, np.nan, np.nan, 10])
    np.testing.assert_equal(statistics.trailing_mean(values, 2), [np.nan, 2, 3, 4, np.nan, 10])
    assert statistics.trailing_mean(values, 10**9)[-1] == pytest.approx(16 / 3)
