"""Tables as Markdown, which also reads well on a terminal, and as CSV."""

import csv
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bqpg.analysis import curves, statistics
from bqpg.analysis.data import Record, finished, headcount

Rows = Sequence[Mapping[str, Any]]  # each maps a column's title to its cell
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def final_score(
    runs: Sequence[Record], y: str = "return_mean", smooth: int = curves.SMOOTH, form: str = ",.0f"
) -> str:
    """Return a cell like "3,120 (2,950 to 3,300)", which counts any run that did not finish."""
    scores = curves.finals(runs, y, smooth)
    return counting(mean_score(scores, form), runs) if len(scores) else headcount(runs)


def area_score(runs: Sequence[Record], form: str = ",.0f") -> str:
    """Return a cell like `final_score`'s, of the mean return over each whole run."""
    return counting(mean_score(curves.areas(runs), form), runs)


def mean_score(scores: ArrayLike, form: str = ",.0f") -> str:
    """Return the mean of (runs,) with its interval, or an empty cell if there are no runs."""
    return statistics.mean(scores).text(form) if np.size(scores) else ""


def counting(cell: str, runs: Sequence[Record]) -> str:
    """Add a note like "[2 runs, 1 failed]" to a cell, unless all of its runs finished."""
    return cell if len(finished(runs)) == len(runs) else f"{cell} [{headcount(runs)}]"


def markdown(rows: Rows) -> str:
    """Return a table with aligned columns. Text in a cell cannot make a link or a tag."""
    titles = _titles(rows)
    cells = [[_cell(title) for title in titles]]
    cells += [[_cell(row.get(title)) for title in titles] for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "".join(
        f"| {' | '.join(map(str.ljust, line, widths, strict=True))} |\n" for line in cells
    )


def write_markdown(rows: Rows, path: Path) -> None:
    """Write the rows as a Markdown table."""
    path.write_text(markdown(rows), encoding="utf-8")


def write_csv(rows: Rows, path: Path) -> None:
    """Write the rows as CSV, in which no text becomes a formula."""
    titles = _titles(rows)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_inert, titles))
        writer.writerows([_inert(row.get(title)) for title in titles] for row in rows)


def _titles(rows: Rows) -> list[str]:
    return list(dict.fromkeys(title for row in rows for title in row))


def _cell(value: Any) -> str:
    text = f"{value:.5g}" if isinstance(value, float) else "" if value is None else str(value)
    return re.sub(r"([|<\\]|(?<=\])\()", r"\\\1", " ".join(text.split()))


def _inert(value: Any) -> Any:
    """Keep a spreadsheet from running text as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value
