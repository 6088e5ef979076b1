"""Collecting a batch, beside bare `mj_step` on the same trajectories and cores."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

import mujoco
import numpy as np

import bqpg
from benchmarks.harness import Figure, alternate, ratios, report
from bqpg.core.batch import Batch
from bqpg.core.seeding import derive_seed
from bqpg.envs.making import make_env
from bqpg.envs.workers import WorkerPool, shares
from bqpg.pg.learner import PolicyGradientLearner
from bqpg.pg.parts.task import spaces_for

TASKS = ("Hopper-v5", "Ant-v5", "Humanoid-v5")
SAMPLES = 4096


class Replay:
    """Steps the physics of some environments through a run's first batch, and does nothing else."""

    def __init__(self, config: bqpg.Config, batch: Batch, rows: range) -> None:
        env = make_env(config.env_name)
        self.task, self.episodes = env.unwrapped, []
        quota = config.batch_size // config.num_envs
        actions = spaces_for(config, env).actions(batch.actions.numpy())
        for row in rows:
            own, seed = (
                slice(row * quota, (row + 1) * quota),
                derive_seed(config.seed, "environment", row),
            )
            for controls in np.split(actions[own], batch.ends[own].nonzero()[:-1, 0].numpy() + 1):
                env.reset(seed=seed)
                self.episodes.append(
                    (self.task.data.qpos.copy(), self.task.data.qvel.copy(), controls)
                )
                seed = None

    def run(self) -> None:
        model, data, ctrl = self.task.model, self.task.data, self.task.data.ctrl
        for qpos, qvel, controls in self.episodes:
            mujoco.mj_resetData(model, data)
            data.qpos, data.qvel = qpos, qvel
            for control in controls:
                ctrl[:] = control
                mujoco.mj_step(model, data, self.task.frame_skip)

    def close(self) -> None:
        self.task.close()


def replay_of(config: bqpg.Config, state: Mapping[str, Any]) -> WorkerPool:
    """Return workers that replay a full batch of a stored learner's policy, from fresh episodes."""
    with closing(PolicyGradientLearner(config)) as learner:
        learner.policy.load_state_dict(state["policy"])
        learner.normaliser.load_state_dict(state["normaliser"])
        batch, _ = learner.rollouts.collect(learner.policy.flat(), 1, update_statistics=False)
    return replaying(config, batch)


def replaying(config: bqpg.Config, batch: Batch) -> WorkerPool:
    rows = shares(config.num_envs, config.workers(config.num_envs))
    return WorkerPool(lambda worker: Replay(config, batch, rows[worker]), len(rows))


def measure(task: str) -> list[Figure]:
    config = bqpg.Config(env_name=task, pg_estimator="MC", batch_size=SAMPLES, seed=0)
    fast, plain = (
        PolicyGradientLearner(config),
        PolicyGradientLearner(config, env=lambda: make_env(task)),
    )
    start, theta = fast.rollouts.state_dict(), fast.policy.flat()

    def collect(learner: PolicyGradientLearner) -> Batch:
        learner.rollouts.load_state_dict(start)
        return learner.rollouts.collect(theta, 1, update_statistics=False)[0]

    for learner in (fast, plain):  # a run's first batch has the extra work of finding its units
        learner.rollouts.collect(theta, 1)
    bare = replaying(config, collect(fast))
    with closing(fast), closing(plain), closing(bare):
        jobs = {"fast": lambda: collect(fast), "plain": lambda: collect(plain)}
        seconds = alternate(jobs | {"bare": lambda: bare.call("run")}, rounds=7)
    return [
        Figure(f"{task}: rollout / mj_step", ratios(seconds["fast"], seconds["bare"]), at_most=1.4),
        Figure(f"{task}: through gymnasium / mj_step", ratios(seconds["plain"], seconds["bare"])),
    ]


if __name__ == "__main__":
    report("rollouts", [figure for task in TASKS for figure in measure(task)])
