"""Copies of the metrics for wandb and TensorBoard. metrics.jsonl stays the record."""

import logging
import netrc
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal, Protocol
from urllib.parse import urlsplit

from bqpg.errors import import_extra
from bqpg.runs.folder import RunFolder
from bqpg.runs.learner import Metrics
from bqpg.settings import RunSettings

# Sweep files name these, so they are the same in every log.
UNGROUPED = ("env_steps", "return_mean", "eval_return_mean")


class Tracker(Protocol):
    def log(self, metrics: Metrics) -> None: ...

    def summarise(self, summary: Metrics, video: Path | None) -> None: ...

    def close(self, failed: bool) -> None: ...


def grouped(metrics: Metrics) -> dict[str, float]:
    """Keep the numbers, and make the first word of each name its group: gp_noise is gp/noise."""
    return {
        name if name in UNGROUPED else name.replace("_", "/", 1): value
        for name, value in metrics.items()
        if isinstance(value, int | float)
    }


def _wandb_mode() -> Literal["offline"] | None:
    """Return "offline" where wandb would ask for a login; None leaves the choice to wandb."""
    if any(name in os.environ for name in ("WANDB_MODE", "WANDB_API_KEY", "WANDB_SWEEP_ID")):
        return None
    host = urlsplit(os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")).netloc
    with suppress(OSError, netrc.NetrcParseError):
        if netrc.netrc(os.environ.get("NETRC")).authenticators(host):
            return None
    return "offline"


class Wandb:
    def __init__(self, folder: RunFolder, settings: RunSettings) -> None:
        # Otherwise wandb's service process writes its log in the user's home folder.
        self.cache = str(folder.path.resolve() / "wandb" / "cache")
        os.environ.setdefault("WANDB_CACHE_DIR", self.cache)
        import wandb

        self.run = wandb.init(
            project=settings.wandb_project,
            id=os.environ.get("WANDB_RUN_ID", folder.origin["id"]),
            name=folder.path.resolve().name,
            resume="allow",
            dir=folder.path,
            config=settings.as_dict(),
            allow_val_change=True,
            mode=_wandb_mode(),
            settings=wandb.Settings(console="off", quiet=True),
        )
        self.run.define_metric("*", step_metric="env_steps")

    def log(self, metrics: Metrics) -> None:
        self.run.log(grouped(metrics), step=metrics["iteration"], commit=True)

    def summarise(self, summary: Metrics, video: Path | None) -> None:
        import wandb

        self.run.summary.update(summary)
        if video:
            self.run.summary["video"] = wandb.Video(str(video), format="mp4")

    def close(self, failed: bool) -> None:
        self.run.finish(exit_code=int(failed))
        if os.environ["WANDB_CACHE_DIR"] == self.cache:
            del os.environ["WANDB_CACHE_DIR"]


class TensorBoard:
    def __init__(self, folder: RunFolder, env_steps: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        # purge_step hides what an earlier attempt logged after its last checkpoint.
        self.writer = SummaryWriter(folder.path / "tensorboard", purge_step=env_steps + 1)

    def log(self, metrics: Metrics) -> None:
        for name, value in grouped(metrics).items():
            self.writer.add_scalar(name, value, metrics["env_steps"])

    def summarise(self, summary: Metrics, video: Path | None) -> None:
        if "eval_return_mean" in summary:
            final = summary["eval_return_mean"]
            self.writer.add_scalar("final/eval_return_mean", final, summary["env_steps"])

    def close(self, failed: bool) -> None:
        self.writer.close()


def require_trackers(settings: RunSettings) -> None:
    if settings.tensorboard:
        import_extra("tensorboard", "tensorboard")


class Trackers:
    """The trackers that the settings ask for. One that fails is dropped, and the run goes on."""

    def __init__(self, folder: RunFolder, settings: RunSettings, env_steps: int) -> None:
        self.active: dict[str, Tracker] = {}
        wanted: dict[str, Callable[[], Tracker]] = {}
        if settings.wandb or "WANDB_SWEEP_ID" in os.environ:
            wanted["wandb"] = lambda: Wandb(folder, settings)
        if settings.tensorboard:
            wanted["TensorBoard"] = lambda: TensorBoard(folder, env_steps)
        for name, start in wanted.items():
            try:
                self.active[name] = start()
            except Exception as error:
                _report(name, error)

    def log(self, metrics: Metrics) -> None:
        self._each(lambda tracker: tracker.log(metrics))

    def summarise(self, summary: Metrics, video: Path | None) -> None:
        self._each(lambda tracker: tracker.summarise(summary, video))

    def close(self, failed: bool) -> None:
        self._each(lambda tracker: tracker.close(failed))

    def _each(self, action: Callable[[Tracker], None]) -> None:
        for name, tracker in list(self.active.items()):
            try:
                action(tracker)
            except Exception as error:
                _report(name, error)
                del self.active[name]
                with suppress(Exception):
                    tracker.close(failed=True)


def _report(name: str, error: Exception) -> None:
    logging.getLogger("bqpg").warning("%s failed, so the run goes on without it: %r", name, error)
