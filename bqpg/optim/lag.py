"""Moving the lagged point θ̄, whose curvature stands in for a running average of curvatures."""

from collections.abc import Callable

import torch
from torch import Tensor

from bqpg.curvature.lanczos import lanczos_eigenvalues

Product = Callable[[Tensor], Tensor]  # v ↦ Cv, (p,) -> (p,)
CurvatureAt = Callable[[Tensor], Product]  # θ ↦ C(θ), undamped, on the present batch

SEARCH_POINTS = 10


def linear_lag(lagged: Tensor, theta: Tensor, weight: float) -> Tensor:
    """Return wθ̄ + (1 − w)θ."""
    return torch.lerp(theta, lagged, weight)


def searched_lag(
    lagged: Tensor, theta: Tensor, weight: float, curvature_at: CurvatureAt, probe: Tensor
) -> Tensor:
    """Return the θ′ of ten from θ̄ to θ with the least ‖C(θ′)v − (wC(θ̄) + (1 − w)C(θ))v‖."""
    weights = torch.linspace(1, 0, SEARCH_POINTS, dtype=torch.float64).tolist()
    images = torch.stack([curvature_at(linear_lag(lagged, theta, w))(probe) for w in weights])
    errors = (images - torch.lerp(images[-1], images[0], weight)).norm(dim=1)
    return linear_lag(lagged, theta, weights[int(errors.argmin())])


def top_eigenvalue(old: Product, new: Product, weight: float, start: Tensor, steps: int) -> float:
    """Return Lanczos's estimate of the largest eigenvalue of w·old + (1 − w)·new."""

    def mixed(vector: Tensor) -> Tensor:
        return torch.lerp(new(vector), old(vector), weight)

    return float(lanczos_eigenvalues(mixed, start, steps)[0])
