"""Natural-gradient optimisers whose curvature has a memory (Barron, 2019)."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, Literal

from torch import Tensor
from torch.optim.optimizer import ParamsT

from bqpg.errors import require, suggestion
from bqpg.optim.closures import Closure, curvature
from bqpg.optim.direction import Block, Memory, Solved, directions
from bqpg.optim.normalised import Group, Members, NormalisedOptimizer, State, require_shared
from bqpg.optim.options import Options, Variant, require_choice

OPTIONS = [field.name for field in dataclasses.fields(Options)]


class NaturalGradient(NormalisedOptimizer):
    """Steps along x = A⁻¹g so that ΔθᵀAΔθ = lr, where A is the damped curvature.

        loss.backward()
        optimiser.step(lambda: Categorical(logits=model(inputs)))

    With curvature="fisher" the closure returns the model's distribution, and with "gauss_newton",
    (outputs, loss). `block_diagonal` gives each parameter group its own curvature block. `options`
    are the fields of `bqpg.optim.options.Options`.
    """

    variant: ClassVar[Variant] = "plain"

    def __init__(
        self,
        params: ParamsT,
        lr: float,
        curvature: Literal["fisher", "gauss_newton"],
        *,
        block_diagonal: bool = False,
        **options: Any,
    ) -> None:
        for name in options:
            require(name in OPTIONS, f"there is no option {name}.{suggestion(name, OPTIONS)}")
        own = {"lr": lr, "curvature": curvature, "block_diagonal": block_diagonal}
        super().__init__(params, own | dataclasses.asdict(Options(**options)))

    def _check(self, group: Group) -> None:
        options, apart = _options(group), group["block_diagonal"]
        require_choice("curvature", group["curvature"], "fisher", "gauss_newton")
        lagless = self.variant == "plain"
        require(
            not apart or lagless or (self.variant, options.lag) == ("adam", "linear"),
            "block_diagonal needs NaturalGradient, or NaturalAdam with lag='linear'.",
        )
        require(
            not options.warm_up or self.variant in ("adam", "amsgrad"),
            "warm_up needs NaturalAdam or NaturalAMSGrad.",
        )
        shared = ["curvature", "block_diagonal", *([] if apart else OPTIONS)]
        require_shared(group, self.param_groups, shared)

    def _solve(
        self, closure: Closure, blocks: Sequence[Members], theta: Tensor, gradient: Tensor
    ) -> Sequence[tuple[Solved, State]]:
        points = theta.split([sum(p.numel() for p in block.parameters) for block in blocks])
        memories = [
            Memory(**state) if (state := self._recall(block)) else Memory.initial(point)
            for block, point in zip(blocks, points, strict=True)
        ]
        options = [_options(block.groups[0]) for block in blocks]
        parameters = [parameter for block in blocks for parameter in block.parameters]
        curvature_at = partial(curvature, blocks[0].groups[0]["curvature"], closure, parameters)
        results = directions(
            self.variant, list(map(Block, options, memories)), theta, gradient, curvature_at
        )
        return [(solved, memory._asdict()) for solved, memory in results]


class NaturalAdagrad(NaturalGradient):
    """`NaturalGradient`, with the curvature of the mean of all the weights so far."""

    variant = "adagrad"


class NaturalAdam(NaturalGradient):
    """`NaturalGradient`, with a β₁-average of gradients and the curvature of β₂-lagged weights."""

    variant = "adam"


class NaturalAMSGrad(NaturalGradient):
    """`NaturalAdam`, whose lagged weights move only when the top eigenvalue sets a record."""

    variant = "amsgrad"


def _options(group: Group) -> Options:
    return Options(**{name: group[name] for name in OPTIONS})
