"""A value network whose level is corrected before each fit."""

import torch

from bqpg.core.batch import Batch
from bqpg.critics.critic import targets_for
from bqpg.critics.mlp import HIDDEN_SIZES, LEVEL_RATE, MLPCritic
from bqpg.critics.targets import Targets


class LevelledCritic(MLPCritic):
    """Removes `LEVEL_RATE` of the error in V's level, and fits to the λ-returns of the new V."""

    def __init__(
        self,
        observation_size: int,
        lr: float,
        epochs: int,
        minibatch: int,
        device: torch.device,
        *,
        gamma: float,
        lam: float,
        bootstrap_timeouts: bool,
    ) -> None:
        super().__init__([observation_size, *HIDDEN_SIZES], lr, epochs, minibatch, device)
        self.gamma, self.lam, self.bootstrap_timeouts = gamma, lam, bootstrap_timeouts

    def fit(self, batch: Batch, targets: Targets, generator: torch.Generator) -> None:
        bootstrap = self.bootstrap_timeouts
        self.level(batch, self.gamma, bootstrap, LEVEL_RATE)
        levelled = targets_for(batch, self, self.gamma, self.lam, bootstrap_timeouts=bootstrap)
        super().fit(batch, levelled, generator)
