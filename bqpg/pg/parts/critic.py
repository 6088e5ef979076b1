"""A run's critic."""

import logging
from typing import Any

import torch
from torch import nn

from bqpg.critics.critic import NO_LEVEL, Critic
from bqpg.critics.levelled import LevelledCritic
from bqpg.critics.linear import LinearCritic
from bqpg.critics.mlp import HIDDEN_SIZES, MLPCritic
from bqpg.critics.replay import ReplayCritic
from bqpg.critics.shared import SharedCritic
from bqpg.estimators.gp.model import FEATURE_SIZES
from bqpg.pg.config import Config
from bqpg.policies.policy import Policy
from bqpg.settings.sizes import history_samples


def critic_for(
    config: Config, size: int, features: nn.Module, policy: Policy, device: torch.device
) -> Critic:
    """`size` is the observation's, and `features` is the GP's network, which one critic shares."""
    if config.critic == "shared":
        return SharedCritic(features, FEATURE_SIZES[-1], config.critic_lr, device)
    if config.critic == "linear":
        return LinearCritic(size, device)
    fitting = config.critic_lr, config.critic_epochs, config.critic_minibatch, device
    returns: dict[str, Any] = {
        "gamma": config.gamma,
        "lam": config.tau if config.critic_tau is None else config.critic_tau,
        "bootstrap_timeouts": config.bootstrap_timeouts,
    }
    is_levelled = config.critic == "replay" or config.level_critic
    if is_levelled and config.gamma == 1 and config.bootstrap_timeouts:
        logging.getLogger("bqpg").warning(NO_LEVEL)
    if config.critic == "replay":
        capacity = history_samples(config.critic_history, size)
        return ReplayCritic(size, *fitting, capacity=capacity, policy=policy, **returns)
    if config.level_critic:
        return LevelledCritic(size, *fitting, **returns)
    return MLPCritic([size, *HIDDEN_SIZES], *fitting)
