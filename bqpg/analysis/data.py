"""What figures are drawn from: one record a run, read from its folder or from results/."""

import dataclasses
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from bqpg.analysis.outcomes import has_failed
from bqpg.errors import BadInput, require
from bqpg.runs import records
from bqpg.runs.files import write_whole

FINISHED, FAILED, UNFINISHED, NOT_RUN = "finished", "failed", "unfinished", "not run"
TRIALS = "trials.jsonl"
DIGITS = 5  # significant digits that results/ keeps


@dataclasses.dataclass(frozen=True)
class Record:
    """One run or trial: its labels, how it ended, and its metrics. `run[name]` is a column."""

    labels: Mapping[str, Any]
    status: str
    columns: Mapping[str, Sequence[Any]]  # by metric, one value a row; None where there is none
    summary: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    error: str | None = None
    cpu_seconds: float = 0
    commit: str | None = None
    hardware: str | None = None

    def __getitem__(self, name: str) -> np.ndarray:
        """Return a numeric column, with NaN for a missing value."""
        return np.array(self.columns.get(name, [None] * self.length), dtype=float)

    @property
    def length(self) -> int:
        """The number of rows."""
        return max(map(len, self.columns.values()), default=0)

    def has(self, name: str) -> bool:
        """Whether any row has a number for this metric."""
        return not np.isnan(self[name]).all()

    def rows(self) -> list[dict[str, Any]]:
        """Return each row, with the labels added to it."""
        rows = zip(*self.columns.values(), strict=True)
        return [{**self.labels, **dict(zip(self.columns, row, strict=True))} for row in rows]

    def with_final_evaluation(self) -> Self:
        """Return a copy whose last row also has the summary's evaluation, which no row logs."""
        final = {
            name: [*self.columns.get(name, [None] * self.length)[:-1], value]
            for name, value in self.summary.items()
            if name.startswith("eval_") and self.length
        }
        return dataclasses.replace(self, columns={**self.columns, **final})


def status_of(folder: Path, is_finished: bool) -> str:
    """Return FINISHED, FAILED, UNFINISHED (stopped, or still going) or NOT_RUN."""
    if is_finished:
        return FINISHED
    return FAILED if has_failed(folder) else UNFINISHED if folder.exists() else NOT_RUN


def read_columns(folder: Path) -> dict[str, list[Any]]:
    """Return a folder's metrics by name. Training gains "seconds", its wall time so far."""
    rows = records.read_metrics(folder)
    names = dict.fromkeys(name for row in rows for name in row)
    columns: dict[str, list[Any]] = {name: [row.get(name) for row in rows] for name in names}
    if {"time_rollout", "time_update"} <= set(names):
        seconds = np.add(columns["time_rollout"], columns["time_update"]).cumsum()
        columns["seconds"] = seconds.tolist()
    return columns


def select(runs: Iterable[Record], **labels: Any) -> list[Record]:
    """Return the records that have all of these labels."""
    return [run for run in runs if labels.items() <= run.labels.items()]


def group(runs: Iterable[Record], label: str) -> dict[Any, list[Record]]:
    """Split records by a label's value, in order of first appearance."""
    groups: dict[Any, list[Record]] = {}
    for run in runs:
        groups.setdefault(run.labels[label], []).append(run)
    return groups


def finished(runs: Iterable[Record]) -> list[Record]:
    """Return the records that reached their planned end."""
    return [run for run in runs if run.status == FINISHED]


def has_begun(runs: Iterable[Record]) -> bool:
    """Return whether any of the records has been run, to its end or not."""
    return any(run.status != NOT_RUN for run in runs)


def summaries(runs: Iterable[Record], name: str) -> list[Any]:
    """Return one value of each finished run's summary."""
    return [run.summary[name] for run in finished(runs)]


def headcount(runs: Sequence[Record]) -> str:
    """Return "3 runs", or "2 runs, 1 failed": whatever is left out of a figure is counted on it."""
    statuses = [run.status for run in runs]
    count = statuses.count(FINISHED)
    kinds = dict.fromkeys([FAILED, UNFINISHED, NOT_RUN, *statuses])
    others = [f"{statuses.count(s)} {s}" for s in kinds if s in statuses and s != FINISHED]
    return ", ".join([f"{count} run{'' if count == 1 else 's'}", *others])


def save(runs: Iterable[Record], folder: Path, keep: Sequence[str] | None) -> None:
    """Write one line a record, with the columns in `keep`, or with all if it is None."""
    lines = []
    for run in runs:
        columns = {k: v for k, v in run.columns.items() if keep is None or k in keep}
        compact = vars(run) | _rounded({"columns": columns, "summary": run.summary})
        lines.append(json.dumps(compact, separators=(",", ":"), allow_nan=False) + "\n")
    write_whole(folder / TRIALS, "".join(lines))


def load(folder: Path) -> list[Record]:
    """Return the records that `save` wrote in a folder."""
    require((folder / TRIALS).is_file(), f"there is nothing to draw: {folder} has no {TRIALS}.")
    try:
        return [Record(**json.loads(line)) for line in (folder / TRIALS).read_bytes().splitlines()]
    except (ValueError, TypeError) as error:
        raise BadInput(f"{folder / TRIALS} is damaged: {error}.") from None


def as_json(value: Any) -> Any:
    """Return plain data, with lists for arrays and tuples, and None for NaN and ±∞."""
    text = json.dumps(value, default=lambda array: array.tolist())
    return json.loads(text, parse_constant=lambda _: None)


def _rounded(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_rounded(item) for item in value]
    return float(f"{value:.{DIGITS}g}") if isinstance(value, float) else value
