"""A GPU should give what the CPU gives.

These run only when named:

    ./bootstrap test tests/on_gpu.py
"""

import copy
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import Categorical, Independent, Normal
from torch.nn.utils import parameters_to_vector

import bqpg
import fast_svd
from bqpg import optim
from bqpg.core.seeding import global_stream
from bqpg.pg.learner import PolicyGradientLearner
from support.runs import assert_same_run, python, small_config, untimed

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

GPU = "cuda"
DRIFT = {"env_name": "support.drift:TimedDrift-v0", "batch_size": 256, "batch_growth": 1.0}
DISCRETE = {"env_kwargs": {"discrete": True}}
ESTIMATORS = {"MC": {"pg_estimator": "MC"}, "BQ": {}, "UAPG": {"UAPG_flag": True}}
METHODS = {
    f"{preset} {update} {name}": {"preset": preset, "pg_algorithm": update} | estimator
    for preset in ("tuned", "paper")
    for update in ("VanillaPG", "NPG", "TRPO", "PPO")
    for name, estimator in ESTIMATORS.items()
    if (preset, update) != ("paper", "PPO") and (update, name) != ("PPO", "UAPG")
} | {
    "discrete": DISCRETE | {"UAPG_flag": True},
    "discrete PPO": DISCRETE | {"pg_algorithm": "PPO"},
    "masks": {"env_name": "Taxi-v4", "UAPG_flag": True},
    "GRU": {"recurrent": "GRU", "UAPG_flag": True},
    "LSTM PPO": {"recurrent": "LSTM", "pg_algorithm": "PPO"},
    "full kernel": {"fisher_kernel": "full", "UAPG_flag": True},
    "linear critic": {"critic": "linear", "entropy_weight": 0.01},
    "measured NPG": {"pg_algorithm": "NPG", "npg_step": "measured"},
    "natural Adam": {"optimizer": "natural_adam", "lag": "search", "preconditioned": True},
    "natural AMSGrad": {"optimizer": "natural_amsgrad", "shrinkage": "lanczos"},
    "blocks": {"optimizer": "natural_adam", "block_diagonal": True, "shrinkage": "cg"},
    "Hopper": {"env_name": "Hopper-v5", "UAPG_flag": True},
}


def config_for(method, **changes):
    return small_config(**bqpg.Config.layered(DRIFT, METHODS[method], changes))


def error(found, wanted):
    found, wanted = (torch.as_tensor(each).detach().cpu().double() for each in (found, wanted))
    return float((found - wanted).norm() / wanted.norm())


def movement(config, batches):
    """Return how far the policy's weights move in a run, which takes its batches from `batches`.

    It adds those that are missing. On batches of its own, a run can turn on a rounding error: one
    discrete action that falls the other way moves the weights by 7%.
    """
    with closing(PolicyGradientLearner(config)) as learner:
        start, collect = learner.policy.flat().clone(), learner.collect
        assert start.device.type == config.device

        def shared(iteration):
            batch, returns = batches.setdefault(iteration, collect(iteration))
            moved = {k: v.to(config.device) for k, v in vars(batch).items() if v is not None}
            return replace(batch, **moved), returns

        learner.collect = shared
        for iteration in range(config.iterations):
            learner.iterate(iteration + 1)
        return learner.policy.flat() - start


@pytest.mark.parametrize("method", METHODS)
def test_a_run_moves_as_on_the_cpu(method):
    batches = {}
    on_gpu, on_cpu = (movement(config_for(method, device=each), batches) for each in (GPU, "cpu"))
    assert error(on_gpu, on_cpu) < 0.01


@pytest.mark.parametrize("method", METHODS)
def test_a_run_resumes_exactly(method, tmp_path):
    whole = bqpg.train(config_for(method, device=GPU, run_dir=str(tmp_path / "whole")))
    half = bqpg.train(config_for(method, device=GPU, run_dir=str(tmp_path / "half"), iterations=2))
    bqpg.resume(half.path, iterations=3)
    assert_same_run(whole.path, half.path)


def test_a_users_draws_on_the_gpu_repeat_and_leave_its_generator_alone():
    def draw(seed):
        with global_stream(seed, "test"):
            return torch.randn(4, device=GPU).tolist()

    torch.randn(1, device=GPU)
    before = torch.cuda.get_rng_state()
    first = draw(0)
    assert torch.equal(torch.cuda.get_rng_state(), before)
    torch.randn(1, device=GPU)
    assert first == draw(0) != draw(1)


def test_workers_change_nothing(tmp_path):
    runs = [
        bqpg.train(config_for("Hopper", device=GPU, num_workers=n, run_dir=str(tmp_path / str(n))))
        for n in (1, 2)
    ]
    assert_same_run(*(run.path for run in runs))


