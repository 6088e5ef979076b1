"""Wasserstein ES against plain ES, with the authors' own task, sizes and behaviour.

Every arm is `bqpg es --preset paper`, with one setting changed, or at most two.
"""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from bqpg.analysis import curves, figures, tables
from bqpg.analysis.data import Record, finished, group, headcount, select
from bqpg.evolution import ESConfig
from bqpg.evolution.config import PAPER
from bqpg.evolution.tasks import ANT_WALL, PAPER_POINT_WALL
from bqpg.studies import Size, reported_seeds
from bqpg.studies.evolution import passes, play_final_policy, plot_paths
from bqpg.studies.support.wall_probe import probe
from bqpg.sweeps.trials import Trial

KEEP = ("iteration", "return_unperturbed", "held", "share_past", "cosine")
METHODS: dict[str, dict[str, Any]] = {
    "ES": {"wasserstein": False},
    "WNES": {},
    "BGES": {"wasserstein": False, "novelty_weight": 0.5},
    "BG-WNES": {"novelty_weight": 0.5},
}
TASKS = {"Point": PAPER_POINT_WALL, "Ant": ANT_WALL}
SECONDS_AN_EPISODE = {"Point": 0.0012, "Ant": 0.04}
POINT_PAIRS, ANT_PAIRS = 50, 251  # the authors' population on each task
# Each takes back one of the authors' behaviours.
CHANGES = {name: ESConfig.defaults()[name] for name in (*PAPER, "lr", "embedding")}
CHANGES["correction"] = 1  # the natural gradient, where our default has the authors' sign too
NOT_IN_ES = ("embedding", "novelty_rule", "correction", "adaptive_damping")
PROBED = 40  # iterations, by which most runs have left the wall
ESCAPED = -750  # a point that stops at the wall gets about −775, here and in the authors' logs
SEEDS = reported_seeds(5)


def trials(size: Size) -> list[Trial]:
    """Run the point at both populations, with each change, and probed. In full, add the ant."""

    def trial(task: str, pairs: int, change: str, method: str, seed: int) -> Trial:
        chosen = METHODS[method] | _settings(change)
        short = {"iterations": 2} if size == "smoke" else {}
        config = ESConfig(
            preset="paper", env_name=TASKS[task], num_pairs=pairs, seed=seed, eval_episodes=0
        ).updated(**chosen, **short)
        labels = {"task": task, "pairs": pairs, "change": change, "method": method, "seed": seed}
        seconds = 2 * pairs * (config.iterations or 0) * SECONDS_AN_EPISODE[task]
        return Trial.training(labels, config, seconds, after=play_final_policy)

    def watched(method: str, seed: int) -> Trial:
        pairs, iterations = (3, 2) if size == "smoke" else (ANT_PAIRS, PROBED)
        return Trial.computing(
            {"task": "probe", "method": method, "seed": seed},
            probe,
            2 * pairs * iterations * SECONDS_AN_EPISODE["Point"],
            **{"iterations": iterations, "num_pairs": pairs, "seed": seed} | METHODS[method],
        )

    if size == "smoke":
        return [*(trial("Point", 3, "none", m, SEEDS[0]) for m in METHODS), watched("WNES", 0)]
    cells = [("Point", pairs, "none", m) for pairs in (ANT_PAIRS, POINT_PAIRS) for m in METHODS]
    cells += [("Point", ANT_PAIRS, "lr", method) for method in ("ES", "WNES")]  # the ant's rate
    cells += [("Point", ANT_PAIRS, "lr correction", "WNES")]  # where WNES's lead is largest
    cells += [("Point", POINT_PAIRS, change, "BG-WNES") for change in CHANGES]
    cells += [("Point", POINT_PAIRS, each, "WNES") for each in CHANGES if each != "novelty_rule"]
    cells += [("Point", POINT_PAIRS, "lr", "BGES")]
    cells += [("Point", POINT_PAIRS, each, "ES") for each in CHANGES if each not in NOT_IN_ES]
    if size == "paper":
        cells += [("Ant", ANT_PAIRS, "none", method) for method in METHODS]
    runs = [trial(*cell, seed) for cell, seed in product(cells, SEEDS)]
    return runs + [watched(*each) for each in product(("ES", "WNES"), SEEDS)]


def _settings(change: str) -> dict[str, Any]:
    """`change` is "none", or names from `CHANGES` with spaces between them."""
    return {name: CHANGES[name] for name in change.split() if name != "none"}


def draw(runs: list[Record], folder: Path) -> None:
    """Draw the curves and the final paths, with tables of the outcomes and the probes."""
    probes = group(select(runs, task="probe"), "method").values()
    tables.write_markdown([probed(own) for own in probes], folder / "at_the_wall.md")
    cells = {
        f"{task}, {pairs} pairs": members
        for task, own in group(runs, "task").items()
        if task in TASKS
        for pairs, members in group(own, "pairs").items()
    }
    figure, axes = figures.panels(len(cells))
    for each, (title, members) in zip(axes, cells.items(), strict=True):
        groups = group(select(members, change="none"), "method")
        figures.learning_curves(each, groups, title, "iteration", "return_unperturbed", smooth=1)
        each.set_ylabel("return of the unperturbed policy")
    figures.save(figure, folder / "curves.png")

    arms = [
        (title, method, change, own)
        for title, members in cells.items()
        for change, changed in group(members, "change").items()
        for method, own in group(changed, "method").items()
    ]
    tables.write_markdown([outcome(*arm) for arm in arms], folder / "outcomes.md")
    shown = [arm for arm in arms if "Point" in arm[0] and arm[2] in ("none", "lr")]
    figure, axes = figures.panels(len(shown), columns=2)
    figure.set_figheight(figure.get_figheight() * 0.65)
    for each, (title, method, _, own) in zip(axes, shown, strict=True):
        plot_paths(each, own, f"{method}: {title}, rate {own[0].settings['lr']}")
    figures.save(figure, folder / "paths.png")


def outcome(title: str, method: str, change: str, runs: list[Record]) -> dict[str, Any]:
    """Return an arm's row: its passes, and its unperturbed return over the last iterations."""
    finals = curves.finals(finished(runs), "return_unperturbed")
    return {
        "runs": title,
        "method": method,
        "seeds past the wall": passes(runs),
        f"above {ESCAPED}": f"{sum(finals > ESCAPED)} of {len(finals)}" if "Point" in title else "",
        "final return": tables.mean_score(finals, ".0f"),
        "by seed": ", ".join(f"{final:.0f}" for final in finals),
        "with": ", ".join(f"{name}={value}" for name, value in _settings(change).items()),
    }


def probed(runs: list[Record]) -> dict[str, str]:
    """Return a method's row: each seed's medians over the iterations that the wall held it."""
    held = [(run, run["held"] == 1) for run in finished(runs)]
    row = {"method": runs[0].labels["method"], "runs": headcount(runs)}
    row["iterations held"] = ", ".join(str(when.sum()) for _, when in held)
    for title, name in {"share past the wall": "share_past", "cosine with ES": "cosine"}.items():
        seen = [run[name][when] for run, when in held if run.has(name)]
        row[title] = ", ".join(f"{np.median(each):.2f}" if len(each) else "-" for each in seen)
    return row
