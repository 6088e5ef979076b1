"""Uncertainty-aware policy gradients: rescale a direction by the posterior's spread along it.

Both rules act on the top k eigenpairs (sᵢ, vᵢ) of a matrix, and leave every other direction alone
(Akella et al., 2021).
"""

import dataclasses

import torch
from torch import Tensor

from bqpg.errors import BadInput
from bqpg.estimators.estimate import Estimate
from bqpg.estimators.spectrum import Spectrum
from bqpg.stateful import Stateful
from bqpg.updates.direction import Direction, cosine


def shrinking_scales(variances: Tensor) -> Tensor:
    """Return √(s_k/sᵢ) for the gradient's covariance: uncertain directions shrink."""
    return (variances[-1] / variances).sqrt()


def stretching_scales(precisions: Tensor, limit: float) -> Tensor:
    """Return √(sᵢ/s_k), at most `limit`, for the natural precision: confident directions grow."""
    return (precisions / precisions[-1]).sqrt().clamp(1, limit)


def rescaled(vector: Tensor, scales: Tensor, directions: Tensor) -> Tensor:
    """Return v + Σ(scaleᵢ − 1)·vᵢvᵢᵀv, for orthonormal directions (p, k)."""
    return vector + directions @ ((scales - 1) * (directions.mT @ vector))


@dataclasses.dataclass
class UncertaintyAware(Stateful):
    spectrum: Spectrum
    limit: float

    saved = ("spectrum",)

    def rescale(
        self, direction: Direction, estimate: Estimate, generator: torch.Generator
    ) -> Direction:
        natural = direction.curvature is not None
        matrix = estimate.precision if natural else estimate.covariance
        if matrix is None:
            missing = "precision" if natural else "covariance"
            raise BadInput(f"--UAPG needs an estimator whose Estimate has a {missing}.")
        values, directions = self.spectrum.eigh(matrix, generator)
        # C sets the analytic G against sampled scores, so it can be indefinite.
        kept = int((values > 0).sum())
        vector, scales = direction.vector, values.new_ones(1)
        if kept:
            top = values[:kept]
            scales = stretching_scales(top, self.limit) if natural else shrinking_scales(top)
            vector = rescaled(vector, scales, directions[:, :kept])
        uphill = bool(vector @ direction.gradient > 0)
        vector = vector if uphill else direction.vector
        metrics = {
            "uapg_scale_min": float(scales.min()),
            "uapg_scale_max": float(scales.max()),
            "uapg_dropped": len(values) - kept,
            "uapg_fallback": int(not uphill),
            "uapg_cosine": cosine(vector, direction.vector, direction.curvature),
        }
        return dataclasses.replace(direction, vector=vector, metrics=direction.metrics | metrics)
