import math

import pytest
import torch

from bqpg import BadInput
from bqpg.optim import Newton
from support.softmax import Problem, assert_close, damped, unit_step


@pytest.mark.parametrize("adaptive", [False, True])
def test_steps_follow_the_dense_hessian(adaptive):
    problem = Problem()
    b1, b2 = (0.6, 0.8) if adaptive else (0, 0)
    optimiser = Newton(problem.model.parameters(), 0.2, adaptive=adaptive, betas=(0.6, 0.8))

    def convex_loss():
        return problem.loss() + sum(p.square().sum() for p in problem.model.parameters())

    m = h = 0
    for t in range(1, 4):
        g, theta = problem.gradient(), problem.theta
        m, h = b1 * m + (1 - b1) * g, b2 * h + (1 - b2) * damped(problem.hessian(), 2)
        optimiser.step(convex_loss)
        assert_close(problem.theta - theta, unit_step(h / (1 - b2**t), m / (1 - b1**t), 0.2))


def step_on(loss):
    theta = torch.nn.Parameter(torch.ones(2))
    optimiser = Newton([theta], 0.5)
    theta.grad = torch.tensor([2.0, 0.0])
    optimiser.step(lambda: loss(theta))
    return theta.tolist(), optimiser.reports[0].skipped


def test_a_singular_hessian_is_pseudo_inverted():
    assert step_on(lambda theta: theta[0] ** 2) == ([0.5, 1], None)


@pytest.mark.parametrize(
    ("loss", "reason"),
    [
        (lambda theta: -theta.square().sum(), "against the gradient"),  # |ĝ·x| would hide this
        (lambda theta: theta.sum(), "against the gradient"),
        (lambda theta: math.nan * theta.square().sum(), "curvature is not finite"),
    ],
)
def test_negative_zero_and_nan_curvature_skip_the_step(loss, reason):
    theta, skipped = step_on(loss)
    assert theta == [1, 1]
    assert reason in skipped


def test_a_large_model_is_refused():
    with pytest.raises(BadInput, match="at most 4,000 parameters; got 4,160"):
        Newton(torch.nn.Linear(64, 64).parameters(), 0.1)
