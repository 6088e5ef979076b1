"""How much TRPO's KL limit matters, with and without UAPG."""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from bqpg.analysis import curves, figures, statistics, tables
from bqpg.analysis.data import Record, group, headcount, select
from bqpg.pg.config import Config
from bqpg.studies import ESTIMATORS, Size
from bqpg.studies.search import best_flags
from bqpg.sweeps.trials import Trial

KEEP = ("env_steps", "return_mean")
TASKS = ("HalfCheetah-v5", "Hopper-v5")
LIMITS = (0.01, 0.03, 0.1, 0.3)
SCHEDULES = ("batch_size", "batch_growth", "step_kl")  # the same for every arm
SIZES = {"smoke": (1, 4096), "laptop": (3, 1_000_000), "paper": (10, 1_000_000)}  # seeds, steps
FIRST_SEED = 200
SMOOTH = 80_000  # steps in a trailing mean


def trials(size: Size) -> list[Trial]:
    """Run each estimator with each limit typed, which also fixes the batch's size."""
    seeds, steps = SIZES[size]
    planned = []
    for index, arm, task, limit in product(range(seeds), reversed(ESTIMATORS), TASKS, LIMITS):
        chosen: dict[str, Any] = {"max_kl": limit, "seed": FIRST_SEED + index}
        run = {"env_name": task, "total_steps": steps, "eval_episodes": 0, "compare_to_mc": False}
        config = Config(**run, **_flags(arm, task), **chosen)
        planned.append(Trial.training({"task": task, "arm": arm, **chosen}, config, steps * 2e-4))
    return planned


def _flags(arm: str, task: str) -> dict[str, Any]:
    """MC has the values that its search found, but for those that set the batch and the KL."""
    found = best_flags(task) if arm == "MC" else {}
    return ESTIMATORS[arm] | {name: found[name] for name in found if name not in SCHEDULES}


def draw(runs: list[Record], folder: Path) -> None:
    """Draw each limit's curve, with a table of final returns and their worst over their best."""
    runs = [curves.smoothed_by_steps(run, SMOOTH) for run in runs]
    figure, panels = figures.panels(len(TASKS) * len(ESTIMATORS), columns=len(ESTIMATORS))
    rows = []
    for panel, (task, arm) in zip(panels, product(TASKS, ESTIMATORS), strict=True):
        own = select(runs, task=task, arm=arm)
        limits = {f"KL {limit}": each for limit, each in group(own, "max_kl").items()}
        figures.learning_curves(panel, limits, f"{arm} on {task}", smooth=1)
        finals = {name: curves.finals(each, smooth=1) for name, each in limits.items()}
        row = {"task": task, "method": arm, "runs": headcount(own)}
        row |= {name: tables.mean_score(scores) for name, scores in finals.items()}
        row["worst over best"] = _worst_over_best(list(finals.values()))
        row["the same, in area"] = _worst_over_best(list(map(curves.areas, limits.values())))
        rows.append(row)
    figures.save(figure, folder / "curves.png")
    tables.write_markdown(rows, folder / "returns.md")


def _worst_over_best(scores: list[np.ndarray]) -> str:
    """Return the least of the limits' mean scores over the greatest, if every limit has some.

    Noise alone takes it below 1: to about 0.85, with three seeds that differ by 15%.
    """

    def ratio(*samples: np.ndarray) -> np.ndarray:
        means = np.stack([sample.mean(-1) for sample in samples])
        return means.min(0) / means.max(0)

    return statistics.bootstrap(scores, ratio).text(".2f") if all(map(len, scores)) else ""
