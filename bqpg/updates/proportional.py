"""A trust region that follows the gradient's size."""

import math
from dataclasses import dataclass

from bqpg.core.stateful import Stateful
from bqpg.updates.direction import Direction

COMPONENT_POWER = 0.6
HEADROOM = 3.0  # the most KL that a step gets, over that of a usual one
RATE = 0.03  # weight of the newest batch in the usual size
MOST_GROWTH = 5.0  # a size counts as at most this times the usual one, so that a spike passes


@dataclass
class ProportionalSteps(Stateful):
    """δ = kl · components^0.6 · min(size²/usual², 3) / (1 + samples/halving), for the size √(Lᵀd).

    The KL is summed over an action's components, so one δ for all tasks would move each of many too
    little, and each of few too far.

    Steps of one length give every batch the same say. A rare, costly event, such as a fall, then
    counts for too little, because most batches hold none and point towards more risk. `usual` is
    the running root mean square of the size, in the rewards' units.

    Long steps learn fast at first, and later only add noise. So their length falls as 1/√samples,
    which suits a run of any length.
    """

    kl: float
    components: int
    halving: int
    usual: float = 0.0
    batches: int = 0
    samples: int = 0

    saved = ("usual", "batches", "samples")

    def usual_radius(self) -> float:
        """Return δ for a gradient of the usual size."""
        return self.kl * self.components**COMPONENT_POWER / (1 + self.samples / self.halving)

    def radius(self, direction: Direction, unit: float, samples: int) -> float:
        """Return δ, and count the batch with its `samples`. `unit` is the targets' dy/dA."""
        kl = self.usual_radius()
        self.samples += samples
        slope = float(direction.gradient.double() @ direction.vector.double())
        if not (0 < slope < math.inf and unit):
            return kl
        size = math.sqrt(slope) / unit
        self.batches += 1
        rate = max(RATE, 1 / self.batches)
        counted = min(size, MOST_GROWTH * self.usual) if self.usual else size
        self.usual = math.hypot(math.sqrt(1 - rate) * self.usual, math.sqrt(rate) * counted)
        return kl * min(size / self.usual, math.sqrt(HEADROOM)) ** 2
