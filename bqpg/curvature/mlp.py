"""Jacobian products for an MLP, as a few large matrix multiplications.

Sample i's gradient in a layer is the outer product δᵢxᵢᵀ of its backpropagated cotangent and the
layer's input. A single vector goes through the network's tangent and adjoint passes. A wide block
is multiplied by those outer products instead, a chunk of samples at a time, which halves the
arithmetic and stays in cache.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property, reduce

import torch
from torch import Tensor

from bqpg.core.networks import TANH, Activation, backward, forward, split_layers
from bqpg.curvature.jacobian import Metric

WIDE = 4  # columns from which a block counts as wide
CHUNK = 1 << 19  # numbers in a chunk's temporary arrays
LEAST_ROWS = 384  # of a chunk, since each one reads the whole block again


class MLPJacobian:
    """The Jacobian of [MLP(x), s] in θ = [s, the MLP's parameters], for s of size `shared`."""

    def __init__(
        self,
        theta: Tensor,
        sizes: Sequence[int],
        shared: int,
        inputs: Tensor,
        activation: Activation = TANH,
    ) -> None:
        self.sizes, self.shared, self.count = sizes, shared, len(inputs)
        self.layers, self.activation = split_layers(theta[shared:], sizes), activation
        self.inputs, _, last = forward(self.layers, inputs, activation)
        self.outputs = torch.cat([last, theta[:shared].expand(self.count, -1)], dim=1)

    def jvp(self, vector: Tensor) -> Tensor:
        return torch.cat([self._push(vector, rows) for rows in self._chunks(2 * max(self.sizes))])

    def vjp(self, cotangent: Tensor) -> Tensor:
        parts = [self._pull(cotangent[rows], rows) for rows in self._chunks(2 * max(self.sizes))]
        return torch.stack(parts).sum(0)

    def project(self, cotangent: Tensor, block: Tensor) -> Tensor:
        if block.shape[1] < WIDE:
            return torch.stack([(self.jvp(v) * cotangent).sum(1) for v in block.mT], dim=1)
        own, shared = cotangent.split([self.sizes[-1], self.shared], dim=1)
        weights = self._by_layer(block)
        result = shared @ block[: self.shared]
        for rows in self._chunks(block.shape[1] * max(self.sizes[1:])):
            deltas = self._deltas(own[rows, None], rows)
            result[rows] += self._push_block(weights, deltas, rows)[:, 0]
        return result

    def combine(self, cotangent: Tensor, weights: Tensor) -> Tensor:
        if weights.shape[1] < WIDE:
            return torch.stack([self.vjp(cotangent * w[:, None]) for w in weights.mT], dim=1)
        own, shared = cotangent.split([self.sizes[-1], self.shared], dim=1)
        totals = self._zero_totals(weights.shape[1])
        for rows in self._chunks(weights.shape[1] * max(self.sizes[1:])):
            deltas = self._deltas(own[rows, None], rows)
            self._pull_block(totals, deltas, weights[rows, :, None].contiguous(), rows)
        return self._flat(shared.mT @ weights, totals)

    def pullback(self, metric: Metric, block: Tensor) -> Tensor:
        if block.shape[1] < WIDE:
            return torch.stack(
                [self._pullback_one(metric, v) for v in block.mT.contiguous()], dim=1
            )
        width, totals = self.sizes[-1], self._zero_totals(block.shape[1])
        shared = torch.zeros_like(block[: self.shared])
        for rows, deltas, tangents in self._tangents(block):
            image = metric(tangents, rows)
            self._pull_block(totals, deltas, image[..., :width].contiguous(), rows)
            shared += image[..., width:].sum(0).mT
        return self._flat(shared, totals)

    def form(self, metric: Metric, block: Tensor) -> Tensor:
        """Half the work of `pullback`, since nothing is pulled back."""
        total = block.new_zeros(block.shape[1], block.shape[1])
        for rows, _, tangents in self._tangents(block):
            total.addmm_(tangents.mT.flatten(0, 1).mT, metric(tangents, rows).mT.flatten(0, 1))
        return total

    def energy(self, cotangent: Tensor, generator: torch.Generator) -> Tensor:
        """Exact, since ‖δxᵀ‖² = ‖δ‖²‖x‖²."""
        own, shared = cotangent.split([self.sizes[-1], self.shared], dim=1)
        total = shared.square().sum()
        for rows in self._chunks(2 * max(self.sizes)):
            for delta, inputs in zip(self._deltas(own[rows, None], rows), self.inputs, strict=True):
                total += delta.square().sum((1, 2)) @ (inputs[rows].square().sum(1) + 1)
        return total

    def _chunks(self, numbers_a_sample: int) -> Iterator[slice]:
        size = max(LEAST_ROWS, CHUNK // numbers_a_sample)
        return (slice(at, min(at + size, self.count)) for at in range(0, self.count, size))

    # One vector: tangent and adjoint passes.

    def _push(self, vector: Tensor, rows: slice) -> Tensor:
        changes = split_layers(vector[self.shared :], self.sizes)
        tangent = None
        for inputs, (weight, _), (d_weight, d_bias) in zip(
            self.inputs, self.layers, changes, strict=True
        ):
            direct = torch.addmm(d_bias, inputs[rows], d_weight.mT)
            if tangent is not None:
                direct.addmm_(self.activation.chain(tangent, inputs[rows]), weight.mT)
            tangent = direct
        return torch.cat([direct, vector[: self.shared].expand(len(direct), -1)], dim=1)

    def _pull(self, cotangent: Tensor, rows: slice) -> Tensor:
        own, shared = cotangent.split([self.sizes[-1], self.shared], dim=1)
        inputs = [values[rows] for values in self.inputs]
        gradient = backward(self.layers, inputs, inputs[1:], own, self.activation)
        return torch.cat([shared.sum(0), gradient])

    def _pullback_one(self, metric: Metric, vector: Tensor) -> Tensor:
        total = torch.zeros_like(vector)
        for rows in self._chunks(2 * max(self.sizes)):
            total += self._pull(metric(self._push(vector, rows)[:, None], rows)[:, 0], rows)
        return total

    # A wide block: r cotangents for each of c samples, against k columns.

    @cached_property
    def _augmented(self) -> list[Tensor]:
        """Each layer's input with a column of ones, so that the bias is one more weight."""
        return [torch.nn.functional.pad(values, (0, 1), value=1) for values in self.inputs]

    def _tangents(self, block: Tensor) -> Iterator[tuple[slice, list[Tensor], Tensor]]:
        """Yield each chunk's rows, its outputs' deltas, and JᵢV as (c, k, m), k innermost."""
        weights, identity = self._by_layer(block), torch.eye(self.sizes[-1]).to(block)
        for rows in self._chunks(block.shape[1] * max(self.sizes[1:])):
            deltas = self._deltas(identity.expand(rows.stop - rows.start, -1, -1), rows)
            own = self._push_block(weights, deltas, rows)
            rest = block[: self.shared].expand(len(own), -1, -1)
            yield rows, deltas, torch.cat([own, rest], dim=1).mT

    def _deltas(self, cotangents: Tensor, rows: slice) -> list[Tensor]:
        """Backpropagate (c, r, outputs) to every layer: (c, r, its width) each."""
        deltas = [cotangents]
        for (weight, _), inputs in zip(self.layers[:0:-1], self.inputs[:0:-1], strict=True):
            deltas.append(self.activation.chain(deltas[-1] @ weight, inputs[rows, None]))
        return deltas[::-1]

    def _by_layer(self, block: Tensor) -> list[Tensor]:
        """Rearrange (p, k) as one (inputs + 1, k·width) matrix for each layer."""
        layers = split_layers(block[self.shared :].mT, self.sizes)
        joined = [torch.cat([weight, bias[..., None]], dim=2) for weight, bias in layers]
        return [layer.flatten(0, 1).mT.contiguous() for layer in joined]

    def _zero_totals(self, columns: int) -> list[Tensor]:
        return [w.new_zeros(w.shape[1] + 1, columns * len(w)) for w, _ in self.layers]

    def _flat(self, shared: Tensor, totals: list[Tensor]) -> Tensor:
        """Undo `_by_layer`."""
        parts = [shared.mT]
        for total, width in zip(totals, self.sizes[1:], strict=True):
            layer = total.mT.unflatten(0, (-1, width))
            parts += [layer[..., :-1].flatten(1), layer[..., -1]]
        return torch.cat(parts, dim=1).mT

    def _push_block(self, weights: list[Tensor], deltas: list[Tensor], rows: slice) -> Tensor:
        """Return Σ over layers of δᵀVx, (c, r, k)."""
        layers = zip(self._augmented, weights, deltas, strict=True)
        terms = [_push_layer(inputs[rows], weight, delta) for inputs, weight, delta in layers]
        return reduce(Tensor.add_, terms)

    def _pull_block(
        self, totals: list[Tensor], deltas: list[Tensor], weights: Tensor, rows: slice
    ) -> None:
        """Add Σ over samples of (wδ)xᵀ to each layer's total, for weights (c, k, r)."""
        for total, inputs, delta in zip(totals, self._augmented, deltas, strict=True):
            _pull_layer(total, inputs[rows], weights, delta)


# One layer of a wide block: inputs (c, d) and deltas (c, r, w). The temporary is (c, k·w), unless
# the outer products themselves are smaller, as in a first layer with few inputs.


def _push_layer(inputs: Tensor, weight: Tensor, delta: Tensor) -> Tensor:
    """Return δᵀVx, (c, r, k), for V laid out as (d, k·w)."""
    _, cotangents, width = delta.shape
    if cotangents == 1 and len(weight) * width < weight.shape[1]:
        by_column = weight.unflatten(1, (-1, width)).mT.flatten(0, 1)
        return ((inputs[..., None] * delta).flatten(1) @ by_column)[:, None]
    return delta @ (inputs @ weight).unflatten(1, (-1, width)).mT


def _pull_layer(total: Tensor, inputs: Tensor, weights: Tensor, delta: Tensor) -> None:
    _, cotangents, width = delta.shape
    if cotangents == 1 and len(total) * width < total.shape[1]:
        by_column = weights[..., 0].mT @ (inputs[..., None] * delta).flatten(1)
        total.unflatten(1, (-1, width)).add_(by_column.unflatten(1, (-1, width)).transpose(0, 1))
    else:
        total.addmm_(
            inputs.mT, (weights * delta if cotangents == 1 else weights @ delta).flatten(1)
        )
