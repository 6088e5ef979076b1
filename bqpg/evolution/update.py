"""From a population's scores to a step: the ES gradient, Adam, and the damping rule."""

from dataclasses import dataclass

import numpy as np

from bqpg.core.stateful import Stateful

DAMPING_PERIOD = 5
DAMPING_FACTOR = 0.85
DAMPING_RANGE = (1e-10, 1e5)


def standardise(values: np.ndarray) -> np.ndarray:
    """(values - mean) / (std + 1e-8)."""
    shifted = values - values[0]  # equal values give exact zeros, however large they are
    return (shifted - shifted.mean()) / (shifted.std() + 1e-8)


def antithetic_gradient(fitness: np.ndarray, noise: np.ndarray, sigma: float) -> np.ndarray:
    """g = sum_i (F_i+ - F_i-) xi_i / (2 n sigma).

    `noise` is xi, (n, p). `fitness` is (2n,): entry 2i is for theta + sigma xi_i, and entry
    2i + 1 for theta - sigma xi_i.
    """
    return (fitness[0::2] - fitness[1::2]) @ noise / (2 * len(noise) * sigma)


def antithetic_scores(noise: np.ndarray, sigma: float) -> np.ndarray:
    """Each episode's gradient of log density, +-xi / sigma, as (2n, p) in the order above."""
    return (noise[:, None] * np.array([[1 / sigma], [-1 / sigma]])).reshape(2 * len(noise), -1)


def rescale(direction: np.ndarray, clip: bool) -> np.ndarray:
    """Give a direction the norm p, or with `clip` a norm of at most 1. Zero stays zero."""
    norm = np.linalg.norm(direction)
    if clip:
        return direction / max(norm, 1.0)
    return direction * (len(direction) / norm) if norm > 0 else direction


def adam_step(
    moments: np.ndarray, direction: np.ndarray, count: int, lr: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return Adam's step number `count` (from 1) along `direction`, and the new (2, p) moments.

    Unlike `core.adam`, this returns the step itself, whose gain the damping rule predicts.
    """
    betas = np.array([[0.9], [0.999]])
    moments = betas * moments + (1 - betas) * np.stack([direction, direction**2])
    mean, square = moments / (1 - betas**count)
    return lr * mean / (np.sqrt(square) + 1e-8), moments


@dataclass
class Damping(Stateful):
    """Levenberg-Marquardt control of the damping, by the best gain ratio of five steps.

    Above 0.75 the damping is multiplied by 0.85, and below 0.25 it is divided by that.
    """

    value: float
    best_ratio: float = 0.0
    steps: int = 0

    saved = ("value", "best_ratio", "steps")

    def after(self, ratio: float | None) -> Damping:
        """The state after one more step, whose `gain_ratio` was `ratio`."""
        best = max(self.best_ratio, ratio or 0.0)
        if self.steps + 1 < DAMPING_PERIOD:
            return Damping(self.value, best, self.steps + 1)
        factor = 1 / DAMPING_FACTOR if best < 0.25 else DAMPING_FACTOR if best > 0.75 else 1.0
        return Damping(float(np.clip(self.value * factor, *DAMPING_RANGE)))


def gain_ratio(actual: float, predicted: float) -> float | None:
    """Return 2·actual/predicted, or None if no gain was predicted, when it would mislead."""
    return 2 * actual / predicted if predicted > 0 else None
