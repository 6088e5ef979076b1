"""The Fisher-adaptive direction (Barron, 2019), for the optimisers and for `--optimizer` alike.

    x = A⁻¹ĝ,  A = (1 − ρ)(C(θ̄) + damping·I) + ρdI

| variant | ĝ               | θ̄'s weight w     | CG's preconditioner, from q = (g² + 0.001)^¾ |
| plain   | g               | 0                | q                                            |
| adagrad | g               | (t − 1)/t        | the mean of q                                |
| adam    | g's β₁-average  | β₂               | q's β₂-average                               |
| amsgrad | g's β₁-average  | β₂, at records   | the maximum so far of adam's                 |

The averages are corrected for starting at zero. Everything here is pure: memory in, memory out.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import torch
from torch import Tensor

from bqpg.curvature.cg import Solution, conjugate_gradients
from bqpg.curvature.lanczos import cg_eigenvalues, lanczos_eigenvalues
from bqpg.curvature.shrinkage import shrinkage
from bqpg.optim.lag import CurvatureAt, Product, linear_lag, searched_lag, top_eigenvalue
from bqpg.optim.options import Options, Variant

WARM_START = 0.5
FULLY_SHRUNK = 0.999  # past this ρ, too little of C is left in A to read its spectrum back
BAD_GRADIENT = "the gradient is not finite"
BAD_CURVATURE = "the curvature is not finite"


class Memory(NamedTuple):
    """What one block carries from step to step. Each tensor is (p,), for the block's own p."""

    lagged: Tensor  # θ̄
    momentum: Tensor  # ĝ
    average: Tensor  # of q
    diagonal: Tensor  # the preconditioner
    solution: Tensor  # x
    step: int = 0
    record: float = 0.0  # AMSGrad's largest eigenvalue so far
    rho: float = 0.0
    target: float = 1.0  # d

    @classmethod
    def initial(cls, theta: Tensor) -> Self:
        zero = torch.zeros_like(theta)
        return cls(theta, zero, zero, zero, zero)


class Block(NamedTuple):
    """A part of θ that has its own curvature, options and memory."""

    options: Options
    memory: Memory


@dataclass(frozen=True)
class Solved:
    """One block's direction."""

    x: Tensor  # zero if skipped
    gradient: Tensor  # ĝ
    matrix: Product  # A
    skipped: str | None  # why there is no direction
    residual: float = 0.0
    rho: float = 0.0
    target: float = 1.0

    @property
    def energy(self) -> float:
        """ĝ·x, which is xᵀAx after an exact solve."""
        return float(self.gradient @ self.x)

    def unless(self, reason: str | None) -> Self:
        """Return this direction or, given a reason to skip it, a zero one."""
        return replace(self, x=torch.zeros_like(self.x), skipped=reason) if reason else self


def directions(
    variant: Variant,
    blocks: Sequence[Block],
    theta: Tensor,
    gradient: Tensor,
    curvature_at: CurvatureAt,
) -> list[tuple[Solved, Memory]]:
    """Return each block's direction and next memory. A skipped block keeps the memory it had.

    The blocks divide θ (p,) in order, and each sees its own diagonal block of one matrix C(θ̄).
    More than one needs the plain or the adam variant, and the linear lag.
    """
    if not gradient.isfinite().all():  # the curvature of such a batch may raise
        return [
            (Solved(torch.zeros_like(kept.lagged), kept.momentum, torch.clone, BAD_GRADIENT), kept)
            for _, kept in blocks
        ]
    sizes = [len(block.memory.lagged) for block in blocks]
    memories = [
        _lagged(variant, options, _averaged(variant, options, memory, g), point, curvature_at)
        for (options, memory), point, g in zip(
            blocks, theta.split(sizes), gradient.split(sizes), strict=True
        )
    ]
    whole = curvature_at(torch.cat([memory.lagged for memory in memories]))
    results = [
        _solved(block.options, memory, _diagonal_block(whole, sizes, index))
        for index, (block, memory) in enumerate(zip(blocks, memories, strict=True))
    ]
    reasons = {solved.skipped for solved, _ in results}
    spoiled = next((each for each in (BAD_GRADIENT, BAD_CURVATURE) if each in reasons), None)
    return [
        (solved.unless(spoiled), block.memory if spoiled or solved.skipped else memory)
        for block, (solved, memory) in zip(blocks, results, strict=True)
    ]


def reason_to_skip(gradient: Tensor, x: Tensor, finite_curvature: bool) -> str | None:
    """Return why x is of no use as a direction for this gradient, or None if it is."""
    if not gradient.norm().isfinite():
        return BAD_GRADIENT
    if not finite_curvature:
        return BAD_CURVATURE
    if not gradient.any():
        return "the gradient is zero"
    if not 0 < gradient @ x < math.inf:
        return "the solution points against the gradient, or has no finite length"
    return None


def corrected_rate(beta: float, step: int) -> float:
    """Return the newest term's weight in a β-average that is corrected for starting at zero."""
    return (1 - beta) / (1 - beta**step)


