from dataclasses import replace

import gymnasium
import pytest
import torch

import bqpg
from bqpg.core.batch import Batch
from bqpg.pg.learner import PolicyGradientLearner
from bqpg.pg.parts.update import growth_for
from bqpg.updates import UAPGRule
from bqpg.updates.growth import BatchGrowth
from support.runs import assert_same_run, small_config, untimed

GROWING = {
    "batch_size": 32,
    "num_envs": 1,
    "batch_growth": 2,
    "pg_estimator": "MC",
    "critic_epochs": 1,
}


class Verdict(UAPGRule):
    def __init__(self, resolved):
        self.resolved = resolved

    def rescale(self, direction, estimate, generator):
        return replace(direction, resolved=self.resolved)


def batch_of(rewards, terminated=False):
    return Batch(None, None, rewards, torch.full(rewards.shape, terminated), *[None] * 5)


@pytest.mark.parametrize(("samples", "size"), [(2, 10), (879, 10), (880, 11), (10**4, 40)])
def test_a_batch_is_an_eightieth_of_the_samples_within_its_limits(samples, size):
    growth = BatchGrowth(10, 40)
    growth.count(batch_of(torch.arange(samples)), resolved=False)
    growth.count(batch_of(torch.arange(9999)), resolved=True)
    assert growth.size == size


def test_a_full_batch_follows_one_that_says_nothing_about_the_task():
    growth, sizes = BatchGrowth(10, 40), []
    for rewards, terminated in ([1, 1], False), ([1, 1], True), ([0, 0], False), ([0, 1], False):
        growth.count(batch_of(torch.tensor(rewards), terminated), resolved=True)
        sizes.append(growth.size)
    assert sizes == [40, 10, 40, 10]


@pytest.mark.parametrize(("resolved", "sizes"), [(False, [16, 16, 16, 24, 32]), (True, [16] * 5)])
def test_a_run_grows_its_batches_unless_they_are_resolved(resolved, sizes, tmp_path, monkeypatch):
    monkeypatch.setattr("bqpg.updates.growth.SAMPLES_A_BATCH", 2)
    config = small_config(run_dir=tmp_path, iterations=5, **GROWING)
    summary = bqpg.train(config, uapg=Verdict(resolved)).summary
    assert [line["batch_size"] for line in untimed(tmp_path)] == sizes
    assert summary["env_steps"] == sum(sizes)


def test_a_growing_run_resumes_exactly_on_other_workers(tmp_path, monkeypatch):
    monkeypatch.setattr("bqpg.updates.growth.SAMPLES_A_BATCH", 3)
    monkeypatch.setattr("bqpg.pg.parts.update.LEAST_STEPS", 1)
    options = {"env_name": "Pendulum-v1", "batch_growth": 4, "num_envs": 3, "prior_steps": 8}
    bqpg.train(small_config(run_dir=tmp_path / "whole", iterations=10, **options))
    bqpg.train(small_config(run_dir=tmp_path / "split", iterations=5, **options))
    bqpg.resume(tmp_path / "split", iterations=10, num_workers=2)
    assert_same_run(tmp_path / "whole", tmp_path / "split")
    sizes = [line["batch_size"] for line in untimed(tmp_path / "split")]
    assert sizes == [16, 16, 16, 16, 21, 28, 37, 50, 64, 64]


def test_a_quarter_of_the_batch_gets_half_the_kl(tmp_path):
    options = {"max_kl": 1e-4, "damping": 1e-6, "log_std_rate": 1.0, "kl_test": False}
    options |= {"env_name": "Hopper-v5", "hidden_sizes": [], "iterations": 1, "batch_size": 256}
    summary = bqpg.train(small_config(run_dir=tmp_path, batch_growth=4, **options)).summary
    assert (summary["env_steps"], summary["kl"]) == (64, pytest.approx(5e-5, rel=0.05))


@pytest.mark.parametrize(
    ("given", "first"),
    [
        ({}, 1024),
        ({"pg_estimator": "MC"}, 1024),
        ({"batch_size": 4096}, 4096),
        ({"batch_size": 8000, "batch_growth": 8}, 1000),
        ({"max_kl": 0.01}, 4096),
        ({"num_envs": 100}, 1600),
        ({"num_envs": 2048}, 4096),
        ({"svd_low_rank": 1025}, 1025),
        ({"pg_algorithm": "NPG"}, 4096),
        ({"preset": "paper"}, 15_000),
    ],
)
def test_the_preset_grows_only_a_batch_that_the_user_has_left_to_it(given, first, caplog):
    config = bqpg.Config(**given)
    growth = growth_for(config, config.num_envs)
    assert (growth.size if growth else config.batch_size) == first
    assert not caplog.text


def test_a_small_batch_over_a_record_of_the_preset_is_not_refused():
    config = bqpg.Config(**bqpg.Config().as_dict() | {"batch_size": 48})
    assert growth_for(config, config.num_envs).size == 48


def test_a_vector_env_counts_its_own_environments_and_a_typed_growth_is_warned_of(tmp_path, caplog):
    config = small_config(run_dir=tmp_path, iterations=1, batch_size=256, batch_growth=8)
    run = bqpg.train(config, env=lambda: gymnasium.make_vec("Pendulum-v1", 5))
    assert run.summary["env_steps"] == 80
    assert "starts at 80 samples, not 32" in caplog.text


def test_the_loaded_posterior_has_the_batch_that_would_come_next(tmp_path, monkeypatch):
    bqpg.train(small_config(run_dir=tmp_path, iterations=1, batch_growth=2))
    sizes, linearised = [], PolicyGradientLearner.linearised
    monkeypatch.setattr(
        PolicyGradientLearner,
        "linearised",
        lambda self, batch: sizes.append(len(batch)) or linearised(self, batch),
    )
    bqpg.load_posterior(tmp_path)
    assert sizes == [32]
