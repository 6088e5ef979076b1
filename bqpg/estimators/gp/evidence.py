"""How much of the residual is signal, by empirical Bayes."""

import math
from dataclasses import dataclass

from torch import Tensor

from bqpg.core.stateful import Stateful

MEMORY = 0.9  # the weight of the past sums, each batch
LEAST_RATIO = 0.05  # so that samples always have some say
MOST_WEIGHT = 10.0  # a batch's noise energy counts as at most this times the running sum


def energies(V: Tensor, residuals: Tensor) -> tuple[float, float]:
    """Return Σ(vᵀr)² over the columns of V (n, k), and Σvᵢ²rᵢ², which noise alone would give."""
    centred = residuals - residuals.mean()
    return float((centred @ V).square().sum()), float((centred.square() @ V.square()).sum())


@dataclass
class Evidence(Stateful):
    """Running sums of `energies`.

    Along each of the Fisher kernel's eigenvectors v, vᵀr has variance σ² + c₂n. So the marginal
    likelihood is greatest where 1 + c₂n/σ² is the ratio of the sums: James and Stein's rule.
    """

    total: float = 0.0
    noise: float = 0.0

    saved = ("total", "noise")

    def after(self, total: float, noise: float) -> Evidence:
        """Return the sums with one more batch's energies."""
        if not math.isfinite(total + noise):
            return self
        weight = min(1, MOST_WEIGHT * self.noise / noise) if self.noise and noise else 1
        return Evidence(MEMORY * self.total + weight * total, MEMORY * self.noise + weight * noise)

    def ratio(self, least: float = LEAST_RATIO) -> float:
        """Return c₂n/σ², or `least` if that is more."""
        return max(self.total / self.noise - 1 if self.noise else 0, least)
