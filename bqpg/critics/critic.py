"""What a critic offers, and the targets that any critic gives a batch."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from bqpg.core.batch import Batch
from bqpg.core.stateful import Stateful
from bqpg.critics.targets import (
    Targets,
    advantage_estimates,
    standardised,
    td_errors,
    within_range,
)
from bqpg.curvature.linearised import LinearisedPolicy

NO_LEVEL = (
    "with --gamma 1, the critic cannot be levelled while every episode reaches its time limit, "
    "and the policy may then learn to run away. --gamma 0.9999 avoids that."
)


class Critic(Stateful, ABC):
    """A value function. Name in `saved` the attributes that a checkpoint must hold."""

    @abstractmethod
    def values(self, observations: Tensor, steps: Tensor) -> Tensor:
        """Return V in float64, (n,), from observations (n, d) and steps into the episode (n,)."""

    @abstractmethod
    def fit(self, batch: Batch, targets: Targets, generator: torch.Generator) -> None:
        """Learn from a batch, whose λ-returns are `targets.values + targets.advantages`, (n,)."""

    def remember(self, batch: Batch, policy: LinearisedPolicy) -> None:
        """Take in a batch, once it has been used. `policy` is the one that collected it."""


def valued(batch: Batch, critic: Critic, bootstrap_timeouts: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Return V (n,), V after each segment (segments,), and where nothing follows a sample (n,)."""
    values = critic.values(batch.observations, batch.steps)
    over = batch.terminated if bootstrap_timeouts else batch.terminated | batch.timed_out
    bootstraps = critic.values(batch.final_observations, batch.steps[batch.ends] + 1)
    return values, bootstraps.masked_fill(over[batch.ends], 0), over


def bellman_terms(
    batch: Batch, critic: Critic, gamma: float, bootstrap_timeouts: bool = True
) -> tuple[Tensor, Tensor, Tensor]:
    """Return V, the TD errors δ, and the leaks that `level_error` takes, (n,) each."""
    values, bootstraps, over = valued(batch, critic, bootstrap_timeouts)
    deltas = td_errors(batch.rewards, values, bootstraps, batch.ends, gamma)
    return values, deltas, 1 - gamma * (~over).to(values)


def level_error(deltas: Tensor, leaks: Tensor, weights: Tensor) -> float:
    """Return the constant c that, added to V, makes the TD errors' weighted mean zero.

    It lowers each δ by c·leak, where leak is 1 − γ, or 1 at a termination. Bootstrapping alone
    removes only about (1 − γ)/(1 − γλ) of this error in a fit. Until it is gone, a termination has
    the wrong cost, and a long trace looks better or worse than a short one.
    """
    leak = float(weights @ leaks)
    return float(weights @ deltas) / leak if leak else 0.0


def targets_for(
    batch: Batch,
    critic: Critic,
    gamma: float,
    lam: Tensor | float,
    *,
    use_advantages: bool = True,
    standardise: bool = True,
    bootstrap_timeouts: bool = True,
) -> Targets:
    """Return the batch's GAE or discounted returns. λ may differ between samples, as (n,)."""
    values, bootstraps, _ = valued(batch, critic, bootstrap_timeouts)
    advantages = advantage_estimates(batch.rewards, values, bootstraps, batch.ends, gamma, lam)
    nothing = torch.zeros_like(values)
    returns = advantage_estimates(batch.rewards, nothing, bootstraps, batch.ends, gamma, 1.0)
    scaled = standardised if use_advantages and standardise else within_range
    y, unit = scaled(advantages if use_advantages else returns)
    return Targets(y, values, returns, advantages, unit)
