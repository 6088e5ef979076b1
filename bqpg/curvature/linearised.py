"""A policy, linearised once on a batch."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from bqpg.curvature import recurrent
from bqpg.curvature.jacobian import FunctionJacobian, Jacobian
from bqpg.curvature.mlp import MLPJacobian
from bqpg.curvature.operator import Operator, symmetric
from bqpg.policies.policy import Policy, masked


@dataclass(frozen=True)
class Candidate:
    """The policy at θ + step, measured on the batch."""

    step: Tensor  # (p,)
    outputs: Tensor  # (n, m) its distribution parameters z, in float64
    log_ratios: Tensor  # (n, components) log π_new − log π_old of each action component
    kl: float  # mean KL(old‖new)


class LinearisedPolicy:
    """The score, Fisher and Jacobian products of a policy at fixed parameters θ.

    n samples, p parameters, m distribution parameters z. `inputs` are the policy's arguments, as
    from `policy.inputs(batch)`. θ is the policy's own unless given.

    outputs          z, (n, m): each sample's means and then log σ, or its logits
    jacobian.jvp(v)  the product of their Jacobian with v, (p,) -> (n, m)
    jacobian.vjp(w)  and of its transpose with w, (n, m) -> (p,)
    """

    def __init__(
        self,
        policy: Policy,
        inputs: tuple[Tensor, ...],
        actions: Tensor,
        theta: Tensor | None = None,
    ) -> None:
        self.module, self.family = policy, policy.family
        self.inputs, self.actions = inputs, actions
        self.theta = policy.flat() if theta is None else theta
        # The Jacobian can ignore masks, since a ruled-out logit has no score and no curvature.
        own, masks = policy.split(inputs)
        self.jacobian = _jacobian(policy, self.theta, own)
        self.outputs = masked(self.jacobian.outputs, masks)  # z, (n, m)
        self.output_scores = self.family.score(self.outputs, actions)  # ∂ log π/∂z, (n, m)
        self._metric_terms = self.family.metric_terms(self.outputs)[:, None]

    def __len__(self) -> int:
        return len(self.actions)

    def at(self, theta: Tensor) -> LinearisedPolicy:
        """Linearise at other parameters, on the same samples."""
        return LinearisedPolicy(self.module, self.inputs, self.actions, theta)

    @property
    def scores(self) -> Operator:
        """U, (p, n): column i is ∇θ log π(aᵢ|sᵢ)."""
        return Operator(
            self.theta,
            extent=(len(self.theta), len(self)),
            product=lambda weights: self.jacobian.combine(self.output_scores, weights),
            adjoint=lambda block: self.jacobian.project(self.output_scores, block),
        )

    def gradient(self, weights: Tensor) -> Tensor:
        """Return Uw/n, the gradient of mean(w·π/π_old)."""
        return self.scores @ (weights / len(self)).to(self.theta)

    def fisher(self, damping: float = 0.0) -> Operator:
        """G + damping·I, (p, p), where G = mean JᵢᵀMᵢJᵢ is the Hessian of mean KL."""

        def product(block: Tensor) -> Tensor:
            return self.jacobian.pullback(self._metric, block) / len(self) + damping * block

        def form(block: Tensor) -> Tensor:
            return self.jacobian.form(self._metric, block) / len(self) + damping * block.mT @ block

        return symmetric(self.theta, product, form)

    def _metric(self, tangents: Tensor, rows: slice) -> Tensor:
        return self.family.apply_metric(self._metric_terms[rows], tangents)

    def component_jvp(self, vector: Tensor) -> Tensor:
        """Return the change in each action component's log-probability: (p,) -> (n, components)."""
        changes = self.jacobian.jvp(vector) * self.output_scores
        component = self.family.component.to(changes.device)
        return changes @ torch.nn.functional.one_hot(component).to(changes)

    def component_vjp(self, weights: Tensor) -> Tensor:
        """The adjoint of `component_jvp`: (n, components) -> (p,)."""
        return self.jacobian.vjp(weights[:, self.family.component] * self.output_scores)

    def entropy(self) -> float:
        """Return the policy's mean entropy over the samples."""
        return float(self.family.entropy(self.outputs).mean())

    @torch.no_grad()
    def moved(self, step: Tensor) -> Candidate:
        """Measure the policy at θ + step. The policy's own weights are not touched."""
        outputs = self.module.outputs_at(self.theta + step, self.inputs).double()
        log_ratios = self.family.log_probs(outputs, self.actions) - self._log_probs
        kl = self.family.kl(self.outputs.double(), outputs).mean()
        return Candidate(step, outputs, log_ratios, float(kl))

    @cached_property
    def _log_probs(self) -> Tensor:
        return self.family.log_probs(self.outputs.double(), self.actions)


def _jacobian(policy: Policy, theta: Tensor, inputs: tuple[Tensor, ...]) -> Jacobian:
    if network := policy.plain_mlp():
        shared = policy.family.shared
        return MLPJacobian(theta, network.sizes, shared, inputs[0], network.activation)
    if recurrent.suits(policy):
        return recurrent.RecurrentJacobian(policy, theta, *inputs)
    return FunctionJacobian(lambda theta: policy.outputs_at(theta, inputs), theta)
