"""How often the headline command's 90% intervals hold the true gradient."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bqpg.analysis import figures, tables
from bqpg.analysis.data import Record
from bqpg.pg.config import Config
from bqpg.studies import ESTIMATORS, Size
from bqpg.studies.support import error_panels, quality
from bqpg.sweeps.trials import Trial, alone, train_or_resume

if TYPE_CHECKING:
    from bqpg.studies.support.frozen import FrozenPolicy

KEEP = None
SECONDS = {"HalfCheetah-v5": 0.28, "Hopper-v5": 0.31, "Walker2d-v5": 0.36, "Ant-v5": 0.54}  # per 1k
SEED = 200
STEPS = {"smoke": (4000,), "laptop": (50_000, 1_000_000), "paper": (50_000, 300_000, 1_000_000)}
PLANS = {
    "smoke": {"chunk": 2000, "references": 3, "repeats": 2, "directions": 4},
    "laptop": {"chunk": 16_000, "references": 48, "repeats": 24, "directions": 32},
    "paper": {"chunk": 16_000, "references": 500, "repeats": 96, "directions": 64},
}
OWN, WRONG = "own", "wrong"
STIFF, STEP = "top Fisher directions", "random steps"


def trials(size: Size) -> list[Trial]:
    """Measure each task after each length of training."""
    plan, planned = PLANS[size], []
    for steps, (task, cost) in product(STEPS[size], SECONDS.items()):
        run = {"env_name": task, "seed": SEED, "total_steps": steps, **ESTIMATORS["UAPG"]}
        settings = {**Config.preset_values(run), **run, "eval_episodes": 0}  # the preset, on record
        seconds = cost * (steps + plan["chunk"] * plan["references"] / 2) / 1000
        labels = {"task": task, "steps": steps}
        planned.append(Trial.computing(labels, measure, seconds, settings=settings, **plan))
    return planned


def measure(
    folder: Path, settings: dict[str, Any], chunk: int, references: int, **counts: int
) -> list[dict[str, Any]]:
    """Train, freeze the run with its critic and prior, and test its posterior."""
    from bqpg.studies.support.frozen import FrozenPolicy

    train_or_resume(alone(Config.stored(settings)), folder / "run")
    frozen = FrozenPolicy(folder / "run", chunk)
    truth = frozen.references(frozen.fitted_critic(references // 8 + 1), references)
    return list(coverages(frozen, truth, **counts))


def coverages(
    frozen: FrozenPolicy, truth: np.ndarray, repeats: int, directions: int
) -> Iterator[dict[str, Any]]:
    """Yield a row for each prior and kind of direction. `truth` is (references, p)."""
    import torch

    from bqpg.studies.support import midrun

    axes = torch.cat(
        [midrun.fisher_directions(frozen, directions), midrun.random_steps(frozen, directions)], 1
    )
    basis, kinds = axes.double().numpy(), {STIFF: slice(directions), STEP: slice(directions, None)}
    batches = list(frozen.own_batches("estimates", repeats))
    others = list(frozen.own_batches("tuning", 2 * repeats))
    # GAE is biased, and the GP sees nothing else. So also test it against GAE's own mean.
    of_gae = midrun.tried(frozen, others, axes, pg_estimator="MC", UAPG=False).gradients @ basis
    for prior, each in ((OWN, frozen), (WRONG, midrun.misled(frozen, others[: repeats // 2]))):
        found = midrun.tried(each, batches, axes)
        plain = midrun.tried(each, batches, axes, state_coefficient=0)
        variance_ratio = found.gradients.var(0).sum() / plain.gradients.var(0).sum()
        for kind, own in kinds.items():
            posterior = (found.gradients @ basis)[:, own], found.variances[:, own]
            yield {
                "prior": prior,
                "along": kind,
                "samples": len(batches[0]),
                "variance_ratio": variance_ratio,
                **quality.calibration(*posterior, (truth @ basis)[:, own])._asdict(),
                "coverage_of_gae": quality.calibration(*posterior, of_gae[:, own]).coverage,
            }


def draw(runs: list[Record], folder: Path) -> None:
    """Draw predicted and actual errors along the Fisher directions, with a table of coverage."""
    named = {f"{run.labels['task']}, {run.labels['steps']:,} steps": run for run in runs}
    table = error_panels.draw(named, _fill, "policy", folder / "errors.png")
    tables.write_markdown(table, folder / "coverage.md")


def _fill(panel: Any, name: str, run: Record) -> error_panels.Rows:
    rows, table = {(row["prior"], row["along"]): row for row in run.rows()}, []
    panel.set(title=name)
    for index, prior in enumerate((OWN, WRONG)):
        stiff, colour = rows[prior, STIFF], figures.COLOURS[index]
        ranks = 1 + np.arange(len(stiff["actual"]))
        panel.plot(ranks, stiff["predicted"], color=colour, label=f"{prior} prior, predicted")
        panel.plot(ranks, stiff["actual"], ".", color=colour, label="actual")
        cells = {"batch": f"{stiff['samples']:,}", "prior": prior}
        cells |= _cells(stiff) | _cells(rows[prior, STEP])
        if prior == OWN:
            cells["variance, over that with no state kernel"] = f"{stiff['variance_ratio']:.2f}"
        else:
            widths = np.divide(stiff["predicted"], rows[OWN, STIFF]["predicted"])
            cells["width, over that with the own prior"] = f"{np.median(widths):.1f}"
        table.append(cells)
    return table


def _cells(row: dict[str, Any]) -> dict[str, str]:
    names = {
        "coverage": "coverage",
        "coverage_of_gae": "of GAE's mean",
        "reference_share": "reference's share",
    }
    return {f"{row['along']}: {title}": f"{row[key]:.0%}" for key, title in names.items()}
