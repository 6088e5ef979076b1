"""Wall time to a training return of 2,500 on Hopper-v5: the headline command, and sb3-contrib.

sb3-contrib's TRPO has the MuJoCo settings of the RL Baselines3 Zoo. The two take turns, each in a
fresh process that is timed from its start, and one rule says when either has got there.
"""

import math
import multiprocessing
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from tqdm import tqdm

from benchmarks.harness import Figure, report
from bqpg.runs import records

GOAL, WINDOW, MOST_STEPS = 2500, 20, 1_000_000
SEEDS = range(100, 105)
HEADLINE = ("--pg_estimator", "BQ", "--UAPG")
ZOO: dict[str, Any] = {
    "n_steps": 1024,
    "batch_size": 128,
    "cg_damping": 0.1,
    "cg_max_steps": 25,
    "gae_lambda": 0.95,
    "gamma": 0.99,
    "learning_rate": 1e-3,
    "n_critic_updates": 20,
}
ZOO_ENVIRONMENTS = 2


def has_arrived(iterations: Sequence[tuple[int, float]]) -> bool:
    """Whether the last iterations with WINDOW episodes average GOAL. Each is (episodes, mean)."""
    count, total = 0, 0.0
    for episodes, mean in reversed(iterations):
        count, total = count + episodes, total + episodes * mean
        if count >= WINDOW:
            return total / count >= GOAL
    return False


def ours(seed: int) -> float:
    """Return the steps that it took, or infinity."""
    with tempfile.TemporaryDirectory() as parent:
        folder = Path(parent) / "run"
        flags = [*HEADLINE, f"--seed={seed}", f"--run_dir={folder}", "--progress=False"]
        with subprocess.Popen([sys.executable, "-m", "bqpg", *flags]) as process:
            while process.poll() is None:
                time.sleep(0.5)
                rows = records.read_metrics(folder)
                if has_arrived([(row["episodes"], row["return_mean"] or 0) for row in rows]):
                    process.kill()
                    return rows[-1]["env_steps"]
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
    return math.inf


def theirs(seed: int) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_train_theirs, seed).result()


def _train_theirs(seed: int) -> float:
    import torch
    from sb3_contrib import TRPO
    from stable_baselines3.common import env_util, logger, vec_env

    torch.set_num_threads(1)  # its products are too small for more
    envs = env_util.make_vec_env("Hopper-v5", ZOO_ENVIRONMENTS, seed)
    model = TRPO("MlpPolicy", vec_env.VecNormalize(envs), seed=seed, device="cpu", **ZOO)
    model.set_logger(logger.Logger(None, []))
    iterations: list[tuple[int, float]] = []
    while model.num_timesteps < MOST_STEPS:
        model.learn(1, reset_num_timesteps=False)  # one iteration
        assert model.ep_info_buffer is not None
        returns = [episode["r"] for episode in model.ep_info_buffer]
        model.ep_info_buffer.clear()
        iterations.append((len(returns), statistics.fmean(returns or [0])))
        if has_arrived(iterations):
            return model.num_timesteps
    return math.inf


def main() -> None:
    """A run that never gets there counts with its whole time, which is less than it needs."""
    seconds: dict[str, list[float]] = {"ours": [], "sb3": []}
    steps: dict[str, list[float | None]] = {"ours": [], "sb3": []}
    for seed in tqdm(SEEDS, desc="seeds"):
        for name, train in (("ours", ours), ("sb3", theirs)):
            began, taken = time.perf_counter(), train(seed)
            seconds[name].append(time.perf_counter() - began)
            steps[name].append(taken if math.isfinite(taken) else None)
    ratio = statistics.median(seconds["ours"]) / statistics.median(seconds["sb3"])
    figures = [
        Figure("our median time / sb3-contrib's", [ratio], at_most=0.5),
        *(Figure(f"{name}: seconds", each) for name, each in seconds.items()),
    ]
    report("learning", figures, seeds=list(SEEDS), steps=steps)


if __name__ == "__main__":
    main()
