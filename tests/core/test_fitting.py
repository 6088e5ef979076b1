"""The hand-written backward pass, against autograd through plain torch."""

import pytest
import torch
from torch.nn.functional import linear, silu

from bqpg.core.fitting import CHUNK, Regressor
from bqpg.core.networks import SILU, TANH, split_layers
from bqpg.estimators import NetworkPrior
from support.dense import relative_error


@pytest.mark.parametrize(("ours", "plain"), [(TANH, torch.tanh), (SILU, silu)])
@pytest.mark.parametrize("seed", range(12))
def test_the_gradient_is_autograds_at_any_shape_and_past_the_clamps(ours, plain, seed):
    torch.manual_seed(seed)
    sizes, count = [*torch.randint(1, 9, (1 + seed % 4,)).tolist(), 4], 1 + 3 * seed
    network, loss = Regressor(sizes, 0.0, ours), NetworkPrior(1, 2).loss
    network.theta.normal_(0, 0.3 + 0.1 * seed)
    inputs, *data = (torch.rand(count, *shape) for shape in ((sizes[0],), (2,), (), ()))

    theta, outputs = network.theta.double().requires_grad_(), 4 * inputs.double()
    for depth, layer in enumerate(split_layers(theta, sizes)):
        outputs = linear(plain(outputs) if depth else outputs, *layer)
    (wanted,) = torch.autograd.grad(loss(outputs, *data).mean(), theta)
    assert relative_error(network.gradient(loss, 4 * inputs, *data), wanted) < 1e-4


@pytest.mark.parametrize("count", [0, 1, CHUNK, 2 * CHUNK + 3])
def test_outputs_keep_every_row_in_order_across_chunks(count):
    torch.manual_seed(count)
    sizes, inputs = [3, 5, 2], torch.randn(count, 3).double()
    network = Regressor(sizes, 0.0, SILU)
    first, last = split_layers(network.theta.normal_().double(), sizes)
    wanted = linear(silu(linear(inputs, *first)), *last)
    torch.testing.assert_close(network.outputs(inputs), wanted.float())
