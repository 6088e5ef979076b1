import math
from contextlib import closing

import gymnasium
import pytest
import torch

import bqpg
from bqpg.estimators import Estimator, weighted
from bqpg.pg.learner import PolicyGradientLearner
from support.runs import small_config, untimed

ESTIMATORS = {"MC": {"pg_estimator": "MC"}, "BQ": {}, "UAPG": {"UAPG": True}}
every_estimator = pytest.mark.parametrize("estimator", ESTIMATORS)
every_algorithm = pytest.mark.parametrize("algorithm", ["VanillaPG", "NPG", "TRPO", "PPO"])


def assert_learns(**changes):
    """On Echo, a policy that ignores the cue loses 1/3 an episode or more; ours start near 1."""
    config = small_config(batch_size=200, max_kl=0.03, log_std=-0.2, scale_actions=False, **changes)
    with closing(PolicyGradientLearner(config)) as trainer:
        before = [tensor.clone() for tensor in trainer.policy.parameters()]
        reports = [trainer.iterate(i + 1) for i in range(20)]
        moved = zip(before, trainer.policy.parameters(), strict=True)
        assert all(not torch.equal(old, new) for old, new in moved if old.numel())
    first, last = (sum(report.returns) / len(report.returns) for report in reports[::19])
    assert first < -0.75
    assert last > -0.5
    return [report.metrics for report in reports]


@every_estimator
@every_algorithm
@pytest.mark.parametrize(
    ("preset", "discrete"), [("tuned", False), ("tuned", True), ("paper", False)]
)
def test_each_pair_improves_a_policy_and_moves_every_tensor(estimator, algorithm, preset, discrete):
    metrics = assert_learns(
        preset=preset,
        pg_algorithm=algorithm,
        env_kwargs={"discrete": discrete},
        lr=0.004 if algorithm == "PPO" else 0.04,
        cg_iterations=10,
        **ESTIMATORS[estimator],
    )
    if algorithm == "TRPO":
        assert all(0 < line["kl"] <= 0.03 and line["step_gain"] > 0 for line in metrics)


@every_algorithm
def test_the_untruncated_kernel_learns_too(algorithm):
    options = {"fisher_kernel": "full", "fisher_coefficient": 0.01, "cg_iterations": 5}
    assert_learns(
        pg_algorithm=algorithm, UAPG=True, lr=0.004 if algorithm == "PPO" else 0.04, **options
    )


def test_the_diagnostics_are_logged(tmp_path):
    options = {"UAPG": True, "UAPG_rule": "paper", "fisher_kernel": "truncated"}
    bqpg.train(small_config(run_dir=tmp_path, env_name="Pendulum-v1", **options))
    line = untimed(tmp_path)[-1]
    assert (line["iteration"], line["env_steps"], line["return_mean"]) == (3, 192, None)
    assert line["step_outcome"] == "accepted"
    shares = ("kl", "gp_spectrum_share", "gp_state_share", "gp_fisher_share", "gp_kernel_error")
    assert all(0 < line[name] < 1 for name in (*shares, "step_cosine_to_mc", "uapg_cosine"))
    others = (
        "entropy",
        "critic_explained_variance",
        "cg_residual",
        "gp_log_likelihood",
        "gp_noise",
    )
    assert all(math.isfinite(line[name]) for name in others)
    assert 1 == line["uapg_scale_min"] < line["uapg_scale_max"]


def test_the_priors_and_the_radius_rules_diagnostics_are_logged(tmp_path):
    bqpg.train(small_config(run_dir=tmp_path, UAPG=True, env_name="Pendulum-v1"))
    first, *_, last = untimed(tmp_path)
    assert first["gp_prior_share"] == 0 < last["gp_prior_share"]
    assert 0 < last["gp_residual_weight"] < 1
    share = min(max(last["uapg_signal_to_noise"] / 4, 1 / 1.4**2), 1)
    assert last["uapg_scale_min"] == last["uapg_scale_max"] == pytest.approx(math.sqrt(share))


def test_the_cosine_to_mc_is_one_for_a_multiple_of_mc(tmp_path):
    class Doubled(Estimator):
        def estimate(self, batch, targets, critic, policy, generator):
            return weighted(policy, 2 * targets.y)

    result = bqpg.train(small_config(run_dir=tmp_path), estimator=Doubled())
    assert result.summary["step_cosine_to_mc"] == pytest.approx(1)


@every_estimator
@every_algorithm
def test_equal_rewards_in_the_smallest_batch_skip_the_step(estimator, algorithm):
    config = small_config(
        env_name="CartPole-v1",
        batch_size=2,
        svd_low_rank=2,
        pg_algorithm=algorithm,
        **ESTIMATORS[estimator],
    )
    with closing(PolicyGradientLearner(config)) as trainer:
        before = trainer.policy.flat()
        assert trainer.iterate(1).metrics["step_outcome"] == "skipped"
        assert torch.equal(before, trainer.policy.flat())


@pytest.mark.parametrize("preset", ["tuned", "paper"])
@every_algorithm
def test_a_task_with_one_action_skips_every_step(algorithm, preset):
    def one_action():
        env = gymnasium.make("CartPole-v1")
        env.action_space = gymnasium.spaces.Discrete(1)
        return env

    config = small_config(preset=preset, pg_algorithm=algorithm, UAPG=True)
    with closing(PolicyGradientLearner(config, env=one_action)) as trainer:
        assert [trainer.iterate(i).metrics["step_outcome"] for i in (1, 2)] == ["skipped"] * 2


def test_a_failed_decomposition_skips_the_step_and_says_so(caplog):
    with closing(PolicyGradientLearner(small_config(UAPG=True))) as trainer:
        batch, _ = trainer.rollouts.collect(trainer.policy.flat(), 1)
        batch.actions[0], before = math.inf, trainer.policy.flat()
        assert trainer.update(batch, 1)["step_outcome"] == "skipped"
        assert torch.equal(before, trainer.policy.flat())
    assert "iteration 1 takes no step" in caplog.text


def test_a_network_with_the_wrong_outputs_is_refused():
    with pytest.raises(bqpg.BadInput, match="gives 3 outputs; the task needs 1"):
        PolicyGradientLearner(
            small_config(), policy=lambda inputs, outputs: torch.nn.Linear(inputs, 3)
        )
