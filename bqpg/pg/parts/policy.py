"""A run's policy."""

import math
from collections.abc import Callable

import torch
from torch import nn

from bqpg.envs.spaces import Spaces
from bqpg.errors import require
from bqpg.pg.config import Config
from bqpg.policies.policy import Policy, policy_mlp
from bqpg.policies.recurrent import Recurrent

NetworkFactory = Callable[[int, int], nn.Module]


def policy_for(config: Config, spaces: Spaces, factory: NetworkFactory | None) -> Policy:
    """Return a new policy: the user's network if there is one, and otherwise the settings'."""
    inputs, outputs = spaces.observation_size, spaces.family.width
    sizes, orthogonal = [*config.hidden_sizes, outputs], config.init == "orthogonal"
    if factory is not None:
        network = factory(inputs, outputs)
    elif config.recurrent != "none":
        network = Recurrent(config.recurrent, inputs, policy_mlp(sizes, orthogonal))
    else:
        network = policy_mlp([inputs, *sizes], orthogonal, config.max_input_gain)
    policy = Policy(network, spaces.family, _initial_log_std(config, outputs))
    z, _ = policy.step(torch.zeros(2, inputs), torch.zeros(2, policy.memory_size))
    given = z.shape[1] - spaces.family.shared
    require(
        given == outputs, f"the policy network gives {given} outputs; the task needs {outputs}."
    )
    return policy


def _initial_log_std(config: Config, components: int) -> float:
    """With many joints, the σ that suits a few shakes the body and runs up its control cost."""
    if config.max_action_noise is None:
        return config.log_std
    return min(config.log_std, math.log(config.max_action_noise / math.sqrt(components)))
