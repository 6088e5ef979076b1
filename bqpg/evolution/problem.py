"""A task as evolution strategies see it: flat observations, actions within ±1, and a horizon."""

from contextlib import closing

import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import VectorEnv

from bqpg.envs.engine import Engine
from bqpg.envs.layers import has_own_time_limit, horizon, is_bare, warn_of_wrappers
from bqpg.envs.making import EnvFactory, registered, task_factory, task_name
from bqpg.envs.rehearsal import agrees, rehearsing
from bqpg.envs.spaces import Spaces
from bqpg.errors import require
from bqpg.evolution.config import POINT_TASKS, TUNED_POINT, ESConfig
from bqpg.evolution.network import Network
from bqpg.evolution.tasks import wall
from bqpg.evolution.wall_engine import PuckEngine, WallEngine

CAPACITY, WALL_CAPACITY = 32, 256  # the most episodes that a worker plays at once
CHECKED_STEPS = 10


class Problem:
    """The settings' task, or the one that `factory` makes, and the network that fits it."""

    def __init__(self, config: ESConfig, factory: EnvFactory | None = None) -> None:
        self.config = config
        source = registered(config.env_name, config.env_kwargs) if factory is None else factory
        self.make = task_factory(source, config.episode_cap)
        with closing(self.make()) as env:
            require(not isinstance(env, VectorEnv), "bqpg es needs an Env, and not a VectorEnv.")
            actions, observations = env.action_space, env.observation_space
            self.horizon = horizon(env)
            self.is_wall = not factory and is_bare(env, wall.__name__)
            self.facts = {"time limit"} if has_own_time_limit(env) else set()
        task = "your environment" if factory else f"--env_name {config.env_name}"
        require(
            isinstance(actions, Box) and np.issubdtype(actions.dtype, np.floating),
            f"bqpg es needs continuous actions, and {task} has {actions}.",
        )
        assert isinstance(actions, Box)
        self.spaces = Spaces(observations, actions, clip_actions=True)
        bounded = actions.bounded_below & actions.bounded_above
        low, high = np.where(bounded, actions.low, -1), np.where(bounded, actions.high, 1)
        self.centre, self.radius = np.ravel(high / 2 + low / 2), np.ravel(high / 2 - low / 2)
        sizes = (self.spaces.observation_size, *config.hidden_sizes, len(self.centre))
        self.network = Network(sizes, toeplitz=config.policy == "toeplitz")
        self.sigma = self.network.num_parameters**-0.5 if config.unit_noise else config.sigma

    def rehearse(self) -> None:
        """Before training: warn of misleading wrappers, and check the wall tasks' fast engine."""
        with closing(self.make()) as env, rehearsing(self.config.env_name):
            warn_of_wrappers(env)
            self.is_wall = self.is_wall and agrees(self.engine, self.plain_engine, CHECKED_STEPS)

    def engine(self, count: int) -> Engine:
        """Return the fastest engine for `count` episodes at once."""
        if self.is_wall:
            env = self.make()
            is_puck = isinstance(env.unwrapped, wall.PaperPointWall)
            return (PuckEngine if is_puck else WallEngine)(env, self.spaces, count)
        return self.plain_engine(count)

    def plain_engine(self, count: int) -> Engine:
        """Return an engine that steps `count` copies of the task itself."""
        return Engine([self.make() for _ in range(count)], self.spaces)

    @property
    def capacity(self) -> int:
        """The most episodes that a worker plays at once."""
        return WALL_CAPACITY if self.is_wall else CAPACITY

    @property
    def embedding_size(self) -> int:
        """How many numbers stand for an episode's behaviour."""
        state = self.network.sizes[0]
        sizes = {"reward_to_go": self.horizon, "final_state": state, "states": self.horizon * state}
        return sizes[self.config.embedding]

    def actions(self, outputs: np.ndarray) -> np.ndarray:
        """Stretch rows of outputs from ±1 to the task's bounds, where it has both, and clip."""
        return self.spaces.actions(self.centre + self.radius * outputs)


def named_after(config: ESConfig, factory: EnvFactory) -> ESConfig:
    """Label a run on the user's own environment, unless they have named it themselves.

    The values that were tuned for the default task, and that they did not choose, are taken back.
    """
    if config.env_name != POINT_TASKS[config.preset]:
        return config
    recorded, given = config.origin
    implied = TUNED_POINT.keys() - {*recorded, *given} if config.preset == "tuned" else set()
    general = {name: config.defaults()[name] for name in implied}
    with closing(task_factory(factory, config.episode_cap)()) as env:
        return config.amended(env_name=task_name(env), **general)
