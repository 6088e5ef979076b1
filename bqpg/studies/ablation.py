"""The headline command with each of its parts taken out in turn.

Short runs try every part. They lack --relax_after, which begins too late for them; the `defaults`
study tries it. Two parts that they leave in doubt are tried again at full length.
"""

from itertools import product
from pathlib import Path
from typing import Any

from bqpg.analysis import curves, figures, tables
from bqpg.analysis.data import Record, group, headcount, select, summaries
from bqpg.pg.config import Config
from bqpg.studies import ESTIMATORS, Size
from bqpg.studies.support.contrast import contrast
from bqpg.sweeps.trials import Trial

KEEP = ("env_steps", "return_mean")
TASKS = ("HalfCheetah-v5", "Hopper-v5", "Walker2d-v5")
WHOLE = "whole"
ARMS: dict[str, dict[str, Any]] = {
    WHOLE: {},
    "no state kernel": {"state_coefficient": 0},
    "no UAPG": {"UAPG": False},
    "no prior mean": {"prior_mean": "zero"},
    "no residual or UAPG": {"fisher_coefficient": 1e-12, "UAPG": False},  # w = 0, and so C = 0
    "no shrinkage": {"evidence_floor": 1000},  # w = 1: the prior is a control variate
    "short memory": {"prior_batches": 4},
    "no replay critic": {"critic": "mlp"},
    "fixed batch": {"batch_growth": 1},
    "fixed trust region": {"step_kl": None, "batch_growth": 4},
    "not anchored": {"anchor_policy": False},
}
MINOR = ("no state kernel", "short memory", "no replay critic", "fixed trust region")
ARMS["no minor parts"] = {name: value for arm in MINOR for name, value in ARMS[arm].items()}
SIZES = {"smoke": (1, 2048), "laptop": (3, 300_000), "paper": (10, 1_000_000)}  # seeds, steps
FIRST_SEED = 80  # a tuning seed, since this study decides which parts stay
FULL_ARMS = (WHOLE, "no replay critic", "fixed trust region")
# Each task, with the seconds that a step takes on one core.
FULL_TASKS = {"Hopper-v5": 3e-4, "Walker2d-v5": 3e-4, "Swimmer-v5": 2e-4, "Humanoid-v5": 7e-4}
FULL_SIZES = {"smoke": (1, 2048), "laptop": (3, 1_000_000), "paper": (10, 1_000_000)}
FULL_FIRST_SEED = 90
SMOOTH = 40_000  # steps in a trailing mean


def trials(size: Size) -> list[Trial]:
    """Plan the short runs, and then the full ones."""
    return [*_short_trials(size), *_full_trials(size)]


def _short_trials(size: Size) -> list[Trial]:
    """Run each arm on each task. The whole method is in every comparison, so it has more seeds."""
    seeds, steps = SIZES[size]
    plan = [*product(range(seeds), ARMS), *product(range(seeds, 2 * seeds - 1), [WHOLE])]
    return [
        _trial(task, arm, FIRST_SEED + index, steps) for (index, arm), task in product(plan, TASKS)
    ]


def _trial(task: str, arm: str, seed: int, steps: int) -> Trial:
    run = {"env_name": task, "seed": seed, "total_steps": steps, "relax_after": None}
    flags = ESTIMATORS["UAPG"] | ARMS[arm]
    config = Config(**run, **flags, eval_episodes=0, compare_to_mc=False)
    return Trial.training({"task": task, "arm": arm, "seed": seed}, config, seconds=steps * 3e-4)


def _full_trials(size: Size) -> list[Trial]:
    seeds, steps = FULL_SIZES[size]
    plan = product(range(FULL_FIRST_SEED, FULL_FIRST_SEED + seeds), FULL_TASKS, FULL_ARMS)
    flags = ESTIMATORS["UAPG"] | {"total_steps": steps, "compare_to_mc": False}
    return [
        Trial.training(
            {"length": "full", "task": task, "arm": arm, "seed": seed},
            Config(env_name=task, seed=seed, **flags, **ARMS[arm]),
            seconds=steps * FULL_TASKS[task],
        )
        for seed, task, arm in plan
    ]


def draw(runs: list[Record], folder: Path) -> None:
    """Draw each arm beside the whole method, with tables of their areas and final returns."""
    runs = [curves.smoothed_by_steps(run, SMOOTH) for run in runs]
    _draw_short([run for run in runs if "length" not in run.labels], folder)
    _tabulate_full(select(runs, length="full"), folder / "full.md")


def _draw_short(runs: list[Record], folder: Path) -> None:
    parts = [arm for arm in ARMS if arm != WHOLE]
    thirds = [[WHOLE, *parts[start : start + 3]] for start in range(0, len(parts), 3)]
    figure, panels = figures.panels(len(thirds) * len(TASKS), columns=len(TASKS))
    for panel, (arms, task) in zip(panels, product(thirds, TASKS), strict=True):
        shown = {arm: select(runs, task=task, arm=arm) for arm in arms}
        figures.learning_curves(panel, shown, task, smooth=1)
    figures.save(figure, folder / "curves.png")
    rows = []
    for arm, own in group(runs, "arm").items():
        row = {"method": arm, "runs": headcount(own)}
        for task in TASKS:
            row[f"area, {task}"] = tables.mean_score(curves.areas(select(own, task=task)))
        rows.append(row | ({} if arm == WHOLE else contrast(own, select(runs, arm=WHOLE))))
    tables.write_markdown(rows, folder / "parts.md")


def _tabulate_full(runs: list[Record], path: Path) -> None:
    """Give each task its own rows, since a part can help on one and hurt on another."""
    rows = []
    for task, own in group(runs, "task").items():
        for arm, each in group(own, "arm").items():
            scores = summaries(each, "eval_return_mean")
            row = {
                "task": task,
                "method": arm,
                "runs": headcount(each),
                "evaluation": "; ".join(f"{score:,.0f}" for score in scores),
                "area": tables.mean_score(curves.areas(each)),
            }
            rows.append(row | ({} if arm == WHOLE else contrast(each, select(own, arm=WHOLE))))
    tables.write_markdown(rows, path)
