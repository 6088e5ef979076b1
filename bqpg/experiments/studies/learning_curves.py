"""The paper's learning curves: seven tasks, three updates, three estimators."""

from itertools import product
from pathlib import Path

from bqpg.config import Config
from bqpg.experiments import figures, tables
from bqpg.experiments.data import Record, group, select
from bqpg.experiments.studies import Size
from bqpg.experiments.trials import Trial
from bqpg.presets import PAPER_TASKS

KEEP = ("iteration", "env_steps", "return_mean")
UPDATES = ("VanillaPG", "NPG", "TRPO")
ESTIMATORS = {
    "MC": {"pg_estimator": "MC"},
    "BQ": {"pg_estimator": "BQ"},
    "UAPG": {"pg_estimator": "BQ", "UAPG": True},
}
FIRST_SEED = 100


def trials(size: Size) -> list[Trial]:
    if size == "laptop":
        cells, seeds = {("Swimmer", "NPG"): 100, ("Walker2d", "VanillaPG"): 200}, 3
    elif size == "paper":
        cells, seeds = dict.fromkeys(product(PAPER_TASKS, UPDATES), 1000), 10
    else:
        cells, seeds = dict.fromkeys(product(PAPER_TASKS, UPDATES), 2), 1
    small = {"batch_size": 200, "num_envs": 1, "svd_low_rank": 4} if size == "smoke" else {}
    return [
        Trial.training(
            {"task": task, "update": update, "estimator": estimator, "seed": seed},
            Config(
                preset="paper",
                env_name=f"{task}-v5",
                pg_algorithm=update,
                seed=seed,
                iterations=iterations,
                eval_episodes=0,
                **ESTIMATORS[estimator],
                **small,
            ),
            seconds=1 if size == "smoke" else iterations * 2,
        )
        for seed in range(FIRST_SEED, FIRST_SEED + seeds)
        for (task, update), iterations in cells.items()
        for estimator in ESTIMATORS
    ]


def draw(runs: list[Record], folder: Path) -> None:
    cells = list(dict.fromkeys((run.labels["task"], run.labels["update"]) for run in runs))
    figure, axes = figures.panels(len(cells))
    rows = []
    for each, (task, update) in zip(axes, cells, strict=True):
        groups = group(select(runs, task=task, update=update), "estimator")
        figures.learning_curves(each, groups, f"{task}-v5, {update}", x="iteration")
        scores = {name: tables.final_score(members) for name, members in groups.items()}
        rows.append({"task": task, "update": update} | scores)
    figures.save(figure, folder / "curves.png")
    tables.write_markdown(rows, folder / "final_returns.md")
