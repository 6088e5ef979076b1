"""The policy-gradient loop: collect → targets → estimate → solve → rescale → step → learn."""

import logging
import math
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

import gpytorch
import torch

from bqpg.core.batch import Batch
from bqpg.core.seeding import global_stream, torch_stream
from bqpg.core.stateful import Stateful
from bqpg.critics.critic import Critic, targets_for
from bqpg.critics.targets import Targets, explained_variance
from bqpg.curvature.linearised import LinearisedPolicy
from bqpg.envs.snapshots import can_snapshot
from bqpg.estimators import Estimate, Estimator, FisherKernel, MonteCarlo, Prior, weighted
from bqpg.estimators.estimate import entropy_bonus, plus
from bqpg.estimators.gp.model import state_features
from bqpg.estimators.gp.quadrature import BayesianQuadrature
from bqpg.pg.config import Config
from bqpg.pg.parts.critic import critic_for
from bqpg.pg.parts.device import device_for
from bqpg.pg.parts.estimator import estimator_for
from bqpg.pg.parts.own import check_parts_of_bq
from bqpg.pg.parts.policy import NetworkFactory, policy_for
from bqpg.pg.parts.task import EnvFactory, env_for, rollouts_for, spaces_for, task_facts
from bqpg.pg.parts.update import (
    growth_for,
    plain_solver_for,
    proportional_steps_for,
    relaxation_for,
    schedule_for,
    solver_for,
    step_rule_for,
    uapg_for,
)
from bqpg.pg.warm_start import warm_start
from bqpg.policies.anchoring import Anchoring
from bqpg.runs.learner import Metrics, Report
from bqpg.updates import Direction, UAPGRule
from bqpg.updates.direction import cosine, with_log_std_rate
from bqpg.updates.steps import SKIPPED

log = logging.getLogger("bqpg")


class Proposal(NamedTuple):
    """What a batch says about the next step."""

    targets: Targets
    estimate: Estimate
    direction: Direction


