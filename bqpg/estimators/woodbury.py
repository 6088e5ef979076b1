"""Exact algebra with RRᵀ + σ²I, through the small matrix RᵀR + σ²I."""

import math
from typing import Any

import torch
from torch import Tensor


class _Gram(torch.autograd.Function):
    """RᵀR, whose gradient takes one large product where autograd's own takes two."""

    @staticmethod
    def forward(ctx: Any, root: Tensor) -> Tensor:
        ctx.save_for_backward(root)
        return root.mT @ root

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Tensor:
        return ((upstream + upstream.mT) @ ctx.saved_tensors[0].mT).mT


class Woodbury:
    """K = RRᵀ + σ²I for a float64 root R, (n, d), with K⁻¹ = (I − R(RᵀR + σ²I)⁻¹Rᵀ)/σ².

    RᵀR is the only product that costs n·d². The marginal likelihood, the solves and the posterior's
    operators all share it, which linear_operator's own Woodbury class does not allow.
    """

    def __init__(self, root: Tensor, noise: Tensor, gram: Tensor | None = None) -> None:
        self.root, self.noise = root, noise
        self.gram = _Gram.apply(root) if gram is None else gram
        self.factor = torch.linalg.cholesky(self.gram + noise * torch.eye(len(self.gram)).to(root))

    def leading(self, columns: int) -> "Woodbury":
        """Return the same for the root's first columns alone, outside autograd."""
        root, gram = self.root.detach()[:, :columns], self.gram.detach()[:columns, :columns]
        return Woodbury(root, self.noise.detach(), gram)

    def weights(self, block: Tensor) -> Tensor:
        """Return RᵀK⁻¹Y = (RᵀR + σ²I)⁻¹RᵀY: (n, k) -> (d, k)."""
        return torch.cholesky_solve(self.root.mT @ block, self.factor)

    def solve(self, block: Tensor) -> Tensor:
        """Return K⁻¹Y: (n, k) -> (n, k)."""
        return (block - self.root @ self.weights(block)) / self.noise

    def explained(self, columns: int) -> Tensor:
        """Return FᵀK⁻¹F = I − σ²[(RᵀR + σ²I)⁻¹]_FF, for F the root's last columns."""
        corner = self._corner(columns)
        return torch.eye(columns).to(corner) - self.noise * torch.cholesky_inverse(corner)

    def information(self, columns: int) -> Tensor:
        """Return FᵀB⁻¹F, for F the root's last columns and B = K − FFᵀ."""
        corner = self._corner(columns)
        return corner @ corner.mT / self.noise - torch.eye(columns).to(corner)

    def _corner(self, columns: int) -> Tensor:
        """Return the Cholesky factor of the Schur complement, σ²(I + FᵀB⁻¹F)."""
        first = len(self.factor) - columns
        return self.factor[first:, first:]

    def log_likelihood(self, y: Tensor) -> Tensor:
        """Return log N(y; 0, K), differentiable in R and σ²."""
        count, columns = self.root.shape
        whitened = torch.linalg.solve_triangular(
            self.factor, self.root.mT @ y[:, None], upper=False
        )
        fit = (y.square().sum() - whitened.square().sum()) / self.noise
        log_det = 2 * self.factor.diagonal().log().sum() + (count - columns) * self.noise.log()
        return -(fit + log_det + count * math.log(2 * math.pi)) / 2
