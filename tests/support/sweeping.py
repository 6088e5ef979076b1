"""What tests of sweeps share: a small sweep file, and a task that can hold a trial midway."""

import os
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
import yaml

from support.runs import ROOT

SMALL_RUN = {
    "iterations": 3,
    "batch_size": 20,
    "num_envs": 1,
    "hidden_sizes": [4],
    "svd_low_rank": 2,
    "eval_episodes": 1,
}


class Gated(gymnasium.Env):
    """Pays `pay` on each of five steps. Given a `gate` folder, the 30th step leaves a file there
    and waits until the folder has a file called "open"."""

    observation_space = gymnasium.spaces.Box(-1, 1, (1,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, pay=1.0, gate=None):
        self.pay, self.gate, self.steps = pay, gate and Path(gate), 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        if self.pay < 0:
            raise ValueError("negative pay")
        if self.gate and self.steps == 30:
            (self.gate / f"{self.pay}-{os.getpid()}.reached").touch()
            until((self.gate / "open").exists)
        return np.zeros(1, np.float32), self.pay, False, False, {}


class Quadratic(Gated):
    """A bandit that pays −(a − 1)²."""

    def step(self, action):
        return np.zeros(1, np.float32), -float((action[0] - 1) ** 2), True, False, {}


gymnasium.register("Quadratic-v0", Quadratic)
gymnasium.register("Gated-v0", Gated, max_episode_steps=5)
GATED = f"{__name__}:Gated-v0"


def until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)


def sweep_file(folder, parameters, constants=None, **keys):
    fixed = {name: {"value": value} for name, value in (constants or {}).items()}
    content = {"program": "run.py", "method": "grid", "parameters": fixed | parameters} | keys
    (folder / "sweep.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
    return folder / "sweep.yaml"


def gated_sweep(folder, tasks, **keys):
    """A sweep with one trial for each of `tasks`, the keywords of Gated."""
    constants = SMALL_RUN | {"env_name": GATED, "pg_estimator": "MC", "checkpoint_every": 1}
    return sweep_file(folder, {"env_kwargs": {"values": tasks}}, constants, **keys)


def environment(**changes):
    return os.environ | {"PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'tests'}"} | changes


def start_bqpg(*words, **options):
    command = [sys.executable, "-m", "bqpg", *map(str, words)]
    return subprocess.Popen(command, **{"env": environment(), "text": True} | options)
