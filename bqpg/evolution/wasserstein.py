"""The kernel estimator of the Wasserstein natural gradient.

Arbel, Gretton, Li and Montufar, "Kernelized Wasserstein Natural Gradient" (2020), as applied to
policies by Moskovitz, Arbel, Huszar and Gretton, arXiv:2010.05380.

Parameters theta (p of them) induce a distribution over embeddings X in R^d. Restricted to the
span of M basis functions f_m, that distribution's Wasserstein metric is T' K^-1 T, where

    T_m   = d/dtheta E[f_m(X)] = E[f_m(X) score]      (M, p)
    K_mm' = E[grad f_m(X) . grad f_m'(X)]             (M, M)

The metric is only ever held as its (rank, p) root. All arithmetic is float64.
"""

from typing import NamedTuple

import numpy as np

EIGENVALUE_CUTOFF = 1e-10  # relative to K's largest eigenvalue
CHUNK_ENTRIES = 2**20  # the most entries of grad f held at once


class Basis(NamedTuple):
    """f_m(x) = -k(Y_m, x) r[i_m], with r = (Y_m - x) / h and k(y, x) = exp(-|y - x|^2 / 2h)."""

    centres: np.ndarray  # Y, (M, d)
    coordinates: np.ndarray  # i, (M,)
    bandwidth: float  # h


class NaturalGradient(NamedTuple):
    """The result of `wasserstein_natural_gradient`."""

    direction: np.ndarray  # (p,)
    bandwidth: float  # h; 0 if the embeddings were identical
    fell_back: bool  # whether `direction` is the plain gradient


def wasserstein_natural_gradient(
    gradient: np.ndarray,
    embeddings: np.ndarray,
    scores: np.ndarray,
    *,
    rng: np.random.Generator,
    num_basis: int = 5,
    damping: float = 1e-5,
    log_bandwidth: float = 0.0,
    diagonal_damping: bool = True,
    correction: float = 1.0,
) -> NaturalGradient:
    """Precondition a gradient by the Wasserstein metric: x = (damping D + T' K^-1 T)^-1 g.

    Args:
        gradient: g, of shape (p,).
        embeddings: L samples of behaviour, (L, d).
        scores: each sample's gradient of log density with respect to the parameters, (L, p).
            For parameters drawn as theta + sigma xi, this is xi / sigma.
        rng: draws the basis.
        num_basis: M, at most L. It bounds the rank of the metric.
        damping: the weight of D, above 0.
        log_bandwidth: the base-10 logarithm of h over the mean squared distance.
        diagonal_damping: D holds the column norms of the metric's root; otherwise D = I.
        correction: see `damped_solve`. Only 1 gives the natural gradient.

    The result falls back to g if the embeddings are identical, or if x is not finite or g.x <= 0.
    """
    gradient, embeddings, scores = (
        np.asarray(array, np.float64) for array in (gradient, embeddings, scores)
    )
    if (
        gradient.ndim != 1
        or embeddings.ndim != 2
        or not embeddings.size
        or scores.shape != (len(embeddings), len(gradient))
    ):
        raise ValueError(
            "gradient, embeddings and scores must have shapes (p,), (L, d) and (L, p), "
            f"not {gradient.shape}, {embeddings.shape} and {scores.shape}"
        )
    if not 1 <= num_basis <= len(embeddings):
        raise ValueError(f"num_basis must be from 1 to L = {len(embeddings)}, not {num_basis}")
    if not damping > 0:
        raise ValueError(f"damping must be above 0, not {damping}")
    for name, array in (("gradient", gradient), ("embeddings", embeddings), ("scores", scores)):
        if not np.isfinite(array).all():
            raise ValueError(f"{name} must be finite")

    basis = draw_basis(embeddings, num_basis, log_bandwidth, rng)
    if basis.bandwidth > 0:
        with np.errstate(all="ignore"):  # an extreme bandwidth overflows; the checks catch it
            root = metric_root(basis, embeddings, scores)
            diagonal = np.linalg.norm(root, axis=0) + 1e-8 if diagonal_damping else np.ones(1)
            direction = damped_solve(root, diagonal, gradient, damping, correction)
            if len(root) and 0 < gradient @ direction < np.inf:
                return NaturalGradient(direction, basis.bandwidth, fell_back=False)
    return NaturalGradient(gradient, basis.bandwidth, fell_back=True)


def draw_basis(
    embeddings: np.ndarray, count: int, log_bandwidth: float, rng: np.random.Generator
) -> Basis:
    """Centre the basis on `count` of the samples, with h = 10^log_bandwidth mean |Y_m - X_l|^2."""
    rows = rng.choice(len(embeddings), count, replace=False)
    coordinates = rng.integers(embeddings.shape[1], size=count)
    # Measuring from a sample makes h exactly 0 for identical embeddings, whatever their size.
    shifted = embeddings - embeddings[0]
    offsets = shifted[rows] - shifted.mean(axis=0)
    mean_square = (offsets**2).sum() / count + shifted.var(axis=0).sum()
    return Basis(embeddings[rows], coordinates, float(10.0**log_bandwidth * mean_square))


def evaluate_basis(basis: Basis, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """f_m(x) as (M, L), and grad f_m(x) = k (e_i / h - r[i] r) as (M, L, d), at (L, d) points."""
    centres, coordinates, h = basis
    each = np.arange(len(centres))
    r = (centres[:, None] - points) / h
    kernel = np.exp(-0.5 * h * np.einsum("mld,mld->ml", r, r))
    values = -kernel * r[each, :, coordinates]
    gradients = values[..., None] * r
    gradients[each, :, coordinates] += kernel / h
    return values, gradients


def metric_root(basis: Basis, embeddings: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """S = Lambda^(-1/2) U' T over K = U Lambda U', so that S'S = T' K^-1 T. Shape (rank, p)."""
    count, samples = len(basis.centres), len(embeddings)
    values = np.empty((count, samples))
    gram = np.zeros((count, count))
    chunk = max(1, CHUNK_ENTRIES // basis.centres.size)
    for start in range(0, samples, chunk):
        rows = slice(start, start + chunk)
        values[:, rows], gradients = evaluate_basis(basis, embeddings[rows])
        flat = gradients.reshape(count, -1)
        gram += flat @ flat.T / samples
    if not np.isfinite(gram).all():
        return np.empty((0, scores.shape[1]))
    eigenvalues, vectors = np.linalg.eigh(gram)
    kept = eigenvalues > EIGENVALUE_CUTOFF * eigenvalues[-1]
    whiten = vectors[:, kept] / np.sqrt(eigenvalues[kept])
    return (whiten.T @ values / samples) @ scores


def damped_solve(
    root: np.ndarray,
    diagonal: np.ndarray,
    gradient: np.ndarray,
    damping: float,
    correction: float = 1.0,
) -> np.ndarray:
    """x = (eps D)^-1 [g - c S' (S D^-1 S' + eps I)^-1 S D^-1 g], for S = root and c = correction.

    At c = 1 this is Woodbury's identity for (eps D + S'S)^-1 g, which shortens g along the
    directions that change behaviour. At c = -1, the reference code's sign, it lengthens them.
    """
    scaled = root / diagonal
    inner = scaled @ root.T + damping * np.eye(len(root))
    right = scaled @ gradient
    try:
        factor = np.linalg.cholesky(inner)
        weights = np.linalg.solve(factor.T, np.linalg.solve(factor, right))
    except np.linalg.LinAlgError:
        weights = np.linalg.pinv(inner, hermitian=True) @ right
    return (gradient - correction * (weights @ root)) / (damping * diagonal)
