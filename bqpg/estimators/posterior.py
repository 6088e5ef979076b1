"""The posterior over the policy gradient (Ghavamzadeh and Engel, 2007; Akella et al., 2021).

With K = c₁K_s + c₂K_f and B = c₁K_s + σ²I:

    α = (K + σ²I)⁻¹y
    mean                          L = c₂Uα
    covariance                    C = c₂G − c₂²U(K + σ²I)⁻¹Uᵀ
    natural gradient's precision  (G⁻¹CG⁻¹)⁻¹ = G/c₂ + UB⁻¹Uᵀ
"""

from dataclasses import dataclass

from torch import Tensor

from bqpg.curvature.cg import Solution, conjugate_gradients
from bqpg.curvature.operator import Operator, symmetric
from bqpg.estimators.woodbury import Woodbury


@dataclass(frozen=True)
class Posterior:
    alpha: Tensor  # (n,)
    covariance: Operator
    precision: Operator
    natural: Solution | None = None  # G⁻¹L, where it comes for nothing
    mean: Tensor | None = None  # (p,) G times that


def truncated_posterior(
    fisher: Operator, loadings: Tensor, system: Woodbury, y: Tensor, c2: float
) -> Posterior:
    """The paper's form: K_f = nVVᵀ, for U ≈ PΛVᵀ of rank k, which also stands for U in C.

    `loadings` (p, k) is PΛ/√n. `system` is K + σ²I, and its root's last k columns are √(c₂n)·V.
    """
    rank, like = loadings.shape[1], fisher.like
    alpha = system.solve(y[:, None])[:, 0]
    explained, information = system.explained(rank).to(like), system.information(rank).to(like)

    def corrected(block: Tensor, core: Tensor) -> Tensor:
        return fisher @ block + loadings @ (core @ (loadings.mT @ block))

    def precision_form(block: Tensor) -> Tensor:
        loaded = loadings.mT @ block
        return (fisher.form(block) + loaded.mT @ information @ loaded) / c2

    leading = loadings / loadings.norm(dim=0)  # UUᵀ/n estimates G, and the rest lies within P
    return Posterior(
        alpha,
        covariance=symmetric(like, lambda block: c2 * corrected(block, -explained)),
        precision=symmetric(
            like, lambda v: corrected(v, information) / c2, precision_form, leading
        ),
    )


def full_posterior(
    scores: Operator, fisher: Operator, system: Woodbury, y: Tensor, c2: float, iterations: int
) -> Posterior:
    """The exact form, K_f = UᵀG⁻¹U, by the push-through identity. `system` is B.

    G⁻¹L = (G/c₂ + UB⁻¹Uᵀ)⁻¹UB⁻¹y is one CG solve, and so is each product with C.
    """
    like = fisher.like

    def whitened(block: Tensor) -> Tensor:
        return scores @ system.solve(block.to(y)).to(like)

    precision = symmetric(like, lambda block: fisher @ block / c2 + whitened(scores.mT @ block))

    def covariance(block: Tensor) -> Tensor:
        return fisher @ conjugate_gradients(precision.matmul, fisher @ block, iterations).x

    natural = conjugate_gradients(precision.matmul, whitened(y[:, None])[:, 0], iterations)
    alpha = system.solve((y - scores.mT @ natural.x)[:, None])[:, 0]
    return Posterior(alpha, symmetric(like, covariance), precision, natural, fisher @ natural.x)


def flat_posterior(
    scores: Operator, fisher: Operator, loadings: Tensor, system: Woodbury, y: Tensor, c2: float
) -> Posterior:
    """The exact form's limit for many samples, where UUᵀ/n = G and U is orthogonal to K_s.

    With e = σ²B⁻¹y and w = c₂n/(c₂n + σ²), L = w·Ue/n. C is w times the covariance of Ue/n, for
    which each sample's own e² stands in place of σ². `system` is B.
    """
    count, noise, like = len(y), float(system.noise), fisher.like
    errors = noise * system.solve(y[:, None])
    share = c2 * count / (c2 * count + noise)
    variances, tightness = (share * (errors / count).square()).to(like), count / (share * noise)
    leading = loadings / loadings.norm(dim=0)

    def covariance_form(block: Tensor) -> Tensor:
        projected = scores.mT @ block
        return projected.mT @ (variances * projected)

    return Posterior(
        alpha=errors[:, 0] / (c2 * count + noise),
        covariance=symmetric(
            like, lambda block: scores @ (variances * (scores.mT @ block)), covariance_form, leading
        ),
        precision=symmetric(
            like, lambda v: tightness * (fisher @ v), lambda v: tightness * fisher.form(v), leading
        ),
    )
