"""The ES gradient and the rules that turn it into a step."""

import numpy as np
import pytest
import torch

from bqpg.evolution.update import (
    Damping,
    adam_step,
    antithetic_gradient,
    antithetic_scores,
    gain_ratio,
    rescale,
    standardise,
)


def test_unstandardised_gradient_of_a_quadratic_has_the_true_mean():
    rng = np.random.default_rng(0)
    matrix, theta, sigma = rng.standard_normal((4, 4)), rng.standard_normal(4), 0.5
    noise = rng.standard_normal((40_000, 4))
    members = np.stack([theta + sigma * noise, theta - sigma * noise], axis=1).reshape(-1, 4)
    fitness = ((members @ matrix) * members).sum(axis=1)
    true = (matrix + matrix.T) @ theta
    estimate = antithetic_gradient(fitness, noise, sigma)
    # A pair's difference is exactly linear, so only the sample covariance of the noise is left.
    np.testing.assert_allclose(estimate, noise.T @ noise @ true / len(noise), rtol=1e-9)
    assert np.linalg.norm(estimate - true) < 0.03 * np.linalg.norm(true)
    scores = antithetic_scores(noise, sigma)
    np.testing.assert_allclose(scores, (members - theta) / sigma**2, atol=1e-12)


def test_standardising_equal_values_gives_zeros():
    assert not standardise(np.full(502, -1e9 / 3)).any()
    np.testing.assert_allclose(standardise(np.array([1.0, 5.0])), [-1, 1])


@pytest.mark.parametrize(
    ("norm", "clip", "expected"),
    [(5, False, 2), (0.1, False, 2), (0, False, 0), (5, True, 1), (0.1, True, 0.1)],
)
def test_rescaling_gives_norm_p_unless_clipping(norm, clip, expected):
    unit = np.array([0.6, -0.8])
    np.testing.assert_allclose(rescale(norm * unit, clip), expected * unit)


def test_adam_matches_torch():
    theta = torch.zeros(5, dtype=torch.float64)
    optimizer = torch.optim.Adam([theta], lr=0.02, maximize=True)
    ours, moments = np.zeros(5), np.zeros((2, 5))
    for count, direction in enumerate(np.random.default_rng(0).standard_normal((20, 5)), 1):
        theta.grad = torch.tensor(direction)
        optimizer.step()
        step, moments = adam_step(moments, direction, count, 0.02)
        ours += step
    np.testing.assert_allclose(ours, theta.numpy(), atol=1e-14)


@pytest.mark.parametrize(
    ("start", "ratios", "expected"),
    [
        (1.0, [0.1, -1, None, 0.2, 0], 1 / 0.85),
        (1.0, [0.1, 0.5, 0, 0, 0], 1.0),
        (1.0, [0.9, -1, 0, 0, 0], 0.85),
        (1.0, [0.9] * 4, 1.0),
        (1.0, [0.9] * 5 + [0.5] * 5, 0.85),
        (1e-10, [0.9] * 5, 1e-10),
        (1e5, [0.0] * 5, 1e5),
    ],
)
def test_damping_follows_the_best_ratio_of_each_five_steps(start, ratios, expected):
    damping = Damping(start)
    for ratio in ratios:
        damping = damping.after(ratio)
    assert damping.value == expected


def test_gain_ratio_needs_a_predicted_gain():
    assert gain_ratio(1.0, 4.0) == 0.5
    assert gain_ratio(-1.0, -1.0) is None
    assert gain_ratio(1.0, 0.0) is None
