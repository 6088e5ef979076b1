"""Any run folders as records, labelled by task and by the settings that set them apart."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bqpg import methods
from bqpg.errors import require, suggestion
from bqpg.experiments import data
from bqpg.experiments.data import Record
from bqpg.experiments.trials import INTERRUPTED, read_outcome
from bqpg.runs import records
from bqpg.settings.files import read_mapping

METHOD = "method"  # treated as one more setting
INCIDENTAL = {"seed", "env_name", "run_dir", "output_directory"}


def read(folders: Sequence[Path], group_by: Sequence[str] = ()) -> list[Record]:
    """Return every run in or under the folders, with the labels "task" and "group"."""
    paths: dict[Path, None] = {}
    for folder in folders:
        found = sorted(path.parent.resolve() for path in folder.rglob(records.PROVENANCE))
        require(found, f"there is no run folder in or under {folder}.")
        paths |= dict.fromkeys(found)
    runs = [_record(path) for path in paths]
    known = list(dict.fromkeys(name for run in runs for name in run.settings))
    for name in group_by:
        require(name in known, f"--group_by {name} is not a setting.{suggestion(name, known)}")
    by_method = data.group(runs, METHOD)
    several = [METHOD] if len(by_method) > 1 else []
    names = {m: list(group_by) or several + _differing(each) for m, each in by_method.items()}
    return [_labelled(run, names[run.labels[METHOD]]) for run in runs]


def _record(folder: Path) -> Record:
    method = str(read_mapping(folder / records.PROVENANCE).get(METHOD))
    # A run from before a setting existed had its default.
    defaults = methods.load(method, "settings").defaults()
    settings = {METHOD: method} | _listed(defaults) | records.read_config(folder)
    summary, error = records.read_summary(folder), read_outcome(folder).get("error")
    stopped = data.UNFINISHED if error in (None, INTERRUPTED) else data.FAILED
    labels = {METHOD: method, "task": settings.get("env_name", method)}
    status = data.FINISHED if summary else stopped
    return Record(labels, status, data.read_columns(folder), summary or {}, settings, error)


def _differing(runs: Sequence[Record]) -> list[str]:
    """Return the settings that differ within a task, less those that merely follow the preset."""
    kind = methods.load(runs[0].labels[METHOD], "settings")
    presets = [_listed(kind.layered(kind.defaults(), kind.preset_values(r.settings))) for r in runs]
    tasks = data.group(runs, "task").values()
    return [
        field.name
        for field in dataclasses.fields(kind)
        if field.name not in INCIDENTAL
        and (field.name in kind.rivals or not field.metadata["resumable"])
        and any(len({repr(run.settings[field.name]) for run in task}) > 1 for task in tasks)
        and any(r.settings[field.name] != p[field.name] for r, p in zip(runs, presets, strict=True))
    ]


def _listed(values: Mapping[str, Any]) -> dict[str, Any]:
    return {k: list(v) if isinstance(v, tuple) else v for k, v in values.items()}


def _labelled(run: Record, names: Sequence[str]) -> Record:
    words = [f"{name}={run.settings[name]}" for name in names if run.settings.get(name) is not None]
    return dataclasses.replace(run, labels={**run.labels, "group": " ".join(words) or "all"})
