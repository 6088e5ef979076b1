"""Dense float64 oracles. They use autograd and torch.distributions, and none of bqpg's maths."""

import copy

import torch
from torch import distributions, nn

from bqpg.core.batch import Batch
from bqpg.core.networks import MLP
from bqpg.curvature.linearised import LinearisedPolicy
from bqpg.estimators import FlatFisherKernel, FullFisherKernel, TruncatedFisherKernel
from bqpg.policies.families import Categorical, Gaussian
from bqpg.policies.policy import Policy

FAMILIES = {
    "gaussian": lambda: Gaussian(2),
    "categorical": lambda: Categorical([3]),
    "multidiscrete": lambda: Categorical([2, 3]),
}


def generator(seed=0):
    return torch.Generator().manual_seed(seed)


def relative_error(found, wanted):
    return float((found.double() - wanted).norm() / wanted.norm())


def components(family, z):
    if isinstance(family, Gaussian):
        means, log_stds = z[:, : family.width].T, z[:, family.width :].T
        return [distributions.Normal(m, s.exp()) for m, s in zip(means, log_stds, strict=True)]
    return [distributions.Categorical(logits=part) for part in z.split(family.sizes, dim=1)]


def small_policy(
    family="gaussian", samples=60, hidden=(4, 3), fast=True, dtype=torch.float64, kind=MLP
):
    """A policy with random weights, linearised on actions that it drew itself."""
    torch.manual_seed(0)
    family = FAMILIES[family]()
    network = kind([3, *hidden, family.width])
    policy = Policy(network if fast else nn.Sequential(network), family).to(dtype)
    policy.assign(0.6 * torch.randn(len(policy.flat())))
    observations = torch.randn(samples, 3).to(dtype)
    with torch.no_grad():
        actions = torch.stack([c.sample() for c in components(family, policy(observations))], 1)
    return LinearisedPolicy(policy, (observations,), actions)


def _distribution_at(linearised):
    module = copy.deepcopy(linearised.module).double()
    inputs = tuple(x.double() if x.is_floating_point() else x for x in linearised.inputs)
    shapes = {name: p.shape for name, p in module.named_parameters() if p.requires_grad}

    def at(theta):
        parts = theta.split([shape.numel() for shape in shapes.values()])
        named = {name: part.view(shapes[name]) for name, part in zip(shapes, parts, strict=True)}
        return components(module.family, torch.func.functional_call(module, named, inputs))

    return at


def log_probs(linearised, theta):
    """(n, components)"""
    pairs = zip(_distribution_at(linearised)(theta.double()), linearised.actions.T, strict=True)
    return torch.stack([part.log_prob(action) for part, action in pairs], dim=1)


def scores(linearised):
    """U, (p, n)"""
    return torch.autograd.functional.jacobian(
        lambda theta: log_probs(linearised, theta).sum(1), linearised.theta.double(), vectorize=True
    ).T


def mean_kl(linearised, theta):
    at = _distribution_at(linearised)
    pairs = zip(at(linearised.theta.double()), at(theta.double()), strict=True)
    return sum(distributions.kl_divergence(old, new).mean() for old, new in pairs)


def fisher(linearised, damping=0.0):
    theta = linearised.theta.double()
    hessian = torch.autograd.functional.hessian(
        lambda other: mean_kl(linearised, other), theta, vectorize=True
    )
    return hessian + damping * torch.eye(len(theta), dtype=torch.float64)


def fisher_kernel(form, damping):
    """Not an oracle: the kernel under test, with CG run to convergence."""
    if form == "full":
        return FullFisherKernel(damping, cg_iterations=500)
    return {"flat": FlatFisherKernel, "truncated": TruncatedFisherKernel}[form](damping)


def additive_rbf(x, lengthscale):
    return torch.exp(-((x[:, None] - x[None]) ** 2) / (2 * lengthscale**2)).sum(-1)


def one_step_batch(observations, actions, rewards):
    """A bandit's batch: every sample is a whole episode."""
    yes = torch.ones(len(rewards), dtype=torch.bool)
    steps, memory = torch.zeros(len(rewards), dtype=torch.long), torch.zeros(len(rewards), 0)
    return Batch(observations, actions, rewards, yes, ~yes, yes, steps, observations, memory)
