"""--relax_after, against runs that are given its values outright."""

from contextlib import closing

import pytest

import bqpg
from bqpg import Config
from bqpg.pg.learner import PolicyGradientLearner
from bqpg.updates.relaxation import Relaxation
from support.runs import assert_same_run, small_config

GUARDS = {"damping": 0.8, "cg_iterations": 3, "evidence_floor": 80}


@pytest.mark.parametrize(
    ("samples", "damping", "iterations"),
    [(0, 0.16, 10), (200, 0.16, 10), (250, 0.08192, 12), (400, 0.02, 17), (10**9, 0.02, 17)],
)
def test_the_damping_falls_to_an_eighth_by_twice_the_steps(samples, damping, iterations):
    solver = Relaxation(200, 0.16, 10, samples).solver()
    assert (solver.damping, solver.iterations) == (pytest.approx(damping), iterations)


@pytest.mark.parametrize("estimator", ["BQ", "MC"])
def test_a_relaxed_iteration_is_one_with_the_lower_values_typed(estimator):
    def first_iteration(samples=0, **settings):
        config = small_config(pg_estimator=estimator, compare_to_mc=True, **settings)
        with closing(PolicyGradientLearner(config)) as learner:
            if learner.relaxation:
                learner.relaxation.samples = samples
            metrics = learner.iterate(1).metrics
            return learner.policy.flat().tolist(), metrics

    young, old = (first_iteration(samples, relax_after=50, **GUARDS) for samples in (50, 100))
    assert young == first_iteration(**GUARDS)
    assert old == first_iteration(damping=0.1, cg_iterations=5, evidence_floor=10)
    assert old[0] != young[0]


def test_a_run_that_is_stopped_while_it_relaxes_resumes_exactly(tmp_path):
    config = small_config(iterations=5, **GUARDS)
    config = config.updated(relax_after=2 * config.batch_size)
    whole = bqpg.train(config.updated(run_dir=tmp_path / "whole")).path
    part = bqpg.train(config.updated(run_dir=tmp_path / "part", iterations=3)).path
    bqpg.resume(part, iterations=5)
    assert_same_run(whole, part)


@pytest.mark.parametrize(
    ("given", "after"),
    [
        ({}, 200_000),
        ({"UAPG": True, "max_kl": 0.01}, 200_000),
        ({"damping": 0.15}, None),
        ({"cg_iterations": 10}, None),
        ({"evidence_floor": 0.4}, None),
        ({"damping": 0.3, "relax_after": 5}, 5),
        ({"pg_algorithm": "NPG"}, None),
        ({"preset": "paper", "pg_algorithm": "TRPO"}, None),
    ],
)
def test_what_is_typed_stays_fixed(given, after):
    assert Config(**given).relax_after == after
