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

from bqpg.estimators.gp.model import FEATURE_SIZES, ActionValueGP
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
    spaces, networks = learner.spaces, (learner.policy.network, _gp(learner).features)
    sizes = [spaces.observation_size, *learner.config.hidden_sizes, spaces.family.width]
    for network, weights in zip(networks, initial_weights(seed, sizes), strict=True):
        for parameter, value in zip(network.parameters(), weights, strict=True):
            parameter.detach().copy_(value)


def scaled_jointly(features: Tensor) -> Tensor:
    """Stretch all of (n, d) by one factor to span ±0.95, as GPyTorch 0.3.5 did for the authors."""
    low, high = features.min(), features.max()
    return 0.95 * (2 * features - low - high) / (high - low)


def train(
    folder: Path, weights_seed: int, iterations: int, joint_scaling: bool = False, **flags: Any
) -> Rows:
    """Return the training curve of `Config(**flags)` from the weights of that run of theirs."""
    rows, steps = [], 0
    with closing(PolicyGradientLearner(alone(Config(**flags)))) as learner:
        start_from(learner, weights_seed)
        if joint_scaling:
            _gp(learner)._scaled = scaled_jointly
        for iteration in range(1, iterations + 1):
            report = learner.iterate(iteration)
            steps += report.steps
            rows.append(
                {"iteration": iteration, "env_steps": steps, "return_mean": fmean(report.returns)}
            )
    return rows


def _gp(learner: PolicyGradientLearner) -> ActionValueGP:
    assert isinstance(learner.estimator, BayesianQuadrature)
    return learner.estimator.gp
