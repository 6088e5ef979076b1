"""Safeguards that a young run needs, and that an older one is better without."""

from dataclasses import dataclass

from bqpg.core.stateful import Stateful
from bqpg.updates.direction import NaturalSolver

LEAST_SHARE = 1 / 8
POWER = 3  # so the share is at its least after twice as many samples


@dataclass
class Relaxation(Stateful):
    """share = clamp((after/samples)³, ⅛, 1), of the damping and of the evidence's floor.

    Early on, small batches measure the Fisher matrix badly, and the prior has little history, so
    both safeguards speed learning. Later they hide the weak directions that are left to learn, and
    let in more of a batch's noise than the prior needs.
    """

    after: int
    damping: float
    iterations: int
    samples: int = 0

    saved = ("samples",)

    @property
    def share(self) -> float:
        return max((self.after / max(self.samples, self.after)) ** POWER, LEAST_SHARE)

    def solver(self) -> NaturalSolver:
        """Less damping needs more CG iterations: 1.7 times as many, in the end."""
        return NaturalSolver(self.share * self.damping, round(self.iterations / self.share**0.25))
