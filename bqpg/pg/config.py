"""Every setting of a policy-gradient run. The defaults are the paper's; see presets.py."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from bqpg.errors import require
from bqpg.pg import presets
from bqpg.pg.settings.critic import CriticSettings
from bqpg.pg.settings.estimator import EstimatorSettings
from bqpg.pg.settings.policy import PolicySettings
from bqpg.pg.settings.task import TaskSettings
from bqpg.pg.settings.update import NATURAL_UPDATES, UpdateSettings
from bqpg.settings import RunSettings, setting
from bqpg.settings.readers import Reader
from bqpg.settings.sizes import check_batch, check_block, check_policy, history_samples

MAIN = "main choices"
MACHINE = Reader("machine")
DEVICE = MACHINE.only_if(lambda c: c.gpu_id is None, "--gpu_id takes its place")


@dataclass(frozen=True, init=False)
class Config(
    UpdateSettings, EstimatorSettings, CriticSettings, PolicySettings, TaskSettings, RunSettings
):
    """Train a policy by Monte Carlo or Bayesian-quadrature policy gradients.

    Keywords are the command line's flags. What is not given comes from the preset.
    """

    method = "pg"

    preset: Literal["tuned", "paper"] = setting("tuned", "our best, or the paper's", MAIN)
    env_name: str = setting("Swimmer-v5", "a gymnasium id, or module:Env-v0", MAIN)
    pg_estimator: Literal["BQ", "MC"] = setting("BQ", "Bayesian quadrature or Monte Carlo", MAIN)
    pg_algorithm: Literal["VanillaPG", "NPG", "TRPO", "PPO"] = setting(
        "VanillaPG", "the update", MAIN
    )
    UAPG_flag: bool = setting(False, "rescale BQ's step by its uncertainty", MAIN, alias="UAPG")

    device: str = setting("cpu", "cpu, cuda or cuda:N, for the update", DEVICE, resumable=True)
    gpu_id: int | None = setting(None, "short for --device cuda:N", MACHINE, resumable=True, ge=0)

    @classmethod
    def preset_values(cls, given: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return the chosen preset's values for the chosen task, estimator and update."""
        return presets.values(cls.defaults(), given)

    @classmethod
    def implied(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """Asking for a part of the paper's GP turns off what would overrule or break it."""
        kernel, values = given.get("fisher_kernel", "flat"), super().implied(given)
        if kernel == "truncated":
            values["prior_mean"] = "zero"
        if kernel == "truncated" or "fisher_coefficient" in given:
            values["fisher_scale"] = "adam"
        if kernel != "flat" or given.get("gradient_units") == "alpha":
            values["UAPG_rule"] = "paper"
        if (given.get("preset"), given.get("prior_mean")) == ("paper", "learned"):
            values["fisher_kernel"] = "flat"
        if "device" in given:
            values["gpu_id"] = None
        return values

    def settled(self) -> Self:
        """A schedule's horizon is the length that the run starts with, unless it is given."""
        settled = super().settled()
        if self.anneal == "none" or self.anneal_horizon or self.anneal_steps:
            return settled
        return settled.amended(anneal_horizon=self.iterations, anneal_steps=self.total_steps)

    def check(self) -> None:
        """Refuse combinations that involve more than one part."""
        super().check()
        bayesian = self.pg_estimator == "BQ"
        require(
            bayesian or not self.UAPG_flag,
            "--UAPG needs --pg_estimator BQ: a Monte Carlo gradient has no covariance.",
        )
        check_batch(self)
        require(
            not bayesian or self.fisher_kernel != "full" or self.damping > 0,
            "--fisher_kernel full inverts the Fisher matrix, so --damping must be above 0.",
        )
        require(
            not (bayesian and self.fisher_kernel == "truncated")
            or (self.prior_mean, self.fisher_scale) == ("zero", "adam"),
            "--prior_mean learned and --fisher_scale evidence need --fisher_kernel flat or full: "
            "the truncated one can weight the residual by far more than 1.",
        )
        require(
            not (self.UAPG_flag and self.UAPG_rule == "radius" and self.gradient_units == "alpha"),
            "--UAPG_rule radius compares the gradient with its standard deviation: "
            "use --gradient_units mc.",
        )
        require(
            self.gain_test or self.kl_test,
            "TRPO's line search needs at least one of --gain_test and --kl_test.",
        )
        self._check_optimizer()
        self.check_size(observation_size=1, output_size=1)

    @property
    def learns_prior(self) -> bool:
        """Whether the estimator is BQ with a learned prior."""
        return self.pg_estimator == "BQ" and self.prior_mean == "learned"

    @property
    def is_fisher_adaptive(self) -> bool:
        """Whether the direction needs more than one plain CG solve."""
        extras = (self.preconditioned, self.cg_warm_start, self.block_diagonal)
        return self.optimizer != "natural" or self.shrinkage != "none" or any(extras)

    def _check_optimizer(self) -> None:
        if not self.is_fisher_adaptive:
            return
        require(
            self.pg_algorithm in NATURAL_UPDATES,
            "--optimizer and its options need --pg_algorithm NPG or TRPO.",
        )
        require(
            not self.block_diagonal
            or (self.optimizer in ("natural", "natural_adam") and self.lag == "linear"),
            "--block_diagonal needs --optimizer natural or natural_adam, and --lag linear.",
        )
        require(
            not (self.preconditioned and self.shrinkage == "cg"),
            "--shrinkage cg reads CG's own spectrum, so it needs --preconditioned=False.",
        )

    def check_size(self, observation_size: int, output_size: int) -> None:
        """Refuse what would exhaust memory. This is checked again once the task is known."""
        gates = {"none": 0, "GRU": 3, "LSTM": 4}[self.recurrent]
        if gates:
            require(self.hidden_sizes, "--recurrent needs --hidden_sizes: the first is its width.")
        activations = check_policy(
            self, observation_size, output_size, self.svd_oversampling, gates
        )
        if self.learns_prior:
            name = "with --prior_mean learned, --prior_batches times --batch_size times layer sizes"
            batches = self.prior_batches
            if held := history_samples(self.prior_history, observation_size):
                batches = min(batches, max(4, held // self.batch_size))
            check_block(name, batches * self.batch_size * activations)
            name = "with --prior_mean learned, --batch_size times the sum of --prior_sizes"
            check_block(name, self.batch_size * sum(self.prior_sizes))
