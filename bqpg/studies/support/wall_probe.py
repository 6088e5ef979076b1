"""What an evolution strategy's population sees while the wall holds its centre."""

from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from bqpg.evolution import ESConfig
from bqpg.evolution.learner import EvolutionLearner
from bqpg.evolution.population import Episodes
from bqpg.runs.learner import Metrics

ARMS_END, FAR_SIDE, HALF_WIDTH = 12, 14.3, 2  # of the point's wall, in metres


def at_the_wall(finals: np.ndarray) -> dict[str, Any]:
    """Describe the final states (episodes, state), of which the last is the unperturbed one."""
    x, y = finals[-1, :2]
    return {
        "held": float(ARMS_END < x < FAR_SIDE and abs(y) < HALF_WIDTH),
        "share_past": float((finals[:-1, 0] > FAR_SIDE).mean()),
    }


class Watched(EvolutionLearner):
    """Learns as usual, and notes each iteration in `seen`. Behaviour must be the final state."""

    seen: dict[str, Any]

    def fitness(self, episodes: Episodes, iteration: int) -> np.ndarray:
        """Note where the episodes ended."""
        self.seen = at_the_wall(episodes.embeddings)
        return super().fitness(episodes, iteration)

    def precondition(
        self, gradient: np.ndarray, episodes: Episodes, noise: np.ndarray, iteration: int
    ) -> tuple[np.ndarray, Metrics]:
        """Note how far the metric turns the gradient."""
        x, metrics = super().precondition(gradient, episodes, noise, iteration)
        self.seen["cosine"] = float(x @ gradient / np.linalg.norm(x) / np.linalg.norm(gradient))
        return x, metrics


def probe(folder: Path, iterations: int, **settings: Any) -> list[dict[str, Any]]:
    """Return a row for each of the first iterations of a run with the authors' behaviour."""
    rows = []
    with closing(Watched(ESConfig(preset="paper", num_workers=1, **settings))) as learner:
        for iteration in range(1, iterations + 1):
            learner.iterate(iteration)
            rows.append(learner.seen)
    return rows
