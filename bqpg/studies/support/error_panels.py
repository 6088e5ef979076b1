"""The figure of predicted and actual errors, with a panel for each frozen policy."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from bqpg.analysis import figures

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLUMNS = 4
AXES = {
    "xlabel": "eigenvector of the Fisher matrix",
    "ylabel": "the gradient's error (RMS)",
    "yscale": "log",
}


def panels(count: int) -> tuple[Figure, list[Axes]]:
    """Return the figure and its panels. Set AXES on each one that gets data."""
    figure, axes = figures.panels(count, COLUMNS)
    figure.set_size_inches(14, 3.2 * math.ceil(count / COLUMNS))
    return figure, axes
