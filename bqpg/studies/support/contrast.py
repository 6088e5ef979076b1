"""One method's runs against another's, over several tasks."""

from collections.abc import Callable, Sequence

import numpy as np

from bqpg.analysis import curves, statistics
from bqpg.analysis.data import Record, group, select

Scores = list[np.ndarray]  # one (runs,) array a task


def contrast(ours: Sequence[Record], theirs: Sequence[Record]) -> dict[str, str]:
    """Return a table's cells. Each run's returns must be smoothed already."""
    areas = paired(ours, theirs, curves.areas)
    if not areas[0]:
        return {}
    finals = paired(ours, theirs, lambda runs: curves.finals(runs, smooth=1))
    return {
        "ratio of areas": statistics.mean_ratio(*areas).text(".2f"),
        "ratio of final returns": statistics.mean_ratio(*finals).text(".2f"),
        "probability of more area": statistics.probability_of_improvement(*areas).text(".2f"),
    }


def paired(
    ours: Sequence[Record],
    theirs: Sequence[Record],
    score: Callable[[Sequence[Record]], np.ndarray],
) -> tuple[Scores, Scores]:
    """Return both methods' scores, on the tasks where both have some."""
    tasks = group(ours, "task").items()
    pairs = [(score(own), score(select(theirs, task=task))) for task, own in tasks]
    both = [pair for pair in pairs if all(map(len, pair))]
    return [pair[0] for pair in both], [pair[1] for pair in both]
