"""The tuned preset's MC, BQ and BQ with UAPG on four tasks, with an ablation and variants."""

import dataclasses
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from bqpg.analysis import curves, figures, statistics, tables
from bqpg.analysis.data import Record, finished, group, headcount, select, summaries
from bqpg.studies import ESTIMATORS, FIRST_SEED, Size
from bqpg.studies.support.first_tuned import first_tuned
from bqpg.sweeps.trials import Trial

KEEP = ("env_steps", "return_mean")
SMOOTH = 50_000  # steps in a trailing mean
SECONDS = {"Hopper": 140, "Walker2d": 160, "HalfCheetah": 100, "Ant": 270}  # for 1M steps
# The best of Tianshou's and sb3-contrib's TRPO, on the v3 tasks.
PUBLISHED = {"Hopper": 3372, "Walker2d": 4502, "HalfCheetah": 4471, "Ant": 3554}
ABLATED_TASKS = ("Walker2d", "HalfCheetah")
ABLATIONS: dict[str, dict[str, Any]] = {
    "no state kernel": {"state_coefficient": 0},
    "no Fisher kernel": {"fisher_scale": "adam", "fisher_coefficient": 1e-12},
    "no prior mean": {"prior_mean": "zero"},
}
NO_CONTACTS = {"env_kwargs": {"include_cfrc_ext_in_observation": False, "contact_cost_weight": 0}}
VARIANTS: dict[str, tuple[str, Sequence[str], dict[str, Any]]] = {  # estimator, tasks, changes
    "UAPG at KL 0.16": ("UAPG", tuple(SECONDS), {"max_kl": 0.16}),
    "MC without contacts": ("MC", ("Ant",), NO_CONTACTS),
    "UAPG without contacts": ("UAPG", ("Ant",), NO_CONTACTS),
}
SIZES = {  # seeds and steps of the curves; seeds of the ablation and variants; the ablation's steps
    "smoke": (1, 4096, 1, 4096),
    "laptop": (5, 1_000_000, 3, 300_000),
    "paper": (10, 1_000_000, 10, 1_000_000),
}


def trials(size: Size) -> list[Trial]:
    """Run each estimator on each task, with the ablation and the variants on fewer seeds."""
    seeds, steps, fewer_seeds, ablated_steps = SIZES[size]
    planned = []
    for index, task in product(range(seeds), SECONDS):
        planned += [_trial(task, name, index, steps, arm) for name, arm in ESTIMATORS.items()]
        if task in ABLATED_TASKS and index < fewer_seeds:
            arms = {name: ESTIMATORS["UAPG"] | arm for name, arm in ABLATIONS.items()}
            planned += [_trial(task, n, index, ablated_steps, arm) for n, arm in arms.items()]
    for index, (name, (base, tasks, changes)) in product(range(fewer_seeds), VARIANTS.items()):
        planned += [_trial(task, name, index, steps, ESTIMATORS[base] | changes) for task in tasks]
    return planned


def _trial(task: str, name: str, index: int, steps: int, changes: dict[str, Any]) -> Trial:
    seed = FIRST_SEED + index
    config = first_tuned(env_name=f"{task}-v5", seed=seed, total_steps=steps, **changes)
    labels = {"task": task, "arm": name, "seed": seed}
    return Trial.training(labels, config, seconds=SECONDS[task] * steps / 1e6)


def draw(runs: list[Record], folder: Path) -> None:
    """Draw returns against steps and against time, with a table for each comparison."""
    runs = [_prepared(run, runs) for run in runs]
    tasks = group([run for run in runs if run.labels["arm"] in ESTIMATORS], "task")
    figure, axes = figures.panels(2 * len(tasks), columns=len(tasks))
    figure.set_size_inches(14, 6)
    for index, (task, own) in enumerate(tasks.items()):
        arms = group(own, "arm")
        figures.learning_curves(axes[index], arms, f"{task}-v5", smooth=1)
        figures.learning_curves(axes[len(tasks) + index], arms, x="seconds", smooth=1)
        axes[len(tasks) + index].legend().set_visible(False)
        axes[len(tasks) + index].set(xlabel="wall time on a core of its own (s)")
    figures.save(figure, folder / "curves.png")
    rows = [_row(task, name, own) for task, own in tasks.items() for name in ESTIMATORS]
    tables.write_markdown(rows, folder / "returns.md")
    tables.write_markdown(_ablation(runs), folder / "ablation.md")
    tables.write_markdown(_variants(runs), folder / "variants.md")


