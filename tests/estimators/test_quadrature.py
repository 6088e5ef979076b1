"""The posterior against its dense formulas, which use explicit scores and n×n kernels."""

import math
from types import SimpleNamespace

import gpytorch
import pytest
import torch

from bqpg.core.networks import MLP
from bqpg.critics.targets import Targets
from bqpg.curvature.linearised import LinearisedPolicy
from bqpg.curvature.operator import Operator, symmetric
from bqpg.estimators import FullFisherKernel, MonteCarlo, PaperBQ
from bqpg.estimators.gp.model import ConditionedGP, state_features, to_unit_box
from bqpg.estimators.gp.spectrum import Spectrum
from bqpg.estimators.gp.woodbury import Woodbury
from bqpg.policies.families import Gaussian
from bqpg.policies.policy import Policy
from support import dense
from support.dense import relative_error, small_policy

DAMPING = 0.1
families = pytest.mark.parametrize("family", ["gaussian", "categorical"])


def quadrature(policy, rank=5, c1=0.5, c2=0.03, lr=0.0, damping=DAMPING, form="truncated"):
    return PaperBQ(
        3,
        features=state_features(3).to(policy.theta),
        fisher_kernel=dense.fisher_kernel(form, damping),
        state_coefficient=c1,
        fisher_coefficient=c2,
        noise_floor=1e-5,
        lr=lr,
        alpha_units=False,
        rank=rank,
        oversampling=100,
    )


def estimate(estimator, policy, y):
    batch = dense.one_step_batch(policy.inputs[0], policy.actions, y)
    found = estimator.estimate(batch, Targets(y, 0 * y, y, y), None, policy, dense.generator())
    found.learn()
    return found


@torch.no_grad()
def dense_parts(gp, policy):
    x = to_unit_box(gp.features(policy.inputs[0]).double())
    state = dense.additive_rbf(x, gp.state_kernel.base_kernel.lengthscale)
    state *= gp.state_coefficient * gp.state_kernel.outputscale
    B = state + gp.likelihood.noise * torch.eye(len(x))
    return SimpleNamespace(B=B, state=state, c2=gp.fisher_weight.item())


def targets(policy):
    return 2 + policy.inputs[0][:, 0].double() + policy.actions[:, 0]


@families
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
def test_the_truncated_posterior_matches_its_dense_formulas(family, dtype):
    policy = small_policy(family, dtype=dtype)
    estimator, y, n = quadrature(policy), targets(policy), len(policy)
    found, gp = estimate(estimator, policy, y), dense_parts(estimator.gp, policy)
    U, G, c2 = dense.scores(policy), dense.fisher(policy, DAMPING), gp.c2
    P, S, Vh = torch.linalg.svd(U, full_matrices=False)
    U_k, fisher_kernel = P[:, :5] * S[:5] @ Vh[:5], c2 * n * Vh[:5].T @ Vh[:5]
    K = gp.B + fisher_kernel
    alpha = torch.linalg.solve(K, y)

    assert relative_error(found.gradient, c2 * U @ alpha) < 1e-4
    covariance = c2 * G - c2**2 * U_k @ torch.linalg.solve(K, U_k.T)
    assert relative_error(found.covariance.to_dense(), covariance) < 1e-4
    assert relative_error(found.covariance.diagonal(), covariance.diagonal()) < 1e-4
    precision = G / c2 + U_k @ torch.linalg.solve(gp.B, U_k.T)
    assert relative_error(found.precision.to_dense(), precision) < 1e-4
    wanted = {
        "gp_log_likelihood": torch.distributions.MultivariateNormal(0 * y, K).log_prob(y) / n,
        "gp_spectrum_share": S[:5].square().sum() / S.square().sum(),
        "gp_state_share": (gp.state @ alpha).norm() / y.norm(),
        "gp_fisher_share": (fisher_kernel @ alpha).norm() / y.norm(),
    }
    for name, value in wanted.items():
        assert found.metrics[name] == pytest.approx(value.item(), rel=1e-3), name

    # The surrogate holds α itself: it is mean(α·(π/π_old − 1)) in the paper's units.
    estimator.alpha_units = True
    paper, step = estimate(estimator, policy, y), 0.05 * torch.randn_like(policy.theta)
    assert relative_error(paper.gradient, U @ alpha / n) < 1e-4
    moved = dense.log_probs(policy, policy.theta + step) - dense.log_probs(policy, policy.theta)
    gain = (alpha * moved.sum(1).expm1()).mean().item()
    assert paper.surrogate(policy.moved(step)) == pytest.approx(gain, rel=1e-3)


