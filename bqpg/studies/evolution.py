"""Evolution strategies behind a wall: plain, behaviour-guided and Wasserstein, with each sign."""

from contextlib import closing
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from bqpg.analysis import figures, tables
from bqpg.analysis.data import Record, finished, group, headcount, select, summaries
from bqpg.evolution import ESConfig
from bqpg.studies import Size, reported_seeds
from bqpg.sweeps.trials import Trial

KEEP = ("iteration", "return_unperturbed")
METHODS: dict[str, dict[str, Any]] = {
    "ES": {"novelty_weight": 0, "wasserstein": False, "correction": 1},
    "WNES c=1": {"novelty_weight": 0, "wasserstein": True, "correction": 1},
    "WNES c=-1": {"novelty_weight": 0, "wasserstein": True, "correction": -1},
    "BGES": {"novelty_weight": 0.5, "wasserstein": False, "correction": 1},
    "BG-WNES c=1": {"novelty_weight": 0.5, "wasserstein": True, "correction": 1},
    "BG-WNES c=-1": {"novelty_weight": 0.5, "wasserstein": True, "correction": -1},
}
REFERENCE = (0.12, 0.02)  # sigma and learning rate
GRID = list(product((0.04, 0.12), (0.02, 0.05, 0.1)))
TUNED = {  # each method's `best_setting` in results/
    "ES": (0.12, 0.05),
    "WNES c=1": (0.12, 0.05),
    "WNES c=-1": (0.04, 0.1),
    "BGES": (0.12, 0.1),
    "BG-WNES c=1": (0.12, 0.1),
    "BG-WNES c=-1": (0.04, 0.05),
}
TUNING_SEEDS = range(3)
SEEDS = reported_seeds(5)
EPISODES = 10
SECONDS_AN_EPISODE = {"Point": 0.0004, "Ant": 0.04}
PAIRS_AND_ITERATIONS = {
    "smoke": {"Point": (3, 2), "Ant": (3, 1)},
    "laptop": {"Point": (64, 100), "Ant": (16, 10)},
    "paper": {"Point": (251, 200), "Ant": (251, 200)},
}


def trials(size: Size) -> list[Trial]:
    """Tune each method on the point task, and run it there and on the ant."""

    def trial(task: str, stage: str, method: str, point: tuple[float, float], seed: int) -> Trial:
        pairs, iterations = PAIRS_AND_ITERATIONS[size][task]
        setting = {"sigma": point[0], "lr": point[1], "seed": seed}
        config = ESConfig(
            env_name=f"bqpg/{task}Wall-v0",
            num_pairs=pairs,
            iterations=iterations,
            eval_episodes=0,
            embedding="reward_to_go",
            novelty_rule="dual",
            **METHODS[method],
            **setting,
        )
        seconds = 2 * pairs * iterations * SECONDS_AN_EPISODE[task]
        labels = {"task": task, "stage": stage, "method": method, **setting}
        return Trial.training(labels, config, seconds, after=play_final_policy)

    count = 1 if size == "smoke" else None
    tuning = product(METHODS, GRID[:count], TUNING_SEEDS[:count])
    reported = list(product(METHODS, SEEDS[:count]))
    ants = reported if size == "paper" else [("BG-WNES c=1", SEEDS[0])]
    return [
        *(trial("Point", "tuning", *each) for each in tuning),
        *(trial("Point", "reference", method, REFERENCE, seed) for method, seed in reported),
        *(trial("Point", "tuned", method, TUNED[method], seed) for method, seed in reported),
        *(trial("Ant", "reference", method, REFERENCE, seed) for method, seed in ants),
    ]


def play_final_policy(folder: Path) -> dict[str, Any]:
    """Its mean return, whether most of its episodes end beyond the wall, and the first's path."""
    from bqpg.evolution.wall_engine import WALL_PARTS
    from bqpg.runs.evaluation import play, restore_run
    from bqpg.runs.records import read_config

    env, agent = restore_run(folder, {})
    task, seed, returns, passes, paths = env.unwrapped, read_config(folder)["seed"], [], [], []
    with closing(env):
        for episode in range(EPISODES):
            returns.append(
                play(env, agent, seed, episode, each_step=lambda: paths.append(task.state_vector()))
            )
            passes.append(task.passed(task.state_vector()))
    first = np.array(paths[: returns[0][1]])[:, :2]
    walls = [task.model.geom(name) for name in WALL_PARTS]
    return {
        "final_return": np.mean([total for total, _ in returns]),
        "passed": np.mean(passes) > 0.5,
        "path": first.round(2),
        "walls": [[*wall.pos[:2], *wall.size[:2]] for wall in walls],
        "goal": task.goal,
    }


