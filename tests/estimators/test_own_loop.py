"""`bqpg.Quadrature`, as a user's own loop calls it."""

import copy
import io
from contextlib import closing

import numpy as np
import pytest
import torch
from torch import distributions, nn

import bqpg
from bqpg.core.seeding import torch_stream
from bqpg.pg.learner import PolicyGradientLearner
from support.dense import relative_error
from support.runs import assert_identical, small_config

TIME, ENVS = 30, 4


class Actor(nn.Module):
    def __init__(self, kind="normal"):
        super().__init__()
        self.kind, self.unused = kind, nn.Linear(2, 1)
        self.network = nn.Sequential(nn.Flatten(), nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 4))

    def forward(self, observations):
        z = self.network(observations)
        if self.kind == "categorical":
            return distributions.Categorical(probs=z.softmax(1))
        if self.kind == "beta":
            return distributions.Beta(z.exp(), z.exp())
        return distributions.Normal(z[:, :2], nn.functional.softplus(z[:, 2:]))


@torch.no_grad()
def rollout(actor):
    """The first action component should follow the first observation."""
    observations = torch.randn(TIME, ENVS, 2, 3)
    policy = actor(observations.flatten(0, 1))
    actions = policy.sample()
    log_probs = policy.log_prob(actions).reshape(TIME, ENVS, -1).sum(2)
    actions = actions.reshape(TIME, ENVS, -1).float()
    return observations, actions, log_probs, actions[..., 0] * observations[..., 0, 0]


def trained(kind, batches=2, **options):
    actor = Actor(kind)
    quadrature = bqpg.Quadrature(actor, torch.zeros(ENVS, 2, 3), **options)
    for _ in range(batches):
        quadrature.learn(quadrature.estimate(*rollout(actor)))
    return actor, quadrature


def gradient(loss, actor):
    parts = torch.autograd.grad(loss, list(actor.parameters()), materialize_grads=True)
    return torch.cat([part.flatten() for part in parts])


@pytest.mark.parametrize("task", ["Pendulum-v1", "CartPole-v1"])
def test_its_gradient_and_covariance_are_the_built_in_estimators(task):
    sizes = {"batch_size": TIME * ENVS, "num_envs": ENVS, "svd_low_rank": 16}
    config = small_config(env_name=task, pg_algorithm="PPO", **sizes)
    with closing(PolicyGradientLearner(config)) as learner:
        for iteration in (1, 2, 3):
            learner.iterate(iteration)
        batch, _ = learner.rollouts.collect(learner.policy.flat(), 4)
    targets, generator = learner.targets(batch), torch_stream(0, "update", 1)
    wanted = learner.estimator.estimate(batch, targets, None, learner.linearised(batch), generator)
    assert wanted.metrics["gp_prior_share"] > 0.05

    class Same(nn.Module):
        def __init__(self):
            super().__init__()
            self.policy = learner.policy

        def forward(self, observations):
            z = self.policy(observations)
            if task == "CartPole-v1":
                return distributions.Categorical(logits=z)
            return distributions.Normal(z[:, 0], z[:, 1].exp())

    quadrature = bqpg.Quadrature(Same(), batch.observations, bounds=learner.spaces.bounds())
    state = quadrature.state_dict() | {"estimator": learner.estimator.state_dict()}
    quadrature.load_state_dict(state)
    log_probs = Same()(batch.observations).log_prob(batch.actions[:, 0])
    arrays = batch.observations, batch.actions, log_probs, targets.advantages
    found = quadrature.estimate(*(x.unflatten(0, (ENVS, TIME)).transpose(0, 1) for x in arrays))
    assert relative_error(found.gradient, wanted.gradient) < 1e-4
    assert relative_error(found.covariance.diagonal(), wanted.covariance.diagonal()) < 1e-4


@pytest.mark.parametrize(
    ("kind", "options"), [("normal", {}), ("normal", {"bounds": (-1, [1, 2])}), ("categorical", {})]
)
def test_the_minibatch_losses_average_to_the_gradient_and_then_stop_paying(kind, options):
    actor, quadrature = trained(kind, **options)
    with (
        torch.no_grad() if options else torch.inference_mode()
    ):  # as where a loop works out its advantages
        estimate = quadrature.estimate(*(each.numpy() for each in rollout(actor)))
    assert estimate.metrics["gp_prior_share"] > 0.2
    quarters = np.random.permutation(TIME * ENVS).reshape(4, -1)
    mean = sum(estimate.loss(rows) for rows in quarters) / 4
    assert relative_error(-gradient(mean, actor), estimate.gradient) < 1e-4

    optimiser = torch.optim.Adam(actor.parameters(), 0.01)
    for _ in range(30):
        optimiser.zero_grad()
        estimate.loss(clip=0.05).backward()
        optimiser.step()
    assert -0.05 * 2 < estimate.loss(clip=0.05) < -0.005
    assert estimate.loss(clip=1.0) < 1.1 * estimate.loss(clip=0.05)
    quadrature.learn(estimate)


