"""Monte Carlo's share of the tuning: the trials of sweeps/search.yaml, and then longer runs."""

from itertools import cycle, product
from pathlib import Path
from typing import Any

import numpy as np

from bqpg.analysis import curves, tables
from bqpg.analysis.data import Record, finished, group, headcount, select, summaries
from bqpg.pg.config import Config
from bqpg.settings import RunSettings
from bqpg.studies import Size
from bqpg.sweeps import file
from bqpg.sweeps.search import random_point
from bqpg.sweeps.trials import Trial

KEEP = ("env_steps", "return_mean")
SWEEP = Path(__file__).parents[2] / "sweeps/search.yaml"  # so running this study needs a clone
FACTORS = ("batch_size", "batch_growth", "step_kl", "tau", "damping", "log_std_rate", "critic_lr")
CANDIDATES: dict[str, tuple[Any, ...]] = {  # a value of each factor, and then relax_after
    "before the search": (4096, 4, 0.04, 0.92, 0.15, 0.12, 3e-3, None),
    "best in the short runs": (4096, 4, 0.04, 0.88, 0.25, 0.08, 3e-3, None),
    "larger batch": (8192, 6, 0.06, 0.9, 0.25, 0.12, 3e-3, None),
    "larger batch and λ": (8192, 6, 0.06, 0.94, 0.25, 0.12, 3e-3, None),  # Swimmer needs a long λ
    "larger batch, relaxed": (8192, 6, 0.06, 0.9, 0.25, 0.12, 3e-3, 200_000),  # as BQ's default is
    "faster σ": (8192, 6, 0.06, 0.9, 0.25, 0.25, 3e-3, 200_000),  # the strongest effect
    "near the best short trials": (5376, 4, 0.06, 0.83, 0.4, 0.25, 3e-3, 200_000),
}
TASKS = ("HalfCheetah-v5", "Hopper-v5", "Walker2d-v5", "Swimmer-v5")
LARGE_TASKS = ("Ant-v5", "Humanoid-v5")  # take turns in further trials, with today's preset
TRIED = (  # in long runs on the first tasks
    *("before the search", "best in the short runs"),
    *("larger batch", "larger batch and λ", "larger batch, relaxed"),
)
TRIED_ON_LARGE = ("larger batch, relaxed", "faster σ", "near the best short trials")
SIZES = {  # the sweep's trials, and their steps; the candidates' seeds, and their steps
    "smoke": (3, 4096, 1, 4096),
    "laptop": (102, 300_000, 2, 1_000_000),
    "paper": (300, 1_000_000, 10, 1_000_000),
}
LARGE_TRIALS = {"smoke": 2, "laptop": 60, "paper": 200}
SECONDS_A_STEP = dict.fromkeys(TASKS, 1.8e-4) | dict.fromkeys(LARGE_TASKS, 3e-4)
BEST = {
    "Swimmer-v5": "before the search",
    "Ant-v5": "faster σ",
    "Humanoid-v5": "near the best short trials",
    "HumanoidStandup-v5": "near the best short trials",  # not searched, but the same body
}
FIRST_LONG_SEED = 50  # the sweep has those below
SMOOTH = 100_000  # a run's score is its training return over this many last steps
THIRDS = ("lowest", "middle", "highest")
# The committed runs lack these settings of `tuned`, and the command must still make that data.
LEFT_OFF: dict[str, Any] = {"anchor_policy": False, "max_input_gain": None}


def best_flags(task: str) -> dict[str, Any]:
    """Return MC's best candidate for a task. Hopper, Walker2d and HalfCheetah share one."""
    return _flags(BEST.get(task, "larger batch, relaxed"))


def _flags(candidate: str) -> dict[str, Any]:
    return dict(zip((*FACTORS, "relax_after"), CANDIDATES[candidate], strict=True))


def trials(size: Size) -> list[Trial]:
    """Return the trials that `bqpg sweep` draws from the file, and then the candidates' runs."""
    count, steps, seeds, long_steps = SIZES[size]
    sweep, planned = file.read(SWEEP, {"total_steps": steps}), []
    for index in range(count):
        values = random_point(sweep, index, seed=0)
        labels = {"length": "short", "trial": index, "task": values["env_name"]}
        planned.append(_trial(labels, sweep.settings(values), steps))
    long_seeds = range(FIRST_LONG_SEED, FIRST_LONG_SEED + seeds)
    usual = product(long_seeds, TRIED, TASKS)
    large = product(long_seeds, TRIED_ON_LARGE, LARGE_TASKS)
    return [
        *planned,
        *(_long_trial(long_steps, *cell) for cell in usual),
        *_large_trials(range(count, count + LARGE_TRIALS[size]), steps),
        *(_long_trial(long_steps, *cell) for cell in large),
    ]


