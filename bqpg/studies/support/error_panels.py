"""The figure of predicted and actual errors, with a panel for each frozen policy."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from bqpg.analysis import figures
from bqpg.analysis.data import FINISHED, Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLUMNS = 4
Rows = list[dict[str, str]]


def draw(
    runs: Mapping[str, Record], fill: Callable[[Axes, str, Record], Rows], heading: str, path: Path
) -> Rows:
    """Save the figure, and return a table whose first column, `heading`, has the runs' names.

    `fill(panel, name, run)` plots and titles a finished run, and returns its rows.
    """
    figure, panels = figures.panels(len(runs), COLUMNS)
    figure.set_size_inches(14, 3.2 * math.ceil(len(runs) / COLUMNS))
    table = []
    for panel, (name, run) in zip(panels, runs.items(), strict=True):
        if run.status != FINISHED:
            panel.set(title=f"{name}: {run.status}")
            table.append({heading: f"{name}: {run.status}"})
            continue
        table += [{heading: name} | row for row in fill(panel, name, run)]
        panel.set(xlabel="eigenvector of the Fisher matrix", ylabel="the gradient's error (RMS)")
        panel.set(yscale="log")
        panel.legend(fontsize="small")
    figures.save(figure, path)
    return table
