"""Orthonormal bases that grow a block at a time."""

import torch
from torch import Tensor


def first_block(
    size: int,
    columns: int,
    like: Tensor,
    warm_start: Tensor | None,
    generator: torch.Generator | None,
) -> Tensor:
    """Return (size, columns) Gaussian columns, the first of them replaced by the warm start."""
    device = generator.device if generator is not None else like.device
    block = torch.randn(size, columns, generator=generator, dtype=like.dtype, device=device)
    block = block.to(like.device)
    if warm_start is not None:
        if warm_start.ndim != 2 or len(warm_start) != size:
            raise ValueError(
                f"warm_start must have shape ({size}, j); got {tuple(warm_start.shape)}"
            )
        block[:, : warm_start.shape[1]] = warm_start[:, :columns]
    return block


def extension(basis: list[Tensor], block: Tensor) -> Tensor:
    """Return orthonormal columns, orthogonal to the basis, that with it span the block too.

    Householder QR of everything keeps them orthonormal even when the block adds nothing new.
    """
    known = sum(part.shape[1] for part in basis)
    reflectors, scales = torch.geqrf(torch.cat([*basis, block], dim=1))
    picked = torch.eye(len(block), len(scales), dtype=block.dtype, device=block.device)[:, known:]
    return torch.ormqr(reflectors[:, : len(scales)], scales, picked)