def final_returns(runs: list[Record]) -> list[float]:
    """Return the mean return of each finished run's final policy."""
    return summaries(runs, "final_return")


def best_setting(runs: list[Record], method: str) -> tuple[float, float]:
    """The point of the grid with the highest mean final return on the tuning seeds."""
    own = select(runs, stage="tuning", method=method)
    return max(GRID, key=lambda at: np.mean(final_returns(select(own, sigma=at[0], lr=at[1]))))


def passes(runs: list[Record]) -> str:
    """Return a cell that counts the seeds whose final policy gets past the wall."""
    passed = summaries(runs, "passed")
    return tables.counting(f"{sum(passed)} of {len(passed)}", runs)


def draw(runs: list[Record], folder: Path) -> None:
    """Draw the curves and the final paths, with tables of the outcomes and the tuning."""
    cells = {
        f"{task}, {stage} settings": group(members, "method")
        for task, stage in (("Point", "reference"), ("Point", "tuned"), ("Ant", "reference"))
        if (members := select(runs, task=task, stage=stage))
    }
    figure, axes = figures.panels(len(cells))
    rows = []
    for each, (title, groups) in zip(axes, cells.items(), strict=True):
        figures.learning_curves(each, groups, title, "iteration", "return_unperturbed", smooth=1)
        each.set_ylabel("return of the unperturbed policy")
        for method, members in groups.items():
            rows.append(
                {"runs": title, "method": method}
                | {name: members[0].labels[name] for name in ("sigma", "lr")}
                | {"seeds past the wall": passes(members)}
                | {"final return": tables.mean_score(final_returns(members), ".0f")}
            )
    figures.save(figure, folder / "curves.png")
    tables.write_markdown(rows, folder / "outcomes.md")
    tables.write_markdown(tuning_rows(select(runs, stage="tuning")), folder / "tuning.md")
    draw_paths(select(runs, task="Point"), folder / "paths.png")


def tuning_rows(runs: list[Record]) -> list[dict[str, Any]]:
    """Return each method's final return and passes, with a row for each point of the grid."""
    rows = []
    for sigma, lr in GRID:
        cells = {
            method: f"{np.mean(final_returns(own)):.0f}, {passes(own)}"
            if finished(own)
            else headcount(own)
            for method, own in group(select(runs, sigma=sigma, lr=lr), "method").items()
        }
        rows.append({"sigma": sigma, "lr": lr} | cells)
    return rows


def draw_paths(runs: list[Record], path: Path) -> None:
    """Draw where each final policy goes, as seen from above."""
    figure, axes = figures.panels(2 * len(METHODS))
    figure.set_figheight(figure.get_figheight() * 0.65)
    for each, (stage, method) in zip(axes, product(("reference", "tuned"), METHODS), strict=True):
        members = select(runs, stage=stage, method=method)
        plot_paths(each, members, f"{method}, {stage}: {passes(members)} pass")
    figures.save(figure, path)


def plot_paths(axes: Any, runs: list[Record], title: str) -> None:
    """Plot each finished run's first final episode, with the wall and the goal."""
    for index, run in enumerate(finished(runs)):
        points = np.transpose(run.summary["path"])
        axes.plot(*points, marker="o", markevery=[-1], alpha=0.8, **figures.style(index))
    for run in finished(runs)[:1]:
        axes.plot(*run.summary["goal"], "k*", markersize=12)
        for x, y, dx, dy in run.summary["walls"]:
            axes.fill_between([x - dx, x + dx], y - dy, y + dy, color="0.3")
    axes.set(title=title, aspect="equal", xlim=(-1, 32), ylim=(-7, 7), xlabel="x", ylabel="y")