def _prepared(run: Record, runs: Sequence[Record]) -> Record:
    """Smooth the returns, and divide its arm's median CPU time evenly among the run's steps.

    A trial has one thread, so CPU time is its wall time without the waits for other jobs. Seeds do
    nearly the same work, and the median is not moved by a time when the machine was busy.
    """
    if not run.length:
        return run
    alike = finished(select(runs, task=run.labels["task"], arm=run.labels["arm"])) or [run]
    cost = float(np.median([each.cpu_seconds for each in alike]))
    window = max(1, SMOOTH // run.settings["batch_size"])
    returns = statistics.trailing_mean(run["return_mean"], window).tolist()
    seconds = (cost * run["env_steps"] / run["env_steps"][-1]).tolist()
    columns = {**run.columns, "return_mean": returns, "seconds": seconds}
    return dataclasses.replace(run, columns=columns, cpu_seconds=cost)


def _row(task: str, name: str, runs: Sequence[Record]) -> dict[str, str]:
    arm = select(runs, arm=name)
    row = {"task": task, "estimator": name, "runs": headcount(arm)}
    row |= dict.fromkeys(["training return", "less MC's"], "")
    goals = curves.finals(select(runs, arm="MC"), smooth=1)
    if not len(scores := curves.finals(arm, smooth=1)):
        return row
    row["training return"] = tables.mean_score(scores)
    if name != "MC" and len(goals):
        lead = statistics.bootstrap([scores, goals], lambda ours, mc: ours.mean(-1) - mc.mean(-1))
        row["less MC's"] = lead.text("+,.0f")
    row["evaluation return"] = _evaluation(arm)
    row["published TRPO"] = f"{PUBLISHED[task]:,}"
    row["seconds a run"] = f"{finished(arm)[0].cpu_seconds:.0f}"
    for x, title in (("env_steps", "steps"), ("seconds", "seconds")):
        row[f"{title} to MC's final return"] = _arrival(arm, x, goals.mean()) if len(goals) else ""
    return row


def _evaluation(runs: Sequence[Record]) -> str:
    return tables.mean_score(summaries(runs, "eval_return_mean"))


def _arrival(runs: Sequence[Record], x: str, goal: float) -> str:
    """Return where the mean curve first gets to `goal`."""
    if (steps := curves.arrival(runs, goal, smooth=1)) is None:
        return "not reached"
    at = [np.interp(steps, run["env_steps"], run[x]) for run in finished(runs)]
    return f"{np.mean(at):,.0f}" if x == "seconds" else f"{np.mean(at) / 1000:,.0f}k"


def _ablation(runs: Sequence[Record]) -> list[dict[str, str]]:
    """Compare every arm at the length of the ablated runs, and on their seeds."""
    steps = min(run.settings["total_steps"] for run in runs)
    seeds = {run.labels["seed"] for run in runs if run.labels["arm"] in ABLATIONS}
    runs = [run for run in runs if run.labels["seed"] in seeds]
    titles = {"UAPG": "BQ with UAPG", "BQ": "no UAPG", **{name: name for name in ABLATIONS}}
    rows = []
    for name, title in (titles | {"MC": "MC"}).items():
        row = {"method": title}
        for task in ABLATED_TASKS:
            arm = select(runs, task=task, arm=name)
            scores = [np.interp(steps, r["env_steps"], r["return_mean"]) for r in finished(arm)]
            score = f"{statistics.mean(scores).text()}, " if scores else ""
            row[f"{task} at {steps:,} steps"] = score + headcount(arm)
        rows.append(row)
    return rows


def _variants(runs: Sequence[Record]) -> list[dict[str, str]]:
    """Set each variant beside the preset's runs on the same seeds."""
    rows = []
    for name, (base, tasks, _) in VARIANTS.items():
        for task in tasks:
            arm = select(runs, task=task, arm=name)
            seeds = {run.labels["seed"] for run in finished(arm)}
            preset = [r for r in select(runs, task=task, arm=base) if r.labels["seed"] in seeds]
            row = {"variant": name, "task": task, "runs": headcount(arm)}
            for suffix, own in (("", arm), (", preset", preset)):
                row[f"training return{suffix}"] = tables.mean_score(curves.finals(own, smooth=1))
                row[f"evaluation return{suffix}"] = _evaluation(own)
            rows.append(row)
    return rows
