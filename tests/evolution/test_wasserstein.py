"""The kernel estimator against autograd, dense solves and metrics known in closed form."""

import tracemalloc

import numpy as np
import pytest
import torch
from scipy.stats import norm

from bqpg.evolution import wasserstein, wasserstein_natural_gradient
from bqpg.evolution.wasserstein import damped_solve, draw_basis, evaluate_basis, metric_root


def problem(seed, samples=40, dim=3, size=12):
    rng = np.random.default_rng(seed)
    scores = rng.standard_normal((samples, size))
    return rng.standard_normal(size), np.tanh(scores @ rng.standard_normal((size, dim))), scores


def by_autograd(basis, points):
    """f_m is the derivative of the kernel by one coordinate of its centre."""
    values, gradients = [], []
    for centre, coordinate in zip(basis.centres, basis.coordinates, strict=True):
        x = torch.tensor(points, requires_grad=True)
        y = torch.tensor(centre).repeat(len(points), 1).requires_grad_()
        kernel = torch.exp(-((y - x) ** 2).sum(1) / (2 * basis.bandwidth))
        f = torch.autograd.grad(kernel.sum(), y, create_graph=True)[0][:, coordinate]
        values.append(f.detach().numpy())
        gradients.append(torch.autograd.grad(f.sum(), x)[0].numpy())
    return np.stack(values), np.stack(gradients)


def dense_metric(basis, embeddings, scores):
    values, gradients = by_autograd(basis, embeddings)
    gram = np.einsum("mld,nld->mn", gradients, gradients) / len(embeddings)
    t = values @ scores / len(embeddings)
    return t.T @ np.linalg.solve(gram, t)


@pytest.mark.parametrize("seed", range(3))
def test_basis_and_its_gradient_match_autograd(seed):
    _, embeddings, _ = problem(seed)
    basis = draw_basis(embeddings, 6, 0.0, np.random.default_rng(seed))
    pairs = zip(evaluate_basis(basis, embeddings), by_autograd(basis, embeddings), strict=True)
    for ours, expected in pairs:
        np.testing.assert_allclose(ours, expected, atol=1e-14)


def test_bandwidth_scales_the_mean_squared_distance_to_distinct_centres():
    _, embeddings, _ = problem(0)
    basis = draw_basis(embeddings, 30, -1.0, np.random.default_rng(0))
    squares = ((basis.centres[:, None] - embeddings) ** 2).sum(-1)
    assert basis.bandwidth == pytest.approx(squares.mean() / 10, rel=1e-12)
    assert len(np.unique(basis.centres, axis=0)) == 30


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("diagonal_damping", [True, False])
@pytest.mark.parametrize("damping", [1e-3, 10.0])
def test_direction_equals_the_dense_solve(seed, diagonal_damping, damping, monkeypatch):
    monkeypatch.setattr(wasserstein, "CHUNK_ENTRIES", 100)  # several chunks, the last one short
    gradient, embeddings, scores = problem(seed)
    basis = draw_basis(embeddings, 5, 0.0, np.random.default_rng(seed))
    metric = dense_metric(basis, embeddings, scores)
    diagonal = np.sqrt(np.diag(metric)) + 1e-8 if diagonal_damping else np.ones(len(gradient))
    expected = np.linalg.solve(damping * np.diag(diagonal) + metric, gradient)
    result = wasserstein_natural_gradient(
        gradient,
        embeddings,
        scores,
        rng=np.random.default_rng(seed),
        damping=damping,
        diagonal_damping=diagonal_damping,
    )
    assert not result.fell_back
    assert np.linalg.norm(result.direction - expected) < 1e-10 * np.linalg.norm(expected)


