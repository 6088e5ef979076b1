"""State kernels as low-rank roots: R of shape (n, d), with K = RRᵀ."""

import math
from typing import Any

import gpytorch
import torch
from linear_operator.operators import LowRankRootLinearOperator, RootLinearOperator
from scipy.special import gammainc
from torch import Tensor

TOLERANCE = 1e-6  # on each entry of a one-dimensional RBF kernel
MIN_LENGTHSCALE = 0.2  # at which the expansion takes 53 terms
INDUCING_POINTS = 192
CANDIDATE_POINTS = 1024


def expansion_error(terms: int, lengthscale: float) -> float:
    """Bound the error of an RBF kernel's expansion on [−1, 1]: P(Poisson(1/l²) ≥ terms)."""
    return float(gammainc(terms, lengthscale**-2))


def terms_needed(lengthscale: float) -> int:
    return next(j for j in range(1, 1000) if expansion_error(j, lengthscale) <= TOLERANCE)


class _Expansion(torch.autograd.Function):
    """φⱼ(t) = exp(−t²/2)·tʲ/√j!, so that Σⱼ φⱼ(t)φⱼ(t′) → exp(−(t − t′)²/2). Adds a first axis."""

    @staticmethod
    def forward(ctx: Any, t: Tensor, terms: int) -> Tensor:
        phi = t.new_empty(terms, *t.shape)
        torch.exp(-t.square() / 2, out=phi[0])
        for j in range(1, terms):
            torch.mul(phi[j - 1], t, out=phi[j]).div_(math.sqrt(j))
        ctx.save_for_backward(t, phi)
        return phi

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        """φⱼ′ = √j·φⱼ₋₁ − t·φⱼ."""
        t, phi = ctx.saved_tensors
        rising, level = torch.zeros_like(t), upstream[0] * phi[0]
        for j in range(1, len(phi)):
            rising.addcmul_(upstream[j], phi[j - 1], value=math.sqrt(j))
            level.addcmul_(upstream[j], phi[j])
        return rising - t * level, None


class AdditiveRBFKernel(gpytorch.kernels.Kernel):
    """k(x, x′) = Σ_d exp(−(x_d − x′_d)²/2l²) on [−1, 1]ᴰ, each term exact to within TOLERANCE."""

    has_lengthscale = True

    def __init__(self) -> None:
        super().__init__(lengthscale_constraint=gpytorch.constraints.GreaterThan(MIN_LENGTHSCALE))
        self.lengthscale = math.log(2)

    def root(self, x: Tensor) -> Tensor:
        terms = terms_needed(self.lengthscale.item())
        return _Expansion.apply(x.mT.contiguous() / self.lengthscale, terms).flatten(0, 1).mT

    def forward(self, x1: Tensor, x2: Tensor, diag: bool = False, **options: Any) -> Any:
        if diag:
            return (self.root(x1) * self.root(x2)).sum(-1)
        if torch.equal(x1, x2):
            return LowRankRootLinearOperator(self.root(x1))
        return self.root(x1) @ self.root(x2).mT


def low_rank_root(kernel: gpytorch.kernels.Kernel, x: Tensor) -> tuple[Tensor, Any, float]:
    """Return R, a scale s with k(x, x) ≈ s·RRᵀ, and the error relative to k's diagonal.

    A kernel with no root of its own gets Nyström's, on points chosen by pivoted Cholesky.
    """
    if isinstance(kernel, gpytorch.kernels.ScaleKernel):
        root, scale, error = low_rank_root(kernel.base_kernel, x)
        return root, scale * kernel.outputscale, error
    if isinstance(kernel, AdditiveRBFKernel):
        root = kernel.root(x)
        return root, 1.0, expansion_error(root.shape[1] // x.shape[1], kernel.lengthscale.item())
    if isinstance(kernel(x[:2]).evaluate_kernel(), RootLinearOperator):
        return kernel(x).evaluate_kernel().root.to_dense(), 1.0, 0.0
    points = _inducing_points(kernel, x)
    among = kernel(points).to_dense()
    jitter = 1e-10 * among.diagonal().mean().detach() * torch.eye(len(among)).to(among)
    across = kernel(points, x).to_dense()
    root = torch.linalg.solve_triangular(torch.linalg.cholesky(among + jitter), across, upper=False)
    with torch.no_grad():
        error = float(1 - root.square().sum() / kernel(x, diag=True).sum())
    return root.mT, 1.0, max(error, 0.0)


@torch.no_grad()
def _inducing_points(kernel: gpytorch.kernels.Kernel, x: Tensor) -> Tensor:
    candidates = x[:: math.ceil(len(x) / CANDIDATE_POINTS)]
    factor, pivots = gpytorch.pivoted_cholesky(
        kernel(candidates).to_dense(), INDUCING_POINTS, error_tol=TOLERANCE, return_pivots=True
    )
    return candidates[pivots[: factor.shape[1]]].detach()
