"""Multi-agent TRPO by consensus, against central and independent TRPO."""

from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from bqpg.analysis import curves, figures, statistics, tables
from bqpg.analysis.data import Record, finished, group, select, summaries
from bqpg.multiagent import MultiAgentConfig
from bqpg.studies import Size, reported_seeds
from bqpg.sweeps.trials import Trial

KEEP = (
    *("iteration", "env_steps", "return_mean"),
    *("consensus_residual", "consensus_disagreement", "peer_model_error"),
)
ARMS: dict[str, dict[str, Any]] = {
    "consensus": {"mode": "consensus"},
    "consensus + imitation": {"mode": "consensus", "imitation": True},
    "central": {"mode": "central"},
    "independent": {"mode": "independent"},
}
SECOND_TASK = {"env_name": "mpe/simple_spread_v4", "env_kwargs": {}}
LAPTOP = {
    "env_kwargs": {"max_cycles": 25},
    "iterations": 150,
    "hidden_sizes": (64,),
    "normalise_observations": True,
    "admm_iterations": 6,
    "rho": 0.25,
    "max_kl": 0.04,
    "cg_iterations": 15,
    "fisher_stride": 7,
    "gamma": 0.95,
    "tau": 0.97,
    "critic_lr": 3e-3,
    "critic_epochs": 1,
    "critic_minibatch": 250,
}
SHORT = {"iterations": 20, "batch_size": 2000, "fisher_stride": 2, "critic_epochs": 10, "tau": 0.8}
SMOKE = {"iterations": 2, "batch_size": 50, "num_envs": 2}
SETTINGS: dict[Size, dict[str, dict[str, Any]]] = {
    "smoke": {"navigation": LAPTOP | SMOKE, "spread": LAPTOP | SECOND_TASK | SMOKE},
    "laptop": {"navigation": LAPTOP, "spread": LAPTOP | SECOND_TASK | SHORT},
    "paper": {"navigation": {}, "spread": SECOND_TASK},
}
SEEDS = {"smoke": 1, "laptop": 3, "paper": 5}
SECONDS = {"smoke": 1, "laptop": 70, "paper": 5000}
SMOOTH = 5  # batches in a trailing mean
TRACE = 30  # ADMM iterations that are followed on each final policy


def trials(size: Size) -> list[Trial]:
    """Run every arm on navigation, and one on the unmodified simple_spread."""
    cells = [*(("navigation", arm) for arm in ARMS), ("spread", "consensus + imitation")]
    return [
        Trial.training(
            {"task": task, "arm": arm, "seed": seed},
            MultiAgentConfig(seed=seed, eval_episodes=0, **SETTINGS[size][task], **ARMS[arm]),
            SECONDS[size],
            after=follow_one_batch if task == "navigation" and "consensus" in arm else None,
        )
        for seed in reported_seeds(SEEDS[size])
        for task, arm in cells
    ]


def follow_one_batch(folder: Path) -> dict[str, Any]:
    """Return the disagreement after each ADMM iteration, on one more batch of the final policy."""
    from bqpg.multiagent import admm
    from bqpg.multiagent.learner import TeamLearner
    from bqpg.runs.folder import RunFolder

    run = RunFolder.open(folder)
    saved, settings, trace = run.load(), run.settings(), []
    assert isinstance(settings, MultiAgentConfig)
    with closing(TeamLearner(settings.updated(admm_iterations=TRACE))) as learner:
        learner.load_state_dict(saved["learner"])
        iteration = saved["iteration"] + 1
        *_, agents = learner.prepare(learner.collect(iteration)[0], iteration)
        for edge in learner.schedule(iteration):
            admm.exchange(agents, edge)
            trace.append(admm.disagreement(agents, learner.edges))
    return {"disagreement_trace": trace}


def draw(runs: list[Record], folder: Path) -> None:
    """Draw the returns and the residuals, with a table of the final returns."""
    arms, second = (group(select(runs, task=task), "arm") for task in ("navigation", "spread"))
    figure, (left, right) = figures.panels(2)
    figures.learning_curves(left, arms, "Cooperative navigation, 3 agents", smooth=SMOOTH)
    second = {arm: second.get(arm, []) for arm in ARMS}  # so that an arm keeps its colour
    figures.learning_curves(right, second, "mpe/simple_spread_v4, unmodified", smooth=SMOOTH)
    figures.save(figure, folder / "curves.png")
    draw_residuals({arm: arms[arm] for arm in arms if "consensus" in arm}, folder / "residuals.png")
    rows = [
        {"task": task, "arm": arm, "first batch": first_return(members)}
        | {f"last {SMOOTH} batches": tables.final_score(members, smooth=SMOOTH, form=".2f")}
        | {"gap closed": gap_closed(arms, arm) if groups is arms and "consensus" in arm else None}
        for task, groups in (("navigation", arms), ("spread", second))
        for arm, members in groups.items()
        if members
    ]
    tables.write_markdown(rows, folder / "final_returns.md")


def first_return(runs: list[Record]) -> str:
    """Return a cell with the return of the untrained team."""
    return tables.mean_score([run["return_mean"][0] for run in finished(runs)], ".2f")


def gap_closed(
    arms: dict[str, list[Record]],
    arm: str,
    central: str = "central",
    independent: str = "independent",
) -> str | None:
    """Return (arm − independent)/(central − independent), of the mean final returns."""

    def share(own: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return (own.mean(-1) - low.mean(-1)) / (high.mean(-1) - low.mean(-1))

    finals = [
        curves.finals(arms.get(name, []), smooth=SMOOTH) for name in (arm, independent, central)
    ]
    return statistics.bootstrap(finals, share).text(".0%") if all(map(len, finals)) else None


def draw_residuals(arms: dict[str, list[Record]], path: Path) -> None:
    """Draw how far the agents are from agreeing, over training and within one batch."""
    titles = {
        "consensus_residual": "Squared residual after the last exchange",
        "consensus_disagreement": "Disagreement, relative to the steps' size",
        "peer_model_error": "Error of the agents' models of their peers",
    }
    figure, (*during, within) = figures.panels(len(titles) + 1, columns=2)
    for axes, (name, title) in zip(during, titles.items(), strict=True):
        figures.learning_curves(axes, arms, title, y=name, smooth=SMOOTH)
        axes.set(**{"yscale": "log"} if name == "consensus_residual" else {"ylim": (0, None)})
    for index, members in enumerate(arms.values()):
        if traces := summaries(members, "disagreement_trace"):
            turns = np.arange(1, len(traces[0]) + 1)
            figures.band(within, turns, statistics.mean(traces), **figures.style(index))
    within.set(title="Within one batch of the final policy", xlabel="ADMM iteration")
    within.set(ylabel="consensus_disagreement", ylim=(0, None))
    figures.save(figure, path)
