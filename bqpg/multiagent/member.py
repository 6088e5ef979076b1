"""One learner of a team. Its methods' arguments are all that it ever knows of the others."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NewType

import torch
from torch import Tensor

from bqpg.core.batch import Batch
from bqpg.core.networks import TANH
from bqpg.core.stateful import Stateful
from bqpg.critics.critic import targets_for
from bqpg.critics.mlp import HIDDEN_SIZES, MLPCritic
from bqpg.critics.targets import ROUNDING, Targets
from bqpg.curvature.linearised import LinearisedPolicy
from bqpg.estimators import Estimator, MonteCarlo, PaperBQ, TruncatedFisherKernel
from bqpg.estimators.gp.model import state_features
from bqpg.multiagent.config import MultiAgentConfig
from bqpg.multiagent.critic import ClippedCritic, PaperCritic
from bqpg.multiagent.objective import PolicyObjective, matching_weight
from bqpg.multiagent.selu import SELU
from bqpg.policies.policy import Policy

CPU = torch.device("cpu")

# A member's own observations and rewards, with the actions that its policy models.
PrivateBatch = NewType("PrivateBatch", Batch)


@dataclass(frozen=True)
class Moments:
    """The mean and variance of some advantages: a member's own, or the team's pooled."""

    mean: float
    variance: float

    @classmethod
    def of(cls, values: Tensor) -> Moments:
        return cls(float(values.mean()), float(values.var(correction=0)))

    @classmethod
    def pooled(cls, each: Sequence[Moments]) -> Moments:
        """Every member has the same number of samples."""
        mean = sum(own.mean for own in each) / len(each)
        return cls(mean, sum(own.variance + (own.mean - mean) ** 2 for own in each) / len(each))

    @property
    def std(self) -> float:
        """Infinite if the advantages are all equal, so that they standardise to zero."""
        std = self.variance**0.5
        return std + min(1e-8, 1e-3 * std) if std > ROUNDING * abs(self.mean) else math.inf


class Member(Stateful):
    """A policy, a critic and an estimator. `owners` is as PolicyObjective takes it."""

    saved = ("policy", "critic", "estimator")

    def __init__(
        self, config: MultiAgentConfig, policy: Policy, inputs: int, owners: Tensor
    ) -> None:
        self.config, self.policy, self.owners = config, policy, owners
        self.critic = _critic(config, inputs)
        self.estimator = _estimator(config, inputs)

    def level_critic(self, batch: PrivateBatch) -> None:
        self.critic.level(self._sequence(batch), self.config.gamma, True, share=1.0)

    def targets(self, batch: PrivateBatch) -> Targets:
        """Each `y` is a private advantage, standardised so that any GP sees one scale."""
        sequence = self._sequence(batch)
        targets = targets_for(sequence, self.critic, self.config.gamma, self.config.tau)
        own = Moments.of(targets.advantages)
        return dataclasses.replace(targets, y=(targets.advantages - own.mean) / own.std)

    def objective(
        self, batch: PrivateBatch, targets: Targets, team: Moments, generator: torch.Generator
    ) -> PolicyObjective:
        """Linearise once. The gradient is in the units of (A − team mean)/(team std)."""
        config, rows = self.config, slice(None, None, self.config.fisher_stride)
        policy = LinearisedPolicy(self.policy, (batch.observations,), batch.actions)
        few = (batch.observations[rows].contiguous(),)
        fisher = LinearisedPolicy(self.policy, few, batch.actions[rows]).fisher(config.damping)
        advantages = (targets.advantages - team.mean) / team.std
        if config.pg_estimator == "MC":
            targets = dataclasses.replace(targets, y=advantages)
        estimate = self.estimator.estimate(batch, targets, self.critic, policy, generator)
        estimate.learn()
        weight = 1.0
        if config.pg_estimator == "BQ":  # a posterior's scale depends on its own hyperparameters
            plain = policy.gradient(advantages)
            weight = matching_weight(estimate.gradient, plain, fisher, config.cg_iterations)
        solving = (fisher, config.cg_iterations)
        return PolicyObjective(
            policy, self.owners, *solving, estimate, weight, config.entropy_weight
        )

    def learn(
        self, batch: PrivateBatch, targets: Targets, step: Tensor, generator: torch.Generator
    ) -> None:
        self.policy.assign(self.policy.flat() + step)
        self.critic.fit(batch, targets, generator)

    def _sequence(self, batch: PrivateBatch) -> Batch:
        return unbroken(batch) if self.config.ignore_resets else batch


def unbroken(batch: Batch) -> Batch:
    """Join a batch's episodes into one, as if each reset were an ordinary step.

    The batch's first observation stands for the reset that follows its last.
    """
    never, last = torch.zeros_like(batch.ends), torch.arange(len(batch)) == len(batch) - 1
    return dataclasses.replace(
        batch,
        ends=last,
        terminated=never,
        timed_out=never,
        final_observations=batch.observations[:1],
    )


def _critic(config: MultiAgentConfig, inputs: int) -> MLPCritic:
    fitting = (config.critic_lr, config.critic_epochs, config.critic_minibatch, CPU)
    if config.critic == "paper":
        activation = SELU if config.activation == "selu" else TANH
        return PaperCritic([inputs, *config.hidden_sizes], *fitting, activation)
    sizes, clip = [inputs, *HIDDEN_SIZES], config.value_clip
    return MLPCritic(sizes, *fitting) if clip is None else ClippedCritic(clip, sizes, *fitting)


def _estimator(config: MultiAgentConfig, inputs: int) -> Estimator:
    features = state_features(inputs)  # drawn for MC too, so that both begin with the same weights
    if config.pg_estimator == "MC":
        return MonteCarlo()
    return PaperBQ(
        inputs,
        fisher_kernel=TruncatedFisherKernel(config.damping),
        features=features,
        state_coefficient=config.state_coefficient,
        fisher_coefficient=config.fisher_coefficient,
        lr=config.gp_lr,
        rank=config.svd_low_rank,
        warm_start=True,
    )