def _averaged(variant: Variant, options: Options, memory: Memory, gradient: Tensor) -> Memory:
    step = memory.step + 1
    if variant in ("adam", "amsgrad"):
        first, second = (corrected_rate(beta, step) for beta in options.betas)
    else:
        first, second = 1.0, 1 / step if variant == "adagrad" else 1.0
    average = memory.average.lerp((gradient.square() + 0.001) ** 0.75, second)
    return memory._replace(
        step=step,
        momentum=memory.momentum.lerp(gradient, first),
        average=average,
        diagonal=memory.diagonal.maximum(average) if variant == "amsgrad" else average,
    )


def _lagged(
    variant: Variant, options: Options, memory: Memory, theta: Tensor, curvature_at: CurvatureAt
) -> Memory:
    weight = {"plain": 0.0, "adagrad": 1 - 1 / memory.step}.get(variant, options.betas[1])
    if variant == "amsgrad":
        ends = curvature_at(memory.lagged), curvature_at(theta)
        top = top_eigenvalue(*ends, weight, _lanczos_start(memory), options.lanczos_iterations)
        if top <= memory.record:
            return memory
        memory = memory._replace(record=top)
    if options.lag == "search" and weight > 0 and memory.step > 1:  # θ̄ begins at θ
        lagged = searched_lag(memory.lagged, theta, weight, curvature_at, memory.solution)
        return memory._replace(lagged=lagged)
    return memory._replace(lagged=linear_lag(memory.lagged, theta, weight))


def _solved(options: Options, memory: Memory, curvature: Product) -> tuple[Solved, Memory]:
    from_cg = options.shrinkage == "cg"
    due = options.shrinkage == "lanczos" and (memory.step - 1) % options.shrinkage_period == 0
    if due or (from_cg and memory.rho > FULLY_SHRUNK):
        start = _lanczos_start(memory)
        values = lanczos_eigenvalues(curvature, start, options.lanczos_iterations)
        memory = _shrunk(options, memory, values)
    rho, target = 0.0 if options.shrinkage == "none" else memory.rho, memory.target
    warmth = 1 - options.betas[1] ** memory.step if options.warm_up else 1.0
    scale, shift = (1 - rho) / warmth, ((1 - rho) * options.damping + rho * target) / warmth

    def matrix(vector: Tensor) -> Tensor:
        return scale * curvature(vector) + shift * vector

    solution = _conjugate_gradients(options, memory, matrix)
    x = solution.x
    # CG stops alike at curvature that is negative and at curvature that is not finite.
    finite = bool(x.any() or matrix(memory.momentum).isfinite().all())
    finite &= math.isfinite(memory.record + target)
    solved = Solved(x, memory.momentum, matrix, None, solution.residual, rho, target)
    if from_cg and rho <= FULLY_SHRUNK and solution.step_sizes:
        memory = _shrunk(options, memory, (cg_eigenvalues(solution) - shift) / scale)
    if options.shrinkage == "barron" and solution.step_sizes:  # those of the preconditioned A
        memory = _shrunk(options, memory, cg_eigenvalues(solution))
    return solved.unless(reason_to_skip(memory.momentum, x, finite)), memory._replace(solution=x)


def _conjugate_gradients(options: Options, memory: Memory, matrix: Product) -> Solution:
    # A preconditioner would change the spectrum that cg shrinkage reads.
    diagonal = memory.diagonal if options.preconditioned and options.shrinkage != "cg" else 1
    solve = partial(
        conjugate_gradients,
        matrix,
        memory.momentum,
        options.cg_iterations,
        precondition=lambda residual: residual / diagonal,
        tolerance=options.cg_tolerance,
    )
    if options.cg_warm_start and memory.step > 1:
        warm = solve(start=WARM_START * memory.solution)
        progressed = warm.step_sizes or warm.residual <= options.cg_tolerance
        if progressed and memory.momentum @ warm.x > 0:
            return warm
    return solve()  # a skipped step keeps its start, so a misleading one could stall every step


def _shrunk(options: Options, memory: Memory, eigenvalues: Tensor) -> Memory:
    rho, target = shrinkage(eigenvalues.clamp_min(0), len(memory.lagged), options.batch_size)
    return memory._replace(rho=rho, target=target)


def _lanczos_start(memory: Memory) -> Tensor:
    """A random vector that depends on the step alone, so that there is no generator to save."""
    generator = torch.Generator().manual_seed(memory.step)
    return torch.randn(len(memory.lagged), generator=generator).to(memory.lagged)


def _diagonal_block(whole: Product, sizes: Sequence[int], index: int) -> Product:
    if len(sizes) == 1:
        return whole
    before, after = sum(sizes[:index]), sum(sizes[index + 1 :])

    def product(vector: Tensor) -> Tensor:
        return whole(torch.nn.functional.pad(vector, (before, after)))[before:][: sizes[index]]

    return product
