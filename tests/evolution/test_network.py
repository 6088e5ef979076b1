"""Batched networks against one member at a time, built with SciPy."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.linalg import toeplitz

from bqpg.evolution.network import Network, forward

SIZES = (5, 7, 4, 2)


def one_member(parameters, x, structured):
    remaining = list(parameters)
    for layer, (inputs, outputs) in enumerate(pairwise(SIZES)):
        count = inputs + outputs - 1 if structured else inputs * outputs
        w = np.array([remaining.pop(0) for _ in range(count)])
        matrix = (
            toeplitz(w[inputs - 1 :], w[:inputs][::-1]) if structured else w.reshape(-1, inputs)
        )
        bias = [remaining.pop(0) for _ in range(outputs)] if layer < 2 else 0
        x = np.tanh(matrix @ x + bias)
    assert not remaining
    return x


@pytest.mark.parametrize("structured", [True, False])
def test_batched_pass_matches_each_member_alone(structured):
    rng = np.random.default_rng(0)
    network = Network(SIZES, structured)
    assert network.initial(rng).shape == (network.num_parameters,)
    members = rng.standard_normal((9, network.num_parameters))
    observations = rng.standard_normal((9, SIZES[0]))
    outputs = forward(network.unpack(members), observations)
    expected = [one_member(m, x, structured) for m, x in zip(members, observations, strict=True)]
    np.testing.assert_allclose(outputs, expected, atol=1e-13)
    np.testing.assert_array_equal(
        forward(network.unpack(members[3:4]), observations[3:4]), outputs[3:4]
    )
