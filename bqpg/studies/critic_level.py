"""Should the network critic of NPG and PPO be levelled before each fit?

Reacher has only costs, and always reaches its time limit. Acrobot has only costs, and ends on
success. HalfCheetah never ends early, and Hopper and Walker2d end in a fall.
"""

from itertools import product
from pathlib import Path

from bqpg.analysis import tables
from bqpg.analysis.data import Record, group, select
from bqpg.pg.config import Config
from bqpg.studies import Size
from bqpg.sweeps.trials import Trial

KEEP = ("env_steps", "return_mean")
TASKS = {  # with the steps of a run
    "Reacher-v5": 200_000,
    "Acrobot-v1": 60_000,
    "HalfCheetah-v5": 300_000,
    "Hopper-v5": 300_000,
    "Walker2d-v5": 300_000,
}
UPDATES = ("NPG", "PPO")
ARMS = {"not levelled": False, "levelled": True}
SIZES = {"smoke": (1, 0.01), "laptop": (3, 1), "paper": (10, 3.4)}  # seeds, multiple of the steps
FIRST_SEED = 10  # a tuning seed, since this study decides the preset's value
FORM = ",.1f"


def trials(size: Size) -> list[Trial]:
    """Run Monte Carlo under `tuned`, with and without --level_critic."""
    seeds, multiple = SIZES[size]

    def trial(seed: int, task: str, update: str, arm: str) -> Trial:
        steps = round(multiple * TASKS[task])
        run = {"env_name": task, "pg_algorithm": update, "seed": seed, "total_steps": steps}
        config = Config(**run, pg_estimator="MC", level_critic=ARMS[arm], eval_episodes=0)
        labels = {"task": task, "update": update, "arm": arm, "seed": seed}
        return Trial.training(labels, config, seconds=steps * 1.5e-4)

    plan = product(range(FIRST_SEED, FIRST_SEED + seeds), TASKS, UPDATES, ARMS)
    return [trial(*each) for each in plan]


def draw(runs: list[Record], folder: Path) -> None:
    """Tabulate each arm's area under the curve, and its final return."""
    rows = [
        {
            "task": task,
            "update": update,
            "arm": name,
            "mean over the run": tables.area_score(arm, FORM),
            "final": tables.final_score(arm, form=FORM),
        }
        for task, update in product(TASKS, UPDATES)
        for name, arm in group(select(runs, task=task, update=update), "arm").items()
    ]
    tables.write_markdown(rows, folder / "returns.md")
