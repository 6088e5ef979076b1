"""A trial: one piece of work that owns a folder, and that can be skipped once it is finished."""

import dataclasses
import json
import re
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from bqpg.analysis.data import Record, as_json, read_columns, status_of
from bqpg.analysis.outcomes import INTERRUPTED, OUTCOME, read_outcome
from bqpg.errors import BadInput, RunFailed
from bqpg.runs import provenance, records
from bqpg.runs.files import write_whole
from bqpg.settings import RunSettings

Labels = Mapping[str, Any]  # text, numbers and booleans
Rows = Sequence[Mapping[str, Any]]


@dataclasses.dataclass(frozen=True)
class Trial:
    """Make one with `training` or `computing`. It is sent to another process, so its functions
    must be at the top level of a module."""

    labels: Labels  # what sets it apart from the other trials
    seconds: float  # a rough cost on one core
    settings: RunSettings | None = None
    after: Callable[[Path], Mapping[str, Any]] | None = None
    function: Callable[..., Rows] | None = None
    arguments: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def training(
        cls,
        labels: Labels,
        settings: RunSettings,
        seconds: float = 0,
        after: Callable[[Path], Mapping[str, Any]] | None = None,
    ) -> Self:
        """A run of any method. `after(run folder)` may return JSON data to add to its summary."""
        return cls(labels, seconds, alone(settings), after)

    @classmethod
    def computing(
        cls, labels: Labels, function: Callable[..., Rows], seconds: float = 0, **arguments: Any
    ) -> Self:
        """A call of `function(folder, **arguments)`, which returns rows of JSON data."""
        return cls(labels, seconds, function=function, arguments=arguments)

    @property
    def name(self) -> str:
        """The name of its folder, from its labels."""
        return "_".join(re.sub(r"[^\w.+-]+", "-", str(value)) for value in self.labels.values())

    def request(self) -> dict[str, Any]:
        """Return what was asked for, as JSON gives it back."""
        return as_json(self.settings.as_dict() if self.settings else self.arguments)

    def is_finished(self, folder: Path) -> bool:
        """Whether `folder` holds the result of this very request."""
        outcome = read_outcome(folder)
        return bool(outcome) and not outcome["error"] and self.asks_for(outcome["request"])

    def asks_for(self, request: Mapping[str, Any]) -> bool:
        """Whether a stored request is this one. A setting added since counts as its default."""
        if self.settings:
            return self.settings.stored(request) == self.settings
        return request == self.request()

    def record(self, folder: Path) -> Record:
        """Return what `folder` holds of this trial, whether or not it has run."""
        outcome = read_outcome(folder)
        error = outcome.get("error")
        return Record(
            self.labels,
            status_of(folder, self.is_finished(folder)),
            read_columns(folder),
            records.read_summary(folder) or {},
            self.request(),
            error and error.replace(str(folder), folder.name),
            **{key: outcome[key] for key in ("cpu_seconds", "commit", "hardware") if outcome},
        )

    def as_begun(self, folder: Path) -> Self:
        """Return the trial with the preset's values as they were when it began in `folder`.

        A release may change a preset, and a run keeps the method that it was started with.
        """
        if not self.settings or not (folder / records.CONFIG).exists():
            return self
        (recorded, given), seed = self.settings.origin, self.settings.seed  # −1 is stored as drawn
        with suppress(BadInput):  # what is asked for now does not go with what was stored
            stored = read_outcome(folder).get("request") or records.read_config(folder)
            begun = self.settings.stored(stored).amended(**{**recorded, "seed": seed})
            return dataclasses.replace(self, settings=begun.updated(**given))
        return self


def alone[S: RunSettings](settings: S) -> S:
    """Return the settings for one core and no progress bar, since trials run side by side."""
    return settings.amended(num_workers=1, num_threads=1, progress=False, run_dir=None)


def train_or_resume(settings: RunSettings, folder: Path) -> None:
    """Bring the run in `folder` to the length in `settings`, starting it if there is none.

    The run is given the settings as a record, so it does not repeat what `announce` has said.
    """
    from bqpg.runs import driver

    values = settings.as_dict()
    if not (folder / records.CONFIG).exists():
        driver.start(settings.stored(values | {"run_dir": folder}), {})
        return
    try:
        stored = settings.stored(records.read_config(folder)).as_dict()
        if settings.seed < 0:
            del values["seed"]
        changes = {name: value for name, value in values.items() if value != stored[name]}
        driver.resume(folder, changes, {}, settings.method)
    except BadInput as error:
        raise BadInput(f"{error} To start this trial again, delete {folder}.") from None


def run(trial: Trial, folder: Path, commit: str | None, **machine: Any) -> None:
    """Do a trial in this process. A failure is written to its outcome, and is not raised.

    `machine` has settings that this place imposes, and that are no part of what was asked for.
    """
    folder.mkdir(parents=True, exist_ok=True)
    began, error = time.process_time(), None
    try:
        began -= _unrecorded_seconds(folder)
        _work(trial, folder, machine)
    except (BadInput, RunFailed) as failure:
        error = str(failure)
    except Exception as failure:
        (folder / "traceback.txt").write_text(traceback.format_exc(), encoding="utf-8")
        error = repr(failure)
    except KeyboardInterrupt:
        write_outcome(trial, folder, INTERRUPTED, commit, time.process_time() - began)
        raise
    write_outcome(trial, folder, error, commit, time.process_time() - began)


def _unrecorded_seconds(folder: Path) -> float:
    """A killed attempt leaves no outcome, so its iterations' wall time stands in for its cost."""
    return 0 if read_outcome(folder) else read_columns(folder).get("seconds", [0])[-1]


def _work(trial: Trial, folder: Path, machine: Mapping[str, Any]) -> None:
    if trial.settings:
        train_or_resume(trial.settings.updated(**machine), folder)
        if trial.after:
            summary = {**(records.read_summary(folder) or {}), **trial.after(folder)}
            write_whole(folder / records.SUMMARY, json.dumps(as_json(summary), indent=2))
        return
    assert trial.function is not None
    rows = trial.function(folder, **trial.arguments)
    lines = (json.dumps(as_json(row)) + "\n" for row in rows)
    write_whole(folder / records.METRICS, "".join(lines))


def write_outcome(
    trial: Trial, folder: Path, error: str | None, commit: str | None, cpu_seconds: float = 0
) -> None:
    """Record how an attempt ended. Its cost is added to that of the earlier ones."""
    folder.mkdir(parents=True, exist_ok=True)
    outcome = {
        "error": error,
        "cpu_seconds": round(cpu_seconds + read_outcome(folder).get("cpu_seconds", 0), 1),
        "commit": commit,
        "hardware": provenance.hardware(),
        "request": trial.request(),
    }
    write_whole(folder / OUTCOME, json.dumps(outcome, indent=2))