@families
def test_the_precisions_eigenpairs_are_its_ritz_pairs_on_the_scores_top_directions(family):
    policy = small_policy(family, samples=300)
    precision = estimate(quadrature(policy), policy, targets(policy)).precision
    A, P = precision.to_dense(), torch.linalg.svd(dense.scores(policy))[0][:, :5]
    values, vectors = Spectrum(5).eigh(precision, dense.generator())
    assert relative_error(vectors * values @ vectors.T, P @ P.T @ A @ P @ P.T) < 1e-8
    exact = torch.linalg.eigvalsh(A).flip(0)[:5]
    assert relative_error(values, exact) < 0.02
    iterated = Spectrum(5, power_iterations=8).eigh(precision, dense.generator())[0]
    assert relative_error(iterated, exact) < 1e-8


@families
def test_the_untruncated_posterior_matches_its_dense_formulas(family):
    policy = small_policy(family)
    estimator, y = quadrature(policy, form="full"), targets(policy)
    found, gp = estimate(estimator, policy, y), dense_parts(estimator.gp, policy)
    U, G, c2 = dense.scores(policy), dense.fisher(policy, DAMPING), gp.c2
    K = gp.B + c2 * U.T @ torch.linalg.solve(G, U)
    L, C = c2 * U @ torch.linalg.solve(K, y), c2 * G - c2**2 * U @ torch.linalg.solve(K, U.T)

    assert relative_error(found.gradient, L) < 1e-4
    assert relative_error(found.natural, torch.linalg.solve(G, L)) < 1e-4
    assert relative_error(found.covariance.to_dense(), C) < 1e-4
    identity = torch.eye(len(G)).double()
    assert relative_error(found.precision @ (G.inverse() @ C @ G.inverse()), identity) < 1e-4


@pytest.mark.parametrize("form", ["truncated", "full", "flat"])
def test_the_surrogates_slope_is_the_gradient_even_when_cg_stops_early(form):
    policy = small_policy()
    estimator = quadrature(policy, form=form)
    estimator.fisher_kernel.cg_iterations = 2
    found, step = (
        estimate(estimator, policy, targets(policy)),
        1e-6 * torch.randn_like(policy.theta),
    )
    slope = (found.surrogate(policy.moved(step)) - found.surrogate(policy.moved(-step))) / 2
    assert slope == pytest.approx(float(found.gradient @ step), rel=1e-6)


@families
def test_with_the_fisher_kernel_alone_at_full_rank_it_is_shrunk_monte_carlo(family):
    policy = small_policy(family)
    estimator, y = quadrature(policy, rank=len(policy.theta), c1=0.0), targets(policy)
    c2n, noise = estimator.gp.fisher_weight.item() * len(y), estimator.gp.likelihood.noise.item()
    monte_carlo = estimate(MonteCarlo(), policy, y).gradient
    assert relative_error(monte_carlo, dense.scores(policy) @ y / len(y)) < 1e-12
    found = estimate(estimator, policy, y).gradient
    assert relative_error(found, c2n / (c2n + noise) * monte_carlo) < 1e-5


@pytest.mark.parametrize("noise", [0.7, 1e-2, 1e-4])
def test_the_float32_product_stays_accurate_as_the_noise_falls(noise):
    policy = small_policy(samples=400, dtype=torch.float32)
    estimator, y = quadrature(policy), targets(policy)
    estimator.gp.likelihood.noise = noise
    found = estimate(estimator, policy, y).gradient
    # The GP's own root, so that this measures rounding and not the expansion's error.
    V = estimator.spectrum.svd(policy.scores, dense.generator()).V
    prior = estimator.gp.forward(policy.inputs[0], 20 * V, estimator.gp.fisher_weight)
    K = prior.covariance_matrix.detach()
    alpha = torch.linalg.solve(
        K + estimator.gp.likelihood.noise.item() * torch.eye(400).double(), y
    )
    wanted = estimator.gp.fisher_weight.item() * dense.scores(policy) @ alpha
    assert relative_error(found, wanted) < 1e-4


