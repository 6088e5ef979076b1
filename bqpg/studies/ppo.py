"""PPO with MC and with BQ: ours beside Stable-Baselines3's, and in a loop of one's own."""

from itertools import product
from pathlib import Path
from typing import Any

from bqpg.analysis import figures, tables
from bqpg.analysis.data import Record, group, select
from bqpg.pg.config import Config
from bqpg.studies import Size, reported_seeds
from bqpg.studies.support import outside
from bqpg.studies.support.first_tuned import first_tuned
from bqpg.sweeps.trials import Trial

KEEP = ("env_steps", "return_mean")
BUILT_IN, OWN_LOOP = "built-in", "own_loop.py"
TASKS = {
    BUILT_IN: {"Hopper-v5": 300_000, "HalfCheetah-v5": 300_000},
    OWN_LOOP: {"HalfCheetah-v5": 150_000, "Acrobot-v1": 60_000},
}
SIZES = {"smoke": (1, 0.02), "laptop": (3, 1), "paper": (10, 3.4)}  # seeds, multiple of the steps
# Near Stable-Baselines3's defaults, with a critic that is trained as its is.
AS_SB3: dict[str, Any] = {
    "batch_size": 2048,
    "num_envs": 16,
    "gamma": 0.99,
    "tau": 0.95,
    "log_std": -0.5,
    "lr": 5e-4,
    "ppo_minibatch": 128,
    "ppo_epochs": 10,
    "ppo_clip": 0.2,
    "max_grad_norm": 0.5,
    "critic_lr": 5e-4,
    "critic_minibatch": 128,
    "critic_first": False,
    "critic_tau": None,
}
ARMS = ("MC", "BQ", "MC, set as SB3", "SB3")


def trials(size: Size) -> list[Trial]:
    """MC and BQ have the settings that `tuned` gives PPO, which are the same for both."""
    seeds, multiple = SIZES[size]
    return [
        _trial(loop, task, arm, seed, round(multiple * steps))
        for seed, loop in product(reported_seeds(seeds), TASKS)
        for task, steps in TASKS[loop].items()
        for arm in (ARMS if loop == BUILT_IN else ARMS[:2])
    ]


def _trial(loop: str, task: str, arm: str, seed: int, steps: int) -> Trial:
    labels, seconds = {"loop": loop, "task": task, "arm": arm, "seed": seed}, 5e-4 * steps
    run = {"task": task, "steps": steps, "seed": seed}
    if loop == OWN_LOOP:
        return Trial.computing(labels, outside.own_loop, seconds, bq=arm == "BQ", **run)
    if arm == "SB3":
        return Trial.computing(labels, outside.sb3_ppo, seconds, **run, **AS_SB3)
    shared = {"env_name": task, "pg_algorithm": "PPO", "seed": seed, "total_steps": steps}
    if arm in ("MC", "BQ"):
        config = Config(pg_estimator=arm, compare_to_mc=False, **shared)
    else:
        config = first_tuned(pg_estimator="MC", compare_to_mc=False, **shared, **AS_SB3)
    return Trial.training(labels, config, seconds)


def draw(runs: list[Record], folder: Path) -> None:
    """Draw a panel for each loop and task, with a table of each arm's area and final return."""
    cases = [(loop, task) for loop in TASKS for task in TASKS[loop]]
    figure, panels = figures.panels(len(cases), columns=2)
    rows = []
    for panel, (loop, task) in zip(panels, cases, strict=True):
        arms = group(select(runs, loop=loop, task=task), "arm")
        figures.learning_curves(panel, {name: arms.get(name, []) for name in ARMS})
        panel.set(title=f"{task}, {loop}")
        rows += [
            {
                "loop": loop,
                "task": task,
                "arm": name,
                "mean over the run": tables.area_score(arm),
                "final": tables.final_score(arm),
            }
            for name, arm in arms.items()
        ]
    figures.save(figure, folder / "curves.png")
    tables.write_markdown(rows, folder / "returns.md")
