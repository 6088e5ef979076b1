"""The authors' networks, with scaled exponential linear units (Klambauer et al., 2017)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from bqpg.core.networks import MLP, Activation

ALPHA, SCALE = 1.6732632423543772, 1.0507009873554805


def _chain(cotangent: Tensor, result: Tensor) -> Tensor:
    """The derivative is SCALE where the result is positive, and result + SCALE·ALPHA elsewhere."""
    return torch.ops.aten.elu_backward.default(cotangent, ALPHA, SCALE, 1, True, result)


SELU = Activation(torch.selu_, _chain)


class SeluMLP(MLP):
    """A policy's network, initialised as theirs is."""

    activation = SELU

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__(sizes, orthogonal=True, last_gain=0.001)
