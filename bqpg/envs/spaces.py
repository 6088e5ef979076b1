"""Between a task's own spaces and the flat arrays that policies use."""

from typing import Any

import numpy as np
from gymnasium import spaces

from bqpg.errors import BadInput, require
from bqpg.policies.families import Categorical, Family, Gaussian

MAX_OBSERVATION = 16_384  # numbers; there is no convolutional policy for images
MAX_OUTPUTS = 4096
FLAT = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class Spaces:
    """Flattens observations, one-hot where discrete, and shapes sampled actions for the task."""

    def __init__(
        self, observation_space: spaces.Space, action_space: spaces.Space, clip_actions: bool
    ) -> None:
        _require_flat(observation_space)
        self.observation_space, self.action_space = observation_space, action_space
        self.clip_actions = clip_actions
        self.observation_size = spaces.flatdim(observation_space)
        require(
            1 <= self.observation_size <= MAX_OBSERVATION,
            f"an observation has {self.observation_size:,} numbers; "
            f"from 1 to {MAX_OBSERVATION:,} are supported.",
        )
        self.family = _family(action_space)

    def bounds(self) -> np.ndarray | None:
        """Return the limits, (2, components), if continuous actions are clipped to them."""
        space = self.action_space
        if not (self.clip_actions and isinstance(space, spaces.Box)):
            return None
        return np.stack([space.low.ravel(), space.high.ravel()]).astype(float)

    def flat(self, observation: Any) -> np.ndarray:
        if isinstance(self.observation_space, spaces.Box):
            return np.ravel(observation)  # unlike spaces.flatten, this makes no copy
        return np.asarray(spaces.flatten(self.observation_space, observation))

    def actions(self, sampled: np.ndarray) -> np.ndarray:
        """Turn (rows, components) into one member of the action space a row."""
        space: Any = self.action_space
        shaped = sampled.reshape(len(sampled), *space.shape)
        if not isinstance(space, spaces.Box):
            return (shaped + space.start).astype(space.dtype)
        if self.clip_actions:
            shaped = np.minimum(np.maximum(shaped, space.low), space.high)
        return shaped.astype(space.dtype)


def _require_flat(space: spaces.Space) -> None:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            _require_flat(part)
    elif not isinstance(space, FLAT):
        raise BadInput(
            f"{type(space).__name__} observations are not supported. Box, Discrete, MultiDiscrete "
            "and MultiBinary are, and any Dict or Tuple of them."
        )


def _family(space: spaces.Space) -> Family:
    continuous = isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)
    require(
        continuous or isinstance(space, spaces.Discrete | spaces.MultiDiscrete),
        f"{type(space).__name__} actions ({space}) are not supported. "
        "Box with a floating type, Discrete and MultiDiscrete are.",
    )
    outputs = spaces.flatdim(space)
    require(
        1 <= outputs <= MAX_OUTPUTS,
        f"the actions need {outputs:,} policy outputs; from 1 to {MAX_OUTPUTS:,} are supported.",
    )
    if isinstance(space, spaces.MultiDiscrete):
        return Categorical(space.nvec.ravel().tolist())
    return Gaussian(outputs) if continuous else Categorical([outputs])
