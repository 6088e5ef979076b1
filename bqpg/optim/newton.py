"""Newton's method with the whole Hessian, for small models."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from bqpg.errors import require
from bqpg.optim.closures import Closure, curvature
from bqpg.optim.direction import Solved, corrected_rate, reason_to_skip
from bqpg.optim.normalised import Group, Members, NormalisedOptimizer, State, require_shared
from bqpg.optim.options import require_betas

MAX_PARAMETERS = 4000


class Newton(NormalisedOptimizer):
    """Steps along x = H⁺g so that ΔθᵀHΔθ = lr. The closure returns the loss.

    With `adaptive`, g and H are β₁- and β₂-averages. A step that H turns uphill is skipped.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float,
        *,
        adaptive: bool = False,
        betas: tuple[float, float] = (0.9, 0.9),
    ) -> None:
        super().__init__(params, {"lr": lr, "adaptive": adaptive, "betas": betas})

    def _check(self, group: Group) -> None:
        require_betas(group["betas"])
        require_shared(group, self.param_groups, ["adaptive", "betas"])
        _require_small(sum(p.numel() for p in Members([*self.param_groups, group]).parameters))

    def _solve(
        self, closure: Closure, blocks: Sequence[Members], theta: Tensor, gradient: Tensor
    ) -> Sequence[tuple[Solved, State]]:
        (block,) = blocks
        _require_small(len(theta))  # parameters may have been unfrozen since
        product = curvature("hessian", closure, block.parameters, theta)
        hessian = torch.stack([product(row) for row in torch.eye(len(theta)).to(theta)])
        state: State = {}
        if block.groups[0]["adaptive"]:
            state = _averaged(self._recall(block), block.groups[0]["betas"], gradient, hessian)
            gradient, hessian = state["momentum"], state["hessian"]

        x, finite = torch.zeros_like(theta), bool(hessian.isfinite().all())
        if finite:
            x = torch.linalg.pinv(hessian, hermitian=True) @ gradient
        residual = float((gradient - hessian @ x).norm() / gradient.norm())
        solved = Solved(x, gradient, hessian.matmul, None, residual)
        return [(solved.unless(reason_to_skip(gradient, x, finite)), state)]


def _averaged(
    state: State | None, betas: tuple[float, float], gradient: Tensor, hessian: Tensor
) -> State:
    if state is None or state["hessian"].shape != hessian.shape:
        return {"step": 1, "momentum": gradient, "hessian": hessian}
    step = state["step"] + 1
    first, second = (corrected_rate(beta, step) for beta in betas)
    return {
        "step": step,
        "momentum": state["momentum"].lerp(gradient, first),
        "hessian": state["hessian"].lerp(hessian, second),
    }


def _require_small(count: int) -> None:
    require(
        count <= MAX_PARAMETERS,
        f"Newton forms the whole Hessian, so it takes at most {MAX_PARAMETERS:,} parameters; "
        f"got {count:,}. NaturalGradient has no such limit.",
    )
