"""The paper's learning curves: seven tasks, three updates, three estimators."""

import csv
import logging
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import mannwhitneyu

from bqpg.analysis import curves, figures, tables
from bqpg.analysis.data import FINISHED, Record, finished, group, has_begun, headcount, select
from bqpg.pg.config import Config
from bqpg.pg.presets import PAPER_TASKS
from bqpg.runs.provenance import SOURCE
from bqpg.studies import ESTIMATORS, Size, reported_seeds
from bqpg.studies.support import authors_start
from bqpg.sweeps.trials import Trial

KEEP = ("iteration", "env_steps", "return_mean")
UPDATES = ("VanillaPG", "NPG", "TRPO")
SECONDS = {"MC": 2, "BQ": 3, "UAPG": 4}  # an iteration; Ant and the Humanoids take longer
AUTHORS = "authors.csv"
COMMITTED = SOURCE / "results/learning_curves"  # in a clone, but not in a wheel
TRPO_TASKS = ("Swimmer", "Hopper", "Walker2d", "HalfCheetah")
WALKER = {"task": "Walker2d", "update": "VanillaPG", "estimator": "BQ"}  # ours learns sooner
DEPARTURES: dict[str, dict[str, Any]] = {  # each takes back one way in which that run differs
    "no critic": {"critic_lr": 0},  # on raw returns, theirs does not train the GP's features
    "v4 task": {"env_name": "Walker2d-v4"},  # which has v2's model, with one slippery foot
    "v4 task with old masses": {
        "env_name": "bqpg.studies.support.old_walker:OldWalker2d-v0",
        "lr": PAPER_TASKS["Walker2d"].vanilla_lr,  # the preset finds these by the task's name
        "svd_low_rank": PAPER_TASKS["Walker2d"].vanilla_rank,
    },
}
STAGES = {"rise": (6, 15), "plateau": (41, 100)}  # of that run, by first and last iteration
MORE_SEEDS = "more seeds"  # which bring that run to the paper's ten, to show what chance can do
THEIR_SEEDS = (11531516, 23538428, 27739608)  # of their logs of that run
TOGETHER = DEPARTURES["no critic"] | DEPARTURES["v4 task with old masses"] | {"joint_scaling": True}
FROM_THEIR_START: dict[str, dict[str, Any]] = {  # each begins with the weights of those seeds
    "their initial weights": {},
    "all of these and joint scaling": TOGETHER,
    "and a standardised first batch": TOGETHER | {"scale_free_observations": True},
}


def trials(size: Size) -> list[Trial]:
    """Run the paper's preset. The laptop size has six of its cells, and one of those in full."""
    small = {"batch_size": 200, "num_envs": 1, "svd_low_rank": 4} if size == "smoke" else {}

    def trial(labels: dict[str, Any], iterations: int, **changes: Any) -> Trial:
        cell = {"env_name": f"{labels['task']}-v5", "pg_algorithm": labels["update"]}
        run = {"seed": labels["seed"], "iterations": iterations, "eval_episodes": 0}
        flags = cell | run | ESTIMATORS[labels["estimator"]] | small | changes
        seconds = 1 if size == "smoke" else iterations * SECONDS[labels["estimator"]]
        if "weights_seed" in flags:
            return Trial.computing(labels, authors_start.train, seconds, preset="paper", **flags)
        return Trial.training(labels, Config(preset="paper", **flags), seconds)

    if size == "laptop":
        cells, seeds = {("Swimmer", "NPG"): 100, ("Walker2d", "VanillaPG"): 200}, reported_seeds(3)
        cells |= {(task, "TRPO"): 200 for task in TRPO_TASKS}
    else:
        length, count = {"smoke": (2, 1), "paper": (1000, 10)}[size]
        cells, seeds = dict.fromkeys(product(PAPER_TASKS, UPDATES), length), reported_seeds(count)
    planned = [
        trial({"task": task, "update": update, "estimator": name, "seed": seed}, iterations)
        for seed, ((task, update), iterations), name in product(seeds, cells.items(), ESTIMATORS)
    ]
    if size == "laptop":
        whole = {"task": "Swimmer", "update": "NPG", "seed": seeds[0], "variant": "in full"}
        planned += [trial(whole | {"estimator": name}, 1000) for name in ESTIMATORS]
        planned += [
            trial(WALKER | {"seed": seed, "variant": MORE_SEEDS}, cells["Walker2d", "VanillaPG"])
            for seed in reported_seeds(10)[len(seeds) :]
        ]
    if size != "paper":
        planned += [
            trial(WALKER | {"seed": seed, "variant": name}, cells["Walker2d", "VanillaPG"], **own)
            for seed, theirs in zip(seeds, THEIR_SEEDS, strict=False)
            for name, own in _variants(theirs).items()
        ]
    return planned


def _variants(their_seed: int) -> dict[str, dict[str, Any]]:
    start = {"weights_seed": their_seed}
    return DEPARTURES | {name: own | start for name, own in FROM_THEIR_START.items()}


