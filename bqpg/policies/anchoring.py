"""Keeping a policy where it is while the observations' statistics move.

A new running mean changes what the policy does, outside any trust region. That can feed on itself:
a policy that holds a joint some way from its mean angle draws the mean after it, and so holds the
joint further out again, until an episode ends there.

Where nothing ends an episode, the same drift is of use: it frees a Swimmer that has learned to bend
once and lie still. So anchoring waits for the run's first termination.

Only the bias is corrected. Correcting the weights too would hold the policy in every state, but
an input whose spread grows a hundredfold would then saturate the first layer.
"""

import numpy as np
import torch
from torch import Tensor, nn

from bqpg.core.batch import Batch, conversion
from bqpg.core.stateful import Stateful
from bqpg.policies.recurrent import Recurrent


class Anchoring(Stateful):
    """Anchors a network after each batch, from the first in which an episode terminates."""

    saved = ("has_begun",)

    def __init__(self, network: nn.Module) -> None:
        self.network, self.has_begun = network, False

    def follow(self, batch: Batch, before: np.ndarray | None, after: np.ndarray | None) -> None:
        """The batch has moved the standardisation from `before`, if there was one, to `after`."""
        self.has_begun = self.has_begun or bool(batch.terminated.any())
        if self.has_begun and before is not None:
            anchor(self.network, batch.observations, *map(torch.as_tensor, (before, after)))


@torch.no_grad()
def anchor(network: nn.Module, observations: Tensor, before: Tensor, after: Tensor) -> None:
    """Move the first bias, so that the network acts as it did on the mean of `observations`.

    Those are (n, d), standardised by `before`.
    """
    first = "cell.{}_ih" if isinstance(network, Recurrent) else "layers.0.{}"
    weight, bias = (network.get_parameter(first.format(name)) for name in ("weight", "bias"))
    centre, (ratio, shift) = observations.mean(0).to(before), conversion(before, after)
    bias.sub_(weight @ (ratio * centre + shift - centre).to(weight))
