"""The estimators as a learner has them in the middle of a run, each given one more batch."""

import copy
from collections.abc import Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import torch

import fast_svd
from bqpg.core.batch import Batch
from bqpg.core.seeding import torch_stream
from bqpg.curvature.cg import conjugate_gradients
from bqpg.pg.learner import PolicyGradientLearner, Proposal
from bqpg.studies.support.frozen import FrozenPolicy

SOLVE_STEPS = 30


class Trials(NamedTuple):
    """What an estimator gave. Each array has a row for each batch."""

    gradients: np.ndarray  # in the rewards' units
    steps: np.ndarray  # scaled to ½dᵀGd = 1
    variances: np.ndarray  # of the gradient along the given directions; zero for Monte Carlo


def fisher_directions(frozen: FrozenPolicy, count: int) -> torch.Tensor:
    """Return the top eigenvectors of the policy's Fisher matrix, (p, count)."""
    generator = torch_stream(frozen.config.seed, "directions")
    return fast_svd.eigh(frozen.fisher, count, power_iterations=0, generator=generator)[1]


def random_steps(frozen: FrozenPolicy, count: int) -> torch.Tensor:
    """Return the natural directions of random gradients, (p, count)."""
    generator, damping = torch_stream(frozen.config.seed, "steps"), frozen.config.damping
    noise = torch.randn(frozen.fisher.shape[0], count, generator=generator)
    return conjugate_gradients(lambda v: frozen.fisher @ v + damping * v, noise, SOLVE_STEPS).x


def misled(frozen: FrozenPolicy, batches: Sequence[Batch]) -> FrozenPolicy:
    """Return the run with a prior that is reversed and tripled, and has no history to mend it.

    Its evidence has seen that prior on `batches`, as it would have in a run.
    """
    wrong = copy.copy(frozen)
    wrong.state = copy.deepcopy(frozen.state)
    state = wrong.state["estimator"]
    state["prior"] |= {"scale": -3 * state["prior"]["scale"], "history": []}
    with closing(wrong.learner()) as learner:
        for index, batch in enumerate(batches):
            _proposal(wrong, learner, batch, index).estimate.learn()
            state["evidence"] = learner.estimator.state_dict()["evidence"]
    return wrong


def _proposal(
    frozen: FrozenPolicy, learner: PolicyGradientLearner, batch: Batch, index: int
) -> Proposal:
    for name in ("critic", "estimator"):
        getattr(learner, name).load_state_dict(copy.deepcopy(frozen.state[name]))
    return learner.propose(batch, frozen.linearised(batch), index)


def tried(
    frozen: FrozenPolicy, batches: Sequence[Batch], directions: torch.Tensor, **changes: Any
) -> Trials:
    """Try the estimator that `changes` give on each batch, from the run's own state each time."""
    rows = []
    with closing(frozen.learner(**changes)) as learner:
        for index, batch in enumerate(batches):
            targets, estimate, direction = _proposal(frozen, learner, batch, index)
            covariance = estimate.covariance
            image = 0 * directions if covariance is None else covariance @ directions
            gradient = estimate.gradient.double().numpy() / targets.unit
            variances = (directions * image).sum(0).double().numpy() / targets.unit**2
            rows.append((gradient, frozen.unit_step(direction.vector), variances))
    return Trials(*map(np.array, zip(*rows, strict=True)))
