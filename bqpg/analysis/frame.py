"""Many runs as one pandas table."""

from __future__ import annotations  # so that inspect.signature needs no name that is imported late

import json
import logging
import math
from collections.abc import Container
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bqpg.core.calls import checked_call
from bqpg.errors import import_extra, require

if TYPE_CHECKING:
    import pandas

    from bqpg.analysis.data import Record

LOGGED = "logged_"  # goes before the name of a metric that is also a setting's


@checked_call
def load_runs(folder: str | PathLike[str]) -> pandas.DataFrame:
    """Return every run in or under `folder` as one table, with a row for each iteration.

    run          the run folder's path below `folder`
    status       finished, unfinished or failed
    the metrics  those of metrics.jsonl, and `seconds` of wall time so far. A finished run's last
                 row also has its final evaluation
    the settings those of config.json, with `method` and `own_parts`. A list is a tuple and a
                 mapping is JSON text, so that any of them can be given to `groupby`

    A setting always keeps its name, and a metric that shares it becomes `logged_NAME`, such as
    `logged_eval_episodes`. What a run does not have is NaN. This needs the `plot` extra.
    """
    from bqpg.analysis import loading  # numpy loads here, and not with `import bqpg`

    require(
        isinstance(folder, str | PathLike),
        f"load_runs takes the path of one folder; got {folder!r}. For a Result, give its .path.",
    )
    pandas = import_extra("pandas", "plot")
    top = Path(folder).expanduser()
    runs = {_name(path, top): loading.read_run(path) for path in loading.find_runs([top])}
    require(
        any(run.length for run in runs.values()),
        f"the runs in {folder} have not logged an iteration yet.",
    )
    for name in (name for name, run in runs.items() if not run.length):
        logging.getLogger("bqpg").warning("%s has no rows: it has not logged an iteration.", name)
    settings = pandas.DataFrame(
        {"run": name} | {key: _hashable(value) for key, value in run.settings.items()}
        for name, run in runs.items()
    )
    taken = {"status", *settings}
    metrics = pandas.concat(
        pandas.DataFrame({"run": name, "status": run.status} | _metrics(run, taken))
        for name, run in runs.items()
        if run.length
    )
    return metrics.merge(settings, on="run")


def _name(path: Path, top: Path) -> str:
    return top.resolve().name if path == top else path.relative_to(top).as_posix()


def _metrics(run: Record, taken: Container[str]) -> dict[str, list[Any]]:
    columns = {}
    for name, values in run.with_final_evaluation().columns.items():
        title = name
        while title in taken or (title != name and title in run.columns):
            title = LOGGED + title
        columns[title] = [math.nan if value is None else value for value in values]
    return columns


def _hashable(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return json.dumps(value, sort_keys=True) if isinstance(value, dict) else value
