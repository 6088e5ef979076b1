import numpy as np
import pytest
import torch

from bqpg.updates import Direction
from bqpg.updates.proportional import ProportionalSteps


def radii(sizes, unit=1.0, components=1, samples=0):
    steps = ProportionalSteps(0.5, components, halving=200)
    gradients = [torch.tensor([size * unit], dtype=torch.float64) for size in sizes]
    return [steps.radius(Direction(each, each), unit, samples) for each in gradients]


@pytest.mark.parametrize("size", [1e-100, 1, 1e100])
def test_a_usual_gradient_earns_the_given_kl_in_any_units(size):
    assert radii([size] * 30, unit=1 / size) == pytest.approx([0.5] * 30)


def test_an_action_with_more_components_earns_more():
    assert radii([1], components=32) == pytest.approx([4])


def test_the_radius_halves_in_the_given_steps_and_goes_on_falling():
    assert radii([1] * 4, samples=200) == pytest.approx([1 / 2, 1 / 4, 1 / 6, 1 / 8])


def test_standardising_each_batch_does_not_hide_its_size():
    steps, direction = ProportionalSteps(1, 1, 1), Direction(torch.ones(1), torch.ones(1))
    first, second = steps.radius(direction, 1.0, 0), steps.radius(direction, 2.0, 0)
    assert (first, second) == pytest.approx((1, 0.25 / ((1 + 0.25) / 2)))


def test_rare_large_gradients_nearly_cancel_common_small_ones_as_they_should():
    gradients = np.tile([1.0, 1, 1, -3], 100)
    moves = np.sign(gradients) * np.sqrt(radii(gradients))
    assert np.sign(gradients).mean() == 0.5  # the drift of steps of one length
    assert abs(moves[100:].sum()) < 0.05 * np.abs(moves[100:]).sum()


def test_a_spike_earns_three_times_the_usual_kl_and_is_soon_forgotten():
    found = radii([1] * 50 + [1e9] + [1] * 80)
    assert found[50] == pytest.approx(1.5)
    assert found[-1] > 0.45


@pytest.mark.parametrize(("size", "unit"), [(0.0, 1.0), (float("nan"), 1.0), (1.0, 0.0)])
def test_a_batch_with_no_gradient_leaves_the_usual_size_alone(size, unit):
    steps, gradient = ProportionalSteps(1, 1, 1), torch.tensor([size])
    steps.radius(Direction(gradient, gradient), unit, 7)
    assert steps == ProportionalSteps(1, 1, 1, samples=7)
