"""Building a run's parts from its Config. This is where settings meet the maths."""

import math
from collections.abc import Callable
from contextlib import closing
from typing import Any

import gymnasium
import torch
from torch import Tensor, nn

from bqpg.batch import Batch
from bqpg.config import Config
from bqpg.critics.critic import Critic, targets_for
from bqpg.critics.linear import LinearCritic
from bqpg.critics.mlp import MLPCritic
from bqpg.critics.shared import SharedCritic
from bqpg.envs import locomotion
from bqpg.envs.collector import Plan
from bqpg.envs.engine import Engine
from bqpg.envs.making import make_env, quiet_mujoco, with_episode_cap
from bqpg.envs.normaliser import Normaliser
from bqpg.envs.rollouts import Rollouts
from bqpg.envs.spaces import Spaces
from bqpg.envs.workers import shares
from bqpg.errors import BadInput, require
from bqpg.estimators.estimate import Estimator
from bqpg.estimators.evidence import Evidence
from bqpg.estimators.gp import FEATURE_SIZES, ActionValueGP
from bqpg.estimators.history import History
from bqpg.estimators.mean import LearnedMean
from bqpg.estimators.monte_carlo import MonteCarlo
from bqpg.estimators.prior import PriorLearner
from bqpg.estimators.quadrature import BayesianQuadrature
from bqpg.estimators.spectrum import Spectrum
from bqpg.networks import MLP
from bqpg.policies.policy import Policy
from bqpg.policies.recurrent import Recurrent
from bqpg.updates.direction import NaturalSolver, Solver
from bqpg.updates.line_search import LineSearch
from bqpg.updates.steps import AdamStep, NormalisedStep, StepRule, TrustRegionStep
from bqpg.updates.uapg import UncertainRadius, UncertaintyAware

EnvFactory = Callable[..., gymnasium.Env]
NetworkFactory = Callable[[int, int], nn.Module]

CRITIC_SIZES = (64, 64)


def device_for(config: Config) -> torch.device:
    name = config.device.lower() if config.gpu_id is None else f"cuda:{config.gpu_id}"
    flag = f"--device {config.device}" if config.gpu_id is None else f"--gpu_id {config.gpu_id}"
    kind, _, index = name.partition(":")
    require(
        name in ("cpu", "cuda") or (kind == "cuda" and index.isdecimal()),
        f"--device must be cpu, cuda or cuda:N; got {config.device!r}.",
    )
    if kind == "cuda" and int(index or 0) >= (count := torch.cuda.device_count()):
        raise BadInput(f"{flag} asks for a GPU, and torch {torch.__version__} sees {count} here.")
    return torch.device(name)


def env_for(config: Config, factory: EnvFactory | None, render_mode: str | None = None) -> Any:
    if factory is None:
        env = make_env(config.env_name, config.env_kwargs, render_mode)
    else:
        require(callable(factory), "env must be a function that makes an environment.")
        quiet_mujoco()
        env = factory(render_mode=render_mode) if render_mode else factory()
    return with_episode_cap(env, config.episode_cap)


def named_after(config: Config, factory: EnvFactory) -> Config:
    """Label a run on the user's own environment, unless they have named it themselves."""
    if config.env_name != Config(preset=config.preset).env_name:
        return config
    with closing(env_for(config, factory)) as env:
        task = env.unwrapped
        return config.updated(env_name=task.spec.id if task.spec else type(task).__name__)


def spaces_for(config: Config, env: gymnasium.Env) -> Spaces:
    spaces = Spaces(env.observation_space, env.action_space, config.clip_actions)
    config.check_size(spaces.observation_size, spaces.family.width)
    return spaces


def normaliser_for(config: Config, spaces: Spaces) -> Normaliser:
    size = spaces.observation_size
    return Normaliser(size, config.observation_clip, config.normalise_observations)


def policy_for(config: Config, spaces: Spaces, factory: NetworkFactory | None) -> Policy:
    inputs, outputs = spaces.observation_size, spaces.family.width
    orthogonal = config.init == "orthogonal"

    def mlp(*sizes: int) -> MLP:
        return MLP([*sizes, outputs], orthogonal, last_gain=0.01 if orthogonal else 0.1)

    if factory is not None:
        network = factory(inputs, outputs)
    elif config.recurrent != "none":
        network = Recurrent(config.recurrent, inputs, mlp(*config.hidden_sizes))
    else:
        network = mlp(inputs, *config.hidden_sizes)
    policy = Policy(network, spaces.family, config.log_std)
    z, _ = policy.step(torch.zeros(2, inputs), torch.zeros(2, policy.memory_size))
    given = z.shape[1] - spaces.family.shared
    require(
        given == outputs, f"the policy network gives {given} outputs; the task needs {outputs}."
    )
    return policy


