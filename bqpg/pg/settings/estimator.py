"""The settings of Bayesian quadrature and its learned prior."""

from dataclasses import dataclass
from typing import Literal

from bqpg.settings import Settings, setting
from bqpg.settings.readers import Reader

HAS_GP = (lambda c: c.pg_estimator == "BQ"), "Monte Carlo has no GP; see --pg_estimator"
OWN = "your own estimator takes BQ's place"
GROUP = Reader("Bayesian quadrature")
NOT_MC = GROUP.only_if(*HAS_GP, or_own=("estimator",))
BQ = GROUP.unless("own estimator", OWN).only_if(*HAS_GP)
# UAPG's built-in rules read these too, whatever estimator they follow.
SVD = GROUP.only_if(*HAS_GP).narrowed(
    lambda c, facts: "own estimator" not in facts or (c.UAPG_flag and "own uapg" not in facts), OWN
)
FORM = BQ.unless("own fisher_kernel", "your own fisher_kernel takes its place")
TRAINED_SCALE = BQ.only_if(lambda c: c.fisher_scale == "adam", "--fisher_scale evidence sets c₂")
EVIDENCE = BQ.only_if(lambda c: c.fisher_scale == "evidence", "--fisher_scale adam trains c₂")
MEAN = BQ.titled("the learned prior").unless("own prior", "your own prior takes its place")
PRIOR = MEAN.only_if(lambda c: c.prior_mean == "learned", "only --prior_mean learned has a prior")
DRAWN = PRIOR.only_if(lambda c: c.prior_batches > 1, "--prior_batches 1 is the newest batch")


@dataclass(frozen=True, init=False)
class EstimatorSettings(Settings):
    """Read by `bqpg.pg.parts.estimator`."""

    svd_low_rank: int = setting(50, "rank k of the Fisher kernel and UAPG", SVD, ge=1, le=2048)
    fisher_kernel: Literal["truncated", "full", "flat"] = setting(
        "truncated", "the paper's rank-k kernel, the exact one, or its limit for many samples", FORM
    )
    fisher_scale: Literal["adam", "evidence"] = setting(
        "adam", "c₂ is --fisher_coefficient times a trained scale, or is estimated outright", BQ
    )
    fisher_coefficient: float = setting(5e-5, "weight c₂ of the Fisher kernel", TRAINED_SCALE, gt=0)
    evidence_floor: float = setting(
        0.05, "least c₂n/σ² that the evidence may set", EVIDENCE, ge=1e-6, le=1e6
    )
    state_coefficient: float = setting(1.0, "weight c₁ of the state kernel", BQ, ge=0)
    likelihood_noise_level: float = setting(1e-4, "floor of the learned noise", BQ, gt=0)
    gp_lr: float = setting(1e-4, "Adam rate on the marginal likelihood", BQ, ge=0)
    gradient_units: Literal["alpha", "mc"] = setting(
        "alpha", "the paper's Uα/n, or the posterior mean, which is in MC's units", BQ
    )
    svd_oversampling: int = setting(2, "extra columns in the randomized SVD", SVD, ge=0, le=2048)
    svd_power_iterations: int = setting(0, "its power iterations", SVD, ge=0, le=100)
    svd_warm_start: bool = setting(False, "start it from the last batch's result", SVD)
    compare_to_mc: bool = setting(False, "log each step's cosine to MC's; costs a solve", NOT_MC)

    prior_mean: Literal["zero", "learned"] = setting(
        "zero", "the GP's mean: zero, or a network fitted to past batches", MEAN
    )
    prior_batches: int = setting(4, "past batches in each fit", PRIOR, ge=1, le=1000)
    prior_history: int = setting(
        0, "samples to draw those from, or 4 batches; 0 for the latest", DRAWN, ge=0, le=1_000_000
    )
    prior_sizes: tuple[int, ...] = setting((128, 128), "its SiLU layers", PRIOR, ge=1, le=2048)
    prior_steps: int = setting(64, "its Adam steps an iteration", PRIOR, ge=1, le=1000)
    prior_minibatch: int = setting(256, "their minibatch", PRIOR, ge=1, le=4096)
    prior_lr: float = setting(2e-3, "their rate", PRIOR, ge=0, le=1)
    prior_weight_decay: float = setting(0.05, "their decoupled weight decay", PRIOR, ge=0, le=1)
    prior_importance_power: float = setting(
        0.5, "an old sample counts min(1, π/π_old) to this power", PRIOR, ge=0, le=1
    )
    prior_variance_power: float = setting(
        0.7, "weight each error by its predicted variance to minus this", PRIOR, ge=0, le=1
    )
