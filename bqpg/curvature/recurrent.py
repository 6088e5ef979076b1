"""Jacobian products for a recurrent policy, with few operations for each step in time.

Linearised on a batch, a cell's memory s obeys, unit by unit,

    δsₜ = Aₜ·δ(input gates) + Bₜ·δ(state gates) + Cₜ·δsₜ₋₁.

A, B and C are found once, for all the samples together. So is whatever the change in the weights
adds to the gates, which leaves one small product for each time.
"""

import torch
from torch import Tensor

from bqpg.core.networks import forward, split_layers
from bqpg.curvature.jacobian import FunctionJacobian
from bqpg.policies.policy import Policy
from bqpg.policies.recurrent import Cell, Equations, Recurrent, Timeline, replay


def suits(policy: Policy) -> bool:
    """Whether the policy is our own recurrent network, with every tensor trainable."""
    return type(policy.network) is Recurrent and all(p.requires_grad for p in policy.parameters())


class RecurrentJacobian(FunctionJacobian):
    """θ is [log σ, the cell's parameters, the head's]. Products with blocks are inherited.

    Inside, samples are in the timeline's order. A memory has one or two parts of width H.
    """

    def __init__(
        self, policy: Policy, theta: Tensor, observations: Tensor, memory: Tensor, ends: Tensor
    ) -> None:
        network = policy.network
        assert isinstance(network, Recurrent)
        self.width, self.shapes = network.width, [p.shape for p in network.cell.parameters()]
        own = policy.family.shared, sum(shape.numel() for shape in self.shapes)
        self.sizes = [*own, len(theta) - sum(own)]
        log_std, weights, head = theta.split(self.sizes)
        self.cell, self.timeline = self._cell(network.equations, weights), Timeline.of(ends)
        self.batch_order = self.timeline.rows.argsort()

        memories = replay(self.cell, observations, memory, self.timeline)
        pairs = zip(memories, self.timeline.counts, strict=False)
        self.before = torch.cat([memory[:count] for memory, count in pairs])
        self.observations = observations[self.timeline.rows]
        self.on_input, self.on_state, on_memory = self._slopes()
        # δsₜ₋₁ acts through [Wₕ·δh, δsₜ₋₁], which is its product with `carry`.
        self.on_carried = torch.cat([self.on_state, on_memory], 2).split(self.timeline.counts)
        identity = torch.eye(network.memory_size).to(theta)
        self.carry = torch.cat([self.cell.state_weight @ identity[: self.width], identity])

        def outputs(values: Tensor) -> Tensor:
            shared, head_weights, states = values.split([*self.sizes[::2], len(ends) * self.width])
            layers = split_layers(head_weights, network.head.sizes)
            last = forward(layers, states.view(len(ends), -1)).output
            return torch.cat([last, shared.expand(len(ends), -1)], dim=1)

        self.head = FunctionJacobian(
            outputs, self._for_head(log_std, head, torch.cat(memories[1:]))
        )
        self.outputs = self.head.outputs

    def jvp(self, vector: Tensor) -> Tensor:
        """Return Jᵢv for each sample, by a pass forward in time: (p,) -> (n, m)."""
        log_std, weights, head = vector.split(self.sizes)
        change = self._cell(self.cell.equations, weights)
        direct = self._to_memory(self.on_input, change.input_gates(self.observations))
        direct = direct + self._to_memory(self.on_state, change.state_gates(self.before))
        first, *later = direct.split(self.timeline.counts)
        tangents = [first]
        for part, slopes in zip(later, self.on_carried[1:], strict=True):
            tangents.append(
                part + self._to_memory(slopes, tangents[-1][: len(part)] @ self.carry.mT)
            )
        return self.head.jvp(self._for_head(log_std, head, torch.cat(tangents)))

    def vjp(self, cotangent: Tensor) -> Tensor:
        """Return Σᵢ Jᵢᵀcᵢ, by a pass backward in time: (n, m) -> (p,)."""
        count, hidden = len(cotangent), self.before[:, : self.width]
        log_std, head, states = self.head.vjp(cotangent).split([*self.sizes[::2], hidden.numel()])
        direct = _padded(states.view(count, -1)[self.timeline.rows], self.before)
        *earlier, last = direct.split(self.timeline.counts)
        adjoints = [last]
        for part, slopes in zip(earlier[::-1], self.on_carried[:0:-1], strict=True):
            adjoints.append(part + _padded(self._to_gates(slopes, adjoints[-1]) @ self.carry, part))
        adjoint = torch.cat(adjoints[::-1])
        own, carried = (
            self._to_gates(self.on_input, adjoint),
            self._to_gates(self.on_state, adjoint),
        )
        cell = own.mT @ self.observations, carried.mT @ hidden, own.sum(0), carried.sum(0)
        return torch.cat([log_std, *(part.flatten() for part in cell), head])

    def _cell(self, equations: Equations, weights: Tensor) -> Cell:
        parts = weights.split([shape.numel() for shape in self.shapes])
        return Cell(equations, *map(Tensor.view, parts, self.shapes, strict=True))

    def _slopes(self) -> list[Tensor]:
        """Return A, B and C, each (n, the memory's parts, gates or parts, H)."""
        gates = self.cell.input_gates(self.observations), self.cell.state_gates(self.before)
        after, pull = torch.func.vjp(self.cell.equations, *gates, self.before)[:2]
        picks = torch.eye(after.shape[1] // self.width).repeat_interleave(self.width, 1).to(after)
        slopes = zip(*(pull(pick.expand_as(after)) for pick in picks), strict=True)
        return [torch.stack(each, 1).unflatten(2, (-1, self.width)) for each in slopes]

    def _to_memory(self, slopes: Tensor, gates: Tensor) -> Tensor:
        """Turn a change in the gates (rows, gates·H) into one in the memory (rows, parts·H)."""
        return (slopes * gates.view(len(gates), 1, -1, self.width)).sum(2).flatten(1)

    def _to_gates(self, slopes: Tensor, memory: Tensor) -> Tensor:
        """The adjoint of `_to_memory`."""
        return (slopes * memory.view(len(memory), -1, 1, self.width)).sum(1).flatten(1)

    def _for_head(self, log_std: Tensor, head: Tensor, memories: Tensor) -> Tensor:
        return torch.cat([log_std, head, memories[self.batch_order, : self.width].flatten()])


def _padded(values: Tensor, like: Tensor) -> Tensor:
    if values.shape == like.shape:
        return values
    rows, columns = (want - have for want, have in zip(like.shape, values.shape, strict=True))
    return torch.nn.functional.pad(values, (0, columns, 0, rows))
