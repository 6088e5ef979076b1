"""Whole default runs: how busy the cores are, what the arithmetic alone would take, and memory."""

import math
import resource
import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch
from tqdm import tqdm

import bqpg
from benchmarks.breakdown import shares
from benchmarks.harness import Figure, alternate, in_fresh_process, ratios, report
from benchmarks.rollouts import replay_of
from bqpg.envs.workers import WorkerPool
from bqpg.pg.learner import PolicyGradientLearner
from bqpg.runs import records
from bqpg.runs.folder import RunFolder
from bqpg.settings.run import usable_cores

TASKS = ("Hopper-v5", "Ant-v5", "Humanoid-v5")
STEPS, SEED, ROUNDS = 1_000_000, 200, 7
SERIAL = "one thread"  # for the update, so the prior is fitted in the foreground
OTHERS: dict[str, dict[str, Any]] = {
    "two torch threads": {"num_threads": 2},  # which also fits it in the foreground
    "no cosine to MC": {"compare_to_mc": False},
}
PRODUCTS, SHAPE = 3000, (256, 128, 128)  # of the critic's and the prior's widest layer
FIRST_FACTOR = {"aten::mm": 0, "aten::bmm": 0, "aten::addmm": 1, "aten::addmm_": 1}  # its argument


def whole_run(task: str, folder: Path) -> list[Figure]:
    """This must have a process to itself, since it reads that process's totals."""
    learner, megabytes = psutil.Process(), []
    config = bqpg.Config(env_name=task, UAPG=True, seed=SEED, total_steps=STEPS, progress=False)
    bqpg.train(
        config.updated(run_dir=str(folder)),
        callback=lambda _: megabytes.append(learner.memory_info().rss / 1e6),
    )
    seconds, used = time.time() - learner.create_time(), learner.cpu_times()
    cpu = used.user + used.system + used.children_user + used.children_system
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6

    rows = records.read_metrics(folder)
    steps = np.array([row["env_steps"] for row in rows])
    rollout = sum(row["time_rollout"] for row in rows) / seconds
    first_half = np.compress(steps <= STEPS / 2, megabytes)
    workers = config.workers(config.num_envs)
    return [
        Figure("wall time, s", [seconds]),
        Figure("evaluation return", [records.read_summary(folder)["eval_return_mean"]]),
        Figure("busy share of the cores", [cpu / seconds / usable_cores()], at_least=0.8),
        Figure("rollouts' share of the time", [rollout]),
        Figure(
            "time with a core for each environment, by that share",
            [1 - rollout + rollout * workers / config.num_envs],
        ),
        Figure("learner's peak, MB", [peak], at_most=1000),
        Figure("its most memory / that in the first half", [max(megabytes) / max(first_half)]),
    ]


class Multiplier:
    """Multiplies matrices on one core, and does nothing else."""

    def __init__(self, worker: int) -> None:
        self.left, self.right = torch.randn(SHAPE[:2]), torch.randn(SHAPE[1:])

    def run(self) -> None:
        for _ in range(PRODUCTS):
            self.left @ self.right

    def close(self) -> None:
        pass


def last_iterations(folder: Path) -> list[Figure]:
    """Go on from a run's end, beside its physics and matrix products with every core on them."""
    run = RunFolder.open(folder)
    config, state = run.settings(), run.load()["learner"]
    assert isinstance(config, bqpg.Config)
    torch.set_num_threads(1)

    def iterate(learner: PolicyGradientLearner) -> None:
        torch.set_num_threads(learner.config.num_threads)
        learner.iterate(1)

    with ExitStack() as stack:
        bare = stack.enter_context(closing(replay_of(config, state)))
        products = stack.enter_context(closing(WorkerPool(Multiplier, usable_cores())))
        learners = {
            name: stack.enter_context(closing(PolicyGradientLearner(config.updated(**changes))))
            for name, changes in {"default": {}, SERIAL: {}, **OTHERS}.items()
        }
        for learner in learners.values():
            learner.load_state_dict(state)
        learners[SERIAL].estimator.prior.in_background = False
        jobs = {name: partial(iterate, learner) for name, learner in learners.items()}
        alone = {"physics": partial(bare.call, "run"), "products": partial(products.call, "run")}
        seconds = alternate(jobs | alone, ROUNDS)
        filled = len(learners[SERIAL].collect(1)[0]) / config.batch_size  # batches may still grow
        seconds["physics"] = [filled * each for each in seconds["physics"]]
        torch.set_num_threads(1)
        flops, profile = update_flops(learners[SERIAL]), shares(learners[SERIAL], ROUNDS)

    share = flops / (usable_cores() * PRODUCTS * 2 * math.prod(SHAPE))
    least = np.add(seconds["physics"], share * np.array(seconds["products"])).tolist()
    return [
        Figure("last iterations, s", seconds["default"]),
        Figure("an iteration / bare mj_step", ratios(seconds["default"], seconds["physics"])),
        Figure("an update's matrix products, GFLOP", [flops / 1e9]),
        Figure("those and mj_step alone / an iteration", ratios(least, seconds["default"])),
        Figure(f"default / {SERIAL}", ratios(seconds["default"], seconds[SERIAL]), at_most=0.6),
        *(Figure(f"{n} / default", ratios(seconds[n], seconds["default"])) for n in OTHERS),
        *(replace(figure, name=f"{SERIAL}: {figure.name}") for figure in profile),
    ]


def update_flops(learner: PolicyGradientLearner) -> int:
    batch, _ = learner.collect(1)
    with torch.profiler.profile(record_shapes=True) as profile:
        learner.update(batch, 1)
    products = [event for event in profile.events() if event.name in FIRST_FACTOR]
    factors = [event.input_shapes[FIRST_FACTOR[event.name] :] for event in products]
    return sum(2 * math.prod(left) * right[-1] for left, right, *_ in factors)


def measure(task: str) -> list[Figure]:
    figures = []
    with tempfile.TemporaryDirectory() as parent:
        for job in (partial(whole_run, task), last_iterations):
            figures += in_fresh_process(job, Path(parent) / "run")
    return [replace(figure, name=f"{task}: {figure.name}") for figure in figures]


if __name__ == "__main__":
    report("cores", [figure for task in tqdm(TASKS) for figure in measure(task)])
