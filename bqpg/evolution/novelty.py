"""Novelty as a Wasserstein distance between behaviours.

Pacchiano et al., "Learning to Score Behaviors for Guided Policy Optimization" (2020).
Two potentials in random Fourier features phi ascend the dual of entropic optimal transport
between the previous population's embeddings x and the current population's y:

    s = u.phi(x) - v.phi(y),   E = exp((s - |x - y|^2) / gamma),   dual = mean(s - gamma E)

`PaperNovelty` is what the authors' code computes instead.
"""

import math
from typing import NamedTuple

import numpy as np

from bqpg.core.stateful import Stateful

NUM_FEATURES = 400
SMOOTHING = 1.0  # gamma
ASCENT_STEPS = 100
ASCENT_RATE = 0.05
MAX_EXPONENT = 3.0  # one ascent step then moves s by at most about 2


class Features(NamedTuple):
    """phi(x) = sqrt(2 / F) cos(Omega x + b), so that phi(x).phi(y) ~ exp(-|x - y|^2 / 2)."""

    frequencies: np.ndarray  # Omega', (d, F)
    phases: np.ndarray  # b, (F,)

    @classmethod
    def draw(cls, dim: int, rng: np.random.Generator) -> Features:
        """Draw random Fourier features for embeddings of this size."""
        frequencies = rng.standard_normal((dim, NUM_FEATURES))
        return cls(frequencies, rng.uniform(0, 2 * np.pi, NUM_FEATURES))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return math.sqrt(2 / NUM_FEATURES) * np.cos(points @ self.frequencies + self.phases)


def ascend_dual(
    potentials: np.ndarray | None,
    features: Features,
    xs: np.ndarray,
    ys: np.ndarray,
    v_sign: int = 1,
) -> np.ndarray:
    """Take one ascent step for each pair of rows of xs and ys, and return [u, v] as (2, F).

    u += rate (1 - E) phi(x) and v -= rate (1 - E) phi(y). With no potentials yet, u and v start
    at the first pair's features. A `v_sign` of -1 reverses v's step, so that v descends.
    """
    slopes = np.stack([features(xs), -features(ys)], axis=1)  # ds/d[u, v] for each pair
    current = slopes[0] * [[1], [-1]] if potentials is None else potentials.copy()
    signs = np.array([[1], [v_sign]])
    for slope, cost in zip(slopes, ((xs - ys) ** 2).sum(axis=1), strict=True):
        exponent = min((np.vdot(current, slope) - cost) / SMOOTHING, MAX_EXPONENT)
        current += ASCENT_RATE * (1 - math.exp(exponent)) * slope * signs
    return current


def dual_scores(
    potentials: np.ndarray,
    features: Features,
    xs: np.ndarray,
    ys: np.ndarray,
    weight: float = -SMOOTHING,
) -> np.ndarray:
    """s + weight E for each row of ys, averaged over the few rows of xs."""
    s = (features(xs) @ potentials[0])[:, None] - features(ys) @ potentials[1]
    cost = np.stack([((x - ys) ** 2).sum(axis=1) for x in xs])
    exponent = np.minimum((s - cost) / SMOOTHING, MAX_EXPONENT)
    return (s + weight * np.exp(exponent)).mean(axis=0)


class Novelty(Stateful):
    """Scores each episode against the last two unperturbed policies.

    Embeddings are divided by the population's root-mean-square distance from its mean, which
    keeps costs of order one in any unit.
    """

    saved = ("potentials", "previous", "references")  # the features follow from the run's seed
    v_sign, weight = 1, -SMOOTHING

    def __init__(self, features: Features) -> None:
        self.features = features
        self.potentials: np.ndarray | None = None
        self.previous: np.ndarray | None = None  # draws from the last population
        self.references: list[np.ndarray] = []

    def update(
        self, population: np.ndarray, unperturbed: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Score a population's embeddings, (L, d) -> (L,). The first population scores zero."""
        std = self.unit(population)
        self.references = [*self.references[-1:], unperturbed]
        xs, self.previous = self.previous, rng.choice(population, ASCENT_STEPS)
        if xs is None or std == 0:
            return np.zeros(len(population))
        ys = rng.choice(population, ASCENT_STEPS)
        self.potentials = ascend_dual(
            self.potentials, self.features, xs / std, ys / std, self.v_sign
        )
        references = np.stack(self.references) / std
        return dual_scores(
            self.potentials, self.features, references, population / std, self.weight
        )

    def unit(self, population: np.ndarray) -> float:
        """Return the length in which embeddings are measured."""
        return math.sqrt((population - population[0]).var(axis=0).sum())


class PaperNovelty(Novelty):
    """The authors' score: v descends, E is added, and embeddings keep the task's units.

    Embeddings are then mostly far apart, so E is near zero and v sums the features of past
    episodes. The score therefore falls with the number of earlier visits, and is no transport
    distance. Unlike theirs, E's exponent is capped, so that it cannot overflow.
    """

    v_sign, weight = -1, 1 / SMOOTHING

    def unit(self, population: np.ndarray) -> float:
        return 1.0
