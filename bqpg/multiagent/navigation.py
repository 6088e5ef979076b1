"""Cooperative navigation with private rewards (Li and He, 2024), on mpe2's world.

N agents should cover N landmarks. Each pays for its own collisions, and only agent 0 is told how
well the landmarks are covered.
"""

from functools import partial
from typing import Any

import numpy as np
import pettingzoo
from gymnasium import spaces
from mpe2.simple_spread.simple_spread import Scenario, raw_env
from pettingzoo.utils.conversions import aec_to_parallel

from bqpg.errors import require
from bqpg.multiagent.config import NAVIGATION, PAPER_NAVIGATION
from bqpg.multiagent.roster import MAX_AGENTS

# Against 1 for a collision. Both are the authors': the first from an early version of their task,
# and the second from the one that their trainer loads, whose scale their training log has too.
COVERAGE_WEIGHT, PAPER_COVERAGE_WEIGHT = 0.1, 1.0


class PrivateRewards(Scenario):
    """simple_spread's world, with the paper's rewards and observations."""

    coverage_weight = COVERAGE_WEIGHT

    def reward(self, agent: Any, world: Any) -> float:
        """mpe2's own reward is −1 a collision, and its global one is minus the distances."""
        coverage = self.global_reward(world) if agent is world.agents[0] else 0.0
        return super().reward(agent, world) + self.coverage_weight * coverage

    def observation(self, agent: Any, world: Any) -> np.ndarray:
        """Velocity, position, and offsets to the landmarks and to the other agents."""
        here = agent.state.p_pos
        others = [each for each in world.landmarks + world.agents if each is not agent]
        offsets = [each.state.p_pos - here for each in others]
        return np.concatenate([agent.state.p_vel, here, *offsets], axis=-1)


def velocity_first(world: Any, p_force: Any) -> None:
    """v ← (1 − damping)v + f·dt/m, and then x ← x + v·dt, as in the authors' world.

    mpe2's own moves an agent by its old velocity, so an action shows one step later.
    """
    for agent, force in zip(world.agents, p_force, strict=False):  # the landmarks stay
        state = agent.state
        state.p_vel = (1 - world.damping) * state.p_vel + force / agent.mass * world.dt
        state.p_pos = state.p_pos + state.p_vel * world.dt


class Navigation(raw_env):
    """mpe2's simple_spread environment, with our scenario in place of its own."""

    def __init__(self, N: int, max_cycles: int, render_mode: str | None) -> None:
        super().__init__(N, local_ratio=1.0, max_cycles=max_cycles, render_mode=render_mode)
        self.scenario, self.local_ratio = PrivateRewards(), None  # no share of a global reward
        size = len(self.scenario.observation(self.world.agents[0], self.world))
        self.observation_spaces = {a: spaces.Box(-np.inf, np.inf, (size,)) for a in self.agents}
        self.state_space = spaces.Box(-np.inf, np.inf, (N * size,))
        self.metadata = raw_env.metadata | {"name": "navigation_v0"}


def parallel_env(N: int = 3, max_cycles: int = 100, render_mode: str | None = None) -> Any:
    """The keywords are named as in mpe2's own tasks."""
    require(type(N) is int and 1 <= N <= MAX_AGENTS, f"N must be from 1 to {MAX_AGENTS}.")
    require(type(max_cycles) is int and max_cycles >= 1, "max_cycles must be at least 1.")
    return aec_to_parallel(Navigation(N, max_cycles, render_mode))


def paper_env(N: int = 3, max_cycles: int = 100, render_mode: str | None = None) -> Any:
    """The task with the authors' physics and rewards (hepengli/multiagent-particle-envs)."""
    env = parallel_env(N, max_cycles, render_mode)
    env.unwrapped.scenario.coverage_weight = PAPER_COVERAGE_WEIGHT
    env.unwrapped.world.integrate_state = partial(velocity_first, env.unwrapped.world)
    env.metadata = env.metadata | {"name": "paper_navigation_v0"}
    return env


pettingzoo.register("parallel", NAVIGATION, parallel_env)
pettingzoo.register("parallel", PAPER_NAVIGATION, paper_env)
