"""A matrix that is known only by its products."""

from collections.abc import Callable

import torch
from linear_operator import LinearOperator
from torch import Tensor

Product = Callable[[Tensor], Tensor]  # (columns, k) -> (rows, k)
COLUMNS_AT_ONCE = 128


class Operator(LinearOperator):
    """A matrix of shape `extent` whose product with a block of columns is `product`.

    `like` gives the type and device. With no `adjoint`, the matrix is symmetric.
    `form` is a quicker way to VᵀAV. `leading` (p, k) is an orthonormal basis, known beforehand,
    that nearly spans the top k eigenvectors.
    """

    def __init__(
        self,
        like: Tensor,
        *,
        extent: tuple[int, int],
        product: Product,
        adjoint: Product | None = None,
        form: Product | None = None,
        leading: Tensor | None = None,
    ) -> None:
        super().__init__(like, extent=extent, product=product, adjoint=adjoint)
        self.like, self.extent, self.product, self.adjoint = like, extent, product, adjoint
        self.form: Product = form or (lambda block: block.mT @ product(block))
        self.leading = leading

    def matmul(self, other: Tensor) -> Tensor:
        """Multiply a vector or a block. Unlike the base class, this builds no autograd graph."""
        if len(other) != self.extent[1]:
            raise ValueError(f"cannot multiply shapes {self.extent} and {tuple(other.shape)}")
        return self._matmul(other.to(self.like))

    def _matmul(self, rhs: Tensor) -> Tensor:
        return self.product(rhs) if rhs.ndim == 2 else self.product(rhs[:, None])[:, 0]

    def _diagonal(self) -> Tensor:
        """Exact, at the cost of a product with each unit vector."""
        size, entries = self.extent[0], []
        for rows in torch.arange(size, device=self.like.device).split(COLUMNS_AT_ONCE):
            block = torch.nn.functional.one_hot(rows, size).mT.to(self.like)
            entries.append(self.product(block)[rows].diagonal())
        return torch.cat(entries)

    def _size(self) -> torch.Size:
        return torch.Size(self.extent)

    def _transpose_nonbatch(self) -> Operator:
        if self.adjoint is None:
            return self
        flipped = (self.extent[1], self.extent[0])
        return Operator(self.like, extent=flipped, product=self.adjoint, adjoint=self.product)


def symmetric(
    like: Tensor, product: Product, form: Product | None = None, leading: Tensor | None = None
) -> Operator:
    """Return the symmetric (p, p) operator with this product, (p, k) -> (p, k); `like` is (p,)."""
    return Operator(
        like, extent=(len(like), len(like)), product=product, form=form, leading=leading
    )
