"""The Fisher-adaptive optimisers as Barron ran them, and against NPG at the same measured KL."""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from bqpg.analysis import curves, figures, tables
from bqpg.analysis.data import Record, group, has_begun, headcount, read_columns, select, summaries
from bqpg.pg.config import Config
from bqpg.runs.provenance import SOURCE
from bqpg.settings.files import read_mapping
from bqpg.studies import Size, reported_seeds
from bqpg.studies.support.contrast import contrast
from bqpg.studies.support.first_tuned import first_tuned
from bqpg.studies.support.step_probe import MEASURES, probe
from bqpg.sweeps.trials import Trial

Arms = dict[str, dict[str, Any]]  # the first of each stage is its baseline

KEEP = ("env_steps", "return_mean", *MEASURES.values())
BARRON = SOURCE / "examples/barron_hopper.yaml"  # so running this study needs a clone
PLAIN = {"optimizer": "natural", "lag": "linear"}
AUTHORS: Arms = {  # changes to that file
    "NPG": PLAIN | {"shrinkage": "none"},
    "Adam": {"shrinkage": "none"},
    "NPG, his shrinkage": PLAIN,
    "Adam, his shrinkage": {},
    "NPG, damping 0.02": PLAIN | {"shrinkage": "none", "damping": 0.02},  # an ordinary one
}

TASKS = ("Hopper-v5", "HalfCheetah-v5")
MEASURED = {"pg_algorithm": "NPG", "pg_estimator": "MC", "npg_step": "measured"}
LARGE = {"batch_size": 5000, "lr": 0.02}
SMALL = {"batch_size": 256, "lr": 0.01, "preconditioned": True}
ARMS: dict[str, Arms] = {  # of the stages that are tuned
    "memory": {
        "NPG": LARGE | {"optimizer": "natural"},
        "Adagrad": LARGE | {"optimizer": "natural_adagrad"},
        "Adam": LARGE | {"optimizer": "natural_adam"},
        "AMSGrad": LARGE | {"optimizer": "natural_amsgrad"},
    },
    "small batch": {
        "NPG": SMALL,
        "shrinkage": SMALL | {"shrinkage": "lanczos"},
        "his shrinkage": SMALL | {"shrinkage": "barron"},
    },
}
HIS_DAMPING = {"damping": 1e-4}
DAMPINGS: list[dict[str, Any]] = [HIS_DAMPING, *({"damping": d} for d in (0.01, 0.1, 1.0))]
MOMENTS = [{"damping": d, "betas": (b, 0.9)} for d, b in product((0.01, 0.1), (0.5, 0.8))]
CHOSEN = {  # each arm's best setting in tuning.md
    "memory": {"NPG": 2, "Adagrad": 3, "Adam": 3, "AMSGrad": 1},
    "small batch": {"NPG": 3, "shrinkage": 3, "his shrinkage": 3},
}
SIZES = {"smoke": (1, 400), "laptop": (5, 1_000_000), "paper": (10, 1_000_000)}  # seeds, steps
AUTHORS_SEEDS, TUNING_SHARE = 3, 0.3
NO_LAG = "Adam's momentum alone"
PROBED, SETTLED = 15, 5  # first steps, and how many of them the probe's table leaves out
SMOOTH = 80_000  # steps in a trailing mean
# "fresh seeds" repeats the memories' one lead, and "his damping" has the small batch too.
STAGES = ("authors", "memory", "fresh seeds", "small batch", "his damping")


def trials(size: Size) -> list[Trial]:
    """Tune; then run the memories, the shrinkages, and Barron's settings, which need PyBullet."""
    count, steps = SIZES[size]
    seeds, smoke = reported_seeds(count), size == "smoke"
    quick = {"batch_size": 200, "num_envs": 2, "env_name": TASKS[0]} if smoke else {}

    def trial(stage: str, task: str, arm: str, seed: int, changes: Any, **labels: Any) -> Trial:
        length = round(steps * (TUNING_SHARE if stage == "tuning" else 1))
        run = {"seed": seed, "total_steps": length, "eval_episodes": 0} | changes | quick
        if stage == "authors":
            config, seconds = Config(**read_mapping(BARRON)).updated(**run), length / 2000
        else:
            config, seconds = first_tuned(**MEASURED | {"env_name": task} | run), length / 6000
        named = {"stage": stage, "task": task, "arm": arm, "seed": seed} | labels
        return Trial.training(named, config, seconds, after=step_means)

    def watched(arm: str, seed: int, changes: Any) -> Trial:
        named = {"stage": "probe", "arm": arm, "seed": seed}
        count = SETTLED + 1 if smoke else PROBED
        return Trial.computing(named, probe, count, steps=count, seed=seed, **changes | quick)

    tuned = [(stage, arm) for stage, arms in ARMS.items() for arm in arms]
    tuning = [
        trial("tuning", task, arm, 0, ARMS[stage][arm] | setting, tunes=stage, setting=index)
        for task, (stage, arm) in product(TASKS, tuned)
        for index, setting in enumerate(_grid(stage, arm)[: 1 if smoke else None])
    ]
    cells = [(stage, arm, _chosen(stage, arm)) for stage, arm in tuned]
    adam = _chosen("memory", "Adam")
    cells += [("memory", NO_LAG, adam | {"betas": (adam["betas"][0], 0.0)})]
    cells += [("his damping", arm, own | HIS_DAMPING) for arm, own in ARMS["small batch"].items()]
    reported = product(seeds, TASKS, cells)
    fresh = product(reported_seeds(3 * count)[count:], ("NPG", "Adam"))
    authors = product(seeds[:AUTHORS_SEEDS], AUTHORS.items())
    probed = [(arm, MEASURED | own) for stage, arm, own in cells if arm in ("Adam", NO_LAG)]
    return [
        *tuning,
        *(watched(arm, seed, own) for seed, (arm, own) in product(seeds, probed)),
        *(trial(stage, task, arm, seed, own) for seed, task, (stage, arm, own) in reported),
        *(trial("fresh seeds", TASKS[0], arm, seed, _chosen("memory", arm)) for seed, arm in fresh),
        *(trial("authors", "HopperBullet", arm, seed, own) for seed, (arm, own) in authors),
    ]


