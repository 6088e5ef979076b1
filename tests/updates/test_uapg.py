import pytest
import torch

from bqpg.curvature.operator import symmetric
from bqpg.errors import BadInput
from bqpg.estimators import Estimate
from bqpg.estimators.gp.spectrum import Spectrum
from bqpg.updates.direction import Direction
from bqpg.updates.steps import step_of_length
from bqpg.updates.uapg import PaperRule, RadiusRule
from support.dense import generator

BASIS = torch.linalg.qr(torch.randn(4, 4, generator=generator()).double())[0]


def rescale(values, rank, vector, gradient=None, natural=False, limit=3.0):
    """The eigenvalues and both vectors are given in the eigenbasis, and so is the result."""
    values, vector = torch.tensor(values).double(), BASIS @ torch.tensor(vector).double()
    gradient = vector if gradient is None else BASIS @ torch.tensor(gradient).double()
    matrix = symmetric(vector, (BASIS * values @ BASIS.T).matmul)
    estimate = Estimate(gradient, None, **{"precision" if natural else "covariance": matrix})
    direction = Direction(vector, gradient, symmetric(vector, torch.clone) if natural else None)
    result = PaperRule(Spectrum(rank), limit).rescale(direction, estimate, generator())
    return (BASIS.T @ result.vector).tolist(), result.metrics


def test_at_full_rank_vanilla_uapg_whitens_the_gradient():
    vector, metrics = rescale([64, 16, 9, 4], 4, [1, 1, 1, 1])
    assert vector == pytest.approx([2 / 8, 2 / 4, 2 / 3, 1])  # √s_k·C^(−1/2)·g
    assert (metrics["uapg_scale_min"], metrics["uapg_scale_max"]) == pytest.approx((0.25, 1))


def test_directions_past_the_rank_are_left_alone():
    assert rescale([64, 16, 9, 4], 2, [1, 1, 1, 1])[0] == pytest.approx([0.5, 1, 1, 1])


def test_natural_uapg_stretches_up_to_its_limit():
    assert rescale([100, 16, 4, 1], 3, [1, 1, 1, 1], natural=True)[0] == pytest.approx([3, 2, 1, 1])


def test_a_limit_of_one_changes_nothing():
    vector, metrics = rescale([100, 16, 4, 1], 3, [1, 2, 3, 4], natural=True, limit=1.0)
    assert vector == pytest.approx([1, 2, 3, 4])
    assert metrics["uapg_cosine"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("values", "wanted", "dropped"),
    [([16, 4, -1, -2], [0.5, 1, 1, 1], 2), ([-1, -2, -3, -4], [1, 1, 1, 1], 4)],
)
def test_eigenvalues_that_are_not_positive_are_dropped_and_counted(values, wanted, dropped):
    vector, metrics = rescale(values, 4, [1, 1, 1, 1])
    assert vector == pytest.approx(wanted)
    assert metrics["uapg_dropped"] == dropped


def test_a_downhill_result_falls_back_to_the_plain_direction():
    vector, metrics = rescale([9, 1, 1, 1], 2, [1, 1, 0, 0], [-1, 2, 0, 0], natural=True)
    assert vector == pytest.approx([1, 1, 0, 0])
    assert metrics["uapg_fallback"] == 1


def test_an_estimator_with_no_covariance_is_refused():
    ones = torch.ones(3)
    with pytest.raises(BadInput, match="has a covariance"):
        PaperRule(Spectrum(2), 3).rescale(Direction(ones, ones), Estimate(ones, None), None)


@pytest.mark.parametrize(
    ("gradient", "ratio", "share"),
    [([8, 2, 9, 9], 2.5, 2.5 / 4), ([12, 6, 0, 0], 9, 1), ([1, 0, 9, 9], 1 / 32, 1 / 9)],
)
def test_the_radius_follows_the_signal_to_noise_ratio_within_its_limits(gradient, ratio, share):
    gradient, values = BASIS @ torch.tensor(gradient).double(), torch.tensor([16, 4, 2, 1])
    covariance = symmetric(gradient, (BASIS * values @ BASIS.T).matmul)
    estimate = Estimate(gradient, None, covariance=covariance)
    direction = Direction(gradient, gradient, symmetric(gradient, torch.clone))
    result = RadiusRule(Spectrum(2), 3).rescale(direction, estimate, generator())
    assert result.metrics["uapg_signal_to_noise"] == pytest.approx(ratio)
    assert result.resolved == (share == 1)
    step = step_of_length(result, 0.5)
    torch.testing.assert_close(step, gradient / gradient.norm() * (0.5 * share) ** 0.5)