def draw(runs: list[Record], folder: Path) -> None:
    """Draw our curves over the authors', with tables of the final returns."""
    cells: dict[tuple[str, str, int], list[Record]] = {}
    for run in runs:
        if run.labels.get("variant") not in (*DEPARTURES, *FROM_THEIR_START, MORE_SEEDS):
            cell = run.labels["task"], run.labels["update"], run.settings["iterations"]
            cells.setdefault(cell, []).append(run)
    begun = [cell for cell, ours in cells.items() if has_begun(ours)]
    figure, axes = figures.panels(len(begun))
    panels, authors, rows = dict(zip(begun, axes, strict=True)), _authors_runs(folder), []
    for (task, update, length), ours in cells.items():
        theirs = [_cut(run, length) for run in select(authors, task=task, update=update)]
        rows.append(_row(ours, "bqpg, v5", length))
        if theirs:
            rows.append(_row(theirs, "authors, v2", min(run.length for run in theirs)))
        if panel := panels.get((task, update, length)):
            _draw_cell(panel, ours, theirs, f"{task}, {update}, {length:,} iterations")
    figures.save(figure, folder / "curves.png")
    tables.write_markdown(rows, folder / "final_returns.md")
    walkers = select(runs, **WALKER)
    tables.write_markdown(_departures(walkers, select(authors, **WALKER)), folder / "walker.md")


def _departures(ours: list[Record], theirs: list[Record]) -> list[dict[str, str]]:
    authors = [_cut(run, ours[0].settings["iterations"]) for run in theirs]
    arms = {"authors": authors}
    for run in ours:
        variant = run.labels.get("variant", MORE_SEEDS)
        arms.setdefault("--preset paper" if variant == MORE_SEEDS else variant, []).append(run)
    rows, scores = [], {name: _scores(runs) for name, runs in arms.items()}
    for index, (name, runs) in enumerate(arms.items()):
        row = {"runs by": name, "runs": headcount(runs)}
        rivals = list(scores.values())[: min(index, 2)]  # the authors, and then the preset
        for title, own in scores[name].items():
            tests = "; ".join(_rank_test(own, rival[title]) for rival in rivals)
            row |= {title: tables.mean_score(own), f"{title}: p": tests}
        rows.append(row | {"final by seed": "; ".join(f"{x:,.0f}" for x in scores[name]["final"])})
    return rows


def _rank_test(ours: np.ndarray, theirs: np.ndarray) -> str:
    return f"{mannwhitneyu(ours, theirs).pvalue:.3f}" if len(ours) and len(theirs) else "-"


def _scores(runs: list[Record]) -> dict[str, np.ndarray]:
    """Return each finished run's mean return in each stage that it reached, in all, and last."""
    returns = [run["return_mean"] for run in finished(runs)]
    stages = {
        name: np.array([each[first - 1 : last].mean() for each in returns if len(each) >= last])
        for name, (first, last) in STAGES.items()
    }
    whole = np.array([np.nanmean(each) for each in returns])
    return stages | {"whole run": whole, "final": curves.finals(runs)}


def _cut(run: Record, length: int) -> Record:
    return replace(run, columns={name: values[:length] for name, values in run.columns.items()})


def _row(runs: list[Record], source: str, iteration: int) -> dict[str, object]:
    cell = {"task": runs[0].labels["task"], "update": runs[0].labels["update"]}
    scores = {name: tables.final_score(select(runs, estimator=name)) for name in ESTIMATORS}
    return cell | {"iteration": iteration, "runs by": source} | scores


def _draw_cell(panel: Any, ours: list[Record], theirs: list[Record], title: str) -> None:
    figures.learning_curves(panel, group(ours, "estimator"), title, x="iteration")
    for index, name in enumerate(ESTIMATORS):
        if mean := curves.mean_curve(select(theirs, estimator=name), "iteration", "return_mean"):
            panel.plot(mean[0], mean[1].value, "--", linewidth=1, color=figures.COLOURS[index])
    if theirs:
        panel.plot([], [], "--", linewidth=1, color="grey", label="the authors' means, on v2")
        panel.legend(fontsize="small")


def _authors_runs(folder: Path) -> list[Record]:
    """Return the logs of Akella et al. (2021), whose name for BQ is DBQPG."""
    files = [place / AUTHORS for place in (folder, COMMITTED) if (place / AUTHORS).exists()]
    if not files:
        logging.getLogger("bqpg").warning("%s has no %s, so ours are drawn alone.", folder, AUTHORS)
    lines = files[0].read_text().splitlines() if files else []
    runs: dict[tuple[str, ...], dict[str, list[float]]] = {}
    for env, update, estimator, seed, iteration, value in csv.reader(lines[1:]):
        labels = (env.removesuffix("-v2"), update, estimator.replace("DBQPG", "BQ"), seed)
        columns = runs.setdefault(labels, {"iteration": [], "return_mean": []})
        columns["iteration"].append(int(iteration))
        columns["return_mean"].append(float(value))
    names = ("task", "update", "estimator", "seed")
    return [Record(dict(zip(names, key, strict=True)), FINISHED, runs[key]) for key in runs]