def rollouts_for(
    config: Config, spaces: Spaces, policy: Policy, factory: EnvFactory | None
) -> Rollouts:
    def engine(count: int) -> Engine:
        envs = [env_for(config, factory) for _ in range(count)]
        stock = factory is None and not config.env_kwargs and envs[0].spec.id in locomotion.TASKS
        return (locomotion.LocomotionEngine if stock else Engine)(envs, spaces)

    quotas = [len(share) for share in shares(config.batch_size, config.num_envs)]
    plan = Plan(config.seed, quotas, config.whole_episodes)
    workers = config.workers(config.num_envs)
    return Rollouts(engine, policy, normaliser_for(config, spaces), plan, workers)


def critic_for(config: Config, size: int, features: nn.Module, device: torch.device) -> Critic:
    if config.critic == "shared":
        return SharedCritic(features, FEATURE_SIZES[-1], config.critic_lr, device)
    if config.critic == "linear":
        return LinearCritic(size, device)
    epochs, minibatch = config.critic_epochs, config.critic_minibatch
    return MLPCritic([size, *CRITIC_SIZES], config.critic_lr, epochs, minibatch, device)


def estimator_for(
    config: Config,
    features: nn.Module,
    state_kernel: Any,
    device: torch.device,
    prior: PriorLearner | None = None,
) -> Estimator:
    if config.pg_estimator == "MC":
        require(state_kernel is None, "a state_kernel needs pg_estimator='BQ'.")
        return MonteCarlo()
    weights = config.state_coefficient, config.fisher_coefficient, config.likelihood_noise_level
    gp = ActionValueGP(features, *weights, state_kernel, prior.mean if prior else None)
    return BayesianQuadrature(
        gp.to(device),
        _spectrum(config),
        lr=config.gp_lr,
        damping=config.damping,
        cg_iterations=config.cg_iterations,
        form=config.fisher_kernel,
        alpha_units=config.gradient_units == "alpha",
        prior=prior,
        evidence=Evidence() if config.fisher_scale == "evidence" else None,
    )


def prior_for(config: Config, spaces: Spaces, device: torch.device) -> PriorLearner | None:
    if not config.learns_prior:
        return None

    def advantages(batch: Batch, critic: Critic, trust: Tensor) -> Tensor:
        lam, timeouts = config.tau * trust, config.bootstrap_timeouts
        return targets_for(batch, critic, config.gamma, lam, bootstrap_timeouts=timeouts).advantages

    basis_size, bounds = spaces.family.width + spaces.family.shared, spaces.bounds()
    return PriorLearner(
        LearnedMean(spaces.observation_size, config.prior_sizes, basis_size).to(device),
        History(config.prior_batches),
        advantages,
        None if bounds is None else torch.from_numpy(bounds),
        config.prior_steps,
        config.prior_lr,
    )


def _spectrum(config: Config) -> Spectrum:
    accuracy = config.svd_oversampling, config.svd_power_iterations, config.svd_warm_start
    return Spectrum(config.svd_low_rank, *accuracy)


def solver_for(config: Config, policy: Policy) -> Solver:
    if not config.is_fisher_adaptive:
        return plain_solver_for(config)
    from bqpg.optim.options import Options
    from bqpg.updates.adaptive import VARIANTS, AdaptiveSolver, layer_sizes

    options = Options(
        betas=config.betas,
        lag=config.lag,
        damping=config.damping,
        cg_iterations=config.cg_iterations,
        preconditioned=config.preconditioned,
        cg_warm_start=config.cg_warm_start,
        shrinkage=config.shrinkage,
    )
    theta = policy.flat()
    blocks = theta.split(layer_sizes(policy)) if config.block_diagonal else [theta]
    return AdaptiveSolver(VARIANTS[config.optimizer], options, blocks)


def plain_solver_for(config: Config) -> Solver:
    natural = config.pg_algorithm != "VanillaPG"
    return NaturalSolver(config.damping, config.cg_iterations) if natural else Solver()


def rescaler_for(config: Config) -> UncertaintyAware | None:
    rule = UncertainRadius if config.UAPG_rule == "radius" else UncertaintyAware
    return rule(_spectrum(config), config.UAPG_epsilon) if config.UAPG_flag else None


def step_rule_for(config: Config, policy: Policy) -> StepRule:
    if config.pg_algorithm == "TRPO":
        search = LineSearch(
            config.backtracks,
            config.backtrack_ratio,
            config.accept_ratio if config.gain_test else None,
            config.max_kl if config.kl_test else math.inf,
        )
        return TrustRegionStep(config.max_kl, search, config.override)
    if config.pg_algorithm == "NPG" and config.npg_step == "normalised":
        return NormalisedStep(config.lr)
    return AdamStep(policy.flat(), config.lr, config.weight_decay)
