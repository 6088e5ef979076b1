"""The clipped value loss."""

from typing import Any

import torch
from torch import Tensor

from bqpg.critics.mlp import MLPCritic


class ClippedCritic(MLPCritic):
    """Minimises ½·mean max{(V − R)², (V_old + clip(V − V_old, ±c) − R)²}, for c in reward units."""

    def __init__(self, clip: float, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.clip = clip

    def loss_slope(self, outputs: Tensor, goals: Tensor, before: Tensor) -> Tensor:
        reach = self.clip / self.scale
        held = outputs.clamp(before - reach, before + reach)
        return torch.where((outputs - goals).abs() >= (held - goals).abs(), outputs - goals, 0)
