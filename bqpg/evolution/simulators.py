"""Stepping many episodes of one task side by side."""

from collections.abc import Sequence
from typing import Protocol, cast

import numpy as np
from gymnasium.utils.seeding import np_random
from mujoco.rollout import Rollout

from bqpg.evolution.problem import Problem
from bqpg.evolution.tasks.wall import WallTask

Step = tuple[np.ndarray, np.ndarray, np.ndarray]


class Simulator(Protocol):
    """Runs one episode for each seed. Unlike a vector environment, it never resets by itself."""

    capacity: int  # the most episodes at once

    def reset(self, seeds: Sequence[int]) -> np.ndarray:
        """Begin the episodes and return their observations, (episodes, observation size)."""

    def step(self, actions: np.ndarray, running: np.ndarray) -> Step:
        """Return observations, rewards, and the mask of episodes that are still running.

        An episode that has ended keeps its last observation and earns nothing.
        """

    def close(self) -> None: ...


class GymSimulator:
    """Any task, with one environment for each episode."""

    capacity = 32

    def __init__(self, problem: Problem, episodes: int) -> None:
        self.flat = problem.spaces.flat
        self.envs = [problem.make() for _ in range(min(episodes, self.capacity))]
        self.observations = np.empty(0)

    def reset(self, seeds: Sequence[int]) -> np.ndarray:
        starts = [env.reset(seed=seed)[0] for env, seed in zip(self.envs, seeds, strict=False)]
        self.observations = np.array([self.flat(start) for start in starts], np.float64)
        return self.observations

    def step(self, actions: np.ndarray, running: np.ndarray) -> Step:
        rewards, running = np.zeros(len(running)), running.copy()
        for i in np.flatnonzero(running).tolist():
            observation, rewards[i], terminated, truncated, _ = self.envs[i].step(actions[i])
            self.observations[i] = self.flat(observation)
            running[i] = not (terminated or truncated)
        return self.observations, rewards, running

    def close(self) -> None:
        for env in self.envs:
            env.close()


class WallSimulator:
    """A wall task, with all the episodes stepped by one call into MuJoCo."""

    capacity = 256

    def __init__(self, problem: Problem) -> None:
        self.task = cast(WallTask, problem.make().unwrapped)
        self.rollout = Rollout(nthread=0)
        self.states = np.empty(0)

    def reset(self, seeds: Sequence[int]) -> np.ndarray:
        starts = {seed: self.task.start(np_random(seed)[0]) for seed in set(seeds)}
        observations = np.stack([starts[seed] for seed in seeds])
        self.states = np.pad(observations, ((0, 0), (1, 0)))  # MuJoCo's state starts with the time
        return observations

    def step(self, actions: np.ndarray, running: np.ndarray) -> Step:
        controls = np.repeat(actions[:, None], self.task.frame_skip, axis=1)
        states, _ = self.rollout.rollout(self.task.model, self.task.data, self.states, controls)
        self.states = states[:, -1]
        observations = self.states[:, 1:]
        return observations, self.task.reward(observations), running

    def close(self) -> None:
        self.rollout.close()
        self.task.close()
