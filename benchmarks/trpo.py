"""The `paper` preset's BQ + UAPG TRPO beside sb3-contrib's TRPO, which has no GP.

Each contender lives in a process of its own, and they take turns on the same cores.
"""

import multiprocessing
import resource
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from tqdm import trange

from benchmarks.harness import Figure, ratios, report
from bqpg.settings.run import usable_cores

SAMPLES, ROUNDS = 15_000, {"Hopper-v5": 11, "Humanoid-v5": 5}
SB3_VECTORS = [("DummyVecEnv", n) for n in (8, 24, 60)] + [("SubprocVecEnv", n) for n in (2, 8, 24)]

Times = tuple[float, float]  # seconds of rollout, and of update
_contender: Any = None


def _seconds(job: Callable[[], object]) -> float:
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


class Ours:
    def __init__(self, task: str, **changes: Any) -> None:
        import bqpg
        from bqpg.pg.learner import PolicyGradientLearner

        options = {"env_name": task, "pg_algorithm": "TRPO", "seed": 0, **changes}
        self.learner, self.iteration = (
            PolicyGradientLearner(bqpg.Config(preset="paper", **options)),
            0,
        )

    def iterate(self) -> Times:
        self.iteration += 1
        began = time.perf_counter()
        rollout = self.learner.iterate(self.iteration).time_rollout
        return rollout, time.perf_counter() - began - rollout

    def close(self) -> None:
        self.learner.close()


class Theirs:
    """Its defaults (15 CG steps, 10 critic epochs, 64×64), with its fastest environment setting."""

    def __init__(self, task: str) -> None:
        self.task = task
        self.vector = min(SB3_VECTORS, key=self._trial)
        self._build(*self.vector, SAMPLES)
        self._collect()
        self.threads = min({1, usable_cores()}, key=self._train)

    def _build(self, kind: str, count: int, samples: int) -> None:
        from sb3_contrib import TRPO
        from stable_baselines3.common import env_util, logger, vec_env

        options = {"start_method": "fork"} if kind == "SubprocVecEnv" else {}
        envs = env_util.make_vec_env(
            self.task, count, 0, vec_env_cls=getattr(vec_env, kind), vec_env_kwargs=options
        )
        self.model = TRPO("MlpPolicy", envs, n_steps=samples // count, seed=0, device="cpu")
        self.model.set_logger(logger.Logger(None, []))
        self.callback = self.model._setup_learn(10**9)[1]

    def _trial(self, vector: tuple[str, int]) -> float:
        self._build(*vector, 2400)
        seconds = min(self._collect(), self._collect())
        self.close()
        return seconds

    def _collect(self) -> float:
        torch.set_num_threads(1)  # its inference is on a few rows
        model = self.model
        arguments = model.env, self.callback, model.rollout_buffer, model.n_steps
        return _seconds(lambda: model.collect_rollouts(*arguments))

    def _train(self, threads: int) -> float:
        torch.set_num_threads(threads)
        return _seconds(self.model.train)

    def iterate(self) -> Times:
        return self._collect(), self._train(self.threads)

    def describe(self) -> dict[str, Any]:
        return {"vector_environment": self.vector, "update_threads": self.threads}

    def close(self) -> None:
        self.model.env.close()


def _adopt(kind: type, options: dict[str, Any]) -> None:
    global _contender
    warnings.filterwarnings("ignore", "You have specified a mini-batch size")
    _contender = kind(**options)


def _call(method: str) -> Any:
    if method == "peak_megabytes":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    return getattr(_contender, method)()


@contextmanager
def apart(kind: type, **options: Any) -> Iterator[Callable[[str], Any]]:
    """Yield a way to call the methods of a contender that lives in a fresh process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(_adopt, kind, options).result()
        yield lambda method: pool.submit(_call, method).result()
        pool.submit(_call, "close").result()


def race(task: str, **ours: dict[str, Any]) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Return each contender's seconds, (rounds, 2), and its peak memory and settings."""
    with ExitStack() as stack:
        contenders = {"sb3": stack.enter_context(apart(Theirs, task=task))}
        for name, changes in ours.items():
            contenders[name] = stack.enter_context(apart(Ours, task=task, **changes))
        turns = trange(ROUNDS[task] + 1, desc=task)  # the first is a warm-up
        rounds = [[call("iterate") for call in contenders.values()] for _ in turns]
        facts = {name: call("peak_megabytes") for name, call in contenders.items()}
        facts["settings"] = contenders["sb3"]("describe")
    return dict(zip(contenders, np.array(rounds[1:]).swapaxes(0, 1), strict=True)), facts


def beside_sb3(
    task: str, times: dict[str, np.ndarray], peak: dict[str, Any], speed: float, memory: float
) -> list[Figure]:
    faster = (times["sb3"].sum(1) / times["uapg"].sum(1)).tolist()
    figures = [
        Figure(f"{task}: sb3-contrib's iteration / ours", faster, at_least=speed),
        Figure(f"{task}: our learner's peak, MB", [peak["uapg"]], at_most=memory),
        Figure(f"{task}: sb3-contrib's peak, MB", [peak["sb3"]]),
    ]
    for name, each in times.items():
        figures += [Figure(f"{task}: {name}: rollout, s", each[:, 0].tolist())]
        figures += [Figure(f"{task}: {name}: update, s", each[:, 1].tolist())]
    return figures


def growth() -> list[Figure]:
    options = {"task": "Hopper-v5", "UAPG": True}
    with apart(Ours, **options) as small, apart(Ours, **options, batch_size=10 * SAMPLES) as large:
        small("iterate")
        slower = [large("iterate")[1] / small("iterate")[1] for _ in trange(3, desc="growth")]
        larger = large("peak_megabytes") / small("peak_megabytes")
    return [
        Figure("Hopper-v5: update, 10× the samples", slower, at_most=11),
        Figure("Hopper-v5: peak memory, 10× the samples", [larger], at_most=10),
    ]


def main() -> None:
    times, hopper = race("Hopper-v5", uapg={"UAPG": True}, mc={"pg_estimator": "MC"})
    ours, theirs, plain = (times[name][:, 1].tolist() for name in ("uapg", "sb3", "mc"))
    figures = [
        Figure("Hopper-v5: our update / sb3-contrib's", ratios(ours, theirs), at_most=1),
        Figure("Hopper-v5: our update / our MC update", ratios(ours, plain)),
        *beside_sb3("Hopper-v5", times, hopper, speed=2.5, memory=700),
        *growth(),
    ]
    times, humanoid = race("Humanoid-v5", uapg={"UAPG": True, "svd_low_rank": 100})
    figures += beside_sb3("Humanoid-v5", times, humanoid, speed=1.5, memory=1000)
    settings = {"Hopper-v5": hopper["settings"], "Humanoid-v5": humanoid["settings"]}
    report("trpo", figures, sb3_contrib=settings)


if __name__ == "__main__":
    main()
