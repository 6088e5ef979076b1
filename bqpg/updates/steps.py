"""Step rules, which decide how far to go along a direction. None of them touches the weights."""

import functools
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from bqpg.core.adam import Adam
from bqpg.core.stateful import Stateful
from bqpg.curvature.linearised import Candidate, LinearisedPolicy
from bqpg.estimators.estimate import Estimate
from bqpg.updates.direction import Direction
from bqpg.updates.line_search import LineSearch


@dataclass(frozen=True)
class Step:
    """What became of a direction."""

    outcome: str  # accepted, overridden, rejected (by the line search) or skipped (no direction)
    taken: Candidate | None = None
    fraction: float = 0.0  # of the full step


SKIPPED = Step("skipped")
NEGLIGIBLE_GRADIENT = 1e-8  # rounding error, which a step of fixed length would blow up
BRACKETS = (2, 8, 32, 128, 512)  # lengths that a measured step tries, over the normalised one
LENGTH_TOLERANCE = 0.002


class StepRule(Stateful, ABC):
    """Chooses the change in the weights, (p,)."""

    @abstractmethod
    def step(
        self, policy: LinearisedPolicy, estimate: Estimate, direction: Direction, rate: float = 1.0
    ) -> Step:
        """`rate` multiplies the rule's step size, for annealing."""


def step_of_length(direction: Direction, squared_length: float) -> Tensor | None:
    """Scale d to dᵀAd = kl_share·squared_length; None if it has no finite, positive length."""
    assert direction.curvature is not None
    if direction.gradient.abs().max() <= NEGLIGIBLE_GRADIENT:
        return None
    unit = direction.vector / direction.vector.abs().max()
    curvature = float(unit @ (direction.curvature @ unit))
    usable = 0 < curvature < math.inf and unit @ direction.gradient > 0
    return unit * math.sqrt(direction.kl_share * squared_length / curvature) if usable else None


def unsearched(policy: LinearisedPolicy, step: Tensor | None) -> Step:
    """Accept a step, (p,), unless there is none or its KL is not finite."""
    candidate = None if step is None else policy.moved(step)
    return (
        Step("accepted", candidate, 1.0) if candidate and math.isfinite(candidate.kl) else SKIPPED
    )


class AdamStep(StepRule):
    """Adam, with the direction as its gradient."""

    saved = ("adam",)

    def __init__(self, theta: Tensor, lr: float, weight_decay: float) -> None:
        self.theta, self.lr = torch.empty_like(theta), lr
        self.adam = Adam([self.theta], lr, weight_decay)

    def step(
        self, policy: LinearisedPolicy, estimate: Estimate, direction: Direction, rate: float = 1.0
    ) -> Step:
        if not 0 < direction.vector.square().max() < math.inf:  # Adam's moments must stay finite
            return SKIPPED
        self.theta.copy_(policy.theta)
        self.adam.lr = rate * self.lr
        self.adam.step([-direction.vector])
        return unsearched(policy, math.sqrt(direction.kl_share) * (self.theta - policy.theta))


@dataclass
class NormalisedStep(StepRule):
    """The step with ΔθᵀAΔθ = lr (Peters and Schaal, 2008)."""

    lr: float

    def step(
        self, policy: LinearisedPolicy, estimate: Estimate, direction: Direction, rate: float = 1.0
    ) -> Step:
        return unsearched(policy, step_of_length(direction, rate * self.lr))


@dataclass
class MeasuredStep(StepRule):
    """The step whose measured KL is lr/2, whatever the damping or lag in the direction's A."""

    lr: float

    def step(
        self, policy: LinearisedPolicy, estimate: Estimate, direction: Direction, rate: float = 1.0
    ) -> Step:
        from scipy.optimize import brentq  # slow to import

        guess = step_of_length(direction, rate * self.lr)
        wanted = direction.kl_share * rate * self.lr / 2
        if guess is None or not wanted:
            return unsearched(policy, guess)

        @functools.cache
        def excess(length: float) -> float:  # √KL is about linear in the length
            kl = policy.moved(length * guess).kl if length else 0.0
            return math.sqrt(max(kl, 0) / wanted) - 1 if math.isfinite(kl) else 1.0

        longest = next((length for length in BRACKETS if excess(length) > 0), None)
        if longest is None:  # this direction hardly changes the policy
            return SKIPPED
        return unsearched(policy, brentq(excess, 0, longest, rtol=LENGTH_TOLERANCE) * guess)


@dataclass
class TrustRegionStep(StepRule):
    """The step with ½ΔθᵀAΔθ = max_kl, cut back by a line search (Schulman et al., 2015)."""

    max_kl: float
    search: LineSearch
    override: bool = False

    def step(
        self, policy: LinearisedPolicy, estimate: Estimate, direction: Direction, rate: float = 1.0
    ) -> Step:
        full = step_of_length(direction, 2 * rate * self.max_kl)
        if full is None:
            return SKIPPED
        trial = functools.lru_cache(1)(lambda fraction: policy.moved(fraction * full))

        def measure(fraction: float) -> tuple[float, float]:
            return estimate.surrogate(trial(fraction)), trial(fraction).kl

        search = replace(self.search, max_kl=rate * self.search.max_kl)
        fraction = search.fraction(measure, float(estimate.gradient @ full))
        if fraction is not None:
            return Step("accepted", trial(fraction), fraction)
        if self.override and math.isfinite(trial(1.0).kl):
            return Step("overridden", trial(1.0), 1.0)
        return Step("rejected")
