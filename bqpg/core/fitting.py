"""The one fitting loop, which trains the critic and the prior."""

from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from bqpg.core.adam import Adam
from bqpg.core.networks import MLP, TANH, Activation, backward, forward, split_layers

CHUNK = 1024  # rows at a time on the CPU, so that a history's activations stay in cache


class Regressor:
    """An MLP that starts at zero, with its weights in one vector `theta`, and its Adam."""

    def __init__(
        self,
        sizes: Sequence[int],
        lr: float,
        activation: Activation = TANH,
        device: torch.device | str = "cpu",
    ) -> None:
        initial = MLP(sizes, orthogonal=True, last_gain=0.0)
        self.theta = parameters_to_vector(initial.parameters()).detach().to(device)
        self.layers, self.activation = split_layers(self.theta, sizes), activation
        self.adam = Adam([self.theta], lr)

    def outputs(self, inputs: Tensor) -> Tensor:
        """(n, sizes[0]) -> (n, sizes[-1])"""
        inputs = inputs.to(self.theta)
        chunks = inputs.split(CHUNK) if inputs.is_cpu else [inputs]
        return torch.cat([forward(self.layers, each, self.activation).output for each in chunks])

    def gradient(self, loss: Callable[..., Tensor], inputs: Tensor, *data: Tensor) -> Tensor:
        """Return ∇θ, (p,), of the mean of loss(outputs, *data), which has a row a sample."""
        below, hidden, outputs = forward(self.layers, inputs.to(self.theta), self.activation)
        with torch.enable_grad():
            (slopes,) = torch.autograd.grad(loss(outputs.requires_grad_(), *data).sum(), outputs)
        return backward(self.layers, below, hidden, slopes / len(inputs), self.activation)

    def minimise(
        self,
        loss: Callable[..., Tensor],
        minibatches: Iterable[Sequence[Tensor]],
        weight_decay: float = 0.0,
    ) -> None:
        """Take an AdamW step on each minibatch, which holds the inputs and then the loss's data."""
        for minibatch in minibatches:
            gradient = self.gradient(loss, *minibatch)
            self.theta.mul_(1 - self.adam.lr * weight_decay)
            self.adam.step([gradient])
