"""--anchor_policy, against the raw observations standardised afresh."""

from contextlib import closing

import pytest
import torch

import bqpg
from bqpg.core.networks import MLP
from bqpg.pg.learner import PolicyGradientLearner
from bqpg.policies.anchoring import anchor
from bqpg.policies.recurrent import Recurrent
from support.runs import assert_same_run, small_config


def outputs(network, raw, standardisation):
    observations = (raw - standardisation[0]) * standardisation[1]
    if isinstance(network, MLP):
        return network(observations)
    return network.step(observations, torch.ones(len(raw), network.memory_size).double())[0]


@pytest.mark.parametrize("kind", ["MLP", "GRU", "LSTM"])
@pytest.mark.parametrize("rescaled", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_the_network_is_held_at_the_mean_and_everywhere_if_the_scales_stay(kind, rescaled, seed):
    torch.manual_seed(seed)
    network = (MLP([4, 5, 2]) if kind == "MLP" else Recurrent(kind, 4, MLP([5, 2]))).double()
    raw, (before, after) = 1 + torch.randn(9, 4).double(), 0.5 + torch.rand(2, 2, 4).double()
    if not rescaled:
        after[1] = before[1]
    states = raw.mean(0, keepdim=True) if rescaled else raw
    expected = outputs(network, states, before)
    assert not torch.allclose(outputs(network, states, after), expected, atol=1e-4)
    anchor(network, (raw - before[0]) * before[1], before, after)
    torch.testing.assert_close(outputs(network, states, after), expected, atol=1e-12, rtol=0)


@pytest.mark.parametrize("scale", [0, 1e12])
def test_an_input_that_begins_to_vary_moves_the_bias_by_little(scale):
    network = MLP([1, 3, 1])
    first = network.layers[0]
    bias = first.bias.detach().clone()
    before, after = torch.tensor([[[2], [scale]], [[2.5], [1]]], dtype=torch.float64)
    anchor(network, torch.full((4, 1), 10.0 * bool(scale)), before, after)  # 10 is the clip
    assert ((first.bias - bias).abs() <= 10.6 * first.weight[:, 0].abs()).all()


@pytest.mark.parametrize("flag", [False, True])
@pytest.mark.parametrize("termination", [None, 1, 2])
def test_with_no_steps_a_policy_is_held_from_the_first_termination_on(flag, termination):
    def collect(iteration):
        batch, returns = learner.rollouts.collect(learner.policy.flat(), iteration)
        batch.terminated[:] = iteration == termination
        batches.append(batch)
        return batch, returns

    with closing(PolicyGradientLearner(small_config(anchor_policy=flag))) as learner:
        batches = []
        learner.collect, learner.update = collect, lambda batch, iteration: {}
        learner.iterate(1)
        mean, scale = learner.normaliser.affine()
        theta = learner.policy.flat()
        learner.iterate(2)
        centre = batches[1].observations.mean(0, keepdim=True)
        expected = learner.policy.outputs_at(theta, (centre,))
        seen = learner.normaliser.frozen()(mean + centre.numpy() / scale)
        now = learner.policy(torch.from_numpy(seen)).detach()
    assert torch.allclose(now, expected, atol=1e-7, rtol=0) == bool(flag and termination)


def test_a_resumed_run_remembers_that_an_episode_has_terminated():
    config = small_config(env_name="CartPole-v1", anchor_policy=True)
    with closing(PolicyGradientLearner(config)) as learner:
        learner.iterate(1)
        state = learner.state_dict()
    with closing(PolicyGradientLearner(config)) as resumed:
        assert not resumed.anchoring.has_begun
        resumed.load_state_dict(state)
        assert resumed.anchoring.has_begun


def test_an_anchored_run_resumes_exactly(tmp_path):
    config = small_config(env_name="CartPole-v1", anchor_policy=True, pg_algorithm="TRPO")
    whole = bqpg.train(config.updated(run_dir=tmp_path / "whole", iterations=4)).path
    part = bqpg.train(config.updated(run_dir=tmp_path / "part", iterations=2)).path
    bqpg.resume(part, iterations=4)
    assert_same_run(whole, part)
