"""Where an iteration of BQ + UAPG TRPO goes, and how its update grows with rank and parameters."""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import torch
from tqdm import tqdm

from benchmarks.harness import Figure, alternate, ratios, report
from bqpg import Config
from bqpg.pg.learner import PolicyGradientLearner
from bqpg.settings.run import usable_cores

TASKS = ("Hopper-v5", "Ant-v5", "Humanoid-v5")
ROUNDS = {"tuned": (4, 7), "paper": (1, 3)}  # to warm up, which begins the history; to time
STAGES = {  # a part of the learner, and its methods
    "rollout": ("rollouts", "collect"),
    "critic": ("critic", "fit"),
    "GP and prior": ("estimator", "fit_prior", "estimate", "train_on"),
    "CG": ("solver", "solve"),
    "UAPG": ("uapg", "rescale"),
}
LARGER = {"twice the rank": {"svd_low_rank": 90}, "twice the width": {"hidden_sizes": [128, 128]}}


def learner_for(preset: str, task: str, **changes: Any) -> closing[PolicyGradientLearner]:
    changes |= {"batch_growth": 1}  # so that the timed batches are full ones
    config = Config(preset=preset, env_name=task, pg_algorithm="TRPO", UAPG=True, seed=0, **changes)
    torch.set_num_threads(config.num_threads or usable_cores())
    return closing(PolicyGradientLearner(config))


def timed(seconds: list[float], job: Callable[..., Any], *arguments: Any) -> Any:
    began = time.perf_counter()
    result = job(*arguments)
    seconds.append(time.perf_counter() - began)
    return result


def shares(preset: str, task: str) -> list[Figure]:
    seconds: dict[str, list[float]] = defaultdict(list)
    warm_up, rounds = ROUNDS[preset]
    with learner_for(preset, task) as learner:
        for name, *methods in STAGES.values():
            part = getattr(learner, name)
            for method in methods:
                setattr(part, method, partial(timed, seconds[method], getattr(part, method)))
        for iteration in range(1, warm_up + rounds + 1):
            timed(seconds["all"], learner.iterate, iteration)
    for stage, (_, *methods) in STAGES.items():
        seconds[stage] = [sum(each) for each in zip(*map(seconds.get, methods), strict=True)]
    whole = seconds["all"][warm_up:]
    return [
        Figure(f"{preset}, {task}: iteration, s", whole),
        *(Figure(f"{preset}, {task}: {s}", ratios(seconds[s][warm_up:], whole)) for s in STAGES),
    ]


def growth() -> list[Figure]:
    with ExitStack() as stack:
        jobs = {}
        for name, changes in {"as it is": {}, **LARGER}.items():
            learner = stack.enter_context(learner_for("paper", TASKS[0], num_workers=1, **changes))
            batch, _ = learner.rollouts.collect(learner.policy.flat(), 1)
            jobs[name] = partial(learner.update, batch, 1)
        seconds = alternate(jobs, rounds=3)
    return [Figure(f"update, {n}", ratios(seconds[n], seconds["as it is"])) for n in LARGER]


def main() -> None:
    cases = [(preset, task) for preset in ROUNDS for task in TASKS]
    report("breakdown", [f for case in tqdm(cases) for f in shares(*case)] + growth())


if __name__ == "__main__":
    main()
