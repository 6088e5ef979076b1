"""Statistics over a few seeds. The two across tasks follow Agarwal et al. (2021), "Deep
reinforcement learning at the edge of the statistical precipice"."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

CONFIDENCE = 0.95
RESAMPLES = 2000


class Estimate(NamedTuple):
    """A value and its percentile-bootstrap interval: numbers, or arrays of one shape."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def text(self, form: str = ",.0f") -> str:
        """Return "839 (790 to 880)", or "839" if the interval has no width, as from one run."""
        if self.low == self.high:
            return f"{self.value:{form}}"
        return f"{self.value:{form}} ({self.low:{form}} to {self.high:{form}})"


def bootstrap(strata: Sequence[ArrayLike], statistic: Callable[..., np.ndarray]) -> Estimate:
    """Resample each stratum along its last axis, which `statistic(*strata)` must reduce."""
    samples = [np.asarray(stratum, dtype=float) for stratum in strata]
    random = np.random.default_rng(0)  # fixed, so that a redrawn figure is the same figure
    picks = [random.integers(s.shape[-1], size=(RESAMPLES, s.shape[-1])) for s in samples]
    draws = statistic(*(sample[..., pick] for sample, pick in zip(samples, picks, strict=True)))
    low, high = np.quantile(draws, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=-1)
    return Estimate(statistic(*samples), low, high)


def mean(values: ArrayLike) -> Estimate:
    """Return the mean over the first axis of (runs,) or (runs, points)."""
    return bootstrap([np.transpose(values)], lambda sample: sample.mean(axis=-1))


def interquartile_mean(scores: Sequence[ArrayLike]) -> Estimate:
    """Return the mean of the middle half of all runs. `scores` has one (runs,) array a task.

    Every task weighs the same, however many runs it has.
    """
    counts = np.array([np.size(task) for task in scores])
    weights, total = np.repeat(counts.mean() / counts, counts), counts.sum()
    middle = total // 4, total - total // 4

    def statistic(*tasks: np.ndarray) -> np.ndarray:
        pooled = np.concatenate(tasks, -1)
        widths = weights[pooled.argsort(-1)]
        ends = widths.cumsum(-1)
        kept = ends.clip(*middle) - (ends - widths).clip(*middle)
        return np.average(np.sort(pooled, -1), -1, kept)

    return bootstrap(scores, statistic)


def probability_of_improvement(ours: Sequence[ArrayLike], theirs: Sequence[ArrayLike]) -> Estimate:
    """Return the mean over tasks of P(X > Y) + ½P(X = Y), for a run X of ours and Y of theirs."""
    sign = _mean_over_tasks(
        ours, theirs, lambda x, y: np.sign(x[..., :, None] - y[..., None, :]).mean((-2, -1))
    )
    return Estimate(*((each + 1) / 2 for each in sign))


def mean_ratio(ours: Sequence[ArrayLike], theirs: Sequence[ArrayLike]) -> Estimate:
    """Return the mean over tasks of our mean score over theirs. It suits positive scores."""
    return _mean_over_tasks(ours, theirs, lambda x, y: x.mean(-1) / y.mean(-1))


def _mean_over_tasks(
    ours: Sequence[ArrayLike], theirs: Sequence[ArrayLike], compare: Callable[..., np.ndarray]
) -> Estimate:
    def statistic(*samples: np.ndarray) -> np.ndarray:
        pairs = zip(samples[: len(ours)], samples[len(ours) :], strict=True)
        return np.mean([compare(x, y) for x, y in pairs], axis=0)

    return bootstrap([*ours, *theirs], statistic)


def trailing_mean(values: np.ndarray, window: int) -> np.ndarray:
    """Return the mean of each value and the `window` − 1 before it. NaNs are left out."""
    known, ones = ~np.isnan(values), np.ones(min(window, len(values)))
    sums = np.convolve(np.where(known, values, 0), ones)[: len(values)]
    counts = np.convolve(known, ones)[: len(values)]
    return np.divide(sums, counts, out=np.full(len(values), np.nan), where=counts > 0)
