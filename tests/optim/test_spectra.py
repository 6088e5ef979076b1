import math

import pytest
import torch

from bqpg.curvature.cg import conjugate_gradients
from bqpg.curvature.lanczos import cg_eigenvalues, lanczos_eigenvalues
from bqpg.curvature.shrinkage import shrinkage


def matrix_with(values, seed):
    torch.manual_seed(seed)
    values = torch.tensor(values).double()
    basis = torch.linalg.qr(torch.randn(len(values), len(values)).double()).Q
    return basis * values @ basis.T, torch.randn(len(values)).double()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("values", [[9, 5, 3, 2, 1, 0.5], [4, 4, 4, 1, 1, 0.25], [2, 2, 2], [7]])
def test_lanczos_and_cg_recover_the_distinct_eigenvalues(values, seed):
    matrix, start = matrix_with(values, seed)
    distinct = torch.tensor(sorted(set(values), reverse=True)).double()
    torch.testing.assert_close(lanczos_eigenvalues(matrix.matmul, start, 50), distinct)
    solution = conjugate_gradients(matrix.matmul, start, len(values))
    torch.testing.assert_close(cg_eigenvalues(solution), distinct)


def test_lanczos_does_not_repeat_an_outlying_eigenvalue_in_float32():
    values = [100, *torch.linspace(2, 1, 199).tolist()]
    matrix, start = (part.float() for part in matrix_with(values, 0))
    found = lanczos_eigenvalues(matrix.matmul, start, 30)
    assert len(found) == 30
    assert found[:2].tolist() == pytest.approx([100, 2], rel=1e-2)


def test_lanczos_on_zero_and_on_nan():
    assert lanczos_eigenvalues(lambda v: 0 * v, torch.ones(4), 4).tolist() == [0]
    assert lanczos_eigenvalues(lambda v: math.nan * v, torch.ones(4), 4).isnan().all()


def test_shrinkage_worked_out_on_paper():
    # a = 5, b = 17: ρ = (8.5 + 25)/(10.5 · 10.75)
    assert shrinkage(torch.tensor([4.0, 1.0]), 4, 10) == pytest.approx((0.296788, 1.25), abs=1e-6)


@pytest.mark.parametrize("values", [[2.0, 2.0, 2.0], [0.0, 0.0, 0.0], [2.0, 2.0, 2.1], [3.0]])
def test_a_flat_spectrum_is_shrunk_all_the_way(values):
    rho, target = shrinkage(torch.tensor(values), len(values), 10)
    assert (rho, target) == (1, pytest.approx(sum(values) / len(values)))


def test_more_samples_shrink_less():
    weights = [shrinkage(torch.tensor([4.0, 1.0]), 40, n)[0] for n in (3, 30, 3000)]
    assert 1 > weights[0] > weights[1] > weights[2] > 0