def _trial(labels: dict[str, Any], config: RunSettings, steps: int) -> Trial:
    return Trial.training(labels, config, seconds=steps * SECONDS_A_STEP[labels["task"]])


def _long_trial(steps: int, seed: int, candidate: str, task: str) -> Trial:
    large = task in LARGE_TASKS
    length, left_off = ("long, large task", {}) if large else ("long", LEFT_OFF)
    run = {"env_name": task, "seed": seed, "total_steps": steps}
    labels = {"length": length, "candidate": candidate, "task": task, "seed": seed}
    config = Config(pg_estimator="MC", **run, **_flags(candidate), **left_off)
    return _trial(labels, config, steps)


def _large_trials(indices: range, steps: int) -> list[Trial]:
    """Return further draws from the same file, on tasks that it leaves out."""
    preset, planned = {name: getattr(Config(), name) for name in LEFT_OFF}, []
    for index, task in zip(indices, cycle(LARGE_TASKS)):
        sweep = file.read(SWEEP, preset | {"env_name": task, "total_steps": steps})
        settings = sweep.settings(random_point(sweep, index, seed=0))
        labels = {"length": "short, large task", "trial": index, "task": task}
        planned.append(_trial(labels, settings, steps))
    return planned


def draw(runs: list[Record], folder: Path) -> None:
    """Write each factor's effect in the short runs, and the candidates' scores."""
    runs = [curves.smoothed_by_steps(run, SMOOTH) for run in runs]
    for prefix, suffix in ("", ""), ("large_", ", large task"):
        short, long = (select(runs, length=length + suffix) for length in ("short", "long"))
        tables.write_markdown(_effects(short), folder / f"{prefix}effects.md")
        tables.write_markdown(_candidates(long), folder / f"{prefix}candidates.md")


def _effects(runs: list[Record]) -> list[dict[str, str]]:
    """Split the trials into thirds by each factor, with each score over its task's mean."""
    scored = [run for run in finished(runs) if run.has("return_mean")]
    means = {
        k: abs(curves.finals(own, smooth=1).mean()) for k, own in group(scored, "task").items()
    }
    shares = curves.finals(scored, smooth=1) / [means[run.labels["task"]] for run in scored]
    rows = []
    for factor in FACTORS:
        values = np.array([run.settings[factor] for run in scored])
        row = {"factor": factor, "runs": headcount(runs)}
        for name, third in zip(THIRDS, np.array_split(values.argsort(stable=True), 3), strict=True):
            if len(third):
                row[f"{name} third"] = f"{values[third[0]]:.4g} to {values[third[-1]]:.4g}"
                row[f"score in the {name}"] = tables.mean_score(shares[third], ".2f")
        rows.append(row)
    return rows


def _candidates(runs: list[Record]) -> list[dict[str, str]]:
    """A candidate's score is the mean over tasks of its training return over the best one's."""
    arms, tasks, rows = group(runs, "candidate"), group(runs, "task"), []
    finals = [
        [curves.finals(select(arm, task=t), smooth=1) for t in tasks] for arm in arms.values()
    ]
    means = np.array([[each.mean() if len(each) else np.nan for each in arm] for arm in finals])
    for (name, arm), score in zip(arms.items(), (means / means.max(0)).mean(1), strict=True):
        row = {"candidate": name, "runs": headcount(arm)}
        row["score"] = "" if np.isnan(score) else f"{score:.2f}"
        row |= {factor: f"{arm[0].settings[factor]:g}" for factor in FACTORS}
        for task, own in group(arm, "task").items():
            pairs = zip(
                curves.finals(own, smooth=1), summaries(own, "eval_return_mean"), strict=False
            )
            row[f"{task}: training/evaluation"] = "; ".join(f"{a:,.0f}/{b:,.0f}" for a, b in pairs)
        rows.append(row)
    return rows
