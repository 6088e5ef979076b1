import dataclasses
import math

import pytest
import torch

from bqpg.curvature.operator import symmetric
from bqpg.estimators import Estimate, weighted
from bqpg.updates.direction import Direction, NaturalSolver, cosine
from bqpg.updates.line_search import LineSearch
from bqpg.updates.steps import AdamStep, MeasuredStep, NormalisedStep, TrustRegionStep
from support import dense

RULES = {
    "adam": lambda policy: AdamStep(policy.theta, 0.01, 1e-3),
    "normalised": lambda policy: NormalisedStep(0.01),
    "measured": lambda policy: MeasuredStep(0.01),
    "trust region": lambda policy: TrustRegionStep(0.01, LineSearch(max_kl=0.01), override=True),
}


def solved(family="gaussian", damping=0.01):
    policy = dense.small_policy(family)
    estimate = weighted(policy, policy.actions[:, 0] * policy.inputs[0][:, 0])
    return policy, estimate, NaturalSolver(damping, 200).solve(policy, estimate, None)


@pytest.mark.parametrize("family", dense.FAMILIES)
@pytest.mark.parametrize("damping", [0.001, 10])
@pytest.mark.parametrize(("lr", "rate", "share"), [(0.002, 1, 1), (0.5, 1, 1), (0.5, 0.4, 0.25)])
def test_a_measured_step_has_its_kl_whatever_the_damping(family, damping, lr, rate, share):
    policy, estimate, direction = solved(family, damping)
    direction = dataclasses.replace(direction, kl_share=share)
    step = MeasuredStep(lr).step(policy, estimate, direction, rate).taken.step
    wanted = share * rate * lr / 2
    assert dense.mean_kl(policy, policy.theta + step) == pytest.approx(wanted, rel=0.011)
    assert cosine(step, direction.vector) == pytest.approx(1)


@pytest.mark.parametrize("family", dense.FAMILIES)
@pytest.mark.parametrize("max_kl", [1e-4, 0.01, 3.0])
def test_an_accepted_step_meets_the_limit_and_gains(family, max_kl):
    policy, estimate, direction = solved(family)
    step = TrustRegionStep(max_kl, LineSearch(max_kl=max_kl)).step(policy, estimate, direction)
    assert step.outcome == "accepted"
    assert 0 < dense.mean_kl(policy, policy.theta + step.taken.step) <= max_kl
    assert estimate.surrogate(step.taken) > 0.1 * estimate.gradient @ step.taken.step
    full, G = step.taken.step / step.fraction, dense.fisher(policy, 0.01)
    assert float(full @ G @ full / 2) == pytest.approx(max_kl)
    assert cosine(full, torch.linalg.solve(G, estimate.gradient)) == pytest.approx(1)


def test_a_normalised_step_has_the_stated_length():
    policy, estimate, direction = solved()
    step = NormalisedStep(0.02).step(policy, estimate, direction).taken.step
    assert float(step @ dense.fisher(policy, 0.01) @ step) == pytest.approx(0.02)


def test_adams_first_step_climbs_by_its_rate():
    policy, estimate, direction = solved()
    step = AdamStep(policy.theta, 0.01, 0).step(policy, estimate, direction).taken.step
    torch.testing.assert_close(step, 0.01 * direction.vector.sign(), atol=1e-6, rtol=0)


@pytest.mark.parametrize("gain", [-1.0, 0.0, math.nan, math.inf])
def test_rejecting_every_candidate_leaves_the_weights_bit_identical(gain):
    policy, estimate, direction = solved()
    hopeless = Estimate(estimate.gradient, lambda candidate: gain)
    step = TrustRegionStep(0.01, LineSearch()).step(policy, hopeless, direction)
    assert (step.outcome, step.taken) == ("rejected", None)
    assert torch.equal(policy.module.flat(), policy.theta)


def test_the_predicted_gain_is_the_gradient_along_a_rescaled_step():
    """A linear surrogate gains just what gᵀΔ predicts, whatever has been done to the direction."""
    policy, estimate, direction = solved()
    noise = 3 * torch.randn_like(policy.theta)
    bent = direction.vector + noise * (noise @ estimate.gradient).sign()
    linear = Estimate(estimate.gradient, lambda trial: float(estimate.gradient @ trial.step))
    for ratio, outcome in ((0.999, "accepted"), (1.001, "rejected")):
        rule = TrustRegionStep(0.01, LineSearch(accept_ratio=ratio))
        step = rule.step(policy, linear, Direction(bent, estimate.gradient, direction.curvature))
        assert step.outcome == outcome


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("size", [0.0, math.nan, math.inf, 1e38])
def test_zero_nan_and_huge_gradients_skip_the_step(rule, size):
    policy = dense.small_policy(dtype=torch.float32)
    gradient = torch.full_like(policy.theta, size)
    estimate = Estimate(gradient, lambda candidate: 1.0)
    direction = NaturalSolver(0.1, 10).solve(policy, estimate, None)
    if rule == "adam":
        direction = Direction(gradient, gradient)
    step = RULES[rule](policy).step(policy, estimate, direction)
    assert (step.outcome, step.taken) == ("skipped", None)


@pytest.mark.parametrize("rule", ["normalised", "measured", "trust region"])
@pytest.mark.parametrize("curvature", [-1.0, 0.0, math.nan])
def test_bad_curvature_skips_the_step(rule, curvature):
    policy, estimate, direction = solved()
    matrix = symmetric(policy.theta, lambda block: curvature * block)
    bad = Direction(direction.vector, estimate.gradient, matrix)
    assert RULES[rule](policy).step(policy, estimate, bad).outcome == "skipped"
