"""The headline command on many tasks with no extra flags, beside MC and plain BQ."""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bqpg.analysis import curves, figures, statistics, tables
from bqpg.analysis.data import Record, finished, group, has_begun, headcount, select, summaries
from bqpg.pg.config import Config
from bqpg.studies import ESTIMATORS, Size
from bqpg.studies.search import best_flags
from bqpg.studies.support.contrast import contrast, paired
from bqpg.sweeps.trials import Trial

KEEP = ("env_steps", "return_mean", "kl")
FIRST_SEED = 200  # tuning uses those below 100
OTHER_TASKS = {  # steps, and the seconds that a thousand take on one core
    "CartPole-v1": (100_000, 0.2),
    "Acrobot-v1": (100_000, 0.25),
    "Pendulum-v1": (300_000, 0.2),
    "dm_control/cartpole-swingup-v0": (300_000, 0.5),
    "dm_control/cheetah-run-v0": (500_000, 0.6),
}
PAPER_TASKS = {  # MC and plain BQ are run on these too
    "Hopper-v5": (1_000_000, 0.25),
    "Walker2d-v5": (1_000_000, 0.3),
    "HalfCheetah-v5": (1_000_000, 0.2),
    "Swimmer-v5": (1_000_000, 0.2),
    "Ant-v5": (1_000_000, 0.45),
    "Humanoid-v5": (1_000_000, 0.9),
    "HumanoidStandup-v5": (1_000_000, 1.2),
}
CONTROLS: dict[str, dict[str, dict[str, Any]]] = {  # plain BQ, set to match UAPG's mean KL
    "fixed control": {  # and its mean batch, with neither of them changing
        "Hopper-v5": {"batch_size": 2512, "max_kl": 0.0123},
        "Walker2d-v5": {"batch_size": 2784, "max_kl": 0.0265},
    },
    "scheduled control": {"Hopper-v5": {"step_kl": 0.022}, "Walker2d-v5": {"step_kl": 0.022}},
}
UNRELAXED = ("Hopper-v5", "Walker2d-v5", "HalfCheetah-v5")  # the ablation ends too soon to try it
SIZES = {"smoke": (1, 0.01), "laptop": (5, 1), "paper": (10, 1)}  # seeds, share of the steps
FEW_SEEDS = 3  # at the laptop size, for the Humanoids and the other tasks
SMOOTH = 40_000  # steps in a trailing mean; the methods' iterations differ in size
MARKS = (100_000, 300_000)  # steps at which the table gives the training return


def trials(size: Size) -> list[Trial]:
    """Run each task on each seed, with the headline command first."""
    seeds, share = SIZES[size]
    tasks = PAPER_TASKS | OTHER_TASKS
    return [
        Trial.training(
            {"task": task, "arm": arm, "seed": seed},
            Config(env_name=task, seed=seed, total_steps=round(share * tasks[task][0]), **flags),
            seconds=share * tasks[task][0] * tasks[task][1] / 1000,
        )
        for arm, by_task in _arms().items()
        for seed in range(FIRST_SEED, FIRST_SEED + seeds)
        for task, flags in by_task.items()
        if size != "laptop" or seed < FIRST_SEED + FEW_SEEDS or _has_every_seed(task)
    ]


def _arms() -> dict[str, dict[str, dict[str, Any]]]:
    """Return each arm's tasks, with the flags for each."""
    arms = {
        "UAPG": dict.fromkeys(PAPER_TASKS | OTHER_TASKS, ESTIMATORS["UAPG"]),
        "MC": {task: ESTIMATORS["MC"] | best_flags(task) for task in PAPER_TASKS},
        "BQ": dict.fromkeys(PAPER_TASKS, ESTIMATORS["BQ"]),
        "UAPG, not relaxed": dict.fromkeys(UNRELAXED, ESTIMATORS["UAPG"] | {"relax_after": None}),
    }
    for name, by_task in CONTROLS.items():
        arms[name] = {task: ESTIMATORS["BQ"] | flags for task, flags in by_task.items()}
    return arms


def _has_every_seed(task: str) -> bool:
    return task in PAPER_TASKS and "Humanoid" not in task


