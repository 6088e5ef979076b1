"""The Gaussian process on action values."""

import gpytorch
import torch
from linear_operator.operators import LowRankRootLinearOperator
from torch import Tensor, nn

from bqpg.estimators.kernels import AdditiveRBFKernel, low_rank_root
from bqpg.networks import MLP

FEATURE_SIZES = (64, 48, 10)


def state_features(observation_size: int) -> nn.Module:
    return nn.Sequential(MLP([observation_size, *FEATURE_SIZES]), nn.Tanh())


def to_unit_box(features: Tensor) -> Tensor:
    """Stretch each column to span [−1, 1]. A constant column stays constant."""
    low, high = features.amin(0), features.amax(0)
    return (2 * features - low - high) / (high - low).clamp_min(1e-6)


class ActionValueGP(gpytorch.models.ExactGP):
    """Q ~ GP(0, c₁·k_s(f(s), f(s′)) + c₂·k_f), observed with noise σ².

    Its two inputs are the observations (n, d) and the Fisher features √n·V (n, k), on which k_f is
    linear. GPyTorch solves a sum of low-rank kernels only approximately, so the prior is given as
    one root: the state kernel's columns, then the k of the Fisher kernel.
    """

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
        self.mean_module = gpytorch.means.ZeroMean()
        self.state_kernel = state_kernel or gpytorch.kernels.ScaleKernel(AdditiveRBFKernel())
        self.fisher_kernel = gpytorch.kernels.LinearKernel()
        self.double()
        # Some kernels make their buffers on first use, and a checkpoint must find them there.
        self.state_kernel(torch.zeros(1, FEATURE_SIZES[-1]).double()).evaluate_kernel()
        self.features = features  # assigned last, so that it keeps its own precision
        self.state_coefficient, self.fisher_coefficient = state_coefficient, fisher_coefficient
        self.kernel_error = 0.0  # of the latest prior's state kernel

    @property
    def fisher_weight(self) -> Tensor:
        """The c₂ in force: the given coefficient times its learned scale."""
        return self.fisher_coefficient * self.fisher_kernel.variance.squeeze()

    def forward(
        self, observations: Tensor, fisher_features: Tensor
    ) -> gpytorch.distributions.MultivariateNormal:
        rows = [self.fisher_weight.sqrt() * fisher_features.mT]
        if self.state_coefficient > 0:
            inputs = to_unit_box(self.features(observations).double())
            root, self.kernel_error = low_rank_root(
                self.state_kernel, inputs, self.state_coefficient
            )
            rows.insert(0, root.mT)
        covariance = LowRankRootLinearOperator(torch.cat(rows).mT)
        return gpytorch.distributions.MultivariateNormal(
            self.mean_module(fisher_features), covariance
        )

    def log_hyperprior(self) -> Tensor | float:
        """Return the log density of any priors that a kernel puts on its parameters."""
        return sum(
            prior.log_prob(read(module)).sum() for _, module, prior, read, _ in self.named_priors()
        )
