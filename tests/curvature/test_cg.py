import pytest
import torch

from bqpg.curvature.cg import conjugate_gradients
from support import dense


@pytest.mark.parametrize("family", dense.FAMILIES)
@pytest.mark.parametrize("shape", [(), (3,)])
@pytest.mark.parametrize("helped", [False, True])
def test_a_fisher_solve_matches_the_dense_one(family, shape, helped):
    policy = dense.small_policy(family)
    b = torch.randn(len(policy.theta), *shape).double()
    diagonal = 0.5 + torch.rand_like(b)
    aids = {"start": torch.randn_like(b), "precondition": lambda r: r / diagonal} if helped else {}
    solution = conjugate_gradients(policy.fisher(0.01).matmul, b, 300, tolerance=1e-12, **aids)
    assert (
        dense.relative_error(solution.x, torch.linalg.solve(dense.fisher(policy, 0.01), b)) < 1e-9
    )
    assert len(solution.step_sizes) < 300


def test_the_reported_residual_is_the_true_one():
    matrix, b = torch.diag(torch.arange(1.0, 21)).double(), torch.ones(20).double()
    solution = conjugate_gradients(matrix.matmul, b, 3)
    assert solution.residual == pytest.approx(float((b - matrix @ solution.x).norm() / b.norm()))
    assert solution.residual > 0.01


@pytest.mark.parametrize("curvature", [0.0, -1.0, float("nan"), float("inf")])
def test_bad_curvature_stops_at_a_finite_iterate(curvature):
    solution = conjugate_gradients(lambda v: curvature * v, torch.ones(4), 10)
    assert torch.equal(solution.x, torch.zeros(4))
    assert solution.residual == 1


def test_a_zero_column_does_not_disturb_the_others():
    b = torch.tensor([[0.0, 2], [0, 4]])
    solution = conjugate_gradients(torch.diag(torch.tensor([2.0, 8])).matmul, b, 5)
    torch.testing.assert_close(solution.x, torch.tensor([[0, 1], [0, 0.5]]))
