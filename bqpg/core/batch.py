"""A batch of experience."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Batch:
    """n samples, laid out one environment after another, and in time order within each.

    A segment is a run of samples from one episode. It ends in a termination, a time-out, or a cut
    at the batch's edge.
    """

    observations: Tensor  # (n, d) flat and standardised, as the policy saw them
    actions: Tensor  # (n, components) as sampled, before any clipping
    rewards: Tensor  # (n,) float64
    terminated: Tensor  # (n,) the episode ended for good at this sample
    timed_out: Tensor  # (n,) the episode was stopped by a time limit at this sample
    ends: Tensor  # (n,) this is the last sample of its segment
    steps: Tensor  # (n,) steps since the episode began
    final_observations: Tensor  # (segments, d) what followed each segment's last sample
    memory: Tensor  # (segments, memory size) a recurrent policy's state as each segment began
    masks: Tensor | None = None  # (n, choices) the discrete choices that were legal
    standardisation: Tensor | None = None  # (2, d) float64: observations are (raw − [0])·[1]

    def __len__(self) -> int:
        return len(self.rewards)


def conversion(before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
    """Return the ratio and shift, each (d,), that take x to ratio·x + shift.

    x is standardised by `before`, and the result by `after`. Each is a `Batch.standardisation`.
    """
    (mean, scale), (new_mean, new_scale) = before, after.to(before)
    ratio = torch.where(scale > 0, new_scale / scale, 0)  # a scale of 0 marks a constant
    return ratio, (mean - new_mean) * new_scale
