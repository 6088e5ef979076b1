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

    With curvature="fisher" the closure returns the model's distribution, whose first batch axis
    counts samples. With "gauss_newton" it returns (outputs, loss), where the loss is computed from
    that very tensor and is convex in it.

    The closure must run the model afresh, and must not call backward(). It may be called several
    times in a step, at lagged weights. Each call draws new dropout masks and updates batch-norm
    statistics, so recompute those before you evaluate. The model must be twice differentiable, in
    float32 or float64.

    `block_diagonal` gives each parameter group its own curvature block, memory and options.
    Otherwise groups may differ only in `lr`. The `options`, with Barron's defaults, are:

        betas=(0.9, 0.99)      memory of the gradient and of the curvature
        lag="search"           the best of ten points from θ̄ to θ, or "linear"
        damping=1e-4           added to the curvature's diagonal
        cg_iterations=10       most conjugate-gradient (CG) steps
        cg_tolerance=1e-6      relative residual at which CG stops
        preconditioned=True    precondition CG by a running (g² + 0.001)^¾
        cg_warm_start=True     start CG from half the last x
        shrinkage="none"       "lanczos" spends extra products on eigenvalues; "cg" reads them
                               from the last solve, and so runs with no preconditioner;
                               "barron" takes the preconditioned solve's for the curvature's
        lanczos_iterations=20  for shrinkage, and for AMSGrad's eigenvalue
        shrinkage_period=10    steps between Lanczos runs
        batch_size=200         the sample count that shrinkage assumes
        warm_up=False          shorten step t by √(1 − β₂ᵗ), for Adam and AMSGrad

    A gradient that is zero or not finite, curvature that is not finite, or a solution that points
    the wrong way skips the step with a warning, and leaves the weights and the memory unchanged.
    `reports` says how the last step went, and `direction` returns x without moving.

    Barron's code has `warm_up` and the "barron" shrinkage. Unlike it, this damps once, keeps every
    preconditioner, finds AMSGrad's eigenvalue by Lanczos, takes α from ĝ·x with its sign, and
    shows every block the same weights.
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
            self.variant,
            list(map(Block, options, memories, strict=True)),
            theta,
            gradient,
            curvature_at,
        )
        return [(solved, memory._asdict()) for solved, memory in results]


class NaturalAdagrad(NaturalGradient):
    """`NaturalGradient`, with the curvature of the mean of all the weights so far."""

    variant = "adagrad"


class NaturalAdam(NaturalGradient):
    """`NaturalGradient`, with a β₁-average of gradients and the curvature of β₂-lagged weights.

    A large β₁ needs the lag. Old gradients lie partly where the present weights have no curvature,
    so with β₂ = 0 the solve magnifies that part, and the step's second-order effect can go uphill.
    """

    variant = "adam"


class NaturalAMSGrad(NaturalGradient):
    """`NaturalAdam`, whose lagged weights move only when the top eigenvalue sets a record."""

    variant = "amsgrad"


def _options(group: Group) -> Options:
    return Options(**{name: group[name] for name in OPTIONS})
