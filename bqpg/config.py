"""Every setting of a policy-gradient run. The defaults are the paper's; see presets.py."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

from bqpg import presets
from bqpg.errors import require
from bqpg.settings import RunSettings, setting

MAIN = "main choices"
ROLLOUTS = "rollouts"
POLICY = "policy"
CRITIC = "advantages and critic"
BQ = "Bayesian quadrature"
PRIOR = "the learned prior mean"
UPDATE = "update"
FANG = "Fisher-adaptive optimisers"
MACHINE = "machine"

MAX_PARAMETERS = 20_000_000
MAX_GP_SAMPLES = 1_000_000  # each is a float64 row of the GP's root
MAX_BLOCK = 1_000_000_000  # numbers in one array with a row for each sample or parameter

Optimizer = Literal["natural", "natural_adam", "natural_amsgrad", "natural_adagrad"]


@dataclass(frozen=True, init=False)
class Config(RunSettings):
    """Train a policy by Monte Carlo or Bayesian-quadrature policy gradients.

    Keywords are the command line's flags. What is not given comes from the preset.
    """

    method = "pg"

    preset: Literal["tuned", "paper"] = setting("tuned", "our best, or the paper's", MAIN)
    env_name: str = setting("Swimmer-v5", "a gymnasium id, or module:Env-v0", MAIN)
    pg_estimator: Literal["BQ", "MC"] = setting("BQ", "Bayesian quadrature or Monte Carlo", MAIN)
    pg_algorithm: Literal["VanillaPG", "NPG", "TRPO"] = setting("VanillaPG", "the update", MAIN)
    UAPG_flag: bool = setting(False, "rescale BQ's step by its uncertainty", MAIN, alias="UAPG")

    env_kwargs: dict[str, Any] = setting({}, "keywords for the task, as '{g: 9.8}'", ROLLOUTS)
    batch_size: int = setting(15_000, "samples an iteration", ROLLOUTS, ge=2, le=5_000_000)
    num_envs: int = setting(8, "environments that share a batch", ROLLOUTS, ge=1, le=4096)
    whole_episodes: bool = setting(True, "run past the batch size to episodes' ends", ROLLOUTS)
    episode_cap: int = setting(
        10_000, "time limit for a task that has none", ROLLOUTS, ge=1, le=10_000_000
    )
    clip_actions: bool = setting(False, "clip actions to the task's bounds", ROLLOUTS)
    normalise_observations: bool = setting(True, "standardise by running statistics", ROLLOUTS)
    observation_clip: float = setting(5.0, "bound on standardised observations", ROLLOUTS, gt=0)

    hidden_sizes: tuple[int, ...] = setting((64, 64), "tanh layers", POLICY, ge=1, le=8192)
    recurrent: Literal["none", "GRU", "LSTM"] = setting("none", "add a memory layer", POLICY)
    init: Literal["uniform", "orthogonal"] = setting("uniform", "initial weights", POLICY)
    log_std: float = setting(0.0, "initial log standard deviation", POLICY, ge=-10, le=10)

    gamma: float = setting(0.995, "discount", CRITIC, ge=0, le=1)
    tau: float = setting(0.97, "GAE's λ", CRITIC, ge=0, le=1)
    advantage_flag: bool = setting(False, "use GAE rather than raw returns", CRITIC)
    standardise_advantages: bool = setting(True, "give GAE zero mean and unit spread", CRITIC)
    bootstrap_timeouts: bool = setting(False, "a time-out is not a termination", CRITIC)
    critic: Literal["shared", "mlp", "linear"] = setting(
        "shared", "a head on the GP's features, its own network, or ridge regression", CRITIC
    )
    critic_tau: float | None = setting(
        None, "λ of the mlp critic's targets; by default, --tau", CRITIC, ge=0, le=1
    )
    critic_first: bool = setting(False, "fit the critic to a batch before it scores it", CRITIC)
    critic_lr: float = setting(1e-4, "the critic's Adam rate", CRITIC, ge=0)
    critic_epochs: int = setting(10, "passes of the mlp critic", CRITIC, ge=1, le=10_000)
    critic_minibatch: int = setting(256, "minibatch of the mlp critic", CRITIC, ge=1)

    svd_low_rank: int = setting(50, "rank k of the Fisher kernel and UAPG", BQ, ge=1, le=2048)
    fisher_kernel: Literal["truncated", "full", "flat"] = setting(
        "truncated", "the paper's rank-k kernel, the exact one, or its limit for many samples", BQ
    )
    fisher_scale: Literal["adam", "evidence"] = setting(
        "adam", "c₂ is --fisher_coefficient times a trained scale, or is estimated outright", BQ
    )
    fisher_coefficient: float = setting(5e-5, "weight c₂ of the Fisher kernel", BQ, gt=0)
    state_coefficient: float = setting(1.0, "weight c₁ of the state kernel", BQ, ge=0)
    likelihood_noise_level: float = setting(1e-4, "floor of the learned noise", BQ, gt=0)
    gp_lr: float = setting(1e-4, "Adam rate on the marginal likelihood", BQ, ge=0)
    gradient_units: Literal["alpha", "mc"] = setting(
        "alpha", "the paper's Uα/n, or the posterior mean, which is in MC's units", BQ
    )
    UAPG_rule: Literal["paper", "radius"] = setting(
        "paper", "turn the step towards sure directions, or shorten it when unsure", BQ
    )
    UAPG_epsilon: float = setting(3.0, "most that UAPG changes a natural step's length", BQ, ge=1)
    svd_oversampling: int = setting(2, "extra columns in the randomized SVD", BQ, ge=0, le=2048)
    svd_power_iterations: int = setting(0, "its power iterations", BQ, ge=0, le=100)
    svd_warm_start: bool = setting(False, "start it from the last batch's result", BQ)
    compare_to_mc: bool = setting(False, "log each step's cosine to MC's; costs a solve", BQ)

    prior_mean: Literal["zero", "learned"] = setting(
        "zero", "the GP's mean: zero, or a network fitted to past batches", PRIOR
    )
    prior_batches: int = setting(4, "past batches that it is fitted to", PRIOR, ge=1, le=1000)
    prior_sizes: tuple[int, ...] = setting((128, 128), "its SiLU layers", PRIOR, ge=1, le=2048)
    prior_steps: int = setting(64, "its Adam steps an iteration", PRIOR, ge=1, le=1000)
    prior_lr: float = setting(2e-3, "their rate", PRIOR, ge=0, le=1)

    lr: float = setting(
        7e-4, "step size of VanillaPG and NPG; a preset sets it by update and task", UPDATE, ge=0
    )
    weight_decay: float = setting(1e-3, "of Adam on the policy", UPDATE, ge=0)
    npg_step: Literal["adam", "normalised"] = setting(
        "adam", "NPG gives its direction to Adam, or steps so that ΔθᵀGΔθ = lr", UPDATE
    )
    damping: float = setting(0.1, "added to the Fisher matrix's diagonal", UPDATE, ge=0)
    cg_iterations: int = setting(50, "conjugate-gradient steps", UPDATE, ge=1, le=100_000)
    max_kl: float = setting(0.01, "TRPO's trust region", UPDATE, gt=0)
    log_std_rate: float = setting(
        1.0, "scales log σ's part of a TRPO or normalised NPG step", UPDATE, ge=0, le=100
    )
    backtracks: int = setting(10, "step lengths that TRPO tries", UPDATE, ge=1, le=1000)
    backtrack_ratio: float = setting(0.5, "each is this much of the last", UPDATE, gt=0, lt=1)
    accept_ratio: float = setting(0.1, "share of its predicted gain a step needs", UPDATE, ge=0)
    gain_test: bool = setting(True, "a step must improve the surrogate", UPDATE)
    kl_test: bool = setting(True, "a step's measured KL must be within --max_kl", UPDATE)
    override: bool = setting(False, "take the full step when no length passes", UPDATE)

    optimizer: Optimizer = setting("natural", "how NPG and TRPO find their direction", FANG)
    betas: tuple[float, float] = setting(
        (0.1, 0.1), "memory of the gradient and of the curvature", FANG, ge=0, lt=1
    )
    lag: Literal["linear", "search"] = setting("linear", "how the curvature's point moves", FANG)
    preconditioned: bool = setting(False, "precondition CG by squared gradients", FANG)
    cg_warm_start: bool = setting(False, "start CG from half the last solution", FANG)
    shrinkage: Literal["none", "lanczos", "cg"] = setting(
        "none", "shrink the curvature, by eigenvalues from this source", FANG
    )
    block_diagonal: bool = setting(False, "give each layer its own curvature block", FANG)

    device: str = setting("cpu", "cpu, cuda or cuda:N, for the update", MACHINE, resumable=True)
    gpu_id: int | None = setting(None, "short for --device cuda:N", MACHINE, resumable=True, ge=0)

    @classmethod
    def preset_values(cls, given: Mapping[str, Any]) -> Mapping[str, Any]:
        return presets.values(cls.defaults(), given)

    @classmethod
    def implied(cls, given: Mapping[str, Any]) -> Mapping[str, Any]:
        """Asking for a part of the paper's GP turns off what would overrule or break it."""
        kernel, values = given.get("fisher_kernel", "flat"), {}
        if kernel == "truncated":
            values["prior_mean"] = "zero"
        if kernel == "truncated" or "fisher_coefficient" in given:
            values["fisher_scale"] = "adam"
        if kernel != "flat" or given.get("gradient_units") == "alpha":
            values["UAPG_rule"] = "paper"
        return values

    @classmethod
    def layered(cls, *layers: Mapping[str, Any]) -> dict[str, Any]:
        """A layer that names the device drops any --gpu_id from the layers below."""
        cleared = ({"gpu_id": None, **layer} if "device" in layer else layer for layer in layers)
        return super().layered(*cleared)

    def check(self) -> None:
        super().check()
        bayesian = self.pg_estimator == "BQ"
        require(
            bayesian or not self.UAPG_flag,
            "--UAPG needs --pg_estimator BQ: a Monte Carlo gradient has no covariance.",
        )
        require(
            not bayesian or self.svd_low_rank <= self.batch_size,
            f"--svd_low_rank must be at most --batch_size, {self.batch_size}; "
            f"got {self.svd_low_rank}.",
        )
        require(
            not bayesian or self.batch_size <= MAX_GP_SAMPLES,
            f"with --pg_estimator BQ, --batch_size must be at most {MAX_GP_SAMPLES:,}.",
        )
        require(
            self.num_envs <= self.batch_size,
            f"--num_envs must be at most --batch_size, {self.batch_size}; got {self.num_envs}.",
        )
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
            "--UAPG_rule radius sets the gradient against its spread: use --gradient_units mc.",
        )
        require(
            self.gain_test or self.kl_test,
            "TRPO's line search needs at least one of --gain_test and --kl_test.",
        )
        self._check_optimizer()
        self.check_size(observation_size=1, output_size=1)

    @property
    def learns_prior(self) -> bool:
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
            self.pg_algorithm != "VanillaPG",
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
        sizes = (observation_size, *self.hidden_sizes, output_size)
        parameters = sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(sizes))
        gates = {"none": 0, "GRU": 3, "LSTM": 4}[self.recurrent]
        if gates:
            require(self.hidden_sizes, "--recurrent needs --hidden_sizes: the first is its width.")
            parameters += ((gates - 1) * (sizes[0] + 1) + gates * (sizes[1] + 1)) * sizes[1]
        activations = sum(sizes) + 8 * gates * sizes[1]  # about what a cell's graph keeps
        require(
            parameters <= MAX_PARAMETERS,
            f"--hidden_sizes {list(self.hidden_sizes)} makes a policy of at least {parameters:,} "
            f"parameters; the limit is {MAX_PARAMETERS:,}.",
        )
        rank = self.svd_low_rank + self.svd_oversampling if self.pg_estimator == "BQ" else 0
        products = {
            "--batch_size times the policy's layer sizes": self.batch_size * activations,
            "--batch_size times --svd_low_rank": self.batch_size * rank,
            "--svd_low_rank times the policy's parameters": rank * parameters,
        }
        if self.learns_prior:
            name = "with --prior_mean learned, --prior_batches times --batch_size times layer sizes"
            products[name] = self.prior_batches * self.batch_size * activations
            name = "with --prior_mean learned, --batch_size times the sum of --prior_sizes"
            products[name] = self.batch_size * sum(self.prior_sizes)
        for name, product in products.items():
            require(product <= MAX_BLOCK, f"{name} is {product:,}; the limit is {MAX_BLOCK:,}.")
