"""Returns and generalised advantage estimates (Schulman et al., 2016)."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Targets:
    """Each is (n,), in float64."""

    y: Tensor  # what weights the scores: returns, or advantages that may be standardised
    values: Tensor  # the critic's; with --critic_first, after it was fitted to this batch
    returns: Tensor  # discounted, and bootstrapped where a segment stops short
    advantages: Tensor  # GAE, in the rewards' units
    unit: float = 1.0  # what y gains when an advantage gains one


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


def advantage_estimates(
    rewards: Tensor,
    values: Tensor,
    bootstraps: Tensor,
    ends: Tensor,
    gamma: float,
    lam: Tensor | float,
) -> Tensor:
    """Return Aₜ = Σₖ (γλ)ᵏ δₜ₊ₖ, where δₜ = rₜ + γVₜ₊₁ − Vₜ. At λ = 1, A + V is the return.

    `bootstraps` (segments,) stands for Vₜ₊₁ at each end: zero after a termination.
    λ may differ between samples, as (n,).
    """
    following = values.roll(-1).masked_scatter(ends, bootstraps)
    return discounted_sums(rewards + gamma * following - values, gamma * lam, ends)


def standardised(values: Tensor) -> Tensor:
    """Return zero mean and unit spread; all zeros if the values are all the same."""
    return (values - values.mean()) / spread(values)


def spread(values: Tensor) -> Tensor:
    return values.std(correction=0) + 1e-6


def explained_variance(values: Tensor, errors: Tensor) -> float:
    """Return the share of the variance of values + errors that the values account for."""
    return float(1 - errors.var(correction=0) / (values + errors).var(correction=0))
