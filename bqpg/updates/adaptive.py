"""The solver behind `--optimizer`: the Fisher-adaptive direction, on a policy's Fisher matrix."""

import dataclasses
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from bqpg.curvature.linearised import LinearisedPolicy
from bqpg.curvature.operator import Operator, symmetric
from bqpg.estimators.estimate import Estimate
from bqpg.optim.direction import Block, Memory, Solved, directions
from bqpg.optim.lag import Product
from bqpg.optim.options import Options, Variant
from bqpg.policies.policy import Policy
from bqpg.updates.direction import Direction, Solver

VARIANTS: dict[str, Variant] = {
    "natural": "plain",
    "natural_adagrad": "adagrad",
    "natural_adam": "adam",
    "natural_amsgrad": "amsgrad",
}


class AdaptiveSolver(Solver):
    """`blocks` are the parts of θ, at its start, that have their own curvature and memory.

    It solves with its own matrix, so it has no use for an estimate's `natural`.
    """

    saved = ("memories",)

    def __init__(self, variant: Variant, options: Options, blocks: Sequence[Tensor]) -> None:
        self.variant, self.options = variant, options
        self.memories = [Memory.initial(block)._asdict() for block in blocks]

    def solve(
        self, policy: LinearisedPolicy, estimate: Estimate, generator: torch.Generator
    ) -> Direction:
        def fisher_at(point: Tensor) -> Product:
            return (policy if point.equal(policy.theta) else policy.at(point)).fisher().matmul

        options = dataclasses.replace(self.options, batch_size=len(policy))
        blocks = [Block(options, _beside(policy.theta, memory)) for memory in self.memories]
        results = directions(self.variant, blocks, policy.theta, estimate.gradient, fisher_at)
        self.memories = [memory._asdict() for _, memory in results]
        parts = [solved for solved, _ in results]
        lagged = torch.cat([memory.lagged for _, memory in results])
        metrics = _metrics(parts, options) | {"lag_distance": float((lagged - policy.theta).norm())}
        vector = torch.cat(_balanced(parts))
        gradient = torch.cat([part.gradient for part in parts])
        return Direction(vector, gradient, _mean_over_blocks(parts, vector), metrics)


def _beside(theta: Tensor, memory: dict[str, Any]) -> Memory:
    """A checkpoint's tensors come back on the CPU."""
    parts = (memory[name] for name in Memory._fields)
    return Memory._make(part.to(theta) if isinstance(part, Tensor) else part for part in parts)


def _balanced(parts: Sequence[Solved]) -> list[Tensor]:
    """Divide each block by its √(ĝ·x), so that one step size gives each its own α."""
    if len(parts) == 1:
        return [parts[0].x]
    return [part.x if part.skipped else part.x / math.sqrt(part.energy) for part in parts]


def _mean_over_blocks(parts: Sequence[Solved], like: Tensor) -> Operator:
    """Return the matrix whose quadratic form is the mean of xᵀAx over the blocks that move."""
    sizes = [len(part.x) for part in parts]
    moving = max(1, sum(not part.skipped for part in parts))

    def product(vector: Tensor) -> Tensor:
        pieces = zip(parts, vector.split(sizes), strict=True)
        return torch.cat([part.matrix(piece) for part, piece in pieces]) / moving

    return symmetric(like, lambda block: torch.stack([product(v) for v in block.mT], dim=1))


def _metrics(parts: Sequence[Solved], options: Options) -> dict[str, Any]:
    metrics = {
        "cg_residual": max(part.residual for part in parts),
        "direction_energy": sum(part.energy for part in parts),
        "direction_skipped": next((part.skipped for part in parts if part.skipped), None),
    }
    if options.shrinkage != "none":
        metrics["shrinkage_rho"] = sum(part.rho for part in parts) / len(parts)
        metrics["shrinkage_target"] = sum(part.target for part in parts) / len(parts)
    return metrics


def layer_sizes(policy: Policy) -> list[int]:
    """Return how many of θ's entries each module owns, in order."""
    sizes: Counter[str] = Counter()
    for name, tensor in policy.trainable().items():
        sizes[name.rpartition(".")[0]] += tensor.numel()
    return [size for size in sizes.values() if size]
