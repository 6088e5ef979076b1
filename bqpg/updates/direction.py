"""Solvers, which turn an estimate into the direction of the next step."""

from dataclasses import dataclass, field, replace
from typing import Any

import torch
from linear_operator import LinearOperator
from torch import Tensor

from bqpg.core.stateful import Stateful
from bqpg.curvature.cg import conjugate_gradients
from bqpg.curvature.linearised import LinearisedPolicy
from bqpg.estimators.estimate import Estimate


@dataclass(frozen=True)
class Direction:
    """Where the next step goes. Change one with `dataclasses.replace`."""

    vector: Tensor  # (p,) uphill, of any length
    gradient: Tensor  # (p,) the right-hand side that it solves for
    curvature: LinearOperator | None = None  # the matrix that measures a step; None if not natural
    metrics: dict[str, Any] = field(default_factory=dict)
    kl_share: float = 1.0  # multiplies the step's KL, which goes as its squared length
    resolved: bool = False  # whether the gradient stands clear of its uncertainty


class Solver(Stateful):
    """The plain solver: the direction is the gradient."""

    def solve(
        self, policy: LinearisedPolicy, estimate: Estimate, generator: torch.Generator
    ) -> Direction:
        return Direction(estimate.gradient, estimate.gradient)


@dataclass
class NaturalSolver(Solver):
    """d = (G + damping·I)⁻¹g (Kakade, 2001)."""

    damping: float
    iterations: int

    def solve(
        self, policy: LinearisedPolicy, estimate: Estimate, generator: torch.Generator
    ) -> Direction:
        fisher = policy.fisher(self.damping)
        if estimate.natural is not None:
            return Direction(estimate.natural, estimate.gradient, fisher)
        solution = conjugate_gradients(fisher.matmul, estimate.gradient, self.iterations)
        return Direction(solution.x, estimate.gradient, fisher, {"cg_residual": solution.residual})


def with_log_std_rate(direction: Direction, count: int, rate: float) -> Direction:
    """Scale the first `count` entries of a natural direction, which are those of log σ."""
    if direction.curvature is None:
        return direction
    vector = torch.cat([rate * direction.vector[:count], direction.vector[count:]])
    return replace(direction, vector=vector)


def cosine(first: Tensor, second: Tensor, metric: LinearOperator | None = None) -> float:
    """Return the cosine of the angle between two vectors, in the given metric or the plain one."""
    pair = torch.stack([first, second], dim=1)
    products = pair.double().mT @ (pair if metric is None else metric @ pair).double()
    return float(products[0, 1] / products.diagonal().prod().sqrt())
