"""Consensus TRPO with the authors' own task, sizes and behaviour: one batch, and then learning.

Each arm that learns is a mode of `bqpg multiagent --preset paper`, with the change that it names.
"""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from bqpg.analysis import figures, tables
from bqpg.analysis.data import Record, finished, group, has_begun, select
from bqpg.core.batch import Batch
from bqpg.multiagent import MultiAgentConfig, admm
from bqpg.multiagent.config import PAPER_NAVIGATION
from bqpg.multiagent.learner import TeamLearner
from bqpg.studies import Size, reported_seeds
from bqpg.studies.multiagent import SMOOTH, gap_closed
from bqpg.sweeps.trials import Trial, alone

KEEP = (
    *("iteration", "env_steps", "return_mean", "consensus_disagreement", "peer_model_error"),
    *("cosine", "gain_share", "kl_share"),
)
WEAK_PENALTY = {"rho": 0.3, "admm_iterations": 300}  # which needs longer to converge
# The arms that take one step. In "one network", the agents also begin with the same weights.
STEPS: dict[str, dict[str, Any]] = {
    "one network": {"view": "all"},
    "one network + short steps": {"view": "all", "full_steps": False},
    "one network + weak penalty": {"view": "all"} | WEAK_PENALTY,
    "shared": {"view": "all"},
    "shared + weak penalty": {"view": "all"} | WEAK_PENALTY,
    "private": {},
    "private + short steps": {"full_steps": False},
    "independent": {"mode": "independent"},
}
COLUMNS = {
    "cosine with central": "cosine",
    "share of its gain": "gain_share",
    "share of its KL": "kl_share",
    "disagreement": "consensus_disagreement",
}
SECONDS_A_BATCH = {"consensus": 19, "central": 1, "independent": 3}
ALL_SEEING = "central + every observation"  # the authors' central learner has agent 0's
TAKEN_BACK: dict[str, dict[str, Any]] = {  # each undoes one of the preset's flags
    "short steps": {"full_steps": False},
    "resets": {"ignore_resets": False},
    "tanh": {"activation": "tanh"},
    "our critic": {"critic": "scaled"},
}
DEFAULT = {"preset": "tuned", "env_name": PAPER_NAVIGATION}
OUR_FORM = DEFAULT | {"level_critic": False}  # all four flags taken back, and nothing added
LEARNERS: dict[str, dict[str, Any]] = {
    **{mode: {"mode": mode} for mode in SECONDS_A_BATCH},
    ALL_SEEING: {"mode": "central", "view": "all"},
    "consensus + our form": {"mode": "consensus"} | OUR_FORM,
    "central + our form": {"mode": "central"} | OUR_FORM,
    **{f"{mode} + default": {"mode": mode} | DEFAULT for mode in SECONDS_A_BATCH},
    **{f"consensus + {name}": {"mode": "consensus"} | flag for name, flag in TAKEN_BACK.items()},
}
CONTROLS: dict[str, dict[str, Any]] = {
    "independent + team reward": {},
    "independent + team reward + team KL": {"max_kl": 0.001},  # three agents share the limit
}
PANELS = {
    "The authors' form": [*SECONDS_A_BATCH, ALL_SEEING],
    "Sharing the reward": ["consensus", *CONTROLS],
    "One flag taken back": ["consensus", *(f"consensus + {name}" for name in TAKEN_BACK)],
    "Our form, and with levelling": [arm for arm in LEARNERS if arm.endswith(("form", "default"))],
}
SMOKE = {"batch_size": 200, "admm_iterations": 3, "hidden_sizes": [8]}
BATCHES_AND_SEEDS = {"smoke": (2, 1), "laptop": (250, 3), "paper": (500, 5)}


def trials(size: Size) -> list[Trial]:
    """Compare one step with central TRPO's, and then let each mode learn."""
    batches, count = BATCHES_AND_SEEDS[size]
    sizes = SMOKE if size == "smoke" else {}
    steps = [
        Trial.computing(
            {"stage": "step", "arm": arm, "seed": seed},
            compare_with_central,
            SECONDS_A_BATCH[settings.get("mode", "consensus")],
            one_network=arm.startswith("one network"),
            seed=seed,
            **settings | sizes,
        )
        for seed in reported_seeds(count)
        for arm, settings in STEPS.items()
    ]
    common = {"preset": "paper", "iterations": batches, "eval_episodes": 0} | sizes
    modes = [
        Trial.training(
            {"stage": "learning", "arm": arm, "seed": seed},
            MultiAgentConfig(seed=seed, **common | settings),
            batches * SECONDS_A_BATCH[settings["mode"]],
        )
        for seed in reported_seeds(count)
        for arm, settings in LEARNERS.items()
    ]
    controls = [
        Trial.computing(
            {"stage": "learning", "arm": arm, "seed": seed},
            learn_from_team_reward,
            batches * SECONDS_A_BATCH["independent"],
            seed=seed,
            **common | settings,
        )
        for seed in reported_seeds(count)
        for arm, settings in CONTROLS.items()
    ]
    return steps + modes + controls


