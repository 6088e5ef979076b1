"""The settings that every kind of run has."""

import multiprocessing
import os
import secrets
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from bqpg.errors import require
from bqpg.settings.base import Settings
from bqpg.settings.fields import setting
from bqpg.settings.readers import Reader

RUN, OUTPUT, MACHINE = "run", "evaluation and tracking", "machine"
NEW_FOLDER = Reader(RUN).only_if(lambda run: run.run_dir is None, "--run_dir names the folder")
EVALUATION = Reader(OUTPUT).only_if(lambda run: run.eval_episodes, "--eval_episodes is 0")
WANDB = Reader(OUTPUT).only_if(lambda run: run.uses_wandb, "it needs --wandb")

WANDB_PROJECT = "bqpg"


@dataclass(frozen=True, init=False)
class RunSettings(Settings):
    """A run's length, folder, evaluation, tracking and use of the machine."""

    method: ClassVar[str]  # the key in bqpg.runs.methods.METHODS
    rivals = ("iterations", "total_steps")

    seed: int = setting(-1, "-1 draws a seed and records it", RUN, ge=-1, le=2**63)
    iterations: int | None = setting(None, "length in iterations", RUN, resumable=True, ge=1)
    total_steps: int | None = setting(
        None, "length in environment steps, rounded up to whole batches", RUN, resumable=True, ge=1
    )
    stop_at_return: float | None = setting(
        None, "end once the last 10 or more training episodes average this", RUN, resumable=True
    )
    init_from: str | None = setting(None, "start from all that this run folder has learned", RUN)
    run_dir: str | None = setting(None, "the run folder; a run is never overwritten", RUN)
    output_directory: str = setting("runs", "where a new folder goes without --run_dir", NEW_FOLDER)
    checkpoint_every: int = setting(20, "iterations between checkpoints", RUN, resumable=True, ge=1)

    eval_episodes: int = setting(
        10, "episodes in each evaluation; 0 for none", OUTPUT, resumable=True, ge=0, le=100_000
    )
    eval_every: int = setting(
        0,
        "iterations between evaluations; 0 for the final one only",
        EVALUATION,
        resumable=True,
        ge=0,
    )
    video: bool = setting(False, "film the final policy", OUTPUT, resumable=True)
    render: bool = setting(False, "show an episode after every iteration", OUTPUT, resumable=True)
    progress: bool = setting(True, "report progress on standard error", OUTPUT, resumable=True)
    tensorboard: bool = setting(False, "write TensorBoard events", OUTPUT, resumable=True)
    wandb: bool = setting(False, "log to wandb; offline if not logged in", OUTPUT, resumable=True)
    wandb_project: str = setting(
        WANDB_PROJECT, "the wandb project; $WANDB_PROJECT sets the default", WANDB, resumable=True
    )

    num_workers: int = setting(
        0, "rollout processes; 0 for one a core", MACHINE, resumable=True, ge=0, le=1024
    )
    num_threads: int = setting(
        0, "torch threads; 0 for torch's own choice", MACHINE, resumable=True, ge=0, le=1024
    )

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        """Return each setting's default. $WANDB_PROJECT counts as one, so that a flag beats it."""
        project = os.environ.get("WANDB_PROJECT") or WANDB_PROJECT
        return super().defaults() | {"wandb_project": project}

    def settled(self) -> Self:
        """Return a copy with whatever is decided as a run starts, so that its record holds it."""
        return self if self.seed >= 0 else self.amended(seed=secrets.randbelow(2**31))

    def check(self) -> None:
        """Refuse a run with no length, or with two."""
        super().check()
        require(
            (self.iterations is None) != (self.total_steps is None),
            "give the run's length with either --iterations or --total_steps.",
        )

    @property
    def uses_wandb(self) -> bool:
        """Whether the run logs to wandb: when asked to, and always under a wandb agent."""
        return self.wandb or "WANDB_SWEEP_ID" in os.environ

    def workers(self, most: int) -> int:
        """Return how many rollout processes to start, when there is work for `most`."""
        if multiprocessing.current_process().daemon:  # as in a Pool, where it may not have children
            return 1
        return min(most, self.num_workers or usable_cores())


def usable_cores() -> int:
    """Return how many cores this process may run on."""
    return os.process_cpu_count() or 1
