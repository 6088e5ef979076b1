"""The one MLP, which policies, critics, the prior and the GP's features are made of."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

Layers = Sequence[tuple[Tensor, Tensor]]  # each layer's weight (out, in) and bias (out,)


class Activation(NamedTuple):
    """A nonlinearity: `apply(x)` may overwrite x, and `chain(v, x)` is v times its derivative.

    `chain` takes x as `apply` has left it.
    """

    apply: Callable[[Tensor], Tensor]
    chain: Callable[[Tensor, Tensor], Tensor]


def tanh_(values: Tensor) -> Tensor:
    """Return tanh, overwriting the argument. On AMD processors torch's own is four times slower."""
    if torch.is_grad_enabled() and values.requires_grad:
        return values.tanh_()  # which autograd differentiates in one pass
    return values.mul_(2).sigmoid_().mul_(2).sub_(1)


TANH = Activation(tanh_, torch.ops.aten.tanh_backward.default)
SILU = Activation(nn.functional.silu, torch.ops.aten.silu_backward.default)


class Pass(NamedTuple):
    """What a forward pass leaves for the backward one."""

    inputs: list[Tensor]  # (n, in) of each layer
    hidden: list[Tensor]  # (n, out) what each activation was applied to
    output: Tensor  # (n, sizes[-1])


def forward(layers: Layers, observations: Tensor, activation: Activation = TANH) -> Pass:
    """Run the network on observations (n, sizes[0])."""
    inputs, hidden = [observations], []
    for weight, bias in layers[:-1]:
        hidden.append(nn.functional.linear(inputs[-1], weight, bias))
        inputs.append(activation.apply(hidden[-1]))
    return Pass(inputs, hidden, nn.functional.linear(inputs[-1], *layers[-1]))


def backward(
    layers: Layers,
    inputs: Sequence[Tensor],
    hidden: Sequence[Tensor],
    cotangent: Tensor,
    activation: Activation = TANH,
) -> Tensor:
    """Return the flat gradient (p,) of Σ cotangent·output, from what `forward` returned.

    This is written by hand because `benchmarks/fitting.py` shows autograd to be slower.
    """
    parts: list[Tensor] = []
    for depth in reversed(range(len(layers))):
        # MKL is several times faster with the narrow factor on the left.
        narrow = inputs[depth].shape[1] < cotangent.shape[1]
        outer = (inputs[depth].mT @ cotangent).mT if narrow else cotangent.mT @ inputs[depth]
        parts += [cotangent.sum(0), outer.flatten()]
        if depth:
            cotangent = activation.chain(cotangent @ layers[depth][0], hidden[depth - 1])
    return torch.cat(parts[::-1])


class MLP(nn.Module):
    """Linear layers with `activation` between them: (n, sizes[0]) -> (n, sizes[-1])."""

    activation = TANH  # a subclass's must work in place too, since only its result is kept

    def __init__(
        self, sizes: Sequence[int], orthogonal: bool = False, last_gain: float = 1
    ) -> None:
        super().__init__()
        self.sizes = tuple(sizes)
        layers = [nn.Linear(fan_in, fan_out) for fan_in, fan_out in pairwise(sizes)]
        with torch.no_grad():
            for layer in layers if orthogonal else []:
                nn.init.orthogonal_(layer.weight, 1 if layer is layers[-1] else math.sqrt(2))
                layer.bias.zero_()
            layers[-1].weight.mul_(last_gain)
            layers[-1].bias.zero_()
        self.layers = nn.ModuleList(layers)

    def forward(self, inputs: Tensor) -> Tensor:
        layers: list[nn.Linear] = list(self.layers)  # type: ignore[arg-type]
        weights = [(layer.weight, layer.bias) for layer in layers]
        return forward(weights, inputs, self.activation).output


def split_layers(vector: Tensor, sizes: Sequence[int]) -> list[tuple[Tensor, Tensor]]:
    """View an MLP's flat parameters (…, p) as weights (…, out, in) and biases (…, out)."""
    counts = [count for fan_in, fan_out in pairwise(sizes) for count in (fan_out * fan_in, fan_out)]
    parts = vector.split(counts, dim=-1)
    return [
        (weight.unflatten(-1, (fan_out, -1)), bias)
        for weight, bias, fan_out in zip(parts[::2], parts[1::2], sizes[1:], strict=True)
    ]
