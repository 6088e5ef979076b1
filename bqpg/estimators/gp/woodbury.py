"""Exact algebra with RRᵀ + σ²I, through the small matrix RᵀR + σ²I."""

import math
from typing import Any

import torch
from torch import Tensor


class _Moments(torch.autograd.Function):
    """RᵀR and Rᵀy. Autograd's own gradient in R would take two large products and four copies."""

    @staticmethod
    def forward(ctx: Any, root: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(root, y)
        return root.mT @ root, root.mT @ y

    @staticmethod
    def backward(ctx: Any, of_gram: Tensor, of_product: Tensor) -> tuple[Tensor, Tensor]:
        root, y = ctx.saved_tensors
        return ((of_gram + of_gram.mT) @ root.mT).addr_(of_product, y).mT, root @ of_product


class Woodbury:
    """K = RRᵀ + σ²I for a float64 root R, (n, d), with K⁻¹ = (I − R(RᵀR + σ²I)⁻¹Rᵀ)/σ².

    RᵀR is the only product that costs n·d². The marginal likelihood, the solves and the posterior's
    operators all share it, which linear_operator's own Woodbury class does not allow.
    """

    def __init__(self, root: Tensor, noise: Tensor, gram: Tensor | None = None) -> None:
        self.root, self.noise = root, noise
        self.gram = root.mT @ root if gram is None else gram
        self.factor = torch.linalg.cholesky(self.gram + noise * torch.eye(len(self.gram)).to(root))

    def first_columns(self, columns: int) -> Woodbury:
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


def conditioned(root: Tensor, noise: Tensor, y: Tensor) -> tuple[Woodbury, Tensor]:
    """Return K = RRᵀ + σ²I outside autograd, and log N(y; 0, K) inside it."""
    count, columns = root.shape
    gram, product = _Moments.apply(root, y)
    system = Woodbury(root, noise, gram)
    whitened = torch.linalg.solve_triangular(system.factor, product[:, None], upper=False)
    fit = (y.square().sum() - whitened.square().sum()) / noise
    log_det = 2 * system.factor.diagonal().log().sum() + (count - columns) * noise.log()
    return system.first_columns(columns), -(fit + log_det + count * math.log(2 * math.pi)) / 2
