"""Where an iteration goes, and how the paper's update grows with rank, parameters and samples."""

import os
import resource
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any
from unittest import mock

import torch
from tqdm import tqdm

from benchmarks.harness import Figure, alternate, in_fresh_process, ratios, report
from bqpg import Config
from bqpg.core.batch import Batch
from bqpg.pg.learner import PolicyGradientLearner
from bqpg.settings.run import usable_cores

TASKS = ("Hopper-v5", "Ant-v5", "Humanoid-v5")
STAGES = {  # a part of the learner, and its methods
    "rollout": ("rollouts", "collect"),
    "critic": ("critic", "fit"),
    "prior": ("estimator", "fit_prior"),
    "GP": ("estimator", "estimate", "train_on"),
    "CG": ("solver", "solve"),  # with that of --compare_to_mc
    "UAPG": ("uapg", "rescale"),
}
LARGER = {"twice the rank": {"svd_low_rank": 90}, "twice the width": {"hidden_sizes": [128, 128]}}
MORE = {"ten times the samples": {"batch_size": 150_000}}
ALLOCATORS = {  # glibc maps every array over 32 MB afresh, so each of its pages faults
    "stock malloc": {},
    "malloc keeps its memory": {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)},
}


def learner_for(task: str, **changes: Any) -> closing[PolicyGradientLearner]:
    cell = {"env_name": task, "pg_algorithm": "TRPO", "UAPG": True, "seed": 0}
    torch.set_num_threads(usable_cores())
    return closing(PolicyGradientLearner(Config(preset="paper", **cell, **changes)))


def shares(learner: PolicyGradientLearner, rounds: int) -> list[Figure]:
    """Return each stage's share of an iteration. The learner must not fit in the background."""
    seconds: dict[str, list[float]] = {stage: [] for stage in STAGES}

    def timed(stage: str, method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            began = time.perf_counter()
            result = method(*arguments)
            seconds[stage][-1] += time.perf_counter() - began
            return result

        return call

    def iterate() -> None:
        for own in seconds.values():
            own.append(0)
        learner.iterate(len(own))

    with ExitStack() as stack:
        for stage, (part, *names) in STAGES.items():
            kind = type(getattr(learner, part))  # a relaxing run has a new solver in each iteration
            for name in names:
                stack.enter_context(
                    mock.patch.object(kind, name, timed(stage, getattr(kind, name)))
                )
        whole = alternate({"all": iterate}, rounds)["all"]
    return [
        Figure("iteration, s", whole),
        *(Figure(f"{stage}'s share", ratios(own[1:], whole)) for stage, own in seconds.items()),
    ]


def growth(larger: dict[str, Any]) -> list[Figure]:
    """Return each larger update's time over the preset's, and their page faults."""
    faults: dict[str, list[float]] = {name: [] for name in ("as it is", *larger)}

    def update(name: str, learner: PolicyGradientLearner, batch: Batch) -> None:
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        learner.update(batch, 1)
        faults[name].append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)

    with ExitStack() as stack:
        jobs = {}
        for name, changes in {"as it is": {}, **larger}.items():
            learner = stack.enter_context(learner_for(TASKS[0], num_workers=1, **changes))
            batch, _ = learner.rollouts.collect(learner.policy.flat(), 1)
            jobs[name] = partial(update, name, learner, batch)
        seconds = alternate(jobs, rounds=3)
    times = [Figure(f"update, {n}", ratios(seconds[n], seconds["as it is"])) for n in larger]
    return times + [Figure(f"page faults, {name}", own[1:]) for name, own in faults.items()]


def growth_by_allocator() -> list[Figure]:
    figures = []
    for name, variables in ALLOCATORS.items():
        with mock.patch.dict(os.environ, variables):
            own = in_fresh_process(growth, MORE)
        figures += [replace(each, name=f"{name}: {each.name}") for each in own]
    return figures


def main() -> None:
    figures = []
    for task in tqdm(TASKS):
        with learner_for(task) as learner:
            figures += [replace(each, name=f"{task}: {each.name}") for each in shares(learner, 3)]
    report("breakdown", figures + growth(LARGER) + growth_by_allocator())


if __name__ == "__main__":
    main()
