"""Playing a population's episodes on every core.

With n pairs, members 2i and 2i + 1 are theta + sigma xi_i and theta - sigma xi_i, and member 2n is
theta itself. A pair's xi, reset and action noise follow from the iteration's seed and i, so no
perturbation is sent between processes, and the result does not depend on how members are shared.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bqpg.envs.workers import WorkerPool, shares
from bqpg.errors import RunFailed, require
from bqpg.evolution.network import forward
from bqpg.evolution.novelty import NUM_FEATURES
from bqpg.evolution.problem import Problem

MAX_BLOCK = 100_000_000  # numbers in one array
FIXED_RESET = 0  # the seed of every episode of every run, with --fixed_reset


class Episodes(NamedTuple):
    """A row for each member."""

    returns: np.ndarray  # (members,) of the rewards as any wrappers left them
    lengths: np.ndarray  # (members,)
    embeddings: np.ndarray  # (members, embedding size)
    task_returns: np.ndarray  # (members,) the same returns, unless the task's own are recorded

    @classmethod
    def joined(cls, parts: Sequence[Episodes]) -> Episodes:
        """Return the parts' rows, one after another."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def perturbation(
    seed: int, pair: int, size: int, on_sphere: bool = False
) -> tuple[np.ndarray, np.random.Generator]:
    """A pair's xi, and the stream from which its reset and action noise come next.

    xi is standard normal, or `on_sphere` has exactly the norm sqrt(size).
    """
    rng = np.random.default_rng([seed, pair])
    xi = rng.standard_normal(size)
    return xi * (size**0.5 / np.linalg.norm(xi)) if on_sphere else xi, rng


class Player:
    """Plays one worker's members, as many at a time as its engine holds."""

    def __init__(self, problem: Problem, members: range) -> None:
        self.problem, self.members = problem, members
        self.engine = problem.engine(min(len(members), problem.capacity))
        self.engine.first = members.start

    def play(self, theta: np.ndarray, seed: int) -> Episodes:
        """Play one episode for each of our members of the population around θ."""
        size = len(self.engine)
        batches = [self.members[i : i + size] for i in range(0, len(self.members), size)]
        return Episodes.joined([self._play(*self._draw(theta, seed, batch)) for batch in batches])

    def close(self) -> None:
        """Close the environments."""
        self.engine.close()

    def _draw(
        self, theta: np.ndarray, seed: int, batch: range
    ) -> tuple[np.ndarray, list[int], np.ndarray]:
        """Each member's parameters, reset seed and (horizon, action size) noise."""
        config, shape = self.problem.config, (self.problem.horizon, self.problem.network.sizes[-1])
        members = []
        for pair in range(batch[0] // 2, batch[-1] // 2 + 1):
            xi, rng = perturbation(seed, pair, len(theta), config.unit_noise)
            on, drawn = float(pair < config.num_pairs), int(rng.integers(2**31))
            reset = FIXED_RESET if config.fixed_reset else drawn
            if config.paired_noise:
                both = [rng.normal(0, on * config.action_noise, shape)] * 2
            else:
                both = list(rng.normal(0, config.action_noise, (2, *shape)))
            for sign, noise in zip((on, -on), both, strict=True):
                members.append((theta + sign * self.problem.sigma * xi, reset, noise))
        parameters, resets, noises = zip(*members[batch[0] % 2 :][: len(batch)], strict=True)
        return np.array(parameters, np.float32), list(resets), np.array(noises)

    def _play(self, parameters: np.ndarray, resets: list[int], noises: np.ndarray) -> Episodes:
        problem, count, kind = self.problem, len(resets), self.problem.config.embedding
        layers = problem.network.unpack(parameters)
        for row, seed in enumerate(resets):
            self.engine.reset(row, seed)
        observations = self.engine.observations[:count]  # an ended episode keeps its last one
        rewards = np.zeros((count, problem.horizon))
        running, states = np.arange(count), []
        for t in range(problem.horizon):
            actions = problem.actions(forward(layers, observations) + noises[:, t])
            earned, terminated, truncated = self.engine.step(actions, running.tolist())
            rewards[running, t] = earned[running]
            running = running[~(terminated | truncated)[running]]
            if kind == "states":
                states.append(observations.copy())
            if not len(running):
                break
        to_go = rewards[:, ::-1].cumsum(axis=1)[:, ::-1]
        padding = problem.horizon - len(states) if kind == "states" else 1
        visited = np.hstack(states + [observations] * padding)
        if not (np.isfinite(to_go).all() and np.isfinite(visited).all()):
            raise RunFailed("the environment returned a reward or observation that is not finite.")
        lengths = self.engine.elapsed[:count].copy()
        recorded = np.array([self.engine.recorded_return(row) for row in range(count)], float)
        own = np.where(np.isnan(recorded), to_go[:, 0], recorded)
        return Episodes(to_go[:, 0], lengths, to_go if kind == "reward_to_go" else visited, own)


class Population:
    """The workers, each with a fixed share of the members."""

    def __init__(self, problem: Problem) -> None:
        require_room(problem)
        members = 2 * problem.config.num_pairs + 1
        parts = shares(members, problem.config.workers(members))
        name = problem.config.env_name
        self.pool = WorkerPool(lambda index: Player(problem, parts[index]), len(parts), name)

    def play(self, theta: np.ndarray, seed: int) -> Episodes:
        """Play one episode for each member of the population around θ."""
        return Episodes.joined(self.pool.call("play", theta, seed))

    def close(self) -> None:
        """End the workers."""
        self.pool.close()


def require_room(problem: Problem) -> None:
    """Refuse a population whose arrays would exhaust memory."""
    config, network = problem.config, problem.network
    members = 2 * config.num_pairs + 1
    batch = min(members, problem.capacity)
    embedded = max(members, NUM_FEATURES if config.novelty_weight else 0)
    blocks = {
        "--num_pairs or --hidden_sizes": members * network.num_parameters,
        "--hidden_sizes": batch * network._replace(toeplitz=False).num_parameters,
        "--num_pairs, --embedding or time limit": embedded * problem.embedding_size,
        "time limit": batch * problem.horizon * network.sizes[-1],
    }
    for cause, size in blocks.items():
        require(
            size <= MAX_BLOCK,
            f"this needs an array of {size:,} numbers, and the limit is {MAX_BLOCK:,}. "
            f"Choose a smaller {cause}.",
        )
