"""Our learner, started from the initial weights of one of the authors' own runs.

Their logs name each run's seed. Their code seeds torch with it, and then makes the policy's layers
and the state features' layers, in that order and in float64. So the weights can be drawn again.
"""

from collections.abc import Sequence
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, nn

from bqpg.estimators.gp.model import FEATURE_SIZES
from bqpg.estimators.gp.quadrature import BayesianQuadrature
from bqpg.pg.config import Config
from bqpg.pg.learner import PolicyGradientLearner
from bqpg.sweeps.trials import Rows, alone


def initial_weights(seed: int, policy_sizes: Sequence[int]) -> tuple[list[Tensor], list[Tensor]]:
    """Return the policy's and the features' parameters: each layer's weight, then its bias."""

    def draw(sizes: Sequence[int]) -> list[Tensor]:
        layers = [nn.Linear(*shape, dtype=torch.float64) for shape in pairwise(sizes)]
        return [each.detach() for layer in layers for each in layer.parameters()]

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        policy, features = draw(policy_sizes), draw([policy_sizes[0], *FEATURE_SIZES])
    return [*policy[:-2], 0.1 * policy[-2], 0 * policy[-1]], features


def start_from(learner: PolicyGradientLearner, seed: int) -> None:
    """Overwrite the weights of a new learner, which must have the `paper` preset's networks."""
    assert isinstance(learner.estimator, BayesianQuadrature)
    spaces, networks = learner.spaces, (learner.policy.network, learner.estimator.gp.features)
    sizes = [spaces.observation_size, *learner.config.hidden_sizes, spaces.family.width]
    for network, weights in zip(networks, initial_weights(seed, sizes), strict=True):
        for parameter, value in zip(network.parameters(), weights, strict=True):
            parameter.detach().copy_(value)


def train(folder: Path, weights_seed: int, iterations: int, **flags: Any) -> Rows:
    """Return the training curve of `Config(**flags)` from the weights of that run of theirs."""
    rows, steps = [], 0
    with closing(PolicyGradientLearner(alone(Config(**flags)))) as learner:
        start_from(learner, weights_seed)
        for iteration in range(1, iterations + 1):
            report = learner.iterate(iteration)
            steps += report.steps
            rows.append(
                {"iteration": iteration, "env_steps": steps, "return_mean": fmean(report.returns)}
            )
    return rows
