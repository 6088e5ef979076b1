"""Randomized SVD and symmetric eigendecomposition, from matrix products alone.

    U, S, Vh = fast_svd.svd(A, rank=20)
    values, vectors = fast_svd.eigh(A @ A.T, rank=20)

A is a real two-dimensional tensor or `linear_operator`. It is only ever multiplied by blocks of
rank + oversampling columns, 2 + 2·power_iterations times by `svd` and 2 + power_iterations times
by `eigh`.
"""

from fast_svd.decompositions import eigh, svd

__all__ = ["eigh", "svd"]
