"""A value network that learns from earlier batches as well as the newest."""

import torch
from torch import Tensor

from bqpg.core.batch import Batch
from bqpg.core.networks import SILU
from bqpg.critics.critic import bellman_terms, level_error
from bqpg.critics.history import Entry, appended, drawn, entry_of, recalled, span
from bqpg.critics.mlp import LEVEL_RATE, MLPCritic
from bqpg.critics.targets import Targets, discounted_sums
from bqpg.curvature.linearised import LinearisedPolicy
from bqpg.policies.policy import Policy

HIDDEN_SIZES = (128, 128)
WEIGHT_DECAY = 0.2
IMPORTANCE_POWER = 0.5  # an old sample counts min(1, π/π_old) to this power,
TRACE_POWER = 0.25  # and λ is multiplied by that of the next action to this one
LEAST_BATCHES = 3  # in the history, however young the run


class ReplayCritic(MLPCritic):
    """Spends one of its `epochs` on the newest batch, and each other on a different earlier one.

    A batch holds a few stretches of a few episodes, which a network soon learns by heart. The
    history holds up to `capacity` samples, whose λ-returns are worked out afresh for `policy`.
    """

    saved = (*MLPCritic.saved, "history")

    def __init__(
        self,
        observation_size: int,
        lr: float,
        epochs: int,
        minibatch: int,
        device: torch.device,
        *,
        capacity: int,
        policy: Policy,
        gamma: float,
        lam: float,
        bootstrap_timeouts: bool,
    ) -> None:
        sizes = [observation_size, *HIDDEN_SIZES]
        super().__init__(sizes, lr, epochs, minibatch, device, SILU, WEIGHT_DECAY)
        self.capacity, self.policy = capacity, policy
        self.gamma, self.lam, self.bootstrap_timeouts = gamma, lam, bootstrap_timeouts
        self.history: list[Entry] = []

    def loss(self, outputs: Tensor, returns: Tensor, importance: Tensor) -> Tensor:
        """½·importance·(V − R)², in the network's units. Each is (minibatch, 1)."""
        return importance * (outputs - returns).square() / 2

    def fit(self, batch: Batch, targets: Targets, generator: torch.Generator) -> None:
        parts = [self._columns(batch, torch.ones_like(batch.rewards))]
        if entries := drawn(self.history, self.epochs - 1, generator):
            past = recalled(entries, self.history[-1], self.policy, 1.0, self.theta.device)
            parts.append(self._columns(past.batch, past.importance.double()))
        observations, ends, values, deltas, leaks, ratios = map(torch.cat, zip(*parts, strict=True))
        importance = ratios**IMPORTANCE_POWER
        shift = LEVEL_RATE * level_error(deltas, leaks, importance)
        self.mean += shift
        discounts = self.gamma * self.lam * ratios.roll(-1) ** TRACE_POWER
        returns = values + shift + discounted_sums(deltas - shift * leaks, discounts, ends)
        self.follow(returns)
        epochs = round(self.epochs / (1 + len(entries)))  # above 1 while the history is short
        self.regress(observations, self.scaled(returns), importance, epochs, generator)

    def _columns(self, batch: Batch, ratios: Tensor) -> tuple[Tensor, ...]:
        terms = bellman_terms(batch, self, self.gamma, self.bootstrap_timeouts)
        return batch.observations, batch.ends, *terms, ratios

    def remember(self, batch: Batch, policy: LinearisedPolicy) -> None:
        least = min(LEAST_BATCHES, self.capacity // len(batch))
        most = span(self.batches, len(batch), self.capacity, least)
        self.history = appended(self.history, entry_of(batch, policy), most)
