import math

import pytest
import torch
from linear_operator.operators import RootLinearOperator

import fast_svd
from bqpg.curvature.operator import Operator
from support.dense import generator
from support.runs import python


def orthonormal(rows, columns, seed):
    return torch.linalg.qr(torch.randn(rows, columns, generator=generator(seed)).double())[0]


def with_spectrum(values, rows, columns):
    return orthonormal(rows, len(values), 1) * values @ orthonormal(columns, len(values), 2).T


@pytest.mark.parametrize("shape", [(40, 25), (25, 40), (9, 8)])
@pytest.mark.parametrize("true_rank", [0, 3, 6])
@pytest.mark.parametrize("power_iterations", [0, 3])
def test_svd_is_exact_when_the_rank_is_at_most_k(shape, true_rank, power_iterations):
    values = torch.linspace(5, 1, 6).double() * (torch.arange(6) < true_rank)
    matrix = with_spectrum(values, *shape)
    U, S, Vh = fast_svd.svd(
        matrix, 6, oversampling=0, power_iterations=power_iterations, generator=generator()
    )
    torch.testing.assert_close(S, values, atol=1e-10, rtol=0)
    torch.testing.assert_close(U * S @ Vh, matrix, atol=1e-10, rtol=0)
    torch.testing.assert_close(U.T @ U, torch.eye(6).double())
    torch.testing.assert_close(Vh @ Vh.T, torch.eye(6).double())


@pytest.mark.parametrize("decay", ["geometric", "harmonic"])
@pytest.mark.parametrize("q", [0, 1, 2])
def test_error_is_within_the_bound_of_halko_martinsson_and_tropp(decay, q):
    """Their corollary 10.10, plus σ_{k+1} for truncating to rank k (their theorem 9.3)."""
    index, k, extra = torch.arange(1, 81).double(), 8, 5
    values = 0.7**index if decay == "geometric" else 1 / index
    matrix, tail = with_spectrum(values, 120, 80), values[k:] ** (2 * q + 1)
    expected = (1 + math.sqrt(k / (extra - 1))) * tail[0]
    expected += math.e * math.sqrt(k + extra) / extra * tail.norm()
    errors = []
    for seed in range(5):
        U, S, Vh = fast_svd.svd(
            matrix, k, oversampling=extra, power_iterations=q, generator=generator(seed)
        )
        errors.append(torch.linalg.matrix_norm(matrix - U * S @ Vh, 2))
    assert values[k] * (1 - 1e-9) <= sum(errors) / 5 <= values[k] + expected ** (1 / (2 * q + 1))
    assert q == 0 or max(errors) < 1.01 * values[k]


def test_eigh_orders_an_indefinite_spectrum_by_sign():
    values, basis = torch.tensor([4.0, 2, 1, -3, -9]).double(), orthonormal(30, 5, 1)
    matrix = basis * values @ basis.T
    found, vectors = fast_svd.eigh(matrix, 3, power_iterations=0, generator=generator())
    torch.testing.assert_close(found, values[:3])
    torch.testing.assert_close(matrix @ vectors, vectors * found)


def test_operators_agree_with_tensors_and_are_only_multiplied_by_blocks():
    root, widths = with_spectrum(0.5 ** torch.arange(20.0).double(), 50, 20), []

    def product(block):
        widths.append(block.shape[1])
        return root @ (root.T @ block)

    counted = Operator(root, extent=(50, 50), product=product)
    for decompose, products in ((fast_svd.svd, 6), (fast_svd.eigh, 4)):
        widths.clear()
        results = [
            decompose(matrix, 4, oversampling=3, generator=generator())
            for matrix in (root @ root.T, RootLinearOperator(root), counted)
        ]
        values = [result[1 if decompose is fast_svd.svd else 0] for result in results]
        for each in values:
            torch.testing.assert_close(each, 0.25 ** torch.arange(4.0).double())
        assert widths == [7] * products


def test_a_warm_start_keeps_what_it_was_given():
    values = 1 / torch.arange(1, 61).double().sqrt()
    matrix = with_spectrum(values, 80, 60)
    cheap = {"oversampling": 1, "power_iterations": 0}
    right = torch.linalg.svd(matrix)[2][:5].T
    cold = fast_svd.svd(matrix, 5, **cheap, generator=generator())[1]
    warm = fast_svd.svd(matrix, 5, **cheap, warm_start=right, generator=generator())[1]
    assert (values[:5] - cold).max() > 0.05
    torch.testing.assert_close(warm, values[:5])
    squares = fast_svd.eigh(matrix.T @ matrix, 5, **cheap, warm_start=right)[0]
    torch.testing.assert_close(squares, values[:5] ** 2)


def test_a_generator_fixes_the_result_and_spares_the_global_stream():
    matrix, before = torch.randn(30, 30), torch.get_rng_state()
    first, again, other = (
        fast_svd.svd(matrix, 3, power_iterations=0, generator=generator(seed))[0]
        for seed in (0, 0, 1)
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("scale", [1e-15, 1e15])
def test_float32_survives_extreme_scales(scale):
    values = torch.tensor([3.0, 2, 1]).double()
    found = fast_svd.svd((scale * with_spectrum(values, 20, 10)).float(), 3, oversampling=0)[1]
    torch.testing.assert_close(found.double() / scale, values, rtol=1e-4, atol=0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fast_svd.svd(torch.ones(4, 3), 4), "rank must be from 1 to 3"),
        (lambda: fast_svd.svd(torch.ones(4), 1), "matrix"),
        (lambda: fast_svd.svd(torch.ones(4, 3).long(), 1), "float32 or float64"),
        (lambda: fast_svd.eigh(torch.ones(4, 3), 1), "square"),
        (lambda: fast_svd.svd(torch.ones(4, 3), 1, oversampling=-1), "negative"),
        (lambda: fast_svd.svd(torch.ones(4, 3), 1, warm_start=torch.ones(4, 1)), r"\(3, j\)"),
        (lambda: fast_svd.eigh(torch.full((3, 3), math.nan), 1), "not finite"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((ValueError, torch.linalg.LinAlgError), match=message):
        call()


def test_it_stands_alone():
    assert python("-c", "import sys, fast_svd; sys.exit('bqpg' in sys.modules)").returncode == 0
