"""A network joined to a family of action distributions."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from bqpg.core.batch import Batch
from bqpg.core.networks import MLP, TANH
from bqpg.policies.families import RULED_OUT, Family


def policy_mlp(sizes: Sequence[int], orthogonal: bool, max_input_gain: float | None = None) -> MLP:
    """Return an MLP whose last layer is small, so that a new policy is alike in every state.

    The input gain is the spread that white inputs give the first layer. With orthogonal weights it
    grows with the number of inputs, up to √2, where the layer's units begin half saturated.
    """
    network = MLP(sizes, orthogonal, last_gain=0.01 if orthogonal else 0.1)
    if max_input_gain is not None:
        weight = network.get_parameter("layers.0.weight").detach()
        weight *= min(1.0, max_input_gain / float(weight.square().sum(1).mean().sqrt()))
    return network


def masked(z: Tensor, masks: Tensor | None) -> Tensor:
    """Rule out the logits (n, m) of the choices that `masks` (n, m) does not allow."""
    return z if masks is None else torch.where(masks, z, RULED_OUT)


class Policy(nn.Module):
    """Maps observations to z, the family's parameters: the network's outputs, then any log σ.

    A network with memory has `memory_size` and `step(observations, memory)`, which returns the
    outputs and the next memory. Its `forward` takes a batch's observations, memory and ends.
    """

    def __init__(self, network: nn.Module, family: Family, log_std: float = 0.0) -> None:
        super().__init__()
        self.family = family
        self.log_std = nn.Parameter(torch.full((family.shared,), log_std))
        self.network = network
        self.memory_size: int = getattr(network, "memory_size", 0)
        self.eval()  # dropout and batch statistics would make π differ between rollout and update

    def forward(self, *inputs: Tensor) -> Tensor:
        """Return z, (n, m), from a batch's `inputs`."""
        own, masks = self.split(inputs)
        return masked(self._with_log_std(self.network(*own)), masks)

    def step(self, observations: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Return z and the next memory, one step on in each row's own episode."""
        if not self.memory_size:
            return self(observations), memory
        outputs, memory = self.network.step(observations, memory)  # type: ignore[operator]
        return self._with_log_std(outputs), memory

    def inputs(self, batch: Batch) -> tuple[Tensor, ...]:
        """Return the observations; then any memory and segment ends; then any action masks."""
        history = (batch.memory, batch.ends) if self.memory_size else ()
        masks = () if batch.masks is None else (batch.masks,)
        return batch.observations, *history, *masks

    def split(self, inputs: tuple[Tensor, ...]) -> tuple[tuple[Tensor, ...], Tensor | None]:
        """Divide `inputs` into the network's arguments, and the action masks if there are any."""
        has_masks = len(inputs) in (2, 4)  # a network takes one argument or, with memory, three
        return (inputs[:-1], inputs[-1]) if has_masks else (inputs, None)

    def trainable(self) -> dict[str, nn.Parameter]:
        """Return the tensors that θ is made of, by name."""
        return {name: tensor for name, tensor in self.named_parameters() if tensor.requires_grad}

    def plain_mlp(self) -> MLP | None:
        """Return the network if the fast paths apply, which is to a fully trainable MLP."""
        network, kind = self.network, type(self.network)
        is_plain = "activation" in vars(kind) and kind.forward is MLP.forward  # no other subclass
        is_trainable = all(p.requires_grad for p in self.parameters())
        return network if is_plain and is_trainable and isinstance(network, MLP) else None

    def mlp_sizes(self) -> tuple[int, ...] | None:
        """Return the layer sizes of a plain MLP with tanh between its layers."""
        network = self.plain_mlp()
        return network.sizes if network and network.activation is TANH else None

    def flat(self) -> Tensor:
        """Return a copy of θ, (p,): log σ, then the network's trainable tensors in order."""
        return torch.cat([tensor.detach().flatten() for tensor in self.trainable().values()])

    def named(self, theta: Tensor) -> dict[str, Tensor]:
        """View θ as the tensors that it is made of."""
        shapes = {name: tensor.shape for name, tensor in self.trainable().items()}
        parts = theta.split([shape.numel() for shape in shapes.values()])
        return {name: part.view(shapes[name]) for name, part in zip(shapes, parts, strict=True)}

    @torch.no_grad()
    def assign(self, theta: Tensor) -> None:
        """Copy θ, (p,), into the policy's own tensors."""
        for tensor, value in zip(
            self.trainable().values(), self.named(theta).values(), strict=True
        ):
            tensor.copy_(value)

    def outputs_at(self, theta: Tensor, inputs: tuple[Tensor, ...]) -> Tensor:
        """Return z under other parameters, leaving the policy's own untouched."""
        return torch.func.functional_call(self, self.named(theta), inputs)

    def _with_log_std(self, outputs: Tensor) -> Tensor:
        return torch.cat([outputs, self.log_std.expand(len(outputs), -1)], dim=-1)
