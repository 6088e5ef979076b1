"""The Gaussian process on action values, less their prior mean."""

import math
from dataclasses import dataclass

import gpytorch
import torch
from linear_operator.operators import LowRankRootLinearOperator
from torch import Tensor, nn

from bqpg.core.networks import MLP
from bqpg.estimators.gp.spectrum import ScoreSVD
from bqpg.estimators.gp.state_kernel import AdditiveRBFKernel, low_rank_root
from bqpg.estimators.gp.woodbury import Woodbury, conditioned

FEATURE_SIZES = (64, 48, 10)


def state_features(observation_size: int) -> nn.Module:
    """Return the state kernel's network, (n, observation_size) -> (n, 10)."""
    return nn.Sequential(MLP([observation_size, *FEATURE_SIZES]), nn.Tanh())


def to_unit_box(features: Tensor) -> Tensor:
    """Stretch each column of (n, d) to span [−1, 1]. A constant column stays constant."""
    low, high = features.amin(0), features.amax(0)
    return (2 * features - low - high) / (high - low).clamp_min(1e-6)


@dataclass(frozen=True)
class ConditionedGP:
    """The GP, given a batch. `K` and `B` have `solve`, (n, j) -> (n, j), in float64."""

    residuals: Tensor  # (n,) y − m
    scores: ScoreSVD
    c2: float
    noise: float  # σ²
    K: Woodbury  # c₁K_s + c₂nVVᵀ + σ²I
    B: Woodbury  # c₁K_s + σ²I
    log_likelihood: Tensor  # log N(r; 0, K)/n, differentiable in the hyperparameters

    @property
    def residual_weight(self) -> float:
        """w = c₂n/(c₂n + σ²), the share of the residual's gradient that is taken as signal."""
        c2n = self.c2 * len(self.residuals)
        return c2n / (c2n + self.noise)

    def kernel_shares(self, alpha: Tensor) -> dict[str, float]:
        """Return each kernel's part of r = c₁K_sα + c₂K_fα + σ²α, by its length over r's."""
        by_state = self.B.root @ (self.B.root.mT @ alpha)
        by_fisher = self.residuals - by_state - self.noise * alpha
        return {
            "gp_state_share": float(by_state.norm() / self.residuals.norm()),
            "gp_fisher_share": float(by_fisher.norm() / self.residuals.norm()),
        }


class ActionValueGP(gpytorch.models.ExactGP):
    """Q − m ~ GP(0, c₁·k_s(ψ(s), ψ(s′)) + c₂·k_f), observed with noise σ², for features ψ.

    Its inputs are the observations (n, d), the Fisher features √n·V (n, k), on which k_f is linear,
    and c₂. GPyTorch solves a sum of low-rank kernels only approximately, so the covariance is given
    as one root: the state kernel's columns, then the k of the Fisher kernel.
    """

    _scaled = staticmethod(to_unit_box)  # a study puts the original's scaling here

    def __init__(
        self,
        features: nn.Module,
        state_coefficient: float,
        fisher_coefficient: float,
        noise_floor: float,
        state_kernel: gpytorch.kernels.Kernel | None = None,
    ) -> None:
        floor = gpytorch.constraints.GreaterThan(noise_floor)
        super().__init__(
            None, None, gpytorch.likelihoods.GaussianLikelihood(noise_constraint=floor)
        )
        self.state_kernel = state_kernel or gpytorch.kernels.ScaleKernel(AdditiveRBFKernel())
        self.fisher_kernel = gpytorch.kernels.LinearKernel()  # holds the trained scale of c₂
        self.double()
        # Some kernels make their buffers on first use, and a checkpoint must find them there.
        self.state_kernel(torch.zeros(1, FEATURE_SIZES[-1]).double()).evaluate_kernel()
        self.features = features  # assigned last, so that it keeps its own precision
        self.state_coefficient, self.fisher_coefficient = state_coefficient, fisher_coefficient
        self.kernel_error = 0.0  # of the latest root of the state kernel

    @property
    def fisher_weight(self) -> Tensor:
        """The trained c₂: the given coefficient times its learned scale."""
        return self.fisher_coefficient * self.fisher_kernel.variance.squeeze()

    def forward(
        self, observations: Tensor, fisher_features: Tensor, c2: Tensor
    ) -> gpytorch.distributions.MultivariateNormal:
        rows = [c2.sqrt() * fisher_features.mT]
        if self.state_coefficient > 0:
            like = next(self.features.parameters(), observations)
            inputs = self._scaled(self.features(observations.to(like)).double())
            root, self.kernel_error = low_rank_root(
                self.state_kernel, inputs, self.state_coefficient
            )
            rows.insert(0, root.mT)
        covariance = LowRankRootLinearOperator(torch.cat(rows).mT)
        return gpytorch.distributions.MultivariateNormal(
            fisher_features.new_zeros(len(observations)), covariance
        )

    def condition(
        self, observations: Tensor, scores: ScoreSVD, residuals: Tensor, c2: Tensor
    ) -> ConditionedGP:
        """Observe residuals (n,) at observations (n, d). The model itself is left as it is."""
        count, noise = len(residuals), self.likelihood.noise.squeeze()
        prior = self.forward(observations, math.sqrt(count) * scores.V, c2)
        root = prior.lazy_covariance_matrix.root.to_dense()
        K, log_marginal = conditioned(root, noise, residuals)
        for _, module, hyperprior, read, _ in self.named_priors():
            log_marginal = log_marginal + hyperprior.log_prob(read(module)).sum()
        B = K.first_columns(root.shape[1] - scores.V.shape[1])
        return ConditionedGP(residuals, scores, c2.item(), noise.item(), K, B, log_marginal / count)
