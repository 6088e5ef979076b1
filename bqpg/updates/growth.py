"""Batches that start small, and grow."""

from dataclasses import dataclass

from bqpg.core.batch import Batch
from bqpg.core.stateful import Stateful

SAMPLES_A_BATCH = 80  # a batch is one in this many of the samples that have been counted
LEAST_STEPS = 16  # of each environment in the first batch


@dataclass
class BatchGrowth(Stateful):
    """n = clamp(samples/80, first, full), where `samples` leaves out each resolved batch.

    At first the critic, the prior and the policy each wait on the others, so progress comes with
    each update, and small batches give more of those. Later it is limited by noise, and a large
    batch does as well for less work. Only UAPG can call a batch resolved.

    A blank batch, whose rewards are all equal and in which no episode terminates, says nothing
    about the task. So the next is a full one, which has more chance of finding a rare reward.
    """

    first: int
    full: int
    samples: int = 0
    blank: bool = False

    saved = ("samples", "blank")

    @property
    def size(self) -> int:
        """The samples that the next batch is to have."""
        grown = min(max(self.samples // SAMPLES_A_BATCH, self.first), self.full)
        return self.full if self.blank else grown

    def count(self, batch: Batch, resolved: bool) -> None:
        """Take in a batch. One that was enough to resolve its gradient is no reason to grow."""
        self.samples += 0 if resolved else len(batch)
        self.blank = bool((batch.rewards == batch.rewards[0]).all() and not batch.terminated.any())
