"""The accuracy of each gradient estimator on frozen policies, by sample size."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bqpg.analysis import figures, tables
from bqpg.analysis.data import FINISHED, Record, select
from bqpg.analysis.statistics import Estimate
from bqpg.pg.config import Config
from bqpg.studies import FIRST_SEED, Size
from bqpg.studies.support import quality, tuned_quality
from bqpg.sweeps.trials import Trial, alone, train_or_resume

if TYPE_CHECKING:
    from bqpg.critics.critic import Critic
    from bqpg.studies.support.frozen import FrozenPolicy

KEEP = None
TASKS = ("Swimmer", "Hopper")
LAMBDAS = (0.0, 0.5, 0.8, 0.9, 0.95, 0.98, 1.0)


class Arm(NamedTuple):
    """One estimator, with its targets."""

    advantages: bool  # standardised GAE with the fitted critic, in place of raw returns
    changes: dict[str, Any]
    dashes: str = "-"  # so that a line shows through another that it nearly equals


TUNED_MC = "MC, tuned GAE"
ARMS = {
    "MC, returns (paper)": Arm(False, {"pg_estimator": "MC"}),
    "BQ, returns (paper)": Arm(False, {}),
    "UAPG, returns (paper)": Arm(False, {"UAPG": True}, "--"),
    "BQ, returns, untruncated": Arm(False, {"fisher_kernel": "full"}, ":"),
    TUNED_MC: Arm(True, {"pg_estimator": "MC"}),
    "BQ, tuned GAE": Arm(True, {}, "--"),
}
MEASURES = {
    "cosine": "cosine to the true gradient",
    "log_variance": "log₁₀ normalised variance",
    "bias": "bias: 1 − cosine of the mean",
    "gain": "true gain per unit √KL",
}
SHORT_TRPO = {"pg_algorithm": "TRPO", "batch_size": 5000, "num_envs": 5}
PLANS: dict[Size, dict[str, Any]] = {
    "smoke": {
        "stages": (1,),
        "seconds": 15,
        "training": SHORT_TRPO | {"batch_size": 1000, "num_envs": 1},
        "chunk": 2000,
        "chunks": {"critic": 1, "tuning": 1, "reference": 4},
        "repeats": [(1000, 3), (2000, 3)],
    },
    "laptop": {
        "stages": (20,),
        "seconds": 220,
        "training": SHORT_TRPO,
        "chunk": 16_000,
        "chunks": {"critic": 5, "tuning": 6, "reference": 32},
        "repeats": [(1000, 32), (4000, 16), (16_000, 8)],
    },
    "paper": {
        "stages": (1, 150, 300),
        "seconds": 2400,
        "training": {"pg_algorithm": "VanillaPG"},
        "chunk": 16_000,
        "chunks": {"critic": 25, "tuning": 25, "reference": 250},
        "repeats": [(1000, 100), (4000, 100), (16_000, 50), (64_000, 25)],
    },
}


def trials(size: Size) -> list[Trial]:
    """Measure the paper's preset at each stage of each task, and then the tuned one."""
    plan = dict(PLANS[size])
    stages, seconds = plan.pop("stages"), plan.pop("seconds")
    labels = [{"task": task, "iteration": stage} for task in TASKS for stage in stages]
    paper = [
        Trial.computing(each, measure, seconds, **each, seed=FIRST_SEED, **plan) for each in labels
    ]
    return paper + tuned_quality.trials(size)


def measure(
    folder: Path,
    task: str,
    iteration: int,
    seed: int,
    training: dict[str, Any],
    chunk: int,
    chunks: dict[str, int],
    repeats: Sequence[tuple[int, int]],
) -> list[dict[str, Any]]:
    """Train the paper's BQ for some iterations, freeze it, and return a row an arm and size."""
    from bqpg.runs import records
    from bqpg.studies.support.frozen import FrozenPolicy

    run = {"env_name": f"{task}-v5", "seed": seed, "iterations": iteration, "eval_episodes": 0}
    train_or_resume(alone(Config(preset="paper", **run, **training)), folder / "run")
    frozen = FrozenPolicy(folder / "run", chunk)
    critic = frozen.fitted_critic(chunks["critic"])
    references = frozen.references(critic, chunks["reference"])
    lam = _best_lambda(frozen, critic, references, chunks["tuning"])
    facts = {
        "return": records.read_metrics(folder / "run")[-1]["return_mean"],
        "lambda": lam,
        "reference_cosine": quality.length_of_mean(references) / np.linalg.norm(references.mean(0)),
    }
    return [
        row | facts
        for size, count in repeats
        for row in _rows(frozen, critic, references, lam, size, count)
    ]


