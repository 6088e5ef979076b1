"""Which form of evolution strategies should be the default: ours, the authors', or one between?

The default has to serve tasks with no wall too, so Hopper is run beside the two point tasks.
"""

from itertools import product
from pathlib import Path
from typing import Any

from bqpg.analysis import tables
from bqpg.analysis.data import Record, finished, group, select, summaries
from bqpg.evolution import ESConfig
from bqpg.evolution.config import DEFAULT_TASK, PAPER
from bqpg.evolution.tasks import PAPER_POINT_WALL
from bqpg.studies import Size, reported_seeds
from bqpg.studies.evolution import passes, play_final_policy
from bqpg.studies.evolution_paper import METHODS
from bqpg.sweeps.trials import Trial

KEEP = ()
TASKS: dict[str, dict[str, Any]] = {
    "our ball": {"env_name": DEFAULT_TASK},
    "their point": {"env_name": PAPER_POINT_WALL},
    "Hopper": {"env_name": "Hopper-v5", "num_pairs": 32, "total_steps": 400_000},
}
SECONDS = {"our ball": 30, "their point": 25, "Hopper": 70}
SMOKE = {"num_pairs": 3, "iterations": 1, "eval_episodes": 1}
OURS = {name: ESConfig.defaults()[name] for name in (*PAPER, "lr", "embedding")}
RATE = OURS | {"lr": 0.1}
BEHAVIOUR = RATE | {"embedding": "final_state", "novelty_rule": "paper"}
FORMS: dict[str, dict[str, Any]] = {  # each adds to the one before
    "ours": OURS,
    "+ their rate": RATE,
    "+ their embedding and novelty": BEHAVIOUR,
    "+ all else of theirs": BEHAVIOUR | PAPER,
}
CHOSEN = "+ their embedding and novelty"  # the best on both point tasks in tuning.md
TUNING_SEEDS, SEEDS = range(3), reported_seeds(5)


def trials(size: Size) -> list[Trial]:
    """Try every form on the tuning seeds, and then the best one beside ours on others."""

    def trial(stage: str, task: str, method: str, form: str, seed: int) -> Trial:
        sizes, seconds = (SMOKE, 1) if size == "smoke" else ({}, SECONDS[task])
        config = ESConfig(seed=seed, **TASKS[task]).updated(**sizes)
        config = config.amended(**METHODS[method], **FORMS[form])
        labels = {"stage": stage, "task": task, "method": method, "form": form, "seed": seed}
        return Trial.training(labels, config, seconds, None if task == "Hopper" else passed)

    count = 1 if size == "smoke" else None
    points = [task for task in TASKS if task != "Hopper"]
    tuning = [
        *product(points, ("WNES", "BG-WNES"), FORMS, TUNING_SEEDS[:count]),
        *product(["Hopper"], ["WNES"], FORMS, TUNING_SEEDS[:count]),
    ]
    reported = product(points, ("ES", "WNES", "BG-WNES"), ("ours", CHOSEN), SEEDS[:count])
    return [
        *(trial("tuning", *each) for each in tuning),
        *(trial("reported", *each) for each in reported),
    ]


def passed(folder: Path) -> dict[str, Any]:
    """Return whether the final policy gets past the wall."""
    return {"passed": play_final_policy(folder)["passed"]}


def draw(runs: list[Record], folder: Path) -> None:
    """Tabulate each stage, with a row for each method and form."""
    for stage in group(runs, "stage"):
        rows = [
            {"method": method, "form": form}
            | {task: outcome(own) for task, own in group(members, "task").items()}
            for method, forms in group(select(runs, stage=stage), "method").items()
            for form, members in group(forms, "form").items()
        ]
        tables.write_markdown(rows, folder / f"{stage}.md")


def outcome(runs: list[Record]) -> str:
    """Return a cell with the final policies' return, and their passes if there is a wall."""
    score = tables.mean_score(summaries(runs, "eval_return_mean"), ".0f")
    if any("passed" in run.summary for run in finished(runs)):
        return f"{score}; {passes(runs)} pass"
    return tables.counting(score, runs)
