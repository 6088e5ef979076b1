import pytest

import bqpg
from bqpg.settings.sizes import history_samples
from support.runs import small_config


@pytest.mark.parametrize(("task", "solved"), [("CartPole-v1", 475), ("InvertedPendulum-v5", 950)])
def test_the_headline_method_solves_small_tasks_within_100_000_steps(task, solved, tmp_path):
    config = bqpg.Config(env_name=task, UAPG=True, total_steps=95_000, seed=100, run_dir=tmp_path)
    summary = bqpg.train(config).summary
    assert summary["env_steps"] <= 100_000
    assert summary["eval_return_mean"] >= solved


@pytest.mark.parametrize(
    ("given", "step_kl", "max_kl"),
    [
        ({}, 0.04, 0.6),
        ({"pg_estimator": "MC"}, 0.04, 0.6),
        ({"max_kl": 0.01}, None, 0.01),
        ({"step_kl": None}, None, 0.04),
        ({"step_kl": 0.001, "max_kl": 0.01}, 0.001, 0.01),
        ({"preset": "paper", "pg_algorithm": "TRPO"}, None, 0.01),
    ],
)
def test_a_typed_max_kl_fixes_the_trust_region(given, step_kl, max_kl):
    for config in (bqpg.Config(**given), bqpg.Config().updated(**given)):
        assert (config.step_kl, config.max_kl) == (step_kl, max_kl)


def test_a_cap_leaves_the_users_own_step_kl_and_a_stored_one_alone():
    for config in (bqpg.Config(step_kl=0.04), bqpg.Config.stored(bqpg.Config().as_dict())):
        assert config.updated(max_kl=0.3).step_kl == 0.04


def test_typed_prior_batches_are_the_latest_ones():
    assert bqpg.Config(prior_batches=32).prior_history == 0
    assert bqpg.Config(prior_batches=32, prior_history=10**6).prior_history == 10**6


@pytest.mark.parametrize(("max_kl", "wanted"), [(1.0, 3**0.6 * 1e-4), (5e-5, 5e-5)])
def test_a_runs_first_step_has_the_adapted_kl_within_max_kl(max_kl, wanted, tmp_path, caplog):
    options = {"step_kl": 1e-4, "max_kl": max_kl, "damping": 1e-6, "log_std_rate": 1.0}
    options |= {"env_name": "Hopper-v5", "hidden_sizes": [], "kl_test": False, "iterations": 1}
    summary = bqpg.train(small_config(run_dir=tmp_path, **options)).summary
    assert summary["kl"] == pytest.approx(wanted, rel=0.05)
    assert ("--max_kl caps it" in caplog.text) == (wanted == max_kl)


def test_the_history_does_not_refuse_a_large_batch_or_grow_with_large_observations():
    bqpg.Config(batch_size=1_000_000).check_size(11, 3)
    bqpg.Config().check_size(50_000, 3)
    assert history_samples(65_536, 50_000) == 2000


@pytest.mark.parametrize("update", ["VanillaPG", "NPG", "PPO"])
def test_only_new_runs_of_the_tuned_preset_level_a_network_critic(update):
    stored = bqpg.Config(pg_algorithm=update).as_dict()
    assert stored.pop("level_critic")
    assert not bqpg.Config.stored(stored).level_critic
    assert not bqpg.Config(preset="paper", pg_algorithm=update, critic="mlp").level_critic


@pytest.mark.parametrize(
    ("given", "lr"),
    [
        ({}, 0.08),
        ({"npg_step": "measured"}, 0.08),
        ({"optimizer": "natural_adagrad"}, 0.02),
        ({"block_diagonal": True}, 0.02),
        ({"optimizer": "natural_adam", "npg_step": "adam"}, 3e-3),
    ],
)
def test_npg_has_a_lower_rate_where_its_curvature_is_approximate(given, lr):
    assert bqpg.Config(pg_algorithm="NPG", **given).lr == lr
