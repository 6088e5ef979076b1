"""Many episodes of cooperative navigation at once, in one mpe2 world.

mpe2's integrator and our observations work unchanged on entities whose states are (rows, 2). Its
contact force takes one pair at a time, so it is called for the few pairs that are close.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bqpg.envs.engine import Outcome
from bqpg.multiagent.envs import SEEDS, TeamEngine, TeamEnv
from bqpg.multiagent.navigation import PrivateRewards

FORCES = 5.0 * np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])  # of mpe2's five actions
CONTACT_RANGE = 40  # contact margins; from a wider gap the force is below 10⁻¹⁸
CHECKED_STEPS = 10


def is_stock(env: TeamEnv) -> bool:
    """Whether the task is our own navigation, in only the wrapper that makes it parallel."""
    task = env.unwrapped
    is_bare = getattr(env.task, "aec_env", None) is task
    return is_bare and type(getattr(task, "scenario", None)) is PrivateRewards


class NavigationEngine(TeamEngine):
    """Gives what TeamEngine gives on `count` copies of `env`, to within rounding."""

    def __init__(self, env: TeamEnv, count: int) -> None:
        super().__init__([env], count)
        self.spaces, task = env.roster.joint, env.unwrapped
        self.scenario, self.world = task.scenario, task.world
        self.limit = min(task.max_cycles, env.cap)
        self.pair = self.scenario.make_world(2).agents
        self.positions = np.zeros((2 * self.team_size, count, 2))  # agents, then landmarks
        self.velocities = np.zeros((self.team_size, count, 2))

    def begin(self, row: int, seed: int) -> None:
        """Begin the episode that this seed gives."""
        stream = np.random.default_rng(seed % SEEDS)
        self.positions[:, row] = stream.uniform(-1, 1, (2 * self.team_size, 2))
        self.velocities[:, row] = self.elapsed[row] = 0
        self._place(row)
        self._read_world(row)

    def step(self, actions: np.ndarray, rows: Sequence[int]) -> Outcome:
        """Step the given rows. The rewards are (rows, agents)."""
        index, agents = np.asarray(rows), self.world.agents
        self._place(index)
        forces = FORCES[actions[index].T] + self._contacts(self.positions[: len(agents), index])
        self.world.integrate_state(forces)
        self.positions[: len(agents), index] = [agent.state.p_pos for agent in agents]
        self.velocities[:, index] = [agent.state.p_vel for agent in agents]
        self.elapsed[index] += 1
        self._read_world(index)
        return self._rewards(), np.zeros(len(self.elapsed), bool), self.elapsed >= self.limit

    def _place(self, rows: Any) -> None:
        for entity, position in zip(self.world.entities, self.positions[:, rows], strict=True):
            entity.state.p_pos = position
        for agent, velocity in zip(self.world.agents, self.velocities[:, rows], strict=True):
            agent.state.p_vel = velocity

    def _read_world(self, rows: Any) -> None:
        views = [self.scenario.observation(agent, self.world) for agent in self.world.agents]
        self.observations[rows] = np.concatenate(views, axis=-1)

    def _contacts(self, positions: np.ndarray) -> np.ndarray:
        """Return the contact force on each agent: (N, rows, 2) -> (N, rows, 2)."""
        forces, (one, other) = np.zeros_like(positions), self.pair
        touching = one.size + other.size + CONTACT_RANGE * self.world.contact_margin
        close = np.triu(_distances(positions, positions) < touching, 1)
        for row, first, second in np.argwhere(close).tolist():
            one.state.p_pos, other.state.p_pos = positions[first, row], positions[second, row]
            on_first, on_second = self.world.get_collision_force(one, other)
            forces[first, row] += on_first
            forces[second, row] += on_second
        return forces

    def _rewards(self) -> np.ndarray:
        agents, landmarks = self.positions[: self.team_size], self.positions[self.team_size :]
        rewards = 1.0 - (_distances(agents, agents) < 2 * self.pair[0].size).sum(2)  # less itself
        rewards[:, 0] -= self.scenario.coverage_weight * _distances(landmarks, agents).min(2).sum(1)
        return rewards


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(a, rows, 2) and (b, rows, 2) -> (rows, a, b)."""
    gaps = first[:, None] - second
    return np.sqrt(gaps[..., 0] ** 2 + gaps[..., 1] ** 2).transpose(2, 0, 1)
