"""One page about one run: whether it learns, and what its policy, steps and estimator are doing."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from bqpg.analysis import curves, figures
from bqpg.analysis.data import Record

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

HEADING = ("preset", "pg_algorithm", "pg_estimator", "UAPG_flag", "own_parts", "seed")
BATCH, PRIOR_WEIGHT = "steps in the batch", "prior's weight"  # columns that no run logs
NOISY = ("return_mean", "kl", "uapg_signal_to_noise", "gp_signal_to_noise", "gp_prior_share")


class Panel(NamedTuple):
    """What one panel draws."""

    title: str
    unit: str  # names the vertical axis
    lines: Mapping[str, str]  # each metric's name in the legend; "" for none
    otherwise: str  # what to say if the run logged none of them
    scale: Literal["linear", "from zero", "log"] = "from zero"
    level: tuple[float, str] | None = None  # a value to compare with, and its name


def page(run: Record, name: str, x: str = "env_steps", smooth: int = curves.SMOOTH) -> Figure:
    """Draw six panels against `x`. A noisy metric is faint, under its mean over `smooth` rows."""
    run = run.with_final_evaluation()
    derived = {BATCH: np.diff(run["env_steps"], prepend=0).tolist()}
    if run.has("gp_prior_share"):  # a run with no prior logs w too, but has nothing to weight
        derived[PRIOR_WEIGHT] = (1 - run["gp_residual_weight"]).tolist()
    run = dataclasses.replace(run, columns={**run.columns, **derived})
    panels = _panels(run)
    figure, axes = figures.panels(len(panels))
    for each, panel in zip(axes, panels, strict=True):
        _draw(each, panel, run, x, smooth)
    figure.set_figheight(7.6)
    figure.suptitle(figures.literal(f"{name} ({run.status})\n{_heading(run)}"), wrap=True)
    note = f"Where a line is faint, the bold one is its mean over the last {smooth} iterations."
    figure.supxlabel(note, fontsize="small", color="0.4")
    return figure


def _panels(run: Record) -> list[Panel]:
    returns = {"return_mean": "training", "eval_return_mean": "evaluation"}
    if run.has("action_std"):
        exploration = Panel("Policy's σ", "standard deviation", {"action_std": ""}, "")
    else:  # a team logs AGENT/entropy
        lines = {key: key.rpartition("/")[0] for key in run.columns if key.endswith("/entropy")}
        why = "it logs neither σ nor entropy"
        exploration = Panel("Policy's entropy", "nats", {"entropy": ""} | lines, why, "linear")
    is_trpo = run.settings.get("pg_algorithm") == "TRPO"
    limit = (run.settings["max_kl"], "--max_kl") if is_trpo else None
    ratio = "uapg_signal_to_noise" if run.has("uapg_signal_to_noise") else "gp_signal_to_noise"
    prior = {PRIOR_WEIGHT: "weight, 1 − w", "gp_prior_share": "length, over the gradient's"}
    return [
        Panel("Return", "mean over episodes", returns, "no episode has ended", "linear"),
        exploration,
        Panel("KL divergence of each step", "nats", {"kl": ""}, "it measures no KL", level=limit),
        Panel("Batch size", "steps an iteration", {BATCH: ""}, "it counts no steps"),
        Panel(
            "Gradient's signal to noise",
            ratio,
            {ratio: ""},
            "only BQ measures it, and earlier releases\ndid so only for UAPG's radius",
            "from zero" if (run[ratio] <= 0).any() else "log",
            level=(1, "signal = noise"),
        ),
        Panel("Prior's part of the gradient", "ratio", prior, "it needs BQ with a learned prior"),
    ]


def _draw(axes: Axes, panel: Panel, run: Record, x: str, smooth: int) -> None:
    axes.set_title(panel.title)
    lines = {metric: label for metric, label in panel.lines.items() if run.has(metric)}
    if not lines:
        axes.set(xticks=[], yticks=[])
        message = f"No data in this run:\n{panel.otherwise}"
        axes.text(0.5, 0.5, message, ha="center", va="center", color="0.4")
        return
    for index, (metric, label) in enumerate(lines.items()):
        style, points = figures.style(index), curves.curve(run, x, metric, 1)
        if metric in NOISY:
            axes.plot(*points, alpha=0.25, linewidth=1, **style)
            points = curves.curve(run, x, metric, smooth)
        marker = "o" if metric == "eval_return_mean" or len(points[0]) == 1 else ""
        axes.plot(*points, marker=marker, markersize=4, label=figures.literal(label), **style)
    if panel.level:
        axes.axhline(panel.level[0], color="0.5", linestyle=":", label=panel.level[1])
    if "kl" in lines:
        _mark_missed_steps(axes, run, x)
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.update_datalim(np.c_[run[x], run[x]], updatey=False)  # the whole run, on every panel
    if panel.scale == "log":
        axes.set_yscale("log")
    elif panel.scale == "from zero":
        axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    axes.set_ylabel(panel.unit)
    figures.label_x_axis(axes, x)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(fontsize="small", framealpha=0.6)


def _mark_missed_steps(axes: Axes, run: Record, x: str) -> None:
    """A step that was not taken has a KL of 0, which would otherwise pass for a short one."""
    missed = [each in ("rejected", "skipped") for each in run.columns.get("step_outcome", [])]
    if any(missed):
        label = f"no step ({sum(missed)} of {run.length})"
        colour = figures.COLOURS[3]
        axes.plot(run[x][missed], run["kl"][missed], "x", color=colour, label=label, clip_on=False)


def _heading(run: Record) -> str:
    chosen = {name: run.settings.get(name) for name in HEADING}
    words = [f"{name}={value}" for name, value in chosen.items() if value is not None]
    return "   ".join([run.labels["task"], *words])