def fixed_fisher_posterior(U, G, root, y, c2=0.3, noise=0.2):
    scores = Operator(U, extent=tuple(U.shape), product=U.matmul, adjoint=U.T.matmul)
    policy = SimpleNamespace(scores=scores, fisher=lambda _: symmetric(G[0], G.matmul), theta=G[0])
    gp = ConditionedGP(y, None, c2, noise, None, Woodbury(root, torch.tensor(noise).double()), None)
    return FullFisherKernel(cg_iterations=300).posterior(policy, gp)


@families
def test_more_samples_never_raise_the_covariance(family):
    policy = small_policy(family)
    U, G, root = dense.scores(policy), dense.fisher(policy, DAMPING), torch.randn(60, 4).double()
    chain = [0.3 * G]
    for n in (5, 20, 60):
        posterior = fixed_fisher_posterior(U[:, :n], G, root[:n], targets(policy)[:n])
        chain.append(posterior.covariance.to_dense())
    for larger, smaller in zip(chain, [*chain[1:], 0 * G], strict=True):
        gaps = torch.linalg.eigvalsh(larger - smaller)
        assert gaps.min() > -1e-5
        assert gaps.max() > 1e-2


def test_the_whitened_error_has_unit_variance_when_y_comes_from_the_prior():
    """Q = uᵀw + f(s) with w ~ N(0, c₂G⁻¹), so the true gradient E[u·Q] is Gw."""
    policy = small_policy(hidden=(2,))
    U, G, root = dense.scores(policy), dense.fisher(policy, DAMPING), torch.randn(60, 4).double()
    C = fixed_fisher_posterior(U, G, root, U[0]).covariance.to_dense()
    prior, errors = torch.linalg.cholesky(0.3 * G.inverse()), []
    for _ in range(150):
        w = prior @ torch.randn(len(G)).double()
        y = U.T @ w + root @ torch.randn(4).double() + math.sqrt(0.2) * torch.randn(60)
        errors.append(G @ (w - fixed_fisher_posterior(U, G, root, y).natural))
    whitened = torch.linalg.solve(torch.linalg.cholesky(C), torch.stack(errors, dim=1))
    assert whitened.square().mean().item() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("name", ["MC", "BQ"])
def test_a_bandits_known_gradient_is_approached(name):
    """With r = −(a − 1)², μ = 0 and σ = 1, J = −(μ − 1)² − σ²: ∂J/∂log σ = −2 and ∂J/∂μ = 2."""
    module = Policy(MLP([3, 1], last_gain=0), Gaussian(1)).double()
    truth, errors = torch.tensor([-2.0, 0, 0, 0, 2]).double(), []
    for count in (200, 20_000):
        torch.manual_seed(1)
        states, actions = torch.randn(count, 3).double(), torch.randn(count, 1).double()
        policy = LinearisedPolicy(module, (states,), actions)
        bayesian = quadrature(policy, c2=1.0, damping=1e-3, form="full")
        found = estimate(
            bayesian if name == "BQ" else MonteCarlo(), policy, -((actions[:, 0] - 1) ** 2)
        )
        errors.append(relative_error(found.gradient, truth))
    assert errors[1] < min(0.06, errors[0] / 3)


def test_training_raises_the_marginal_likelihood_and_moves_every_parameter():
    policy = small_policy()
    estimator, y = quadrature(policy, lr=0.02), targets(policy)
    before = [parameter.clone() for parameter in estimator.gp.parameters()]
    curve = [estimate(estimator, policy, y).metrics["gp_log_likelihood"] for _ in range(15)]
    assert curve[-1] > curve[0] + 0.05
    assert not any(map(torch.equal, before, estimator.gp.parameters(), strict=True))


def test_a_prior_on_a_kernels_parameter_counts():
    policy = small_policy()
    estimator, y = quadrature(policy), targets(policy)
    plain = estimate(estimator, policy, y).metrics["gp_log_likelihood"]
    prior = gpytorch.priors.NormalPrior(3.0, 0.5)
    estimator.gp.state_kernel.register_prior("scale_prior", prior, "outputscale")
    found = estimate(estimator, policy, y).metrics["gp_log_likelihood"]
    assert (found - plain) * len(y) == pytest.approx(
        prior.log_prob(torch.tensor(math.log(2))).item()
    )
