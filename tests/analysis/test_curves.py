import numpy as np
import pytest

from bqpg.analysis import curves
from bqpg.analysis.data import FINISHED, Record


def run_of(steps, returns):
    return Record({}, FINISHED, {"env_steps": steps, "return_mean": returns})


def test_smoothing_by_steps_weighs_each_batch_by_its_size_and_skips_those_with_no_return():
    smoothed = curves.smoothed_by_steps(run_of([1, 2, 5, 6, 10], [8, None, 4, 0, 7]), window=5)
    np.testing.assert_allclose(smoothed["return_mean"], [8, np.nan, 5, 3, 5.6])


def test_an_area_counts_steps_and_not_iterations():
    assert curves.areas([run_of([0, 1, 2, 1000], [0, 0, 6, 6])]) == pytest.approx([6], rel=0.01)