def test_an_estimate_changes_nothing_and_keeps_its_own_copy_of_the_rollout():
    actor, quadrature = trained("normal")
    arrays = rollout(actor)
    before = copy.deepcopy([quadrature.state_dict(), actor.state_dict(), torch.get_rng_state()])
    first, second = quadrature.estimate(*arrays), quadrature.estimate(*arrays)
    assert_identical(before, [quadrature.state_dict(), actor.state_dict(), torch.get_rng_state()])
    assert actor.training
    assert all(each.grad is None for each in actor.parameters())
    for buffer in arrays:
        buffer.zero_()
    assert relative_error(-gradient(first.loss(), actor), second.gradient) < 1e-4


def test_a_saved_state_goes_on_exactly_whatever_seed_it_is_loaded_into():
    actor, quadrature = trained("normal")
    file, restored = io.BytesIO(), bqpg.Quadrature(actor, torch.zeros(1, 2, 3), seed=99)
    torch.save(quadrature.state_dict(), file)
    restored.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    arrays = rollout(actor)
    for each in (quadrature, restored):
        each.learn(each.estimate(*arrays))
    assert torch.equal(quadrature.estimate(*arrays).gradient, restored.estimate(*arrays).gradient)


@pytest.mark.parametrize(
    ("index", "change", "message"),
    [
        (0, lambda x: x.flatten(0, 1), r"must be \(time, environment, 2, 3\); got \(120, 2, 3\)"),
        (0, lambda x: x.flip(0), "same order"),
        (0, lambda x: None, "observations must be an array"),
        (1, lambda x: x.transpose(0, 1), r"actions must be \(30, 4, 2\)"),
        (1, lambda x: x.clamp(-1, 1), "not yet clipped"),
        (1, lambda x: x.transpose(0, 1).reshape(x.shape), "same order"),
        (3, lambda x: x.flatten(), r"advantages must be \(30, 4\)"),
        (3, lambda x: x.T, r"advantages must be \(30, 4\)"),
        (3, lambda x: x / 0, "advantages has a value that is NaN"),
    ],
)
def test_a_layout_that_does_not_line_up_is_refused(index, change, message):
    actor, quadrature = trained("normal", 0)
    arrays = list(rollout(actor))
    arrays[index] = change(arrays[index])
    with pytest.raises(bqpg.BadInput, match=message):
        quadrature.estimate(*arrays)


def test_each_misuse_is_refused_with_its_cause():
    (actor, quadrature), example = trained("normal", 0), torch.zeros(ENVS, 2, 3)
    used, other = (
        quadrature.estimate(*rollout(actor)),
        bqpg.Quadrature(Actor("categorical"), example),
    )
    quadrature.learn(used)
    for misuse, message in [
        (lambda: bqpg.Quadrature(Actor, example), "must be an nn.Module"),
        (lambda: bqpg.Quadrature(actor.network, example), "it returned a Tensor"),
        (lambda: bqpg.Quadrature(Actor("beta"), example), "it returned a Beta"),
        (lambda: bqpg.Quadrature(actor, example[0]), "cannot take the example"),
        (lambda: bqpg.Quadrature(actor, example, bounds=1), r"must be \(low, high\)"),
        (lambda: bqpg.Quadrature(actor, example, bounds=(1, -1)), "in that order"),
        (lambda: bqpg.Quadrature(actor, example, rnak=3), "rnak"),
        (lambda: bqpg.Quadrature(actor, example, rank=0), "rank must be integral and at least 1"),
        (lambda: bqpg.Quadrature(actor, example, lr="x"), "lr must be real"),
        (lambda: bqpg.Quadrature(actor, example, prior=3), "prior must be a Prior"),
        (lambda: quadrature.learn(used), "since it last learned"),
        (lambda: other.learn(used), "this Quadrature has made"),
        (lambda: used.loss([TIME * ENVS]), "below 120"),
        (lambda: bqpg.Quadrature(actor), r"Call it as Quadrature\(policy, example"),
        (lambda: quadrature.estimate(example), "missing a required argument"),
        (lambda: used.loss([]), "indices must be"),
        (lambda: used.loss(clip=None), "clip must be above 0"),
        (lambda: other.load_state_dict(actor.state_dict()), "not the state of such"),
    ]:
        with pytest.raises(bqpg.BadInput, match=message):
            misuse()


def test_a_float64_policy_works_too():
    actor = Actor().double()
    quadrature = bqpg.Quadrature(actor, np.zeros((ENVS, 2, 3)))
    for _ in range(2):
        arrays = rollout(lambda observations: actor(observations.double()))
        estimate = quadrature.estimate(*arrays)
        assert relative_error(-gradient(estimate.loss(), actor), estimate.gradient) < 1e-10
        quadrature.learn(estimate)
