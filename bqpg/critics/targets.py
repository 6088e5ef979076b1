"""Returns and generalised advantage estimates (Schulman et al., 2016)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

ROUNDING = 1e-12  # values that differ by less than this share of the largest are equal
SIZE_RANGE = (1e-3, 1e9)  # of the targets' root mean square, within which float32 and Adam work


@dataclass(frozen=True)
class Targets:
    """What a batch's rewards become. Each tensor is (n,), in float64."""

    y: Tensor  # what weights the scores: returns, or advantages that may be standardised
    values: Tensor  # the critic's; with --critic_first, after it was fitted to this batch
    returns: Tensor  # discounted, and bootstrapped where a segment stops short
    advantages: Tensor  # GAE, in the rewards' units
    unit: float = 1.0  # dy/dA, which is 1/std A when y is standardised


def discounted_sums(terms: Tensor, discount: Tensor | float, ends: Tensor) -> Tensor:
    """Return xₜ = termsₜ + discount·xₜ₊₁, with nothing carried back across an end.

    Each pass doubles the span that is summed, so there are log₂(longest segment) of them.
    """
    sums, carry, span = terms.clone(), discount * (~ends).to(terms), 1
    while span < len(sums) and carry.any():
        sums[:-span] += carry[:-span] * sums[span:]
        carry = torch.cat([carry[:-span] * carry[span:], carry.new_zeros(span)])
        span *= 2
    return sums


def td_errors(
    rewards: Tensor, values: Tensor, bootstraps: Tensor, ends: Tensor, gamma: float
) -> Tensor:
    """Return δₜ = rₜ + γVₜ₊₁ − Vₜ.

    `bootstraps` (segments,) stands for Vₜ₊₁ at each end: zero after a termination.
    """
    return rewards + gamma * values.roll(-1).masked_scatter(ends, bootstraps) - values


def advantage_estimates(
    rewards: Tensor,
    values: Tensor,
    bootstraps: Tensor,
    ends: Tensor,
    gamma: float,
    lam: Tensor | float,
) -> Tensor:
    """Return Aₜ = Σₖ (γλ)ᵏ δₜ₊ₖ. At λ = 1, A + V is the return.

    λ may differ between samples, as (n,).
    """
    return discounted_sums(td_errors(rewards, values, bootstraps, ends, gamma), gamma * lam, ends)


def standardised(advantages: Tensor) -> tuple[Tensor, float]:
    """Return them with zero mean and unit variance, and the factor: zero if they are all equal."""
    std = float(advantages.std(correction=0))
    equal = std <= ROUNDING * float(advantages.abs().max())
    divisor = math.inf if equal else std + min(1e-6, 1e-3 * std)
    return (advantages - advantages.mean()) / divisor, 1 / divisor


def within_range(targets: Tensor) -> tuple[Tensor, float]:
    """Return them scaled into SIZE_RANGE, and the factor, which is 1 for ordinary rewards."""
    size = float(targets.square().mean().sqrt())
    unit = min(max(size, SIZE_RANGE[0]), SIZE_RANGE[1]) / size if size else 1.0
    return unit * targets, unit


def explained_variance(values: Tensor, errors: Tensor) -> float:
    """Return the share of the variance of values + errors that the values account for."""
    return float(1 - errors.var(correction=0) / (values + errors).var(correction=0))
