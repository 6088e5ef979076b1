"""Bayesian quadrature for a training loop of your own."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bqpg.core.batch import Batch
from bqpg.core.calls import checked_call
from bqpg.core.seeding import global_stream, torch_stream
from bqpg.core.stateful import Stateful, layout_difference
from bqpg.critics.targets import Targets, standardised
from bqpg.curvature.linearised import LinearisedPolicy
from bqpg.errors import BadInput, refusing, require
from bqpg.estimators.estimate import Estimate
from bqpg.estimators.learned import LearnedBQ
from bqpg.estimators.network_prior import NetworkPrior
from bqpg.policies.distributions import as_policy
from bqpg.policies.families import Categorical

LOG_PROB_TOLERANCE = 1e-2  # far above float32's rounding, and far below a misplaced action's effect
MAX_SAMPLES = 1_000_000


class RolloutEstimate:
    """The posterior over one rollout's policy gradient, for standardised advantages.

    `gradient` (p,) is its mean, and points uphill; it follows the order of the policy's trainable
    parameters. `covariance` (p, p) is an operator: use `@`, `.diagonal()` or `fast_svd.eigh`.
    """

    def __init__(self, policy: LinearisedPolicy, estimate: Estimate, version: object) -> None:
        self.gradient, self.covariance = estimate.gradient, estimate.covariance
        self.metrics = estimate.metrics
        self._policy, self._estimate, self._version = policy, estimate, version

    @checked_call
    def loss(self, indices: Any = None, clip: float = 0.2) -> Tensor:
        """Return PPO's policy loss under the policy's present weights, to call `backward` on.

        `indices` (b,) choose from the flattened rollout, time·environments long; None takes it
        all. Until the weights move, the whole rollout's loss has the gradient −`gradient`.
        """
        require(isinstance(clip, Real) and float(clip) > 0, f"clip must be above 0; got {clip!r}.")
        rows = torch.arange(count := len(self._policy), device=self.gradient.device)
        if indices is not None:
            with refusing(f"indices must be whole numbers below {count}, or a slice"):
                rows = rows[indices]
            require(rows.ndim == 1 and len(rows), "indices must be a flat list that is not empty.")
        assert self._estimate.clipped_surrogate is not None
        outputs = self._policy.module(self._policy.inputs[0][rows])
        return -self._estimate.clipped_surrogate(outputs, rows, float(clip)).to(outputs.dtype)


class Quadrature(Stateful):
    """`LearnedBQ`, as tuned for PPO, for any module that returns a Normal or a Categorical.

        quadrature = bqpg.Quadrature(actor, observations[0])
        estimate = quadrature.estimate(observations, actions, log_probs, advantages)
        estimate.loss(minibatch).backward()     # in each of the update's steps
        quadrature.learn(estimate)              # once, after them

    `example` is a batch of the policy's inputs, (environments, …). Give `bounds`, (low, high), if
    the task clips continuous actions. `options` go to `LearnedBQ`, and `prior` may be one of them.
    """

    saved = ("estimator", "batches", "seed")

    @checked_call
    def __init__(
        self, policy: nn.Module, example: Any, *, bounds: Any = None, seed: int = 0, **options: Any
    ) -> None:
        require(
            isinstance(policy, nn.Module) and any(p.requires_grad for p in policy.parameters()),
            f"policy must be an nn.Module with trainable parameters; got {policy!r:.80}.",
        )
        require(
            isinstance(seed, Integral) and int(seed) >= 0,
            f"seed must be an int from 0; got {seed!r}.",
        )
        self.like = next(p for p in policy.parameters() if p.requires_grad).detach()
        example = self._tensor("example", example)
        require(example.ndim >= 1 and len(example), "example must be a batch of observations.")
        with refusing(f"the policy cannot take the example, of shape {tuple(example.shape)}"):
            self.policy = as_policy(policy, example)
        self.shape, self.seed, self.batches = tuple(example.shape[1:]), int(seed), 0
        family, size, device = self.policy.family, example[0].numel(), self.like.device
        self.components = int(family.component.max()) + 1
        if bounds is not None:
            require(not isinstance(family, Categorical), "bounds are for continuous actions.")
            with refusing(f"bounds must be (low, high), each of 1 or {self.components} numbers"):
                low, high = (torch.as_tensor(each).flatten().double().cpu() for each in bounds)
                bounds = torch.stack([low.expand(self.components), high.expand(self.components)])
            require((bounds[0] <= bounds[1]).all(), "bounds must be (low, high), in that order.")
        with global_stream(self.seed, "weights"), refusing("an option does not suit LearnedBQ"):
            prior = NetworkPrior(size, len(family.component), bounds=bounds, device=device)
            given = {name: value for name, value in options.items() if value is not None}
            options = {"prior": prior, **given}
            self.estimator = LearnedBQ(size, bounds=bounds, device=device, **options)
        self.parameters = list(self.policy.trainable())
        self._version = object()  # changes whenever the estimator does

    @checked_call
    @torch.inference_mode(False)  # which also turns gradients on
    def estimate(
        self, observations: Any, actions: Any, log_probs: Any, advantages: Any
    ) -> RolloutEstimate:
        """Return the posterior for a rollout of the policy as it is now. Nothing is changed.

        Each array starts with the axes (time, environment). Actions are as sampled, before any
        clipping, and `log_probs` are theirs: they show that the arrays line up with the policy.
        """
        require(
            list(self.policy.trainable()) == self.parameters,
            "the policy's trainable parameters have changed. Make a new Quadrature for it.",
        )
        batch, log_probs = self._batch(observations, actions, log_probs, advantages)
        policy = LinearisedPolicy(self.policy, (batch.observations,), batch.actions)
        ours = policy.family.log_probs(policy.outputs, batch.actions).sum(1)
        require(
            (gap := float((ours - log_probs).abs().max())) <= LOG_PROB_TOLERANCE,
            f"log_probs differ from the policy's own by up to {gap:.3g}. Check that every array "
            "has the same order, that actions are not yet clipped, and that the policy has no "
            "dropout and has not changed since the rollout.",
        )
        y, unit = standardised(advantages := batch.rewards)
        targets = Targets(y, torch.zeros_like(y), advantages, advantages, unit)
        generator = torch_stream(self.seed, "update", self.batches + 1)
        estimate = self.estimator.estimate(batch, targets, None, policy, generator)
        return RolloutEstimate(policy, estimate, self._version)

    @checked_call
    @torch.inference_mode(False)  # which also turns gradients on
    def learn(self, estimate: RolloutEstimate) -> None:
        """Train the GP on an estimate's rollout, and fit the prior for the policy as it is now."""
        require(
            isinstance(estimate, RolloutEstimate) and estimate._version is self._version,
            "learn takes an estimate that this Quadrature has made since it last learned.",
        )
        estimate._estimate.learn()
        self.batches, self._version = self.batches + 1, object()
        self.estimator.fit_prior(None, self.policy, torch_stream(self.seed, "prior", self.batches))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Load what `state_dict` returned. The policy's own weights are no part of it."""
        require(isinstance(state, Mapping), f"state must be a mapping; got {state!r:.80}.")
        difference = layout_difference(self.state_dict(), state, "state")
        require(not difference, f"this is not the state of such a Quadrature: {difference}.")
        super().load_state_dict(state)
        self._version = object()

    def _tensor(self, name: str, values: Any) -> Tensor:
        """Return a copy, since callers overwrite their buffers. Floats take the policy's type."""
        with refusing(f"{name} must be an array of numbers"):
            tensor = values if isinstance(values, Tensor) else torch.tensor(np.asarray(values))
        require(tensor.isfinite().all(), f"{name} has a value that is NaN or infinite.")
        dtype = self.like.dtype if tensor.is_floating_point() else tensor.dtype
        return tensor.detach().to(self.like.device, dtype, copy=True)

    def _batch(self, *arrays: Any) -> tuple[Batch, Tensor]:
        """Return one-step episodes whose rewards are the advantages, and their log_probs (n,)."""
        names = ("observations", "actions", "log_probs", "advantages")
        observations, actions, log_probs, advantages = map(self._tensor, names, arrays, strict=True)
        axes = tuple(observations.shape[:2])
        if len(axes) < 2 or observations.shape[2:] != self.shape:
            wanted = ", ".join(map(str, ("time", "environment", *self.shape)))
            raise BadInput(f"observations must be ({wanted}); got {tuple(observations.shape)}.")
        count = axes[0] * axes[1]
        require(2 <= count <= MAX_SAMPLES, f"a rollout has from 2 to {MAX_SAMPLES:,} samples.")
        given = zip(
            names[1:], (actions, log_probs, advantages), (self.components, 1, 1), strict=True
        )
        for name, tensor, width in given:
            require(
                tensor.shape[:2] == axes and tensor.numel() == count * width,
                f"{name} must be {axes if width == 1 else (*axes, width)}, to match the "
                f"observations' (time, environment); got {tuple(tensor.shape)}.",
            )
        flat, actions = observations.reshape(count, -1).to(self.like), actions.reshape(count, -1)
        if isinstance(family := self.policy.family, Categorical):
            valid = (actions == actions.long()) & (actions >= 0) & (actions < family.sizes[0])
            require(valid.all(), f"actions must be whole numbers from 0 to {family.sizes[0] - 1}.")
            actions = actions.long()
        yes, rewards = flat.new_ones(count, dtype=torch.bool), advantages.flatten().double()
        batch = Batch(flat, actions, rewards, yes, ~yes, yes, 0 * yes, flat, flat[:, :0])
        return batch, log_probs.flatten()
