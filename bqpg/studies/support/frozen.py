"""A run's policy held still, so that estimators can be compared on its batches."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bqpg.core.batch import Batch
from bqpg.core.seeding import derive_seed, torch_stream
from bqpg.critics.critic import Critic, targets_for
from bqpg.critics.targets import Targets
from bqpg.pg.config import Config
from bqpg.pg.learner import PolicyGradientLearner
from bqpg.runs.folder import RunFolder

CHUNK = 16_000  # samples in each batch behind the reference, the critic and the Fisher matrix
SAMPLES_AN_ENVIRONMENT = 1000  # whole episodes overshoot a smaller share by too much
TIME_LIMIT = 1000  # of the locomotion tasks
CRITIC_LAMBDAS = (1.0, 1.0, 0.95, 0.95, 0.95)  # one pass over its batches with each


class FrozenPolicy:
    """A stored run's policy, with batches and reference gradients that are drawn from it."""

    def __init__(self, run: Path, chunk: int = CHUNK) -> None:
        folder = RunFolder.open(run)
        config = folder.settings()
        assert isinstance(config, Config)
        self.config, self.state, self.chunk = config, folder.load()["learner"], chunk
        learner = self.learner()
        self.policy, self.linearised = learner.policy, learner.linearised
        if learner.growth:
            learner.growth.load_state_dict(self.state["growth"])
        self.size = learner.growth.size if learner.growth else config.batch_size
        self.fisher = self.linearised(*self.batches("metric", chunk, 1)).fisher()

    def learner(self, **changes: Any) -> PolicyGradientLearner:
        """Return a learner with the run's policy and GP, to propose steps and never take them."""
        learner = PolicyGradientLearner(self.config.updated(num_workers=1, **changes))
        learner.policy.load_state_dict(self.state["policy"])
        learner.normaliser.load_state_dict(self.state["normaliser"])
        learner.estimator.load_state_dict(self.state["estimator"])
        if learner.relaxation:
            learner.relaxation.load_state_dict(self.state["relaxation"])
        return learner

    def batches(self, purpose: str, size: int, count: int) -> Iterator[Batch]:
        """Yield batches of whole episodes, independent of those for any other purpose or size."""
        seed = derive_seed(self.config.seed, purpose, size)
        envs = min(16, max(1, size // SAMPLES_AN_ENVIRONMENT))
        sizes = {"batch_size": size, "num_envs": envs, "whole_episodes": True}
        with closing(self.learner(seed=seed, **sizes)) as learner:
            for index in range(count):
                theta = learner.policy.flat()
                yield learner.rollouts.collect(theta, index + 1, update_statistics=False)[0]

    def own_batches(self, purpose: str, count: int) -> Iterator[Batch]:
        """Yield batches of the shape that the run's next would have.

        The first few are skipped, since in them every environment is at the start of an episode.
        """
        skipped = SAMPLES_AN_ENVIRONMENT * self.config.num_envs // self.size
        with closing(self.learner(seed=derive_seed(self.config.seed, purpose))) as learner:
            for index in range(skipped + count):
                theta = learner.policy.flat()
                batch, _ = learner.rollouts.collect(theta, index + 1, False, self.size)
                if index >= skipped:
                    yield batch

    def fitted_critic(self, count: int) -> Critic:
        """Return a value network fitted to `count` batches of its own."""
        critic = self.learner(critic="mlp", critic_lr=1e-3, critic_epochs=2).critic
        batches = list(self.batches("critic", self.chunk, count))
        generator = torch_stream(self.config.seed, "frozen critic")
        for lam in CRITIC_LAMBDAS:
            for batch in batches:
                critic.fit(batch, targets_for(batch, critic, self.config.gamma, lam), generator)
        return critic

    def returns(self, batch: Batch, critic: Critic) -> Targets:
        """Return targets that are the plain discounted returns, which owe the critic nothing."""
        gamma = self.config.gamma
        return targets_for(batch, critic, gamma, 1, use_advantages=False, bootstrap_timeouts=False)

    def references(self, critic: Critic, count: int, time_limit: int = TIME_LIMIT) -> np.ndarray:
        """Return `count` unbiased gradients, (count, p), from returns less a baseline.

        The baseline is V(s)·(1 − γ^(steps left)), since V itself looks past the time limit.
        """
        gradients = []
        for batch in self.batches("reference", self.chunk, count):
            targets = self.returns(batch, critic)
            baseline = targets.values * (1 - self.config.gamma ** (time_limit - batch.steps))
            gradients.append(self.linearised(batch).gradient(targets.returns - baseline))
        return torch.stack(gradients).double().numpy()

    def unit_step(self, direction: Tensor) -> np.ndarray:
        """Scale a direction to ½dᵀGd = 1, with G undamped and from samples of its own."""
        direction = direction / direction.norm()
        return (direction / (direction @ (self.fisher @ direction) / 2).sqrt()).double().numpy()
