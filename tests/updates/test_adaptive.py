"""`--optimizer`: the Fisher-adaptive solver in the policy-gradient loop."""

import dataclasses
import math

import pytest
import torch
from torch import distributions

import bqpg
from bqpg import optim
from bqpg.estimators import Estimate, weighted
from bqpg.estimators.monte_carlo import MonteCarlo
from bqpg.pg.learner import PolicyGradientLearner
from bqpg.pg.parts.update import solver_for
from bqpg.updates.adaptive import layer_sizes
from bqpg.updates.steps import NormalisedStep
from support import dense
from support.runs import assert_identical, assert_same_run, small_config, untimed

CASES = {
    "adam": (optim.NaturalAdam, {"optimizer": "natural_adam", "preconditioned": True}),
    "search": (optim.NaturalAdam, {"optimizer": "natural_adam", "lag": "search"}),
    "amsgrad": (optim.NaturalAMSGrad, {"optimizer": "natural_amsgrad", "shrinkage": "lanczos"}),
    "adagrad": (optim.NaturalAdagrad, {"optimizer": "natural_adagrad", "cg_warm_start": True}),
    "cg": (optim.NaturalGradient, {"optimizer": "natural", "shrinkage": "cg"}),
    "blocks": (optim.NaturalAdam, {"optimizer": "natural_adam", "block_diagonal": True}),
}
ESTIMATORS = {
    "MC": {"pg_estimator": "MC"},
    "BQ": {"pg_estimator": "BQ", "fisher_kernel": "full"},
    "UAPG": {"pg_estimator": "BQ", "UAPG": True},
}


def estimate_for(policy):
    return weighted(policy, torch.randn(len(policy)).double())


@pytest.mark.parametrize("case", CASES)
def test_npg_takes_the_steps_of_the_torch_optimiser_on_the_negated_gradient(case):
    kind, settings = CASES[case]
    config = small_config(
        betas=(0.6, 0.7), cg_iterations=40 if case == "adagrad" else 8, **settings
    )
    policy, twin = dense.small_policy(), dense.small_policy().module
    solver = solver_for(config, policy.module)
    names = "betas lag damping cg_iterations preconditioned cg_warm_start shrinkage block_diagonal"
    options = {name: getattr(config, name) for name in names.split()}
    groups = [[twin.log_std], *(list(layer.parameters()) for layer in twin.network.layers)]
    optimiser = kind([{"params": g} for g in groups], 0.2, "fisher", batch_size=60, **options)

    def closure():
        mean, log_std = twin(*policy.inputs).chunk(2, dim=1)
        return distributions.Normal(mean, log_std.exp())

    for _ in range(4):
        estimate = estimate_for(policy)
        step = NormalisedStep(0.2).step(policy, estimate, solver.solve(policy, estimate, None))
        for name, part in twin.named(-estimate.gradient).items():
            twin.get_parameter(name).grad = part
        optimiser.step(closure)
        assert dense.relative_error(twin.flat() - policy.theta, step.taken.step) < 1e-4
        policy = policy.at(twin.flat())


def test_an_estimators_own_natural_direction_is_not_used():
    policy = dense.small_policy()
    config = small_config(optimizer="natural_adam", cg_iterations=100, damping=0.1)
    estimate = dataclasses.replace(estimate_for(policy), natural=torch.ones_like(policy.theta))
    found = solver_for(config, policy.module).solve(policy, estimate, None).vector
    wanted = torch.linalg.solve(dense.fisher(policy, 0.1), estimate.gradient)
    assert dense.relative_error(found, wanted) < 1e-5


def test_the_blocks_are_the_log_std_and_the_layers():
    assert layer_sizes(dense.small_policy().module) == [2, 16, 15, 8]
    assert layer_sizes(dense.small_policy("categorical").module) == [16, 15, 12]


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("algorithm", ["NPG", "TRPO"])
@pytest.mark.parametrize("case", ["adam", "amsgrad", "adagrad", "blocks"])
def test_every_estimator_and_update_moves_every_tensor(case, algorithm, estimator):
    settings = CASES[case][1] | ESTIMATORS[estimator]
    trainer = PolicyGradientLearner(small_config(pg_algorithm=algorithm, **settings))
    before = trainer.policy.named(trainer.policy.flat())
    metrics = [trainer.iterate(iteration).metrics for iteration in (1, 2)][-1]
    trainer.close()
    assert metrics["step_outcome"] == "accepted"
    assert metrics["lag_distance"] > 0
    assert ("uapg_cosine" in metrics) == (estimator == "UAPG")
    assert not any(old.equal(trainer.policy.get_parameter(name)) for name, old in before.items())


@pytest.mark.parametrize("case", CASES)
def test_a_run_resumes_exactly(case, tmp_path):
    settings = CASES[case][1] | {"betas": (0.5, 0.8), "UAPG": case == "adam"}
    bqpg.train(small_config(run_dir=tmp_path / "whole", iterations=4, **settings))
    bqpg.train(small_config(run_dir=tmp_path / "parted", iterations=2, **settings))
    bqpg.resume(tmp_path / "parted", iterations=4)
    assert_same_run(tmp_path / "whole", tmp_path / "parted")


def test_the_kl_backtracking_driver_stops_at_the_first_length_within_the_limit(tmp_path):
    driver = {"gain_test": False, "backtrack_ratio": 0.9, "backtracks": 100, "max_kl": 0.01}
    stale = {"optimizer": "natural_adagrad", "pg_estimator": "MC", "iterations": 12}
    lines = untimed(bqpg.train(small_config(run_dir=tmp_path / "run", **driver, **stale)).path)
    cut = [line for line in lines if line["step_fraction"] < 1]
    assert cut
    assert all(0 < line["kl"] <= 0.01 for line in lines)
    assert all(line["kl"] > 0.01 * 0.9**3 for line in cut)  # KL is about quadratic in the length


class Spoiled(MonteCarlo):
    def estimate(self, *arguments):
        estimate = super().estimate(*arguments)
        return Estimate(estimate.gradient * math.nan, estimate.surrogate)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("fault", ["gradient", "curvature"])
def test_non_finite_numbers_give_a_logged_skip_and_leave_no_trace(case, fault, monkeypatch):
    config = small_config(pg_estimator="MC", anchor_policy=False, **CASES[case][1])
    trainer = PolicyGradientLearner(config)  # anchoring would move a bias with no step
    trainer.iterate(1)
    before = trainer.policy.flat(), trainer.solver.state_dict()
    if fault == "gradient":
        trainer.estimator = Spoiled()
    else:
        monkeypatch.setattr(trainer.policy.family, "metric_terms", lambda z: z * math.inf)
    metrics = trainer.iterate(2).metrics
    trainer.close()
    assert metrics["step_outcome"] == "skipped"
    assert metrics["direction_skipped"] == f"the {fault} is not finite"
    assert_identical((trainer.policy.flat(), trainer.solver.state_dict()), before)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"optimizer": "natural_adam", "pg_algorithm": "VanillaPG"}, "NPG or TRPO"),
        ({"optimizer": "natural_amsgrad", "block_diagonal": True}, "--block_diagonal needs"),
        ({"block_diagonal": True, "lag": "search"}, "--block_diagonal needs"),
        ({"shrinkage": "cg", "preconditioned": True}, "--shrinkage cg"),
        ({"betas": (0.9, 1.0)}, "--betas"),
    ],
)
def test_unsupported_flags_are_refused(settings, message):
    with pytest.raises(bqpg.BadInput, match=message):
        small_config(**settings)
