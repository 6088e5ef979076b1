"""A run folder's text files, which can be read without importing torch."""

import codecs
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
SUMMARY = "summary.json"  # present only once the run has ended normally
WANDB = "wandb.json"  # which wandb run tracks this one


def storable(name: str, value: Any) -> Any:
    """Return a metric as strict JSON gives it back: plain Python, with None for NaN and ±∞."""
    try:
        plain = value.item() if hasattr(value, "item") else value
        if isinstance(plain, float) and not math.isfinite(plain):
            return None
        return json.loads(json.dumps(plain, allow_nan=False))
    except (TypeError, ValueError, RuntimeError) as error:
        raise BadInput(
            f"the metric {name} cannot be stored ({error}): log one number, text or None."
        ) from None


def strict(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return metrics with every value made `storable`."""
    return {name: storable(name, value) for name, value in values.items()}


def read_config(folder: Path) -> dict[str, Any]:
    """Return a run's stored settings, refusing a folder that holds no run."""
    require((folder / CONFIG).is_file(), f"{folder} is not a run folder: it has no {CONFIG}.")
    return read_mapping(folder / CONFIG)


def read_summary(folder: Path) -> dict[str, Any] | None:
    """Return a run's summary, or None if it has not ended."""
    return read_mapping(folder / SUMMARY) if (folder / SUMMARY).exists() else None


def metric_lines(folder: Path) -> list[bytes]:
    """Return the log's lines, each ending in a plain newline.

    An editor may have added a byte-order mark or blank lines, or changed the line endings. A run
    that is killed while writing leaves part of a line, which is left out.
    """
    data = (folder / METRICS).read_bytes() if (folder / METRICS).exists() else b""
    lines = data.removeprefix(codecs.BOM_UTF8).splitlines()
    if lines and not data.endswith((b"\n", b"\r")) and _row(lines[-1]) is None:
        lines.pop()
    return [line + b"\n" for line in lines if line.strip()]


def lines_until(folder: Path, iteration: int) -> list[bytes]:
    """Return the log's lines up to that of `iteration`, going by the numbers that they hold."""
    kept, reached = [], 0
    for line in metric_lines(folder):
        number = (_row(line) or {}).get("iteration")
        number = number if isinstance(number, int) else reached
        if reached >= iteration or number > iteration:
            break
        kept.append(line)
        reached = number
    return kept


def read_metrics(folder: Path) -> list[dict[str, Any]]:
    """Return the metrics of each iteration so far."""
    rows = []
    for line in metric_lines(folder):
        if (row := _row(line)) is None:
            text = line.decode(errors="replace").strip()
            raise BadInput(f"{folder / METRICS} has a line that is not JSON metrics: {text!r:.60}.")
        rows.append(row)
    return rows


def _row(line: bytes) -> dict[str, Any] | None:
    try:
        row = json.loads(line)
    except ValueError, RecursionError:
        return None
    return row if isinstance(row, dict) else None
