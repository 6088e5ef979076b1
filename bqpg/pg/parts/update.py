"""A run's solver, UAPG rule and step rule."""

import logging
import math

from bqpg.estimators.gp.spectrum import Spectrum
from bqpg.pg.config import Config
from bqpg.pg.settings.update import NATURAL_UPDATES, RELAXED, steps_by_adam
from bqpg.policies.policy import Policy
from bqpg.updates.direction import NaturalSolver, Solver
from bqpg.updates.growth import LEAST_STEPS, BatchGrowth
from bqpg.updates.line_search import LineSearch
from bqpg.updates.ppo import ClippedStep
from bqpg.updates.proportional import ProportionalSteps
from bqpg.updates.relaxation import Relaxation
from bqpg.updates.schedule import Schedule
from bqpg.updates.steps import AdamStep, MeasuredStep, NormalisedStep, StepRule, TrustRegionStep
from bqpg.updates.uapg import PaperRule, RadiusRule, UAPGRule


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
    natural = config.pg_algorithm in NATURAL_UPDATES
    return NaturalSolver(config.damping, config.cg_iterations) if natural else Solver()


def relaxation_for(config: Config, **own: object) -> Relaxation | None:
    """The keywords are the user's own parts."""
    facts = {f"own {name}" for name, part in own.items() if part is not None}
    if config.relax_after is None or RELAXED.why_absent(config, facts):
        return None
    return Relaxation(config.relax_after, config.damping, config.cg_iterations)


def uapg_for(config: Config) -> UAPGRule | None:
    if not config.UAPG_flag:
        return None
    accuracy = config.svd_oversampling, config.svd_power_iterations, config.svd_warm_start
    rule = RadiusRule if config.UAPG_rule == "radius" else PaperRule
    return rule(Spectrum(config.svd_low_rank, *accuracy), config.UAPG_epsilon)


def schedule_for(config: Config) -> Schedule | None:
    if config.anneal == "none":
        return None
    config = config.settled()
    by_steps = config.anneal_horizon is None
    return Schedule(config.anneal, config.anneal_horizon or config.anneal_steps or 1, by_steps)


def proportional_steps_for(config: Config, policy: Policy) -> ProportionalSteps | None:
    if config.step_kl is None or config.pg_algorithm != "TRPO":
        return None
    components = len(policy.family.component.unique())
    steps = ProportionalSteps(config.step_kl, components, config.step_kl_halving)
    if steps.usual_radius() > config.max_kl:
        logging.getLogger("bqpg").warning(
            "--step_kl gives this task a KL of %.3g at first, but --max_kl caps it at %.3g.",
            steps.usual_radius(),
            config.max_kl,
        )
    return steps


def growth_for(config: Config, num_envs: int) -> BatchGrowth | None:
    """Even the first batch has enough of each environment for GAE, and in all for the SVD."""
    if config.batch_growth == 1:
        return None
    wanted = round(config.batch_size / config.batch_growth)
    least = max(LEAST_STEPS * num_envs, config.svd_low_rank if config.pg_estimator == "BQ" else 0)
    first = min(max(wanted, least), config.batch_size)
    if first > wanted and "batch_growth" in config.origin.news():
        logging.getLogger("bqpg").warning(
            "--batch_growth starts at %d samples, not %d: a batch needs %d steps of each "
            "environment, and --svd_low_rank samples.",
            *(first, wanted, LEAST_STEPS),
        )
    return BatchGrowth(first, config.batch_size)


def step_rule_for(config: Config, policy: Policy) -> StepRule:
    if config.pg_algorithm == "TRPO":
        search = LineSearch(
            config.backtracks,
            config.backtrack_ratio,
            config.accept_ratio if config.gain_test else None,
            config.max_kl if config.kl_test else math.inf,
        )
        return TrustRegionStep(config.max_kl, search, config.override)
    if not steps_by_adam(config):
        return (MeasuredStep if config.npg_step == "measured" else NormalisedStep)(config.lr)
    if config.pg_algorithm != "PPO":
        return AdamStep(policy.flat(), config.lr, config.weight_decay)
    return ClippedStep(
        policy.flat(),
        config.lr,
        config.weight_decay,
        clip=config.ppo_clip,
        epochs=config.ppo_epochs,
        minibatch=config.ppo_minibatch,
        max_grad_norm=config.max_grad_norm,
    )
