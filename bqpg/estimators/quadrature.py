"""The Bayesian-quadrature estimator: condition the GP on a batch, then train it one step."""

import dataclasses
import math

import torch
from torch import Tensor

from bqpg.adam import Adam
from bqpg.batch import Batch
from bqpg.critics.critic import Critic
from bqpg.critics.targets import Targets
from bqpg.curvature.linearised import Candidate, LinearisedPolicy
from bqpg.estimators.estimate import Estimate, Estimator, weighted
from bqpg.estimators.gp import ActionValueGP
from bqpg.estimators.posterior import Posterior, full_posterior, truncated_posterior
from bqpg.estimators.spectrum import Spectrum
from bqpg.estimators.woodbury import Woodbury, conditioned

WEIGHT_DECAY = 1e-3
RANK_CUTOFF = 1e-6  # a singular value below this share of the largest is rounding error


class BayesianQuadrature(Estimator):
    """`full` selects the untruncated Fisher kernel; the marginal likelihood keeps the rank-k one.

    `alpha_units` gives Uα/n, as the paper's code does, in place of the posterior mean c₂Uα.
    """

    saved = ("gp", "adam", "spectrum")

    def __init__(
        self,
        gp: ActionValueGP,
        spectrum: Spectrum,
        *,
        lr: float,
        damping: float,
        cg_iterations: int,
        full: bool = False,
        alpha_units: bool = False,
    ) -> None:
        self.gp, self.spectrum = gp, spectrum
        self.adam = Adam((p for p in gp.parameters() if p.requires_grad), lr, WEIGHT_DECAY)
        self.damping, self.cg_iterations = damping, cg_iterations
        self.full, self.alpha_units = full, alpha_units

    def estimate(
        self,
        batch: Batch,
        targets: Targets,
        critic: Critic,
        policy: LinearisedPolicy,
        generator: torch.Generator,
    ) -> Estimate:
        count, y = len(policy), targets.y
        directions, values, samples = self.spectrum.svd(policy.scores, generator)
        rank = int((values > RANK_CUTOFF * values[0]).sum())
        loadings = (directions * values / math.sqrt(count))[:, :rank]

        inputs = (batch.observations, math.sqrt(count) * samples[:, :rank].double())
        self.gp.set_train_data(inputs, y, strict=False)
        prior = self.gp(*inputs)
        root = prior.lazy_covariance_matrix.root.to_dense()
        system, evidence = conditioned(root, self.gp.likelihood.noise.squeeze(), y)
        likelihood = (evidence + self.gp.log_hyperprior()) / count

        c2, columns = self.gp.fisher_weight.item(), root.shape[1]
        fisher = policy.fisher(self.damping)
        if self.full:
            states = system.leading(columns - rank)
            posterior = full_posterior(policy.scores, fisher, states, y, c2, self.cg_iterations)
        else:
            posterior = truncated_posterior(policy.scores, fisher, loadings, system, y, c2)
        metrics = {
            "gp_log_likelihood": likelihood.item(),
            "gp_noise": system.noise.item(),
            "gp_fisher_coefficient": c2,
            "gp_kernel_error": self.gp.kernel_error,
            "gp_spectrum_share": _spectrum_share(policy, values, generator),
            **_kernel_shares(system, columns - rank, posterior.alpha, y),
        }
        self.adam.minimise(-likelihood)
        return self._as_estimate(posterior, policy, c2 * count, metrics)

    def _as_estimate(
        self, posterior: Posterior, policy: LinearisedPolicy, c2n: float, metrics: dict[str, float]
    ) -> Estimate:
        units = 1 / c2n if self.alpha_units else 1.0
        estimate = dataclasses.replace(
            weighted(policy, units * c2n * posterior.alpha),
            covariance=posterior.covariance,
            precision=posterior.precision,
            metrics=metrics,
        )
        if posterior.natural is None:
            return estimate
        # Until CG converges, G times its solution is the better mean, and c₂Uα differs from it.
        gradient = units * posterior.mean
        slope = gradient - estimate.gradient

        def surrogate(candidate: Candidate) -> float:
            return estimate.surrogate(candidate) + float(slope @ candidate.step)

        return dataclasses.replace(
            estimate,
            gradient=gradient,
            surrogate=surrogate,
            natural=units * posterior.natural.x,
            metrics=metrics | {"cg_residual": posterior.natural.residual},
        )


def _spectrum_share(policy: LinearisedPolicy, values: Tensor, generator: torch.Generator) -> float:
    """Return ΣΛ²/‖U‖², the share of the scores' energy that rank k captures."""
    return float(values.square().sum() / policy.jacobian.energy(policy.output_scores, generator))


def _kernel_shares(system: Woodbury, states: int, alpha: Tensor, y: Tensor) -> dict[str, float]:
    """Return each kernel's part of the fit y = c₁K_sα + c₂K_fα + σ²α, by its length over y's."""
    root = system.root[:, :states]
    by_state = root @ (root.mT @ alpha)
    by_fisher = y - by_state - system.noise * alpha
    return {
        "gp_state_share": float(by_state.norm() / y.norm()),
        "gp_fisher_share": float(by_fisher.norm() / y.norm()),
    }
