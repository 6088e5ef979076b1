"""A policy network with memory."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from bqpg.networks import MLP


class Recurrent(nn.Module):
    """A GRU or LSTM cell as the first hidden layer, followed by an MLP."""

    def __init__(self, kind: str, input_size: int, head: MLP) -> None:
        super().__init__()
        width = head.sizes[0]
        self.cell = {"GRU": nn.GRUCell, "LSTM": nn.LSTMCell}[kind](input_size, width)
        self.head = head
        self.memory_size = 2 * width if kind == "LSTM" else width

    def step(self, observations: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        memory = self._advance(observations, memory)
        return self.head(memory[:, : self.cell.hidden_size]), memory

    def forward(self, observations: Tensor, memory: Tensor, ends: Tensor) -> Tensor:
        """Replay a batch's segments side by side, each from the memory that it began with."""
        stops = ends.nonzero()[:, 0] + 1
        lengths, order = stops.diff(prepend=stops.new_zeros(1)).sort(descending=True, stable=True)
        starts, memory = stops[order] - lengths, memory[order]
        rows, states = [], []
        for time, running in enumerate(_running(lengths.tolist())):
            rows.append(starts[:running] + time)
            memory = self._advance(observations[rows[-1]], memory[:running])
            states.append(memory[:, : self.cell.hidden_size])
        return self.head(torch.cat(states)[torch.cat(rows).argsort()])

    def _advance(self, observations: Tensor, memory: Tensor) -> Tensor:
        if isinstance(self.cell, nn.LSTMCell):
            return torch.cat(self.cell(observations, memory.chunk(2, dim=1)), dim=1)
        return self.cell(observations, memory)


def _running(lengths: Sequence[int]) -> list[int]:
    """Return how many of the segments, which are sorted longest first, reach each time."""
    return [sum(length > time for length in lengths) for time in range(lengths[0])]
