"""Annealing the step size."""

import math
from dataclasses import dataclass

from bqpg.core.stateful import Stateful

SHAPES = {"linear": lambda t: 1 - t, "cosine": lambda t: (1 + math.cos(math.pi * t)) / 2}


@dataclass
class Schedule(Stateful):
    """Falls from 1 towards 0 over `horizon`, and then stays at its last value.

    The horizon counts iterations or, with `by_steps`, samples.
    """

    shape: str
    horizon: int
    by_steps: bool
    done: int = 0
    rate: float = 1.0

    saved = ("done", "rate")

    def advance(self, samples: int) -> float:
        """Return the factor on the step size for a batch of this many samples, and count it."""
        if self.done < self.horizon:
            self.rate = SHAPES[self.shape](self.done / self.horizon)
        self.done += samples if self.by_steps else 1
        return self.rate
