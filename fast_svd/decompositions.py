"""Randomized block Krylov decompositions.

The sketch is that of Halko, Martinsson and Tropp (2011). As in Musco and Musco (2015), every power
iterate is kept rather than the last alone, which costs no further product and converges faster.
"""

from typing import Any

import torch
from torch import Tensor

from fast_svd.basis import extension, first_block


@torch.no_grad()
def svd(
    A: Any,
    rank: int,
    *,
    oversampling: int = 10,
    power_iterations: int = 2,
    warm_start: Tensor | None = None,
    generator: torch.Generator | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return U (m, rank), S (rank,) and Vh (rank, n) with A ≈ U diag(S) Vh, largest first.

    With Q an orthonormal basis of [AΩ, (AAᵀ)AΩ, …], this is the truncated SVD of QQᵀA.
    `warm_start` (n, j) guesses at right singular vectors: pass an earlier `Vh.T`.
    """
    like = _checked(A, rank, oversampling, power_iterations)
    columns = min(rank + oversampling, *A.shape)
    block = first_block(A.shape[1], columns, like, warm_start, generator)
    basis: list[Tensor] = []
    images: list[Tensor] = []
    while len(basis) <= power_iterations and len(basis) * columns < min(A.shape):
        basis.append(extension(basis, A @ block))
        images.append(A.mT @ basis[-1])
        block = images[-1] / images[-1].abs().amax().clamp_min(torch.finfo(like.dtype).tiny)
    right, values, left = torch.linalg.svd(_finite(torch.cat(images, dim=1)), full_matrices=False)
    return torch.cat(basis, dim=1) @ left[:rank].mT, values[:rank], right[:, :rank].mT


@torch.no_grad()
def eigh(
    A: Any,
    rank: int,
    *,
    oversampling: int = 10,
    power_iterations: int = 2,
    warm_start: Tensor | None = None,
    generator: torch.Generator | None = None,
) -> tuple[Tensor, Tensor]:
    """Return the largest eigenvalues (rank,) of a symmetric A, in order, and vectors (n, rank).

    These are the Ritz pairs of A on the span of [Ω, AΩ, A²Ω, …]. A may be indefinite; "largest"
    goes by sign, not by magnitude. `warm_start` (n, j) guesses at the vectors.
    """
    like = _checked(A, rank, oversampling, power_iterations)
    size = A.shape[0]
    if A.shape[1] != size:
        raise ValueError(f"eigh needs a square matrix; got shape {tuple(A.shape)}")
    columns = min(rank + oversampling, size)
    block = first_block(size, columns, like, warm_start, generator)
    basis: list[Tensor] = []
    images: list[Tensor] = []
    while len(basis) < power_iterations + 2 and len(basis) * columns < size:
        basis.append(extension(basis, block))
        block = A @ basis[-1]
        images.append(block)
    span = torch.cat(basis, dim=1)
    projected = _finite(span.mT @ torch.cat(images, dim=1)).double()
    values, vectors = torch.linalg.eigh((projected + projected.mT) / 2)
    return values.flip(0)[:rank].to(like), span @ vectors.flip(1)[:, :rank].to(like)


def _checked(A: Any, rank: int, oversampling: int, power_iterations: int) -> Tensor:
    """Check the arguments, and return an empty tensor of A's type and device."""
    if len(A.shape) != 2 or A.dtype not in (torch.float32, torch.float64):
        raise ValueError(f"A must be a float32 or float64 matrix; got {A.dtype} {tuple(A.shape)}")
    if not 1 <= rank <= min(A.shape):
        raise ValueError(f"rank must be from 1 to {min(A.shape)}; got {rank}")
    if min(oversampling, power_iterations) < 0:
        raise ValueError("oversampling and power_iterations must not be negative")
    return torch.empty(0, dtype=A.dtype, device=A.device)


def _finite(matrix: Tensor) -> Tensor:
    if not matrix.isfinite().all():
        raise torch.linalg.LinAlgError("the products with A are not finite")
    return matrix
