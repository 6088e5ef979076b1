"""The transport dual, and the novelty score built on it."""

import numpy as np
import pytest

from bqpg.evolution.novelty import SMOOTHING, Features, Novelty, ascend_dual, dual_scores


@pytest.mark.parametrize("distance", [0.0, 0.5, 2.0])
def test_score_of_two_point_masses_tends_to_their_cost_less_gamma(distance):
    features = Features.draw(2, np.random.default_rng(0))
    xs = np.tile([0.3, -0.2], (400, 1))
    ys = xs + distance * np.array([0.6, 0.8])
    potentials = ascend_dual(None, features, xs, ys)
    score = dual_scores(potentials, features, xs[:1], ys[:1])
    assert score == pytest.approx([distance**2 - SMOOTHING], abs=1e-9)


def test_one_ascent_step_follows_the_gradient_of_the_dual():
    rng = np.random.default_rng(0)
    features = Features.draw(2, rng)
    x, y = rng.standard_normal((2, 1, 2))
    start, probe = 0.1 * rng.standard_normal((2, 2, 400))
    above, below = (dual_scores(start + h * probe, features, x, y)[0] for h in (1e-5, -1e-5))
    step = ascend_dual(start, features, x, y) - start
    assert np.vdot(step, probe) == pytest.approx(0.05 * (above - below) / 2e-5, rel=1e-6)


def test_huge_potentials_give_finite_scores():
    features = Features.draw(1, np.random.default_rng(0))
    x = np.zeros((1, 1))
    potentials = ascend_dual(1e6 * np.stack([features(x)[0], -features(x)[0]]), features, x, x)
    assert np.isfinite(dual_scores(potentials, features, x, x)).all()


@pytest.mark.parametrize("unit", [1e-3, 1.0, 1e4])
def test_behaviour_unlike_the_last_population_scores_higher_in_any_unit(unit):
    rng = np.random.default_rng(0)
    novelty = Novelty(Features.draw(2, rng))
    old = unit * (1 + 0.1 * rng.standard_normal((100, 2)))
    assert not novelty.update(old, old.mean(axis=0), rng).any()
    new = old + unit * (np.arange(100) >= 50)[:, None]
    scores = novelty.update(new, old.mean(axis=0), rng)
    assert scores[50:].min() > scores[:50].max()