@pytest.mark.parametrize("seed", range(3))
def test_metric_of_a_linear_map_tends_to_its_gram_matrix(seed):
    rng = np.random.default_rng(seed)
    matrix, sigma = np.array([[1.0, 0.5], [-0.3, 1.2]]), 0.3
    noise = rng.standard_normal((20_000, 2))
    embeddings = (np.array([1.0, -2.0]) + sigma * noise) @ matrix.T
    root = metric_root(draw_basis(embeddings, 20, 0.0, rng), embeddings, noise / sigma)
    expected = matrix.T @ matrix
    assert np.linalg.norm(root.T @ root - expected) < 0.07 * np.linalg.norm(expected)


@pytest.mark.parametrize("seed", range(3))
def test_natural_gradient_of_a_normal_scales_the_variance_by_four_v(seed):
    rng = np.random.default_rng(seed)
    variance = 2.0
    offsets = variance**0.5 * norm.ppf((np.arange(20_000) + 0.5) / 20_000)  # no sampling noise
    scores = np.stack([offsets / variance, (offsets**2 / variance - 1) / (2 * variance)], axis=1)
    result = wasserstein_natural_gradient(
        np.array([3.0, -0.5]), 1.0 + offsets[:, None], scores, rng=rng, num_basis=20
    )
    np.testing.assert_allclose(result.direction, [3.0, 4 * variance * -0.5], rtol=0.02)


def test_reversed_correction_doubles_what_the_natural_gradient_removes():
    root, ones = np.array([[1.0, 0.0]]), np.ones(2)
    for correction, expected in ((1.0, [0, 1]), (-1.0, [2, 1])):
        direction = damped_solve(root, ones, ones, 1e-9, correction)
        np.testing.assert_allclose(1e-9 * direction, expected, atol=1e-8)


def test_a_system_that_cholesky_refuses_is_solved_by_pseudo_inverse():
    root = np.array([[1.0, 0.0], [1.0, 0.0]])
    direction = damped_solve(root, np.ones(2), np.ones(2), 1e-30)
    np.testing.assert_allclose(1e-30 * direction, [0, 1], atol=1e-12)


def test_repeated_basis_functions_leave_the_metric_unchanged():
    _, embeddings, scores = problem(0)
    basis = draw_basis(embeddings, 3, 0.0, np.random.default_rng(0))
    twice = basis._replace(
        centres=np.tile(basis.centres, (2, 1)), coordinates=np.tile(basis.coordinates, 2)
    )
    root = metric_root(twice, embeddings, scores)
    assert len(root) == 3
    np.testing.assert_allclose(root.T @ root, dense_metric(basis, embeddings, scores), atol=1e-10)


@pytest.mark.parametrize(
    "change",
    [
        {"embeddings": np.full((40, 3), 1e6 / 3)},
        {"gradient": np.zeros(12)},
        {"correction": 1e6},
        {"log_bandwidth": -300.0},
    ],
    ids=["identical embeddings", "zero gradient", "downhill", "overflow"],
)
def test_falls_back_to_the_gradient(change):
    arguments = dict(zip(("gradient", "embeddings", "scores"), problem(0), strict=True)) | change
    result = wasserstein_natural_gradient(**arguments, rng=np.random.default_rng(0))
    assert result.fell_back
    np.testing.assert_array_equal(result.direction, arguments["gradient"])


@pytest.mark.parametrize(
    "change",
    [
        {"num_basis": 41},
        {"num_basis": 0},
        {"damping": 0.0},
        {"scores": np.zeros((40, 11))},
        {"embeddings": np.zeros((40, 0))},
        {"embeddings": np.full((40, 3), np.nan)},
    ],
)
def test_bad_arguments_are_named(change):
    arguments = dict(zip(("gradient", "embeddings", "scores"), problem(0), strict=True)) | change
    with pytest.raises(ValueError, match=next(iter(change))):
        wasserstein_natural_gradient(**arguments, rng=np.random.default_rng(0))


def test_memory_is_linear_in_the_parameter_count():
    size = 5_000
    gradient, embeddings, scores = problem(0, size=size)
    tracemalloc.start()
    result = wasserstein_natural_gradient(
        gradient, embeddings, scores, rng=np.random.default_rng(0)
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not result.fell_back
    assert peak < 8 * 50 * size
