import pytest
import torch

from bqpg.core.networks import MLP
from bqpg.curvature import mlp
from bqpg.curvature.jacobian import FunctionJacobian
from bqpg.multiagent.selu import SeluMLP
from support import dense
from support.dense import relative_error, small_policy

families = pytest.mark.parametrize("family", dense.FAMILIES)
paths = pytest.mark.parametrize("fast", [True, False], ids=["mlp", "torch.func"])


@families
@paths
@pytest.mark.parametrize("kind", [MLP, SeluMLP])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.float32, 1e-5)])
def test_products_match_dense_matrices(family, fast, kind, dtype, tolerance, monkeypatch):
    monkeypatch.setattr(mlp, "CHUNK", 1)
    monkeypatch.setattr(mlp, "LEAST_ROWS", 32)  # so that 75 samples make three unequal chunks
    policy = small_policy(family, samples=75, fast=fast, dtype=dtype, kind=kind)
    assert isinstance(policy.jacobian, mlp.MLPJacobian if fast else FunctionJacobian)
    U, G = dense.scores(policy), dense.fisher(policy, 0.1)
    for operator, matrix in ((policy.scores, U), (policy.scores.mT, U.T), (policy.fisher(0.1), G)):
        for shape in ((), (2,), (4,), (11,)):  # a block is multiplied in one of three ways
            block = torch.randn(matrix.shape[1], *shape, dtype=dtype)
            assert relative_error(operator @ block, matrix @ block.double()) < tolerance
    form = policy.fisher(0.1).form(block)
    assert relative_error(form, block.double().T @ G @ block.double()) < tolerance


def test_a_policy_with_no_hidden_layer_matches_too():
    policy = small_policy(hidden=())
    assert relative_error(policy.fisher().to_dense(), dense.fisher(policy)) < 1e-12
    assert relative_error(policy.scores.to_dense(), dense.scores(policy)) < 1e-12


def test_a_subclass_that_changes_the_layers_is_not_taken_for_a_plain_mlp():
    class Normed(MLP):
        def __init__(self, sizes):
            super().__init__(sizes)
            torch.nn.utils.parametrizations.weight_norm(self.layers[0])

    policy = small_policy(kind=Normed)
    assert relative_error(policy.scores.to_dense(), dense.scores(policy)) < 1e-12


def test_frozen_tensors_are_left_out():
    whole = small_policy()
    whole.module.network.layers[0].requires_grad_(False)
    policy = whole.at(whole.module.flat())
    assert len(policy.theta) == len(whole.theta) - 16
    assert relative_error(policy.scores.to_dense(), dense.scores(policy)) < 1e-12


@families
@paths
def test_component_products_match_each_components_log_probability(family, fast):
    policy = small_policy(family, samples=12, fast=fast)
    jacobian = torch.autograd.functional.jacobian(
        lambda theta: dense.log_probs(policy, theta), policy.theta, vectorize=True
    )
    vector, weights = torch.randn_like(policy.theta), torch.randn(jacobian.shape[:2]).double()
    torch.testing.assert_close(policy.component_jvp(vector), jacobian @ vector)
    torch.testing.assert_close(policy.component_vjp(weights), torch.tensordot(weights, jacobian))


@families
def test_a_candidate_is_measured_without_touching_the_weights(family):
    policy = small_policy(family)
    step = 0.1 * torch.randn_like(policy.theta)
    candidate = policy.moved(step)
    ratios = dense.log_probs(policy, policy.theta + step) - dense.log_probs(policy, policy.theta)
    torch.testing.assert_close(candidate.log_ratios, ratios)
    assert candidate.kl == pytest.approx(float(dense.mean_kl(policy, policy.theta + step)))
    assert torch.equal(policy.module.flat(), policy.theta)
    entropy = sum(part.entropy() for part in dense.components(policy.family, policy.outputs))
    assert policy.entropy() == pytest.approx(float(entropy.mean()))


@pytest.mark.parametrize(("fast", "tolerance"), [(True, 1e-12), (False, 0.15)])
def test_energy_is_the_squared_frobenius_norm(fast, tolerance):
    policy = small_policy(fast=fast)
    draws = [policy.jacobian.energy(policy.output_scores, dense.generator(s)) for s in range(20)]
    wanted = float(dense.scores(policy).square().sum())
    assert float(sum(draws) / 20) == pytest.approx(wanted, rel=tolerance)
