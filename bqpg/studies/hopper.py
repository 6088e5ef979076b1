"""UAPG on Hopper under an earlier preset, beside MC and BQ, and how active each part is."""

from pathlib import Path

import numpy as np

from bqpg.analysis import figures, tables
from bqpg.analysis.data import Record, finished, group, headcount, summaries
from bqpg.studies import ESTIMATORS, Size, reported_seeds
from bqpg.studies.support.first_tuned import first_tuned
from bqpg.sweeps.trials import Trial

ACTIVITY = (
    *("step_cosine_to_mc", "gp_prior_share", "gp_residual_weight"),
    *("gp_state_share", "uapg_scale_max"),
)
KEEP = ("env_steps", "return_mean", *ACTIVITY)
SIZES = {"smoke": (1, 20_000), "laptop": (3, 1_000_000), "paper": (10, 1_000_000)}  # seeds, steps


def trials(size: Size) -> list[Trial]:
    """Run each estimator on each seed."""
    seeds, steps = SIZES[size]
    return [
        Trial.training(
            {"estimator": name, "seed": seed},
            first_tuned(seed=seed, total_steps=steps, **ESTIMATORS[name]),
            seconds=steps * 2e-4,
        )
        for name in reversed(ESTIMATORS)
        for seed in reported_seeds(seeds)
    ]


def draw(runs: list[Record], folder: Path) -> None:
    """Draw the returns, and each step's cosine to MC's, with a table of both."""
    arms = dict(reversed(group(runs, "estimator").items()))
    figure, (returns, cosines) = figures.panels(2)
    figures.learning_curves(returns, arms, "Hopper-v5, TRPO: training return", smooth=25)
    title = "Each step against MC's on its batch"
    figures.learning_curves(cosines, arms | {"MC": []}, title, y="step_cosine_to_mc", smooth=25)
    cosines.set(ylabel="cosine, in the Fisher metric", ylim=(None, 1))
    figures.save(figure, folder / "curves.png")
    tables.write_markdown([_row(name, arm) for name, arm in arms.items()], folder / "table.md")


def _row(name: str, arm: list[Record]) -> dict[str, object]:
    row: dict[str, object] = {"estimator": name, "runs": headcount(arm)}
    if done := finished(arm):
        scores = summaries(arm, "eval_return_mean")
        row["evaluation return"] = tables.mean_score(scores)
        row["by seed"] = ", ".join(f"{score:.0f}" for score in scores)
        row["training return"] = tables.final_score(done, smooth=25)
        for metric in (metric for metric in ACTIVITY if metric in done[0].summary):
            row[metric] = f"{np.nanmean([run[metric] for run in done]):.3f}"
    return row