def _grid(stage: str, arm: str) -> list[dict[str, Any]]:
    if stage == "small batch":
        return [*DAMPINGS, {"damping": 10.0}]
    return MOMENTS if arm in ("Adam", "AMSGrad") else DAMPINGS


def _chosen(stage: str, arm: str) -> dict[str, Any]:
    return ARMS[stage][arm] | _grid(stage, arm)[CHOSEN[stage][arm]]


def step_means(folder: Path) -> dict[str, float]:
    """Return a run's mean KL, and the mean ρ and ρd by which it shrank the curvature."""
    columns = read_columns(folder)
    rho, d = (np.array(columns.get(f"shrinkage_{name}", [0]), float) for name in ("rho", "target"))
    return {"kl": np.mean(columns["kl"]), "rho": np.nanmean(rho), "shift": np.nanmean(rho * d)}


def draw(runs: list[Record], folder: Path) -> None:
    """Draw each stage's curves, with tables that set each arm against plain NPG."""
    probes = group(select(runs, stage="probe"), "arm").values()
    tables.write_markdown([first_steps(own) for own in probes], folder / "first_steps.md")
    runs = [curves.smoothed_by_steps(run, SMOOTH) for run in runs]
    rows = [row for stage in ARMS for row in _tuning(stage, select(runs, tunes=stage))]
    tables.write_markdown(rows, folder / "tuning.md")
    stages = {stage: select(runs, stage=stage) for stage in STAGES}
    cells = [(s, *each) for s, own in stages.items() for each in group(own, "task").items()]
    cells = [(stage, task, own) for stage, task, own in cells if has_begun(own)]
    figure, panels = figures.panels(len(cells), columns=2)
    for panel, (stage, task, own) in zip(panels, cells, strict=True):
        figures.learning_curves(panel, group(own, "arm"), f"{stage}: {task}", smooth=1)
    figures.save(figure, folder / "curves.png")
    for stage, own in stages.items():
        rows = [_row(arm, select(own, arm="NPG")) for arm in group(own, "arm").values()]
        tables.write_markdown(rows, folder / f"{stage.replace(' ', '_')}.md")


def first_steps(runs: list[Record]) -> dict[str, str]:
    """Return an arm's row: each seed's means over the probed steps, once momentum has built up."""
    row = {"arm": runs[0].labels["arm"], "runs": headcount(runs)}
    for title, name in MEASURES.items():
        row[title] = ", ".join(f"{r[name][SETTLED:].mean():.3f}" for r in runs if r.has(name))
    return row


def _row(runs: list[Record], baseline: list[Record]) -> dict[str, str]:
    row = {"arm": runs[0].labels["arm"], "runs": headcount(runs)}
    for title, name in {"mean KL": "kl", "ρ": "rho", "ρd": "shift"}.items():
        values = summaries(runs, name)
        row[title] = f"{np.mean(values):.2g}" if any(values) else ""
    rivals = [] if row["arm"] == "NPG" else baseline
    for task, own in group(runs, "task").items():
        row[f"{task}: final"] = tables.mean_score(curves.finals(own, smooth=1))
        row[f"{task}: ratio of areas"] = contrast(own, rivals).get("ratio of areas", "")
    return row | contrast(runs, rivals)


def _tuning(stage: str, runs: list[Record]) -> list[dict[str, str]]:
    """A setting's score is its area over the mean area on the task, averaged over the tasks."""
    areas = {task: curves.areas(own) for task, own in group(runs, "task").items()}
    rows = []
    for arm, chosen in CHOSEN[stage].items():
        for index, own in group(select(runs, arm=arm), "setting").items():
            shares = [a / areas[r.labels["task"]].mean() for r in own for a in curves.areas([r])]
            rows.append(
                {
                    "stage": stage,
                    "arm": arm,
                    "setting": ", ".join(f"{k} {v}" for k, v in _grid(stage, arm)[index].items()),
                    "runs": headcount(own),
                    "score": f"{np.mean(shares):.2f}" if shares else "",
                    "chosen": "yes" if index == chosen else "",
                }
            )
    return rows
