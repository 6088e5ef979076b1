"""Uncertainty-aware policy gradients: rescale a direction by the posterior's uncertainty.

Every rule reads the top k eigenpairs (sᵢ, vᵢ) of a matrix. The paper's two turn the direction
within them (Akella et al., 2021). Ours keeps the direction, and sets the step's length.
"""

import dataclasses
from abc import ABC, abstractmethod

import torch
from torch import Tensor

from bqpg.core.stateful import Stateful
from bqpg.errors import BadInput
from bqpg.estimators.estimate import Estimate
from bqpg.estimators.gp.spectrum import Spectrum
from bqpg.updates.direction import Direction, cosine

FULL_STEP_SNR = 4.0  # the signal-to-noise ratio that earns a full step: two standard deviations


def shrinking_scales(variances: Tensor) -> Tensor:
    """Return √(s_k/sᵢ) for the gradient's covariance: uncertain directions shrink."""
    return (variances[-1] / variances).sqrt()


def stretching_scales(precisions: Tensor, limit: float) -> Tensor:
    """Return √(sᵢ/s_k), at most `limit`, for the natural precision: confident directions grow."""
    return (precisions / precisions[-1]).sqrt().clamp(1, limit)


def rescaled(vector: Tensor, scales: Tensor, directions: Tensor) -> Tensor:
    """Return v + Σ(scaleᵢ − 1)·vᵢvᵢᵀv, for orthonormal directions (p, k)."""
    return vector + directions @ ((scales - 1) * (directions.mT @ vector))


class UAPGRule(Stateful, ABC):
    """Changes a step by its uncertainty. Name in `saved` the attributes that outlive a batch."""

    @abstractmethod
    def rescale(
        self, direction: Direction, estimate: Estimate, generator: torch.Generator
    ) -> Direction:
        """Return the direction with a new `vector` (p,), `kl_share`, `resolved` or `metrics`.

        PPO follows the vector itself, in place of the gradient, so keep it about as long.
        """


@dataclasses.dataclass
class PaperRule(UAPGRule):
    """A plain gradient shrinks where it is unsure, and a natural one grows where it is sure."""

    spectrum: Spectrum
    limit: float  # the most that a natural direction grows

    saved = ("spectrum",)

    def rescale(
        self, direction: Direction, estimate: Estimate, generator: torch.Generator
    ) -> Direction:
        natural = direction.curvature is not None
        name = "precision" if natural else "covariance"
        values, directions, dropped = self.eigenpairs(estimate, name, generator)
        vector, scales = direction.vector, values.new_ones(1)
        if len(values):
            scales = stretching_scales(values, self.limit) if natural else shrinking_scales(values)
            vector = rescaled(vector, scales, directions)
        uphill = bool(vector @ direction.gradient > 0)
        vector = vector if uphill else direction.vector
        metrics = {
            "uapg_scale_min": float(scales.min()),
            "uapg_scale_max": float(scales.max()),
            "uapg_dropped": dropped,
            "uapg_fallback": int(not uphill),
            "uapg_cosine": cosine(vector, direction.vector, direction.curvature),
        }
        return dataclasses.replace(direction, vector=vector, metrics=direction.metrics | metrics)

    def eigenpairs(
        self, estimate: Estimate, name: str, generator: torch.Generator
    ) -> tuple[Tensor, Tensor, int]:
        """Return a matrix's positive values (j,) and vectors (p, j), and how many were not."""
        if (matrix := getattr(estimate, name)) is None:
            raise BadInput(f"--UAPG needs an estimator whose Estimate has a {name}.")
        values, directions = self.spectrum.eigh(matrix, generator)
        self.spectrum.remember(directions)
        # C sets the analytic G against sampled scores, so it can be indefinite.
        kept = int((values > 0).sum())
        return values[:kept], directions[:, :kept], len(values) - kept


class RadiusRule(PaperRule):
    """The step's KL is multiplied by clamp(SNR/4, 1/limit², 1), where SNR = mean (vᵢᵀL)²/sᵢ.

    At 4 or more the gradient is `resolved`, so the batch need not grow.
    """

    def rescale(
        self, direction: Direction, estimate: Estimate, generator: torch.Generator
    ) -> Direction:
        if estimate.covariance is None:  # a user's estimator may offer its precision alone
            return super().rescale(direction, estimate, generator)
        variances, directions, dropped = self.eigenpairs(estimate, "covariance", generator)
        signals = (estimate.gradient @ directions).square()
        ratio = float((signals / variances).mean()) if len(variances) else FULL_STEP_SNR
        share = min(max(ratio / FULL_STEP_SNR, self.limit**-2), 1.0)
        metrics = {
            "uapg_scale_min": share**0.5,
            "uapg_scale_max": share**0.5,
            "uapg_dropped": dropped,
            "uapg_fallback": 0,
            "uapg_cosine": 1.0,
            "uapg_signal_to_noise": ratio,
        }
        resolved, metrics = ratio >= FULL_STEP_SNR, direction.metrics | metrics
        return dataclasses.replace(direction, kl_share=share, resolved=resolved, metrics=metrics)
