"""A stored run's posterior, to look at."""

from collections.abc import Mapping
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

import fast_svd
from bqpg.core.calls import checked_call
from bqpg.core.seeding import global_stream, torch_stream
from bqpg.curvature.linearised import LinearisedPolicy
from bqpg.envs.observations import flattened
from bqpg.errors import refusing, require
from bqpg.estimators import FullFisherKernel, LearnedBQ, PaperBQ
from bqpg.pg.config import Config
from bqpg.pg.learner import PolicyGradientLearner
from bqpg.policies.bases import basis_for
from bqpg.runs import parts as own
from bqpg.runs.folder import RunFolder

VARIANCE_RANK = 96  # eigenpairs of the precision; the other directions keep the prior's variance
CG_ITERATIONS = 100
MAX_RANK = 512
NUMBERS_AT_ONCE = 1 << 22  # in a block of explicit scores


class Advantage(NamedTuple):
    """Each is (n,), in the rewards' units."""

    mean: np.ndarray
    variance: np.ndarray


class GradientSpectrum(NamedTuple):
    """The top k eigenpairs of the gradient's covariance, with the gradient along each."""

    variances: np.ndarray  # (k,) largest first
    directions: np.ndarray  # (p, k)
    means: np.ndarray  # (k,)


class RunPosterior:
    """The run's GP, conditioned on the batch that the run would have collected next.

    The advantage is the part of Q that depends on the action: A = h(s)·φ(a) + u(s, a)ᵀw. Under the
    exact Fisher kernel, w has the mean G⁻¹L and the precision G/c₂ + UB⁻¹Uᵀ. `gradient` (p,) and
    `covariance` (p, p) are those of the run's own estimator.
    """

    def __init__(self, learner: PolicyGradientLearner, iteration: int) -> None:
        config, estimator = learner.config, learner.estimator
        assert isinstance(estimator, PaperBQ | LearnedBQ)
        self._learner, self._estimator, self._seed = learner, estimator, config.seed
        batch, _ = learner.collect(iteration, update_statistics=False)
        policy = learner.linearised(batch)
        targets, estimate, _ = learner.propose(batch, policy, iteration)
        require(targets.unit, "this run's advantages are all equal, so it has no posterior.")

        residuals = targets.y
        if isinstance(estimator, LearnedBQ):
            residuals, _ = estimator.residuals(batch, targets, policy)
        gp = estimator.condition(batch, residuals, policy, torch_stream(self._seed, "posterior"))
        self.gradient = estimate.gradient / estimator.gradient_factor(gp)
        self.covariance = estimate.covariance
        self._exact = FullFisherKernel(config.damping, CG_ITERATIONS).posterior(policy, gp)
        self._unit, self._prior_variance = targets.unit, gp.c2 / config.damping

    @checked_call
    def advantage(self, observations: Any, actions: Any, action_masks: Any = None) -> Advantage:
        """Return the posterior at n of the task's own observations and actions, a row each.

        A run that was trained with action masks needs one for each row too.
        """
        states, actions = self._as_the_policy_has_them(observations, actions)
        columns = [actions, states, *self._masks(action_masks, len(states))]
        size = max(1, min(512, NUMBERS_AT_ONCE // len(self.gradient)))
        parts = map(self._advantage, *(each.split(size) for each in columns), strict=True)
        mean, variance = (torch.cat(each).cpu().numpy() for each in zip(*parts, strict=True))
        return Advantage(mean, variance)

    @checked_call
    def spectrum(self, rank: int = 16) -> GradientSpectrum:
        """Return the directions in which the gradient is least certain, by randomized SVD."""
        most = min(MAX_RANK, len(self.gradient))
        require(
            isinstance(rank, int | np.integer) and 1 <= rank <= most,
            f"rank must be from 1 to {most}.",
        )
        require(self.covariance is not None, "this run's fisher_kernel gives no covariance.")
        generator = torch_stream(self._seed, "spectrum")
        variances, directions = fast_svd.eigh(self.covariance, int(rank), generator=generator)
        found = variances, directions, self.gradient @ directions
        return GradientSpectrum(*(each.cpu().numpy() for each in found))

    def _masks(self, masks: Any, count: int) -> list[Tensor]:
        if masks is None:
            require(not self._learner.rollouts.masked, "this run needs action_masks, a row each.")
            return []
        with refusing(f"action_masks must be {count} masks, one an observation"):
            rows = np.array([self._learner.spaces.mask(each) for each in masks])
            return [torch.from_numpy(rows.reshape(count, self._learner.spaces.family.width))]

    def _advantage(self, actions: Tensor, states: Tensor, *masks: Tensor) -> tuple[Tensor, Tensor]:
        policy = LinearisedPolicy(self._learner.policy, (states, *masks), actions)
        u = (policy.scores @ torch.eye(len(states))).double()
        assert self._exact.natural is not None
        mean = self._exact.natural.double() @ u / self._unit
        if isinstance(self._estimator, LearnedBQ):
            _, h = self._estimator.coefficients(states, policy)
            basis = basis_for(policy.family, policy.outputs.double(), self._estimator.bounds)
            mean += (h * basis.values(actions)).sum(1)
        precisions, directions = self._eigenpairs
        along = directions.mT @ u
        outside = (u - directions @ along).square().sum(0)
        variance = (1 / precisions) @ along.square() + self._prior_variance * outside
        return mean, variance / self._unit**2

    @cached_property
    def _eigenpairs(self) -> tuple[Tensor, Tensor]:
        rank, generator = min(VARIANCE_RANK, len(self.gradient)), torch_stream(self._seed, "eigh")
        values, vectors = fast_svd.eigh(self._exact.precision, rank, generator=generator)
        return values.double().clamp_min(1 / self._prior_variance), vectors.double()

    def _as_the_policy_has_them(self, observations: Any, actions: Any) -> tuple[Tensor, Tensor]:
        spaces: Any = self._learner.spaces
        task = spaces.action_space
        if isinstance(observations, list) and spaces.observation_space.shape is None:
            with refusing(f"observations must be members of {spaces.observation_space}"):
                observations = np.array([spaces.flat(each) for each in observations])
        flat = flattened(spaces.observation_space, observations).numpy(force=True)
        with refusing(f"actions must be {len(flat)} members of {task}, one an observation"):
            rows = np.asarray(actions, dtype=float).reshape(len(flat), *task.shape)
            require(len(actions) == len(flat) > 0, "give one action for each of 1 or more rows.")
        require(np.isfinite(flat).all() and np.isfinite(rows).all(), "an input is NaN or infinite.")
        if spaces.family.shared:
            chosen = (rows.reshape(len(flat), -1) - spaces.centre) / spaces.radius
        else:
            chosen = (rows - task.start).reshape(len(flat), -1)
            valid = (chosen == chosen.round()) & (chosen >= 0) & (chosen < spaces.family.sizes)
            require(valid.all(), f"actions must be members of {task}.")
        kind, device = torch.float32 if spaces.family.shared else torch.long, self.gradient.device
        states = torch.from_numpy(self._learner.normaliser.frozen()(flat))
        return states.to(device), torch.from_numpy(chosen).to(device, kind)


def load_posterior(path: Path, parts: Mapping[str, Any]) -> RunPosterior:
    """Rebuild a run's learner from its latest checkpoint. The folder is only read."""
    folder = RunFolder.open(path)
    config = folder.settings()
    require(
        isinstance(config, Config)
        and config.pg_estimator == "BQ"
        and "estimator" not in folder.origin["parts"],
        f"{path} has no posterior: only the built-in --pg_estimator BQ keeps a GP.",
    )
    assert isinstance(config, Config)
    require(config.damping > 0, f"{path} has no posterior over advantages: its --damping is 0.")
    parts, saved = own.for_resuming(path, folder.origin, parts), folder.load()
    with own.trying(parts):
        learner = PolicyGradientLearner(config.updated(num_workers=1, device="cpu"), **parts)
    with closing(learner), global_stream(config.seed, "posterior"):
        require(
            not learner.policy.memory_size,
            f"{path} has a recurrent policy, whose advantage depends on more than one observation.",
        )
        learner.load_state_dict(saved["learner"])
        return RunPosterior(learner, saved["iteration"] + 1)
