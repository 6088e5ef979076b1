"""Running standardisation of observations.

The statistics are fixed within a batch, so the first batch is only clipped. With
--scale_free_observations, each environment's first batch is standardised by what it has seen so
far, and a component that has varied by less than 10⁻¹⁴ of its mean is shown to the policy as 0.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from bqpg.core.stateful import Stateful

EPSILON = 1e-8  # added to the variance, unless the normaliser is scale-free
ROUNDING = 1e-14  # a standard deviation below this share of the mean is only float64's rounding
FLAG_TOLERANCE = 1e-9


class Moments(NamedTuple):
    """A sample's size, and each component's mean, variance and share of values that are not 0."""

    size: int
    mean: np.ndarray
    variance: np.ndarray
    activity: np.ndarray


def rarity_weights(mean: np.ndarray, variance: np.ndarray, activity: np.ndarray) -> np.ndarray:
    """Return each component's share of values that are not 0, or 1 if it is a flag.

    Standardising magnifies an input that is mostly 0, such as a contact force, until many of them
    swamp the rest. A flag or a one-hot entry has a single other value, which is just when
    activity·E[x²] = (E x)². It is spared, since it may be all that tells two states apart.
    """
    is_graded = activity * (variance + mean**2) > (1 + FLAG_TOLERANCE) * mean**2
    return np.where(is_graded, activity, 1)


class Normaliser(Stateful):
    """(x − mean)/std, clipped, as float32. It changes only in `update`.

    The usual form works in float32 and adds ε to the variance, so it cannot see a signal that is
    tiny or that rides on a large offset. The `scale_free` form works in float64 and has no ε: a
    component that has not varied yet is mapped to 0. With `damp_rare`, each component is then
    multiplied by its `rarity_weights`.
    """

    def __init__(
        self,
        size: int,
        clip: float,
        enabled: bool = True,
        scale_free: bool = False,
        damp_rare: bool = False,
    ) -> None:
        self.activity, self.damp_rare = np.ones(size), enabled and damp_rare
        self.saved = ("count", "mean", "variance", *(["activity"] if self.damp_rare else []))
        self.count, self.mean, self.variance = 0, np.zeros(size), np.ones(size)
        self.clip, self.enabled, self.scale_free = clip, enabled, enabled and scale_free
        self.dtype: Any = np.float64 if self.scale_free else np.float32

    def scale(self) -> np.ndarray:
        """Return what x − mean is multiplied by, (size,)."""
        weights = rarity_weights(self.mean, self.variance, self.activity) if self.damp_rare else 1
        if not self.scale_free:
            return weights * (self.variance + EPSILON) ** -0.5
        std = np.sqrt(self.variance)
        return weights / np.where(std > ROUNDING * np.abs(self.mean), std, np.inf)

    def affine(self) -> np.ndarray | None:
        """Return the present map's shift and factor, (2, size), if there are statistics to use."""
        return np.stack([self.mean, self.scale()]) if self.enabled and self.count else None

    def frozen(self) -> Callable[[np.ndarray], np.ndarray]:
        """Return the present map, from raw observations (…, size) to new float32 arrays."""
        if not self.enabled:
            return lambda observations: observations.astype(np.float32)
        mean, scale = self.mean.astype(self.dtype), self.scale().astype(self.dtype)

        def normalise(observations: np.ndarray) -> np.ndarray:
            standard = observations.astype(self.dtype, copy=False) - mean
            standard *= scale
            np.minimum(np.maximum(standard, -self.clip, out=standard), self.clip, out=standard)
            return standard.astype(np.float32, copy=False)

        return normalise

    def moments(self, observations: np.ndarray) -> Moments:
        """Summarise raw observations, (n, …, size). A constant's variance is exactly 0."""
        observations = observations.astype(self.dtype, copy=False)
        offsets = np.subtract(observations, observations[0], dtype=np.float64)
        mean = offsets.mean(0)
        offsets -= mean
        variance, activity = np.square(offsets, out=offsets).mean(0), (observations != 0).mean(0)
        return Moments(len(offsets), observations[0] + mean, variance, activity)

    def update(self, sample: Moments) -> None:
        """Merge a sample in, by the pairwise rule of Chan, Golub and LeVeque."""
        self.count += sample.size
        share, shift = sample.size / self.count, sample.mean - self.mean
        within = (1 - share) * self.variance + share * sample.variance
        self.mean = self.mean + share * shift
        self.variance = within + share * (1 - share) * shift**2
        self.activity = self.activity + share * (sample.activity - self.activity)

    def upgraded(self, state: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return another normaliser's state in this layout. An unknown activity damps nothing."""
        unknown = np.full_like(state["mean"], np.nan)
        return {"activity": unknown, **state} if self.damp_rare else state
