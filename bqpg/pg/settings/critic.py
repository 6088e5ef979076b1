"""The settings of the advantages and the critic."""

from dataclasses import dataclass
from typing import Literal

from bqpg.settings import Settings, setting
from bqpg.settings.readers import Reader

NETWORKS = ("mlp", "replay")  # the critics with a network of their own

TARGETS = Reader("advantages and critic")
LAMBDA = TARGETS.only_if(
    lambda c: c.advantage_flag or c.learns_prior or (c.critic in NETWORKS and c.critic_tau is None),
    "--advantage_flag is off, so nothing uses GAE",
    or_own=("critic", "prior", "estimator"),
)
GAE = TARGETS.only_if(lambda c: c.advantage_flag, "--advantage_flag is off")
SCORING = TARGETS.only_if(
    lambda c: (
        c.advantage_flag
        or c.bootstrap_timeouts
        or not c.whole_episodes
        or c.learns_prior
        or (c.pg_estimator, c.critic) == ("BQ", "shared")
    ),
    "--advantage_flag is off, so nothing reads the critic",
    or_own=("estimator", "prior"),
)
CRITIC = TARGETS.unless("own critic", "your own critic takes its place")
TRAINED = CRITIC.only_if(lambda c: c.critic != "linear", "--critic linear is solved, not trained")
MLP = CRITIC.only_if(lambda c: c.critic in NETWORKS, "only --critic mlp and replay have it")
LEVELLED = CRITIC.only_if(
    lambda c: c.critic == "mlp", "it is for --critic mlp, and replay is always levelled"
)
REPLAY = CRITIC.only_if(lambda c: c.critic == "replay", "only --critic replay has it").only_if(
    lambda c: c.critic_epochs > 1, "the one pass of --critic_epochs goes to the newest batch"
)
LAMBDA_RETURNS = TARGETS.only_if(
    lambda c: c.critic in NETWORKS,
    "only --critic mlp and replay learn from λ-returns",
    or_own=("critic",),
)


@dataclass(frozen=True, init=False)
class CriticSettings(Settings):
    """Read by `bqpg.pg.parts.critic`, and by the learner as it works out the targets."""

    gamma: float = setting(0.995, "discount", TARGETS, ge=0, le=1)
    tau: float = setting(0.97, "GAE's λ", LAMBDA, ge=0, le=1)
    advantage_flag: bool = setting(False, "use GAE rather than raw returns", TARGETS)
    standardise_advantages: bool = setting(True, "give GAE zero mean and unit variance", GAE)
    bootstrap_timeouts: bool = setting(False, "a time-out is not a termination", TARGETS)
    critic: Literal["shared", "mlp", "replay", "linear"] = setting(
        "shared",
        "a head on the GP's features, a network, one that replays batches, or ridge regression",
        CRITIC,
    )
    critic_tau: float | None = setting(
        None, "λ of the critic's targets; by default, --tau", LAMBDA_RETURNS, ge=0, le=1
    )
    critic_first: bool = setting(False, "fit the critic to a batch before it scores it", SCORING)
    level_critic: bool = setting(False, "shift V to halve the mean TD error before a fit", LEVELLED)
    critic_lr: float = setting(1e-4, "the critic's Adam rate", TRAINED, ge=0)
    critic_epochs: int = setting(10, "the critic's passes over a batch", MLP, ge=1, le=10_000)
    critic_minibatch: int = setting(256, "its minibatch", MLP, ge=1)
    critic_history: int = setting(
        65_536, "most earlier samples that it replays, in whole batches", REPLAY, ge=0, le=1_000_000
    )