class PolicyGradientLearner(Stateful):
    """The keyword arguments are the user's own parts, as `bqpg.train` describes them."""

    def __init__(
        self,
        config: Config,
        *,
        env: EnvFactory | None = None,
        policy: NetworkFactory | None = None,
        critic: Critic | None = None,
        estimator: Estimator | None = None,
        prior: Prior | None = None,
        state_kernel: gpytorch.kernels.Kernel | None = None,
        fisher_kernel: FisherKernel | None = None,
        uapg: UAPGRule | None = None,
    ) -> None:
        of_bq: dict[str, Any] = {
            "prior": prior,
            "state_kernel": state_kernel,
            "fisher_kernel": fisher_kernel,
        }
        check_parts_of_bq(config, estimator is not None, **of_bq)
        self.config, device = config, device_for(config)
        self.relaxation = relaxation_for(config, estimator=estimator, fisher_kernel=fisher_kernel)
        with closing(env_for(config, env)) as example:
            self.spaces = spaces = spaces_for(config, example)
            self.facts = task_facts(example, spaces)
            if not can_snapshot(example):
                log.warning(
                    "this environment's state cannot be saved, so a resumed run goes on from fresh "
                    "episodes. Give it get_state() and set_state(state) to resume exactly."
                )
        with global_stream(config.seed, "weights"):
            self.policy = policy_for(config, spaces, policy)
            features = state_features(spaces.observation_size)
            if critic is None:
                critic = critic_for(config, spaces.observation_size, features, self.policy, device)
            if estimator is None:
                estimator = estimator_for(config, spaces, features, device, **of_bq)
        self.critic, self.estimator = critic, estimator
        self.rollouts = rollouts_for(config, spaces, self.policy, env)
        self.normaliser = self.rollouts.normaliser
        is_anchored = config.anchor_policy and policy is None
        self.anchoring = Anchoring(self.policy.network) if is_anchored else None
        self.policy.to(device)
        self.solver = solver_for(config, self.policy)
        self.uapg = uapg_for(config) if uapg is None else uapg
        self.rule = step_rule_for(config, self.policy)
        self.schedule = schedule_for(config)
        self.proportional = proportional_steps_for(config, self.policy)
        self.growth = growth_for(config, self.rollouts.plan.num_envs)
        self.saved = ("policy", "normaliser", "critic", "estimator", "solver", "uapg", "rule")
        optional = ("schedule", "proportional", "growth", "relaxation", "anchoring")
        self.saved += ("rollouts", *(name for name in optional if getattr(self, name)))

    def iterate(self, iteration: int) -> Report:
        began = time.perf_counter()
        standardisation = self.normaliser.affine() if self.anchoring else None
        batch, returns = self.collect(iteration)
        time_rollout = time.perf_counter() - began
        metrics = self.rollouts.metrics | self.update(batch, iteration)
        if self.anchoring:
            self.anchoring.follow(batch, standardisation, self.normaliser.affine())
        return Report(len(batch), returns, time_rollout, metrics)

    def collect(self, iteration: int, update_statistics: bool = True) -> tuple[Batch, list[float]]:
        """Return the next batch, and the returns of the episodes that ended in it."""
        size = self.growth.size if self.growth else 0
        return self.rollouts.collect(self.policy.flat(), iteration, update_statistics, size)

    def update(self, batch: Batch, iteration: int) -> Metrics:
        """Learn from a batch, and return the metrics."""
        policy, unfitted = self.linearised(batch), self.targets(batch)
        metrics: Metrics = {
            "kl": 0.0,
            "entropy": policy.entropy(),
            "critic_explained_variance": explained_variance(unfitted.values, unfitted.advantages),
        }
        if policy.family.shared:
            metrics["action_std"] = float(self.policy.log_std.detach().exp().mean())
        if self.config.whole_episodes or self.growth:
            metrics["batch_size"] = len(batch)
        with global_stream(self.config.seed, "global", iteration):  # for users' own draws
            try:
                proposal = self.propose(batch, policy, iteration, compare=self.config.compare_to_mc)
                metrics |= self.step(policy, proposal)
                if self.growth:
                    self.growth.count(batch, proposal.direction.resolved)
            except torch.linalg.LinAlgError as error:
                log.warning("iteration %d takes no step: %s", iteration, error)
                metrics["step_outcome"] = SKIPPED.outcome
            if not self.config.critic_first:
                self.fit_critic(batch, iteration, unfitted)
            self.critic.remember(batch, policy)
        return metrics

    def propose(
        self,
        batch: Batch,
        policy: LinearisedPolicy,
        iteration: int,
        targets: Targets | None = None,
        compare: bool = False,
    ) -> Proposal:
        """Fit the critic and the prior; then estimate, solve and rescale. The policy stays put.

        With `compare`, the direction's metrics have its cosine with Monte Carlo's.
        """
        self._relax()
        if targets is None:
            if self.config.critic_first:
                self.fit_critic(batch, iteration)
            targets = self.targets(batch)
        generator = torch_stream(self.config.seed, "update", iteration)
        self.estimator.fit_prior(self.critic, self.policy, generator)
        monte_carlo = self._monte_carlo(policy, targets) if compare else None  # as the prior trains
        estimate = self.estimator.estimate(batch, targets, self.critic, policy, generator)
        if self.config.entropy_weight:
            estimate = plus(estimate, entropy_bonus(policy, self.config.entropy_weight))
        direction = self.solver.solve(policy, estimate, generator)
        if self.uapg is not None:
            direction = self.uapg.rescale(direction, estimate, generator)
        direction = with_log_std_rate(direction, policy.family.shared, self.config.log_std_rate)
        if monte_carlo:
            angle = cosine(direction.vector, monte_carlo.vector, monte_carlo.curvature)
            direction = replace(direction, metrics=direction.metrics | {"step_cosine_to_mc": angle})
        return Proposal(targets, estimate, direction)

    def step(self, policy: LinearisedPolicy, proposal: Proposal) -> Metrics:
        """Move the policy, let the estimator learn from the batch, and return the metrics."""
        targets, estimate, direction = proposal
        rate = self.schedule.advance(len(policy)) if self.schedule else 1.0
        if self.proportional:
            radius = self.proportional.radius(direction, targets.unit, len(policy))
            rate *= min(1.0, radius / self.config.max_kl)
        if self.growth:
            rate *= math.sqrt(self.growth.size / self.growth.full)
        step = self.rule.step(policy, estimate, direction, rate)
        if step.taken:
            self.policy.assign(policy.theta + step.taken.step)
        estimate.learn()
        if self.relaxation:
            self.relaxation.samples += len(policy)

        metrics = {
            "kl": step.taken.kl if step.taken else 0.0,
            "gradient_norm": float(estimate.gradient.norm()),
            "step_outcome": step.outcome,
            "step_fraction": step.fraction,
            "step_gain": estimate.surrogate(step.taken) if step.taken else 0.0,
        }
        return metrics | estimate.metrics | direction.metrics

    def linearised(self, batch: Batch) -> LinearisedPolicy:
        return LinearisedPolicy(self.policy, self.policy.inputs(batch), batch.actions)

    def targets(self, batch: Batch, lam: float | None = None) -> Targets:
        return targets_for(
            batch,
            self.critic,
            self.config.gamma,
            self.config.tau if lam is None else lam,
            use_advantages=self.config.advantage_flag,
            standardise=self.config.standardise_advantages,
            bootstrap_timeouts=self.config.bootstrap_timeouts,
        )

    def fit_critic(self, batch: Batch, iteration: int, targets: Targets | None = None) -> None:
        config = self.config
        if targets is None or config.critic_tau is not None:
            targets = self.targets(batch, config.critic_tau)
        self.critic.fit(batch, targets, torch_stream(config.seed, "critic", iteration))

    def _relax(self) -> None:
        if not self.relaxation:
            return
        self.solver = self.relaxation.solver()
        if isinstance(self.estimator, BayesianQuadrature):
            self.estimator.evidence_floor = self.relaxation.share * self.config.evidence_floor

    def _monte_carlo(self, policy: LinearisedPolicy, targets: Targets) -> Direction | None:
        """Return Monte Carlo's direction on the same batch, unless that is the run's own."""
        if isinstance(self.estimator, MonteCarlo):
            return None
        solver = self.solver if self.relaxation else plain_solver_for(self.config)
        plain = solver.solve(policy, weighted(policy, targets.y), torch.default_generator)
        return with_log_std_rate(plain, policy.family.shared, self.config.log_std_rate)

    def warm_start(self, state: Mapping[str, Any], source: Config) -> None:
        """Begin from what another run's learner has learned."""
        warm_start(self, self.config, state, source)

    def close(self) -> None:
        self.rollouts.close()