@pytest.mark.parametrize("method", ["tuned TRPO UAPG", "paper NPG UAPG", "natural Adam", "GRU"])
@pytest.mark.parametrize(("first", "second"), [(GPU, "cpu"), ("cpu", GPU)])
def test_a_run_goes_on_from_the_other_device(method, first, second, tmp_path):
    whole = bqpg.train(config_for(method, run_dir=str(tmp_path / "whole")))
    half = bqpg.train(
        config_for(method, device=first, run_dir=str(tmp_path / "half"), iterations=2)
    )
    start = config_for(method, device=second, init_from=str(half.path), iterations=1)
    assert untimed(bqpg.train(start.updated(run_dir=str(tmp_path / "new"))).path)[0]["kl"] > 0
    bqpg.resume(half.path, iterations=3, device=second)
    found, wanted = (untimed(run.path)[2]["gradient_norm"] for run in (half, whole))
    assert found == pytest.approx(wanted, rel=0.01)


def test_a_run_is_evaluated_as_it_trains_and_opens_where_there_is_no_gpu(tmp_path):
    evaluated = {"eval_every": 1, "eval_episodes": 2, "run_dir": str(tmp_path / "run")}
    actions = []
    run = bqpg.train(
        config_for("tuned TRPO UAPG", device=GPU, **evaluated),
        callback=lambda event: actions.append(event.agent(np.ones(2, np.float32))),
    )
    assert np.allclose(bqpg.load_policy(run.path)(np.ones(2, np.float32)), actions[-1])
    script = (
        "import sys, bqpg, torch; path = sys.argv[1]; assert not torch.cuda.is_available()\n"
        "bqpg.evaluate(path, 1, best=True), bqpg.load_posterior(path).spectrum(2)\n"
        "bqpg.resume(path, iterations=4, device='cpu')"
    )
    done = python("-c", script, run.path, env={"CUDA_VISIBLE_DEVICES": ""})
    assert done.returncode == 0, done.stderr
    assert len(untimed(run.path)) == 4


class Actor(nn.Module):
    def __init__(self, discrete):
        super().__init__()
        self.network = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 2))
        self.log_std = None if discrete else nn.Parameter(torch.zeros(2))

    def forward(self, observations):
        outputs = self.network(observations)
        if self.log_std is None:
            return Categorical(logits=outputs)
        return Independent(Normal(outputs, self.log_std.exp()), 1)


@pytest.mark.parametrize("discrete", [False, True])
def test_quadrature_follows_the_policys_device(discrete):
    actor, observations = Actor(discrete), torch.randn(32, 4, 3)
    with torch.no_grad():
        actions = actor(observations).sample()
        rollout = observations, actions, actor(observations).log_prob(actions), torch.randn(32, 4)

    def results(device):
        own, bounds = copy.deepcopy(actor).to(device), None if discrete else (-1, 1)
        first, second = (bqpg.Quadrature(own, observations[0], bounds=bounds) for _ in range(2))
        first.learn(first.estimate(*rollout))
        second.load_state_dict(first.state_dict())
        estimate = second.estimate(*(each.to(device) for each in rollout))
        slopes = torch.autograd.grad(estimate.loss(torch.arange(50)), list(own.parameters()))
        assert estimate.gradient.device.type == device
        return estimate.gradient, estimate.covariance.diagonal(), parameters_to_vector(slopes)

    for found, wanted in zip(results(GPU), results("cpu"), strict=True):
        assert error(found, wanted) < 0.01


@pytest.mark.parametrize(
    "name", ["NaturalGradient", "NaturalAdagrad", "NaturalAdam", "NaturalAMSGrad", "Newton"]
)
def test_an_optimiser_follows_its_parameters_device(name):
    model, inputs = nn.Linear(3, 4).double(), torch.randn(40, 3).double()
    labels = torch.randint(4, (40,))

    def weights(device):
        own, x, y = copy.deepcopy(model).to(device), inputs.to(device), labels.to(device)
        options = {} if name == "Newton" else {"curvature": "fisher", "shrinkage": "lanczos"}
        optimiser = getattr(optim, name)(own.parameters(), lr=0.01, **options)

        def loss():
            return (
                nn.functional.cross_entropy(own(x), y)
                + own.weight.square().sum()
                + own.bias.square().sum()
            )

        for _ in range(3):
            optimiser.zero_grad()
            loss().backward()
            optimiser.step(loss if name == "Newton" else lambda: Categorical(logits=own(x)))
        return parameters_to_vector(own.parameters()).cpu() - parameters_to_vector(
            model.parameters()
        )

    assert error(weights(GPU), weights("cpu")) < 1e-6


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_fast_svd_matches_the_dense_values(dtype):
    matrix = torch.randn(200, 8).double() @ torch.randn(8, 100).double()
    wanted, on_gpu = torch.linalg.svdvals(matrix)[:8], matrix.to(GPU, dtype)
    left, values, right = fast_svd.svd(on_gpu, 8)
    assert error(values, wanted) < 1e-4
    assert error(left * values @ right, matrix) < 1e-4
    assert error(fast_svd.eigh(on_gpu @ on_gpu.T, 8)[0], wanted**2) < 1e-4
