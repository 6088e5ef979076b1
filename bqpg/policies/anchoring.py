"""Keeping a policy where it is while the observations' statistics move.

A new running mean changes what the policy does, outside any trust region. That can feed on itself:
a policy that holds a joint some way from its mean angle draws the mean after it, and so holds the
joint further out again, until an episode ends there.

Only the bias is corrected. Correcting the weights too would hold the policy in every state, but
an input whose spread grows a hundredfold would then saturate the first layer.
"""

import torch
from torch import Tensor, nn

from bqpg.core.batch import conversion
from bqpg.policies.recurrent import Recurrent


@torch.no_grad()
def anchor(network: nn.Module, observations: Tensor, before: Tensor, after: Tensor) -> None:
    """Move the first bias, so that the network acts as it did on the mean of `observations`.

    Those are (n, d), standardised by `before`.
    """
    first = "cell.{}_ih" if isinstance(network, Recurrent) else "layers.0.{}"
    weight, bias = (network.get_parameter(first.format(name)) for name in ("weight", "bias"))
    centre, (ratio, shift) = observations.mean(0).to(before), conversion(before, after)
    bias.sub_(weight @ (ratio * centre + shift - centre).to(weight))