def draw(runs: list[Record], folder: Path) -> None:
    """Draw each task's training return, with a table that gives every seed's figures."""
    tasks = group([curves.smoothed_by_steps(run, SMOOTH) for run in runs], "task")
    _draw_curves(tasks, folder / "curves.png")
    rows = []
    for task, own in tasks.items():
        arms = group(own, "arm")
        goals = curves.finals(arms.get("MC", []), smooth=1)
        rows += [{"task": task, "method": arm} | _row(each, goals) for arm, each in arms.items()]
    tables.write_markdown(rows, folder / "returns.md")
    pairs = [("UAPG", "BQ"), ("UAPG", "MC"), ("BQ", "MC"), ("UAPG", "UAPG, not relaxed")]
    tables.write_markdown([_improvement(runs, *pair) for pair in pairs], folder / "improvement.md")
    arms_by_task = product(CONTROLS["fixed control"], ("UAPG", *CONTROLS))
    rows = [_controlled(tasks[task], arm) for task, arm in arms_by_task]
    tables.write_markdown(rows, folder / "control.md")


def _draw_curves(tasks: dict[str, list[Record]], path: Path) -> None:
    """Draw the three estimators on each task that has begun. The other arms are in the tables."""
    begun = [task for task, own in tasks.items() if has_begun(own)]
    figure, panels = figures.panels(len(begun), columns=4)
    for panel, task in zip(panels, begun, strict=True):
        arms = {arm: own for arm, own in group(tasks[task], "arm").items() if arm in ESTIMATORS}
        figures.learning_curves(panel, arms, task, smooth=1)
    figures.save(figure, path)


def _improvement(runs: list[Record], ours: str, theirs: str) -> dict[str, str]:
    """Return the chance that a run of ours has more area, over the tasks where both have runs."""
    own = [run for run in runs if run.labels["task"] in PAPER_TASKS]
    arms = select(own, arm=ours), select(own, arm=theirs)
    areas = paired(*arms, curves.areas)
    chance = statistics.probability_of_improvement(*areas).text(".2f") if areas[0] else ""
    return {
        "comparison": f"{ours} over {theirs}",
        "runs": headcount([*arms[0], *arms[1]]),
        "tasks with both": str(len(areas[0])),
        "probability of improvement in area": chance,
    }


def _controlled(runs: list[Record], arm: str) -> dict[str, str]:
    """Return an arm's row for one task, with its measured means. A control is set against UAPG."""
    own = select(runs, arm=arm)
    sizes = [run["env_steps"][-1] / run.length for run in finished(own)]
    row = {
        "task": own[0].labels["task"],
        "method": arm,
        "runs": headcount(own),
        "mean KL": tables.mean_score([run["kl"].mean() for run in finished(own)], ".4f"),
        "mean batch": tables.mean_score(sizes),
        "area": tables.mean_score(curves.areas(own)),
    }
    return row | (contrast(own, select(runs, arm="UAPG")) if arm in CONTROLS else {})


def _row(runs: list[Record], goals: np.ndarray) -> dict[str, str]:
    """`goals` are the final returns of MC's runs."""

    def by_seed(values: ArrayLike, form: str = ",.0f") -> str:
        return "; ".join(format(value, form) for value in np.ravel(values))

    lines = [curves.curve(run, "env_steps", "return_mean", smooth=1) for run in finished(runs)]
    row = {"steps": f"{runs[0].settings['total_steps']:,}", "runs": headcount(runs)}
    for mark in MARKS:
        reached = [np.interp(mark, x, y) for x, y in lines if len(x) and x[-1] >= 0.95 * mark]
        row[f"training at {mark // 1000}k"] = by_seed(reached)
    return row | {
        "training at the end": by_seed(curves.finals(runs, smooth=1)),
        "evaluation": by_seed(summaries(runs, "eval_return_mean")),
        "steps to MC's final return": _arrival(runs, goals),
        "core-minutes": by_seed([run.cpu_seconds / 60 for run in finished(runs)], ".1f"),
    }


def _arrival(runs: list[Record], goals: np.ndarray) -> str:
    if not (len(goals) and finished(runs)):
        return ""
    steps = curves.arrival(runs, goals.mean(), smooth=1)
    return "not reached" if steps is None else f"{steps / 1000:,.0f}k"
