"""Wasserstein ES against plain ES, with the authors' own task, sizes and behaviour.

Every arm is `bqpg es --preset paper`, with at most one setting changed.
"""

from itertools import product
from pathlib import Path
from typing import Any

from bqpg.analysis import curves, figures, tables
from bqpg.analysis.data import Record, finished, group, select
from bqpg.evolution import ESConfig
from bqpg.evolution.config import PAPER
from bqpg.evolution.tasks import ANT_WALL, PAPER_POINT_WALL
from bqpg.studies import Size, reported_seeds
from bqpg.studies.evolution import passes, play_final_policy, plot_paths
from bqpg.sweeps.trials import Trial

KEEP = ("iteration", "return_unperturbed")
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
CHANGES = {name: ESConfig.defaults()[name] for name in (*PAPER, "lr")} | {"correction": 1}
ESCAPED = -750  # a point that stops at the wall gets about −775, here and in the authors' logs
SEEDS = reported_seeds(5)


def trials(size: Size) -> list[Trial]:
    """Run the point at both populations and rates. In full, add the other changes and the ant."""

    def trial(task: str, pairs: int, change: str, method: str, seed: int) -> Trial:
        chosen = METHODS[method] | {name: CHANGES[name] for name in CHANGES.keys() & {change}}
        short = {"iterations": 2} if size == "smoke" else {}
        config = ESConfig(
            preset="paper", env_name=TASKS[task], num_pairs=pairs, seed=seed, eval_episodes=0
        ).updated(**chosen, **short)
        labels = {"task": task, "pairs": pairs, "change": change, "method": method, "seed": seed}
        seconds = 2 * pairs * (config.iterations or 0) * SECONDS_AN_EPISODE[task]
        return Trial.training(labels, config, seconds, after=play_final_policy)

    if size == "smoke":
        return [trial("Point", 3, "none", method, SEEDS[0]) for method in METHODS]
    cells = [("Point", pairs, "none", m) for pairs in (ANT_PAIRS, POINT_PAIRS) for m in METHODS]
    cells += [("Point", ANT_PAIRS, "lr", method) for method in ("ES", "WNES")]  # the ant's rate
    if size == "paper":
        cells += [("Point", POINT_PAIRS, change, "BG-WNES") for change in CHANGES]
        cells += [("Ant", ANT_PAIRS, "none", method) for method in METHODS]
    return [trial(*cell, seed) for cell, seed in product(cells, SEEDS)]


def draw(runs: list[Record], folder: Path) -> None:
    """Draw the curves and the final paths, with a table of the outcomes."""
    cells = {
        f"{task}, {pairs} pairs": members
        for task, own in group(runs, "task").items()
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
    changed = {} if change == "none" else {"with": f"{change}={CHANGES[change]}"}
    return {
        "runs": title,
        "method": method,
        "seeds past the wall": passes(runs),
        f"above {ESCAPED}": f"{sum(finals > ESCAPED)} of {len(finals)}" if "Point" in title else "",
        "final return": tables.mean_score(finals, ".0f"),
        "by seed": ", ".join(f"{final:.0f}" for final in finals),
    } | changed
