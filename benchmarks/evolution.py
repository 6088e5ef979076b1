"""What an iteration of `bqpg es` costs beyond stepping its environments.

Bare stepping is `env.reset` and `env.step` alone, on the same number of worker processes, for as
many steps as the iteration took. The wall tasks are stepped in batches without gymnasium, so they
are also compared with one call to MuJoCo that integrates every episode's fixed controls.
"""

import time
import tracemalloc
from contextlib import closing

import numpy as np
from mujoco.rollout import Rollout

from benchmarks.harness import Figure, ratios, report
from bqpg.envs.workers import WorkerPool
from bqpg.evolution import ESConfig, wasserstein_natural_gradient
from bqpg.evolution.learner import EvolutionLearner
from bqpg.evolution.problem import Problem

ROUNDS = 5
SHARED = {
    "seed": 100,
    "wasserstein": True,
    "novelty_weight": 0.5,
    "novelty_rule": "dual",
    "lr": 0.02,
}
CASES = {
    "Point": ESConfig(**SHARED, embedding="reward_to_go"),
    "Point, all states": ESConfig(**SHARED, embedding="states"),
    "Ant": ESConfig(**SHARED, embedding="reward_to_go", env_name="bqpg/AntWall-v0", num_pairs=16),
    "Hopper, MLP": ESConfig(**SHARED, env_name="Hopper-v5", policy="mlp", num_pairs=64),
}


class Bare:
    def __init__(self, problem: Problem) -> None:
        self.env, self.horizon = problem.make(), problem.horizon
        self.env.action_space.seed(0)
        self.actions = np.array([0.3 * self.env.action_space.sample() for _ in range(self.horizon)])

    def step(self, steps: int) -> None:
        over = True
        for index in range(steps):
            if over:
                self.env.reset()
            _, _, terminated, truncated, _ = self.env.step(self.actions[index % self.horizon])
            over = terminated or truncated

    def integrate(self, steps: int) -> None:
        task = self.env.unwrapped
        starts = np.tile(np.append(0, self.env.reset()[0]), (round(steps / self.horizon), 1))
        with Rollout(nthread=0) as rollout:
            rollout.rollout(task.model, task.data, starts, self.actions.repeat(task.frame_skip, 0))

    def close(self) -> None:
        self.env.close()


def timings(name: str, config: ESConfig) -> list[Figure]:
    problem = Problem(config)
    methods = ["step", "integrate"] if problem.is_wall else ["step"]
    seconds: dict[str, list[float]] = {key: [] for key in ("whole", "natural", *methods)}
    with (
        closing(EvolutionLearner(config)) as learner,
        closing(WorkerPool(lambda _: Bare(problem), learner.population.pool.count)) as bare,
    ):
        for iteration in range(1, ROUNDS + 2):
            began = time.perf_counter()
            outcome = learner.iterate(iteration)
            seconds["whole"].append(time.perf_counter() - began)
            seconds["natural"].append(outcome.metrics["time_wasserstein"])
            for method in methods:
                began = time.perf_counter()
                bare.call(method, outcome.steps // bare.count)
                seconds[method].append(time.perf_counter() - began)
    whole, natural, *bares = (np.array(times[1:]) for times in seconds.values())
    figures = [
        Figure(f"{name}: seconds an iteration", whole.tolist()),
        Figure(f"{name}: natural gradient / the rest", ratios(natural, whole - natural), 0.1),
        Figure(f"{name}: iteration / bare stepping", ratios(whole, bares[0]), at_most=1.5),
    ]
    return figures + [
        Figure(f"{name}: iteration / physics alone", ratios(whole, b)) for b in bares[1:]
    ]


def memory(size: int = 100_000, samples: int = 100) -> Figure:
    rng = np.random.default_rng(100)
    scores = rng.standard_normal((samples, size))
    tracemalloc.start()
    result = wasserstein_natural_gradient(scores[0], scores[:, :50], scores, rng=rng)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert not result.fell_back
    name = f"natural gradient's peak memory in vectors of p = {size:,}"
    return Figure(name, [peak / (8 * size)], at_most=samples)


def main() -> None:
    figures = [figure for case in CASES.items() for figure in timings(*case)]
    report("evolution", [*figures, memory()])


if __name__ == "__main__":
    main()
