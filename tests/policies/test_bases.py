import math

import pytest
import torch

from bqpg.policies.bases import basis_for
from bqpg.policies.families import Categorical, Gaussian

BOUNDS = {
    "none": None,
    "both": [[-1.0], [1.0]],
    "one": [[0.2], [math.inf]],
    "far": [[-3e38], [3e38]],
}


def quadrature_mean(basis, z):
    """Integrate φ over a fine grid of each row's own normal."""
    grid = torch.linspace(-9, 9, 36_001, dtype=torch.float64)[:, None, None]
    mean, log_std = z.chunk(2, dim=1)
    values = torch.vmap(basis.values)(mean + log_std.exp() * grid)
    return (torch.softmax(-grid.square() / 2, 0) * values).sum(0)


@pytest.mark.parametrize("bounds", BOUNDS.values(), ids=BOUNDS)
def test_the_gaussian_basis_has_the_means_that_quadrature_gives(bounds):
    z = torch.tensor([[0.0, 0.0], [0.9, -1.0], [-1.5, 0.5], [40.0, -3.0]], dtype=torch.float64)
    basis = basis_for(Gaussian(1), z, bounds and torch.tensor(bounds, dtype=torch.float64))
    assert quadrature_mean(basis, z).abs().max() < 1e-7
    assert basis.means(z).abs().max() < 1e-12
    moved = z + torch.tensor([0.3, -0.2])
    torch.testing.assert_close(basis.means(moved), quadrature_mean(basis, moved), atol=1e-6, rtol=0)


def test_with_no_bounds_it_is_the_noise_and_its_square():
    z, noise = torch.randn(5, 4).double(), torch.randn(5, 2).double()
    values = basis_for(Gaussian(2), z, None).values(z[:, :2] + z[:, 2:].exp() * noise)
    torch.testing.assert_close(values, torch.cat([noise, (noise.square() - 1) / 2], dim=1))


def test_a_saturated_action_has_no_features_in_float32():
    z = torch.tensor([[500.0, -6.0]])
    basis = basis_for(Gaussian(1), z, torch.tensor([[-1.0], [1.0]]))
    assert basis.values(torch.tensor([[500.001]])).abs().max() < 1e-6


def test_the_categorical_basis_has_the_means_of_a_finite_sum():
    z, moved = torch.randn(2, 4, 3).double()
    basis = basis_for(Categorical([3]), z, None)
    table = torch.stack([basis.values(torch.full((4, 1), action)) for action in range(3)], dim=1)
    for outputs in (z, moved):
        wanted = (outputs.softmax(1)[..., None] * table).sum(1)
        torch.testing.assert_close(basis.means(outputs), wanted)
    assert basis.means(z).abs().max() == 0
