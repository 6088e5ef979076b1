"""Small runs, and ways to compare them."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch

import bqpg
from bqpg.runs import records
from bqpg.runs.folder import RunFolder

ROOT = Path(__file__).parents[2]
ECHO = "support.tasks:Echo-v0"
SMALL = {
    "env_name": ECHO,
    "seed": 0,
    "iterations": 3,
    "batch_size": 64,
    "num_envs": 2,
    "num_workers": 1,
    "hidden_sizes": [8, 8],
    "svd_low_rank": 4,
    "critic_epochs": 2,
    "eval_episodes": 0,
    "progress": False,
}


def small_config(**changes):
    return bqpg.Config(**bqpg.Config.layered(SMALL, changes))


def small_flags(**changes):
    values = bqpg.Config.layered(SMALL, changes)
    return [f"--{name}={value}" for name, value in values.items()]


def python(*words, env=(), **options):
    """Run a fresh interpreter that can import the checkout and `support`."""
    variables = os.environ | {"PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'tests'}"} | dict(env)
    variables = {name: value for name, value in variables.items() if value is not None}
    command = [sys.executable, *map(str, words)]
    return subprocess.run(command, env=variables, capture_output=True, text=True, **options)


def untimed(folder):
    lines = records.read_metrics(Path(folder))
    return [{k: v for k, v in line.items() if not k.startswith("time_")} for line in lines]


def learner_state(folder):
    return RunFolder.open(Path(folder)).load()["learner"]


def assert_identical(first, second, where="state"):
    if isinstance(first, dict):
        assert first.keys() == second.keys(), where
        for key in first:
            assert_identical(first[key], second[key], f"{where}.{key}")
    elif isinstance(first, list | tuple):
        for index, pair in enumerate(zip(first, second, strict=True)):
            assert_identical(*pair, f"{where}[{index}]")
    elif isinstance(first, torch.Tensor | np.ndarray):
        assert np.array_equal(np.asarray(first), np.asarray(second)), where
    else:
        assert first == second, where


def assert_same_run(first, second):
    assert untimed(first)
    assert untimed(first) == untimed(second)
    assert_identical(learner_state(first), learner_state(second))
