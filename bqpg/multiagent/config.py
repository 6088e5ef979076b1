"""Every setting of a multi-agent run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from bqpg.errors import require
from bqpg.multiagent.graph import listed_edges
from bqpg.settings import RunSettings, setting
from bqpg.settings.readers import Reader
from bqpg.settings.sizes import check_batch, check_policy
from bqpg.settings.task_ids import find_task

MAIN = Reader("main choices")
BY_NAME = MAIN.unless("own env", "your own env function makes the task")
CONSENSUS = Reader("consensus").only_if(
    lambda c: c.mode == "consensus", "only with --mode consensus do the agents talk"
)
ROLLOUTS = Reader("rollouts and policy")
GAUSSIAN = ROLLOUTS.unless("discrete actions", "the task's actions are discrete")
UPDATE = Reader("update")
CRITIC = Reader("advantages and critic")
BQ = Reader("Bayesian quadrature").only_if(
    lambda c: c.pg_estimator == "BQ", "Monte Carlo has no GP; see --pg_estimator"
)

NAVIGATION = "bqpg/navigation_v0"
PAPER_NAVIGATION = "bqpg/paper_navigation_v0"
NAVIGATIONS = {"tuned": NAVIGATION, "paper": PAPER_NAVIGATION}  # each preset's default task
NAVIGATION_VALUES = {"max_kl": 0.003, "num_envs": 100}

# What the code of Li and He does (hepengli/matrpo). Two of its habits are left out, since they
# change no step here: it starts the multipliers at 1, which cancels round a ring, and its entropy
# bonus has no gradient, but also has no weight.
PAPER = {"activation": "selu", "critic": "paper", "ignore_resets": True, "full_steps": True}
TUNED = {"level_critic": True}

Mode = Literal["consensus", "central", "independent"]
View = Literal["own", "all", "first"]


@dataclass(frozen=True, init=False)
class MultiAgentConfig(RunSettings):
    """Train a team on a PettingZoo task, for 500 iterations by default.

    Keywords are the command line's flags. They are fixed before your own `env` is known, so give
    `env_name` any name of your own if you do not want navigation's `max_kl` and `num_envs`.

    `graph` numbers the agents in the task's order, and must be connected. `admm_iterations` must be
    at least its number of edges. All observations together may hold 16,384 numbers, and all actions
    4,096 logits or means.
    """

    method = "multiagent"

    preset: Literal["tuned", "paper"] = setting(
        "tuned", "our form, or the authors' task and behaviour", MAIN
    )
    env_name: str = setting(NAVIGATION, "a PettingZoo id, or module:id for your own", MAIN)
    env_kwargs: dict[str, Any] = setting({}, "keywords for the task, as '{N: 8}'", BY_NAME)
    mode: Mode = setting("consensus", "how the agents learn together", MAIN)
    view: View = setting("own", "whose observations a learner has; first is agent 0's", MAIN)
    pg_estimator: Literal["MC", "BQ"] = setting("MC", "Monte Carlo or Bayesian quadrature", MAIN)

    graph: str = setting("ring", "who talks: ring, complete, or edges as '0-1 1-2'", CONSENSUS)
    edge_order: Literal["round_robin", "random"] = setting(
        "round_robin", "which edge each ADMM iteration uses", CONSENSUS
    )
    admm_iterations: int = setting(100, "exchanges a batch", CONSENSUS, ge=1, le=100_000)
    rho: float = setting(1.0, "weight of the penalty on disagreement", CONSENSUS, gt=0, le=1e6)
    full_steps: bool = setting(False, "always try the step to the trust region's edge", CONSENSUS)
    imitation: bool = setting(False, "also fit each agent's model to its peers' actions", CONSENSUS)

    batch_size: int = setting(10_000, "least steps an iteration", ROLLOUTS, ge=2, le=5_000_000)
    num_envs: int = setting(10, "environments; 100 on navigation", ROLLOUTS, ge=1, le=4096)
    episode_cap: int = setting(10_000, "longest episode", ROLLOUTS, ge=1, le=10_000_000)
    normalise_observations: bool = setting(False, "standardise by running statistics", ROLLOUTS)
    hidden_sizes: tuple[int, ...] = setting((128, 128), "layer widths", ROLLOUTS, ge=1, le=8192)
    activation: Literal["tanh", "selu"] = setting("tanh", "between them", ROLLOUTS)
    log_std: float = setting(0.0, "initial log standard deviation", GAUSSIAN, ge=-10, le=10)

    max_kl: float = setting(0.001, "each trust region; 0.003 on navigation", UPDATE, gt=0)
    damping: float = setting(0.01, "added to the Fisher matrix's diagonal", UPDATE, ge=0)
    cg_iterations: int = setting(10, "conjugate-gradient steps", UPDATE, ge=1, le=100_000)
    fisher_stride: int = setting(5, "the Fisher matrix uses every Nth sample", UPDATE, ge=1)
    entropy_weight: float = setting(0.0, "reward for the policy's entropy", UPDATE, ge=0)

    gamma: float = setting(0.995, "discount", CRITIC, ge=0, le=1)
    tau: float = setting(0.95, "GAE's λ", CRITIC, ge=0, le=1)
    ignore_resets: bool = setting(False, "let advantages run on into the next episode", CRITIC)
    level_critic: bool = setting(
        False, "shift V to a mean TD error of 0, if any reward varies; on under tuned", CRITIC
    )
    critic: Literal["scaled", "paper"] = setting(
        "scaled", "64 64 tanh on scaled returns, or the policy's layers on raw ones", CRITIC
    )
    critic_lr: float = setting(3e-4, "the critics' Adam rate", CRITIC, ge=0)
    critic_epochs: int = setting(3, "their passes over a batch", CRITIC, ge=1, le=10_000)
    critic_minibatch: int = setting(64, "their minibatch", CRITIC, ge=1)
    value_clip: float | None = setting(None, "clip the value loss at this change", CRITIC, gt=0)

    svd_low_rank: int = setting(16, "rank k of the Fisher kernel", BQ, ge=1, le=2048)
    fisher_coefficient: float = setting(5e-5, "weight c₂ of the Fisher kernel", BQ, gt=0)
    state_coefficient: float = setting(0.01, "weight c₁ of the state kernel", BQ, ge=0)
    gp_lr: float = setting(3e-3, "Adam rate on the marginal likelihood", BQ, ge=0)

    @classmethod
    def preset_values(cls, given: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return the preset's values, with the navigation tasks' own on top."""
        preset = given.get("preset", "tuned")
        values = {"env_name": NAVIGATIONS[preset], "iterations": 500}
        if preset == "paper":
            values |= PAPER | ({"view": "first"} if given.get("mode") == "central" else {})
        else:
            values |= TUNED
        if not find_task(given.get("env_name", NAVIGATION), NAVIGATIONS.values()):
            return values
        most = given.get("batch_size", cls.defaults()["batch_size"]) // 100
        fewer = {"num_envs": max(1, most)} if most < NAVIGATION_VALUES["num_envs"] else {}
        return values | NAVIGATION_VALUES | fewer

    def check(self) -> None:
        """Refuse a graph that cannot be read, and whatever a lone agent would refuse."""
        super().check()
        listed_edges(self.graph)
        require(
            self.fisher_stride <= self.batch_size,
            f"--fisher_stride must be at most --batch_size, {self.batch_size}; "
            f"got {self.fisher_stride}.",
        )
        require(
            self.value_clip is None or self.critic == "scaled",
            "--value_clip needs --critic scaled.",
        )
        check_batch(self)
        check_policy(self, inputs=1, outputs=1)  # and again once the task is known
