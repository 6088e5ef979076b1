"""The part of `gradient_quality` that measures the tuned preset, and its calibration."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bqpg.analysis import figures, tables
from bqpg.analysis.data import Record
from bqpg.analysis.statistics import Estimate
from bqpg.studies import FIRST_SEED, Size
from bqpg.studies.support import error_panels, quality
from bqpg.studies.support.first_tuned import WITH_MC, first_tuned
from bqpg.sweeps.trials import Trial, alone, train_or_resume

TASKS = ("HalfCheetah", "Hopper", "Walker2d", "Ant")
LAMBDAS = (0.0, 0.5, 0.7, 0.8, 0.95)
MC, ALIKE, BQ = "MC", "MC as BQ is set", "BQ"
ARMS: dict[str, dict[str, Any]] = {
    ALIKE: {"pg_estimator": MC},  # with BQ's λ and damping
    BQ: {},
    "BQ, the paper's UAPG": {"UAPG": True, "UAPG_rule": "paper"},
}
STEPS = {"smoke": (6000,), "laptop": (150_000,), "paper": (40_000, 150_000, 500_000)}
PLANS: dict[Size, dict[str, int]] = {
    "smoke": {"chunk": 2000, "references": 3, "repeats": 3, "directions": 4},
    "laptop": {"chunk": 16_000, "references": 48, "repeats": 24, "directions": 32},
    "paper": {"chunk": 16_000, "references": 500, "repeats": 96, "directions": 64},
}


def trials(size: Size) -> list[Trial]:
    """Measure each task after each length of training."""
    plan = PLANS[size]
    seconds = 1.2e-4 * plan["chunk"] * plan["references"] + 1.5 * plan["repeats"]
    return [
        Trial.computing(
            {"task": task, "preset": "tuned", "steps": steps},
            measure,
            seconds + 2e-4 * steps,
            **(plan | {"task": task, "steps": steps}),
        )
        for steps in STEPS[size]
        for task in TASKS
    ]


def measure(
    folder: Path, task: str, steps: int, chunk: int, references: int, repeats: int, directions: int
) -> list[dict[str, Any]]:
    """Train tuned BQ, freeze it with its critic and prior, and return a row for each estimator."""
    from bqpg.studies.support import midrun
    from bqpg.studies.support.frozen import FrozenPolicy

    run = {"env_name": f"{task}-v5", "seed": FIRST_SEED, "total_steps": steps, "eval_episodes": 0}
    train_or_resume(alone(first_tuned(**run)), folder / "run")
    frozen = FrozenPolicy(folder / "run", chunk)
    truth = frozen.references(frozen.fitted_critic(references // 8 + 1), references)
    axes = midrun.fisher_directions(frozen, directions)

    tuning = list(frozen.own_batches("tuning", max(2, repeats // 2)))
    own, plain = frozen.config.tau, {"pg_estimator": MC, **WITH_MC}
    tried = {
        lam: midrun.tried(frozen, tuning, axes, **plain | {"tau": lam})
        for lam in sorted({*LAMBDAS, own})
    }
    best = max(tried, key=lambda lam: quality.gain(tried[lam].steps, truth))
    arms = {MC: plain | {"tau": best}} | ARMS
    batches, rows, basis = list(frozen.own_batches("estimates", repeats)), [], axes.double().numpy()
    found = {name: midrun.tried(frozen, batches, axes, **arm) for name, arm in arms.items()}
    for name, each in found.items():
        paired = np.stack([each.steps, found[MC].steps], axis=1)
        row = {
            "arm": name,
            "lambda": best if name == MC else own,
            "gain": quality.measured(quality.gain, each.steps, truth),
            "ratio": quality.measured(quality.gain_ratio, paired, truth),
            "bias": quality.measured(quality.bias, each.gradients, truth),
        }
        if name == BQ:
            posterior = each.gradients @ basis, each.variances
            row |= quality.calibration(*posterior, truth @ basis)._asdict()
            # GAE is biased, and the GP sees nothing else. So also test it against GAE's own mean.
            targets_mean = tried[own].gradients @ basis
            row["coverage_of_gae"] = quality.calibration(*posterior, targets_mean).coverage
        rows.append(row)
    return rows


def draw(runs: Sequence[Record], folder: Path) -> None:
    """Draw predicted and actual errors for each task, with a table of the gains."""
    named = {f"{run.labels['task']}, {run.labels['steps'] // 1000}k steps": run for run in runs}
    table = error_panels.draw(named, _fill, "task", folder / "calibration.png")
    tables.write_markdown(table, folder / "tuned_gains.md")


def _fill(panel: Any, name: str, run: Record) -> error_panels.Rows:
    rows = {row["arm"]: row for row in run.rows()}
    own = rows[BQ]
    ranks = 1 + np.arange(len(own["actual"]))
    panel.plot(ranks, own["predicted"], label="predicted", **figures.style(0))
    panel.plot(ranks, own["actual"], "o", markersize=4, label="actual", color=figures.COLOURS[1])
    panel.set(title=f"{name}: {own['coverage']:.0%} covered")
    return [_cells(rows)]


def _cells(rows: dict[str, dict[str, Any]]) -> dict[str, str]:
    def text(arm: str, key: str) -> str:
        return Estimate(*np.array(rows[arm][key], dtype=float)).text(".2f")

    return {
        "MC's best λ": f"{rows[MC]['lambda']:g}",
        "MC's gain": text(MC, "gain"),
        **{f"{name} ÷ MC": text(name, "ratio") for name in ARMS},
        **{f"bias: {name}": text(name, "bias") for name in (MC, ALIKE, BQ)},
        "coverage": f"{rows[BQ]['coverage']:.0%}",
        "coverage of GAE's mean": f"{rows[BQ]['coverage_of_gae']:.0%}",
        "reference's share": f"{rows[BQ]['reference_share']:.0%}",
    }