def _best_lambda(frozen: FrozenPolicy, critic: Critic, references: np.ndarray, count: int) -> float:
    """Return the λ at which Monte Carlo gains most, on batches that are used for nothing else."""
    import torch

    from bqpg.critics.critic import targets_for
    from bqpg.curvature.cg import conjugate_gradients

    config, gains = frozen.config, np.zeros(len(LAMBDAS))
    for batch in frozen.batches("tuning", frozen.chunk // 4, count):
        policy = frozen.linearised(batch)
        targets = [targets_for(batch, critic, config.gamma, lam).y for lam in LAMBDAS]
        gradients = policy.gradient(torch.stack(targets, dim=1))
        fisher = policy.fisher(config.damping)
        natural = conjugate_gradients(fisher.matmul, gradients, config.cg_iterations).x
        gains += [frozen.unit_step(direction) @ references.mean(0) for direction in natural.mT]
    return LAMBDAS[gains.argmax()]


def _rows(
    frozen: FrozenPolicy, critic: Critic, references: np.ndarray, lam: float, size: int, count: int
) -> Iterator[dict[str, Any]]:
    """Give every arm the same `count` batches."""
    from bqpg.critics.critic import targets_for

    batches = list(frozen.batches("estimates", size, count))
    for name, arm in ARMS.items():
        learner = frozen.learner(pg_algorithm="TRPO", **arm.changes)
        gradients, steps = [], []
        for index, batch in enumerate(batches):
            policy, targets = frozen.linearised(batch), frozen.returns(batch, critic)
            if arm.advantages:
                targets = targets_for(batch, critic, frozen.config.gamma, lam)
            _, estimate, direction = learner.propose(batch, policy, index, targets)
            gradients.append(estimate.gradient.double().numpy())
            steps.append(frozen.unit_step(direction.vector))
        learner.close()
        row = {"arm": name, "size": size, "samples": np.mean([len(batch) for batch in batches])}
        for key in ["gain"] if learner.uapg else MEASURES:  # UAPG's gradient is BQ's
            draws = np.array(steps if key == "gain" else gradients)
            row[key] = quality.measured(getattr(quality, key), draws, references)
        yield row


def draw(runs: list[Record], folder: Path) -> None:
    """Draw each preset's figure, with its table of gains."""
    if tuned := select(runs, preset="tuned"):
        tuned_quality.draw(tuned, folder)
    _draw_paper([run for run in runs if "preset" not in run.labels], folder)


def _draw_paper(runs: list[Record], folder: Path) -> None:
    figure, axes = figures.panels(len(runs) * len(MEASURES), columns=len(MEASURES))
    figure.set_size_inches(14, 0.5 + 2.8 * len(runs))
    panels, table = iter(axes), []
    for run in runs:
        title = "{task}, iteration {iteration}".format(**run.labels)
        rows = run.rows() if run.status == FINISHED else []
        for key, label in MEASURES.items():
            panel = next(panels)
            _draw_measure(panel, rows, key)
            panel.set(title=title if rows else f"{title}: {run.status}", ylabel=label)
        table += [
            {"policy": title} | _gains(rows) if rows else {"policy": f"{title}: {run.status}"}
        ]
    lines = {line.get_label(): line for panel in axes for line in panel.get_lines()}
    shown = [name for name in ARMS if name in lines]
    figure.legend([lines[n] for n in shown], shown, loc="outside upper center", ncols=len(ARMS))
    figures.save(figure, folder / "quality.png")
    tables.write_markdown(table, folder / "gains.md")


def _draw_measure(panel: Any, rows: Sequence[dict[str, Any]], key: str) -> None:
    for index, name in enumerate(ARMS):
        if own := [row for row in rows if row["arm"] == name and row.get(key)]:
            samples = np.array([row["samples"] for row in own])
            estimate = Estimate(*np.array([row[key] for row in own], dtype=float).T)
            look = figures.style(index) | {"linestyle": ARMS[name].dashes, "marker": "."}
            figures.band(panel, samples, estimate, label=name, **look)
    sizes = sorted({row["size"] for row in rows})
    panel.set(xscale="log", xlabel="samples in a batch")
    panel.set_xticks(sizes, [f"{size:,}" for size in sizes])
    panel.minorticks_off()
    if key == "bias":
        panel.set_ylim(-0.3, 1)


def _gains(rows: Sequence[dict[str, Any]]) -> dict[str, str]:
    """Return the facts of a policy, and each arm's gain at the largest size over tuned MC's."""
    gains = {row["arm"]: row["gain"][0] for row in rows}  # the last row of an arm is its largest
    facts = {
        "return": f"{rows[0]['return']:,.0f}",
        "reference's cosine": f"{rows[0]['reference_cosine'] or np.nan:.2f}",
        "tuned λ": f"{rows[0]['lambda']:g}",
    }
    return facts | {
        n: f"{gain / gains[TUNED_MC]:.2f}" for n, gain in gains.items() if n != TUNED_MC
    }
