"""From runs to curves: smoothing, a common axis, and final scores."""

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np

from bqpg.analysis import statistics
from bqpg.analysis.data import Record, finished
from bqpg.analysis.statistics import Estimate

POINTS = 200  # most points on a mean curve
SMOOTH = 10  # rows in the trailing mean


def curve(run: Record, x: str, y: str, smooth: int = SMOOTH) -> tuple[np.ndarray, np.ndarray]:
    """Return one run's smoothed points, at the rows that logged `y`."""
    known = ~np.isnan(run[x]) & ~np.isnan(run[y])
    if not known.any():
        return np.empty(0), np.empty(0)
    return run[x][known], statistics.trailing_mean(run[y], smooth)[known]


def smoothed_by_steps(run: Record, window: int) -> Record:
    """Return the run with each `return_mean` averaged over the last `window` steps' batches."""
    if not run.has("return_mean"):
        return run
    steps, known = run["env_steps"], ~np.isnan(run["return_mean"])
    weights = np.diff(steps, prepend=0) * known
    first = np.searchsorted(steps, steps - window, side="right")
    totals = [
        np.append(0, x.cumsum()) for x in (weights * np.nan_to_num(run["return_mean"]), weights)
    ]
    sums, counts = (total[1:] - total[first] for total in totals)
    means = np.divide(sums, counts, out=np.full(len(steps), np.nan), where=known)
    return dataclasses.replace(run, columns={**run.columns, "return_mean": means.tolist()})


def mean_curve(
    runs: Sequence[Record], x: str, y: str, smooth: int = SMOOTH
) -> tuple[np.ndarray, Estimate] | None:
    """Return the finished runs' mean over the range of `x` that they all cover, if there is one."""
    lines = [line for run in finished(runs) if len((line := curve(run, x, y, smooth))[0])]
    if not lines:
        return None
    first, last = max(xs[0] for xs, _ in lines), min(xs[-1] for xs, _ in lines)
    if first > last:
        return None
    grid = np.unique(np.concatenate([xs[(first <= xs) & (xs <= last)] for xs, _ in lines]))
    if len(grid) > POINTS:
        grid = np.linspace(first, last, POINTS)
    return grid, statistics.mean([np.interp(grid, xs, ys) for xs, ys in lines])


def finals(runs: Iterable[Record], y: str = "return_mean", smooth: int = SMOOTH) -> np.ndarray:
    """Return the end of each finished run's smoothed curve."""
    logged = [run[y] for run in finished(runs) if run.has(y)]
    return np.array([statistics.trailing_mean(ys, smooth)[~np.isnan(ys)][-1] for ys in logged])


def areas(runs: Iterable[Record]) -> np.ndarray:
    """Return the area under each finished run's curve of training returns, over its length."""
    lines = [curve(run, "env_steps", "return_mean", smooth=1) for run in finished(runs)]
    means = [np.interp(np.linspace(0, x[-1], 1000), x, y).mean() for x, y in lines if len(x)]
    return np.array(means)


def arrival(runs: Sequence[Record], goal: float, smooth: int = SMOOTH) -> float | None:
    """Return the steps at which the runs' mean training return first gets to `goal`, if it does."""
    if (mean := mean_curve(runs, "env_steps", "return_mean", smooth)) is None:
        return None
    there = mean[0][mean[1].value >= goal - 1e-6]
    return float(there[0]) if len(there) else None
