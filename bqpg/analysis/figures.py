"""The look that all figures share. No window opens, and no global state of pyplot is used."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bqpg.analysis import curves
from bqpg.analysis.data import FINISHED, Record, headcount
from bqpg.analysis.statistics import Estimate
from bqpg.errors import import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's palette, which stays distinct with colour blindness.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000", "#999999")
DASHES = ("-", "--", "-.")
AXIS_TITLES = {
    "env_steps": "environment steps",
    "seconds": "wall time (s)",
    "return_mean": "training return",
    "eval_return_mean": "evaluation return",
}
PANEL_INCHES = (4.6, 3.4)


def require_matplotlib() -> None:
    """Say early that the `plot` extra is needed, if it is missing."""
    import_extra("matplotlib", "plot")


def panels(count: int, columns: int = 3) -> tuple[Figure, list[Axes]]:
    """Return a figure and its `count` axes, row by row. With none, the figure is blank."""
    columns = min(columns, count) or 1
    rows = math.ceil(count / columns) or 1
    size = (PANEL_INCHES[0] * columns, PANEL_INCHES[1] * rows)
    figure = import_extra("matplotlib.figure", "plot").Figure(size, layout="constrained")
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for each in axes:
        each.grid(alpha=0.25)
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def style(index: int) -> dict[str, Any]:
    """Return the colour and dashes of a panel's line number `index`."""
    dashes = DASHES[index // len(COLOURS) % len(DASHES)]
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": dashes}


def literal(text: object) -> str:
    """Return text that matplotlib shows as it is, and does not read as mathematics."""
    return str(text).replace("$", r"\$")


def band(axes: Axes, x: np.ndarray, estimate: Estimate, **line: Any) -> None:
    """Draw a line with its interval shaded."""
    line.setdefault("marker", "o" if len(x) == 1 else "")
    (drawn,) = axes.plot(x, estimate.value, **line)
    axes.fill_between(x, estimate.low, estimate.high, color=drawn.get_color(), alpha=0.18, lw=0)


def learning_curves(
    axes: Axes,
    groups: Mapping[Any, Sequence[Record]],
    title: str = "",
    x: str = "env_steps",
    y: str = "return_mean",
    smooth: int = curves.SMOOTH,
    legend_below: bool = False,
) -> None:
    """Draw each group's mean and 95% interval over its finished runs.

    Any other run is counted in the legend, and drawn alone as a dotted line that ends in a cross.
    """
    for index, (name, runs) in enumerate(groups.items()):
        if not runs:
            continue
        line: dict[str, Any] = style(index) | {"label": literal(f"{name} ({headcount(runs)})")}
        if mean := curves.mean_curve(runs, x, y, smooth):
            band(axes, *mean, **line)
        else:
            axes.plot([], [], **line)
        for run in runs:
            if run.status != FINISHED and len((alone := curves.curve(run, x, y, smooth))[0]):
                axes.plot(*alone, ":x", markevery=[-1], linewidth=1, color=line["color"])
    axes.set(title=literal(title), ylabel=literal(AXIS_TITLES.get(y, y)))
    label_x_axis(axes, x)
    below: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (0, -0.18), "frameon": False}
    axes.legend(fontsize="small", framealpha=0.6, **(below if legend_below else {}))


def label_x_axis(axes: Axes, x: str) -> None:
    """Name the horizontal axis after a metric. Steps are written as 300k or 1M."""
    axes.set_xlabel(literal(AXIS_TITLES.get(x, x)))
    if x == "env_steps":
        ticker = import_extra("matplotlib.ticker", "plot")
        axes.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))


def save(figure: Figure, path: Path) -> None:
    """Write a .png or .pdf, with no date in it, so that the same data gives the same file."""
    metadata = {"CreationDate": None} if path.suffix == ".pdf" else {}
    figure.savefig(path, dpi=120, metadata=metadata)
