"""An iteration of UAPG TRPO with its update on a GPU, beside the same machine's cores."""

from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from tqdm import tqdm

from benchmarks.harness import Figure, alternate, ratios, report
from bqpg import Config
from bqpg.pg.learner import PolicyGradientLearner
from bqpg.settings.run import usable_cores

TASKS = ("Hopper-v5", "Humanoid-v5")
ROUNDS = 7
PRESETS: dict[str, tuple[dict[str, Any], int]] = {  # changes, and iterations before the timing
    "tuned": ({"batch_growth": 1.0}, 16),  # full batches, and a full history of them
    "paper": ({}, 1),
}
MACHINES: dict[str, dict[str, Any]] = {"CPU": {}, "GPU": {"device": "cuda"}}


def measure(task: str, preset: str) -> list[Figure]:
    changes, warm_up = PRESETS[preset]
    config = Config(preset=preset, env_name=task, pg_algorithm="TRPO", UAPG=True, seed=0, **changes)
    torch.set_num_threads(config.num_threads or usable_cores())
    rollouts: dict[str, list[float]] = {name: [] for name in MACHINES}

    def iterate(name: str, learner: PolicyGradientLearner) -> None:
        rollouts[name].append(learner.iterate(len(rollouts[name]) + 1).time_rollout)
        torch.cuda.synchronize()

    with ExitStack() as stack:
        jobs = {}
        for name, machine in MACHINES.items():
            learner = stack.enter_context(closing(PolicyGradientLearner(config.updated(**machine))))
            jobs[name] = partial(iterate, name, learner)
        torch.cuda.reset_peak_memory_stats()
        seconds = {n: own[-ROUNDS:] for n, own in alternate(jobs, warm_up + ROUNDS).items()}
    updates = {
        name: [whole - part for whole, part in zip(own, rollouts[name][-ROUNDS:], strict=True)]
        for name, own in seconds.items()
    }
    figures = [
        *(Figure(f"iteration on the {name}, s", own) for name, own in seconds.items()),
        *(Figure(f"update on the {name}, s", own) for name, own in updates.items()),
        Figure("iteration, CPU / GPU", ratios(seconds["CPU"], seconds["GPU"])),
        Figure("update, CPU / GPU", ratios(updates["CPU"], updates["GPU"])),
        Figure("peak of the GPU's tensors, MB", [torch.cuda.max_memory_allocated() / 1e6]),
    ]
    return [replace(figure, name=f"{task}, {preset}: {figure.name}") for figure in figures]


if __name__ == "__main__":
    gpu = torch.cuda.get_device_name()
    cells = [(task, preset) for preset in PRESETS for task in TASKS]
    report("gpu", [figure for cell in tqdm(cells) for figure in measure(*cell)], gpu=gpu)