class SharingTeam(TeamLearner):
    """A team whose agents each get the mean of their rewards, which leaves the sum as it was."""

    def collect(self, iteration: int) -> tuple[Batch, list[float]]:
        batch, returns = super().collect(iteration)
        shared = batch.rewards.mean(1, keepdim=True).expand_as(batch.rewards)
        return replace(batch, rewards=shared), returns


def learn_from_team_reward(folder: Path, iterations: int, **settings: Any) -> list[dict[str, Any]]:
    """Train independent learners that lack consensus's messages, but not the others' rewards."""
    rows, steps = [], 0
    with closing(SharingTeam(alone(MultiAgentConfig(mode="independent", **settings)))) as team:
        for iteration in range(1, iterations + 1):
            report = team.iterate(iteration)
            steps += report.steps
            mean = fmean(report.returns)
            rows.append({"iteration": iteration, "env_steps": steps, "return_mean": mean})
    return rows


def compare_with_central(folder: Path, one_network: bool, **settings: Any) -> list[dict[str, Any]]:
    """Compare the change that a new team plays after one batch with central TRPO's change.

    The central learner sees every observation. Our own critic is used, since it starts at zero, so
    that the central advantages are exactly the sum of the agents'.
    """
    config = alone(MultiAgentConfig(preset="paper", critic="scaled", **settings))
    with closing(TeamLearner(config.updated(mode="central", view="all"))) as central:
        batch, _ = central.collect(1)
        _, (targets,), _ = central.prepare(batch, 1)
        wanted, _ = played_ratios(central, batch)
    with closing(TeamLearner(config)) as team:
        for member in team.members if one_network else []:
            member.policy.assign(central.members[0].policy.flat())
        found, disagreement = played_ratios(team, batch)
    found_gain, wanted_gain = (targets.y @ each.sum(1).expm1() for each in (found, wanted))
    return [
        {
            "cosine": float(torch.cosine_similarity(found.flatten(), wanted.flatten(), 0)),
            "gain_share": float(found_gain / wanted_gain),
            "kl_share": float(found.square().sum() / wanted.square().sum()),
            "consensus_disagreement": disagreement,
        }
    ]


def played_ratios(learner: TeamLearner, batch: Batch) -> tuple[Tensor, float | None]:
    """Return ℓ, (samples, agents), with each column from the learner that plays that action."""
    *_, agents = learner.prepare(batch, 1)
    if not learner.edges:
        return torch.cat([agent.propose().log_ratios for agent in agents], dim=1), None
    for edge in learner.schedule(1):
        admm.exchange(agents, edge)
    own = [agent.proposal.log_ratios[:, index] for index, agent in enumerate(agents)]
    return torch.stack(own, dim=1), admm.disagreement(agents, learner.edges)


def final_row(arms: dict[str, list[Record]], arm: str) -> dict[str, str | None]:
    """Return an arm's final return, and how far that is from independent to each central arm.

    The default is set against those that have its critic.
    """
    score = tables.final_score(arms[arm], smooth=SMOOTH, form=".1f")
    form = " + default" if arm.endswith("default") else ""
    bottom, tops = f"independent{form}", [f"central{form}"] if form else ["central", ALL_SEEING]
    gaps = {
        f"gap closed, to {top}": gap_closed(arms, arm, top, bottom)
        for top in tops
        if arm != bottom and not arm.startswith("central")
    }
    return {"arm": arm, "final return": score, **gaps}


def draw(runs: list[Record], folder: Path) -> None:
    """Tabulate the single steps and the final returns, and draw any learning curves."""
    rows = []
    for arm, members in group(select(runs, stage="step"), "arm").items():
        done = finished(members)
        cells = {
            title: ", ".join(f"{run[name][0]:.3f}" for run in done if run.has(name))
            for title, name in COLUMNS.items()
        }
        seeds = ", ".join(str(run.labels["seed"]) for run in done)
        rows.append({"arm": arm, "seeds": tables.counting(seeds, members)} | cells)
    tables.write_markdown(rows, folder / "one_batch.md")

    arms = group(learning := select(runs, stage="learning"), "arm")
    tables.write_markdown([final_row(arms, arm) for arm in arms], folder / "final_returns.md")
    if finished(learning):
        figure, panels = figures.panels(len(PANELS), columns=2)
        for axes, (title, names) in zip(panels, PANELS.items(), strict=True):
            begun = {arm: arms[arm] for arm in names if has_begun(arms.get(arm, []))}
            figures.learning_curves(axes, begun, title, smooth=SMOOTH, legend_below=True)
        figures.save(figure, folder / "curves.png")
