"""Eigenvalues of a symmetric matrix from its products (Lanczos, 1950)."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from bqpg.curvature.cg import Solution


def lanczos_eigenvalues(
    product: Callable[[Tensor], Tensor], start: Tensor, iterations: int
) -> Tensor:
    """Return A's Ritz values in the span of v, Av, A²v, …, largest first, given v ↦ Av and v (p,).

    There are at most min(iterations, p), and fewer if the span stops growing. They are in float64,
    and NaN if a product is not finite.
    """
    basis = start.new_empty(min(iterations, len(start)), len(start))
    basis[0] = start / start.norm()
    negligible = math.sqrt(torch.finfo(start.dtype).eps)
    diagonal: list[float] = []
    beside: list[float] = []
    for count in range(1, len(basis) + 1):
        known, image = basis[:count], product(basis[count - 1])
        diagonal.append(float(known[-1] @ image))
        for _ in range(2):  # one pass leaves rounding errors that would repeat eigenvalues
            image = image - (known @ image) @ known
        length = float(image.norm())
        if count == len(basis) or not length > negligible * max(map(abs, diagonal)):
            break
        beside.append(length)
        basis[count] = image / length
    return _tridiagonal_eigenvalues(diagonal, beside)


def cg_eigenvalues(solution: Solution) -> Tensor:
    """Return the Ritz values that an unpreconditioned solve of one system found on its way.

    CG's coefficients give Lanczos's matrix: 1/aᵢ + bᵢ₋₁/aᵢ₋₁ on the diagonal, and √bᵢ/aᵢ beside it.
    """
    a = torch.stack(solution.step_sizes[: len(solution.x)]).double()
    b = torch.stack(solution.ratios[: len(a)]).double()
    diagonal = 1 / a
    diagonal[1:] += (b / a)[:-1]
    return _tridiagonal_eigenvalues(diagonal.tolist(), (b.sqrt() / a)[:-1].tolist())


def _tridiagonal_eigenvalues(diagonal: Sequence[float], beside: Sequence[float]) -> Tensor:
    lower = torch.tensor(diagonal, dtype=torch.float64).diag()
    lower += torch.tensor(beside, dtype=torch.float64).diag(-1)
    if not lower.isfinite().all():
        return torch.full_like(lower[0], math.nan)
    return torch.linalg.eigvalsh(lower).flip(0)
