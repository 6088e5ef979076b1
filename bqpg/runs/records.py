"""A run folder's text files, which can be read without importing torch."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bqpg.errors import BadInput, require
from bqpg.settings.files import read_mapping

CONFIG = "config.json"
PROVENANCE = "provenance.json"
METRICS = "metrics.jsonl"
SUMMARY = "summary.json"  # present only once the run has reached its planned length


def strict(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return metrics that strict JSON can hold: Python scalars, with None for NaN and ±∞."""
    scalars = {key: v.item() if hasattr(v, "item") else v for key, v in values.items()}
    return {
        key: None if isinstance(value, float) and not math.isfinite(value) else value
        for key, value in scalars.items()
    }


def read_config(folder: Path) -> dict[str, Any]:
    require((folder / CONFIG).is_file(), f"{folder} is not a run folder: it has no {CONFIG}.")
    return read_mapping(folder / CONFIG)


def read_summary(folder: Path) -> dict[str, Any] | None:
    return read_mapping(folder / SUMMARY) if (folder / SUMMARY).exists() else None


def metric_lines(folder: Path) -> list[bytes]:
    """Return the log's whole lines. A run that is killed while writing leaves part of one."""
    data = (folder / METRICS).read_bytes() if (folder / METRICS).exists() else b""
    return [line for line in data.splitlines(keepends=True) if line.endswith(b"\n")]


def read_metrics(folder: Path) -> list[dict[str, Any]]:
    try:
        return [json.loads(line) for line in metric_lines(folder)]
    except ValueError as error:
        raise BadInput(f"{folder / METRICS} has a line that is not JSON: {error}.") from None
