"""A value network that is properly fitted on every batch."""

from collections.abc import Sequence

import torch
from torch import Tensor

from bqpg.core.batch import Batch
from bqpg.core.fitting import Regressor
from bqpg.core.networks import TANH, Activation
from bqpg.critics.critic import Critic, bellman_terms, level_error
from bqpg.critics.targets import Targets

HIDDEN_SIZES = (64, 64)
MOMENT_RATE = 0.1  # weight of the newest batch in the targets' running moments
LEAST_SCALE = 1e-6  # of the largest target, for when they are all equal
TINY = 1e-30  # for when they are all zero
# The share of `level_error` that each fit removes. While every reward is the same, as on Acrobot,
# what is left is all that leads a new policy away from its start.
LEVEL_RATE = 0.5


class MLPCritic(Regressor, Critic):
    """V = mean + scale·MLP(s), fitted to λ-returns by minibatch Adam.

    The mean and scale follow the targets, and the last layer is adjusted so that V does not move
    when they do (van Hasselt et al., 2016). So the rewards need no scaling of their own.
    """

    saved: tuple[str, ...] = ("theta", "adam", "mean", "scale", "batches")

    def __init__(
        self,
        sizes: Sequence[int],
        lr: float,
        epochs: int,
        minibatch: int,
        device: torch.device,
        activation: Activation = TANH,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__([*sizes, 1], lr, activation, device)
        self.epochs, self.minibatch, self.weight_decay = epochs, minibatch, weight_decay
        self.mean, self.scale, self.batches = 0.0, 1.0, 0

    def values(self, observations: Tensor, steps: Tensor) -> Tensor:
        return self.mean + self.scale * self.outputs(observations)[:, 0].double()

    def loss(self, outputs: Tensor, returns: Tensor, old_outputs: Tensor) -> Tensor:
        """½(V − R)², in the network's units. Each is (minibatch, 1); subclasses use the third."""
        return (outputs - returns).square() / 2

    def fit(self, batch: Batch, targets: Targets, generator: torch.Generator) -> None:
        returns = targets.values + targets.advantages
        self.follow(returns)
        scaled = self.scaled(returns), self.scaled(targets.values)
        self.regress(batch.observations, *scaled, self.epochs, generator)

    def level(self, batch: Batch, gamma: float, bootstrap_timeouts: bool, share: float) -> None:
        """Add to V a share of the constant that makes the batch's mean TD error zero.

        While V is too high at the time limit, the critic learns that late states are worth more.
        It cannot see the time, so it credits whatever shows it, such as an agent's being far from
        its start. That agent then learns to run away.
        """
        _, deltas, leaks = bellman_terms(batch, self, gamma, bootstrap_timeouts)
        self.mean += share * level_error(deltas, leaks, torch.ones_like(deltas))

    def scaled(self, values: Tensor) -> Tensor:
        """Return values (n,) in the network's units."""
        return (values - self.mean) / self.scale

    def regress(
        self,
        observations: Tensor,
        returns: Tensor,
        extra: Tensor,
        epochs: int,
        generator: torch.Generator,
    ) -> None:
        """Pass over shuffled samples. `returns` and `extra`, (n,) each, are for the loss."""
        data = [observations, *(each[:, None].to(self.theta) for each in (returns, extra))]
        pieces = max(1, round(len(returns) / self.minibatch))
        for _ in range(epochs):
            order = torch.randperm(len(returns), generator=generator).to(self.theta.device)
            shuffled = (each[order].tensor_split(pieces) for each in data)
            self.minimise(self.loss, zip(*shuffled, strict=True), self.weight_decay)

    def follow(self, returns: Tensor) -> None:
        """Move the mean and scale towards those of the returns, (n,), and leave V as it is."""
        self.batches += 1
        rate = max(MOMENT_RATE, 1 / self.batches)
        mean = self.mean + rate * (float(returns.mean()) - self.mean)
        old = self.scale**2 + (self.mean - mean) ** 2
        variance = (1 - rate) * old + rate * float((returns - mean).square().mean())
        scale = max(variance**0.5, LEAST_SCALE * float(returns.abs().max()), TINY)
        if self.batches > 1:  # before its first fit, V holds nothing worth keeping
            weight, bias = self.layers[-1]
            weight.mul_(self.scale / scale)
            bias.mul_(self.scale / scale).add_((self.mean - mean) / scale)
        self.mean, self.scale = mean, scale
