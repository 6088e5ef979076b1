import dataclasses
from contextlib import closing

import numpy as np
import pytest
import scipy.optimize
import torch

import bqpg
from bqpg.critics import history
from bqpg.critics.critic import level_error
from bqpg.critics.replay import ReplayCritic
from bqpg.envs.normaliser import Normaliser
from bqpg.pg.learner import PolicyGradientLearner
from support.dense import generator
from support.runs import assert_same_run, small_config


def learner_after(iterations, **changes):
    learner = PolicyGradientLearner(small_config(**{"env_name": "Pendulum-v1"} | changes))
    with closing(learner):
        for iteration in range(1, iterations + 1):
            learner.iterate(iteration)
    return learner


@pytest.mark.parametrize("scale_free", [True, False])
def test_an_old_entry_becomes_what_the_newer_statistics_make_of_its_raw_observations(scale_free):
    stream = np.random.default_rng(0)
    raw = stream.normal([0, 100, 7], [1, 20, 0], (50, 3))  # the last is constant at first
    normaliser = Normaliser(3, clip=1e9, scale_free=scale_free)

    def entry_after(sample):
        normaliser.update(normaliser.moments(sample))
        seen = torch.from_numpy(normaliser.frozen()(raw))
        standardisation = torch.from_numpy(normaliser.affine())
        return {"observations": seen, "final_observations": seen[:4]} | {
            "standardisation": standardisation
        }

    old, new = entry_after(raw), entry_after(stream.normal(5, 30, (50, 3)))
    assert (old["observations"] - new["observations"]).abs().amax(0).min() > 0.01
    torch.testing.assert_close(history.restandardised(old, new), new)


def test_a_run_records_the_statistics_that_each_batch_was_collected_with():
    learner = learner_after(4)
    for entry in learner.critic.history:
        mean, scale = entry["standardisation"]
        cosine, sine, _ = (entry["observations"] / scale + mean).mT
        torch.testing.assert_close(cosine**2 + sine**2, torch.ones_like(sine), atol=1e-5, rtol=0)
    assert len({float(entry["standardisation"][0, 2]) for entry in learner.critic.history}) == 3


@pytest.mark.parametrize(
    ("iterations", "capacity", "kept"), [(6, 10_000, 3), (41, 10_000, 5), (6, 191, 2), (6, 63, 0)]
)
def test_the_history_spans_an_eighth_of_the_run_within_its_limits(iterations, capacity, kept):
    learner = learner_after(iterations, pg_estimator="MC", critic_history=capacity)
    assert len(learner.critic.history) == kept


def td_errors(critic, batch, shift):
    values = critic.values(batch.observations, batch.steps) + shift
    finals = (critic.values(batch.final_observations, batch.steps[batch.ends]) + shift).tolist()
    errors = torch.zeros_like(values)
    for t in range(len(batch)):
        following = finals.pop(0) if batch.ends[t] else values[t + 1]
        errors[t] = batch.rewards[t] + (0 if batch.terminated[t] else 0.9 * following) - values[t]
    return values, errors


@pytest.mark.parametrize("task", ["Pendulum-v1", "InvertedPendulum-v5"])
def test_replayed_returns_and_weights_equal_a_plain_loop_in_float64(task, monkeypatch):
    options = {"pg_estimator": "MC", "max_kl": 0.5, "gamma": 0.9, "critic_tau": 0.8}
    learner = learner_after(2, env_name=task, **options)
    critic, policy, (old,) = learner.critic, learner.policy, learner.critic.history
    batch = history.Batch(**{name: part for name, part in old.items() if name != "log_probs"})
    assert batch.terminated.any() == (task != "Pendulum-v1")
    with torch.no_grad():
        mean, log_std = policy(batch.observations).double().chunk(2, dim=1)
    log_probs = torch.distributions.Normal(mean, log_std.exp()).log_prob(batch.actions).sum(1)
    ratios = (log_probs - old["log_probs"]).exp().clamp_max(1)
    assert ratios.min() < 0.9
    fresh = dataclasses.replace(batch, rewards=batch.rewards + 1)

    def total_error(shift):
        new, past = (td_errors(critic, each, shift)[1] for each in (fresh, batch))
        return float(new.sum() + ratios.sqrt() @ past)

    level = scipy.optimize.brentq(total_error, -1e4, 1e4)
    assert abs(level) > 0.1
    values, advantages = td_errors(critic, batch, level / 2)
    for t in reversed(range(len(batch))):
        if not batch.ends[t]:
            advantages[t] += 0.9 * 0.8 * ratios[t + 1] ** 0.25 * advantages[t + 1]

    given = []
    monkeypatch.setattr(ReplayCritic, "regress", lambda _, *arguments: given.extend(arguments))
    critic.fit(fresh, learner.targets(fresh), generator())
    _, returns, importance, epochs, _ = given
    found = critic.mean + critic.scale * returns[64:]
    torch.testing.assert_close(found, values + advantages, atol=1e-3, rtol=0)
    assert importance.tolist() == pytest.approx([1] * 64 + ratios.sqrt().tolist(), abs=1e-4)
    assert epochs == 1


def test_the_critic_finds_the_level_of_a_far_horizon_in_a_few_batches():
    config = small_config(env_name="Pendulum-v1", pg_estimator="MC", gamma=0.9999)
    with closing(PolicyGradientLearner(config)) as learner:
        batch, _ = learner.rollouts.collect(learner.policy.flat(), 1)
    batch = dataclasses.replace(batch, rewards=torch.ones_like(batch.rewards))
    for _ in range(12):
        learner.critic.fit(batch, learner.targets(batch), generator())
    values = learner.critic.values(batch.observations, batch.steps)
    assert values.tolist() == pytest.approx([10_000] * len(batch), rel=0.05)


def test_undiscounted_values_that_never_end_have_no_level_to_find():
    assert level_error(torch.ones(5), torch.zeros(5), torch.ones(5)) == 0


@pytest.mark.parametrize(
    ("iterations", "capacity", "kept"), [(7, 10_000, 4), (41, 10_000, 5), (41, 63, 4), (12, 0, 8)]
)
def test_the_priors_history_grows_with_the_run_or_is_its_last_batches(iterations, capacity, kept):
    learner = learner_after(iterations, prior_history=capacity, prior_steps=1)
    assert len(learner.estimator.prior.history) == kept


def test_the_prior_is_fitted_to_the_newest_batch_and_to_different_older_ones(monkeypatch):
    learner = learner_after(5, prior_batches=2)
    prior, fitted = learner.estimator.prior, []
    prior.history = [dict(prior.history[-1]) for _ in range(5)]
    places = {id(entry): place for place, entry in enumerate(prior.history)}

    def recalled(entries, *rest):
        fitted.append(tuple(places[id(entry)] for entry in entries))
        return history.recalled(entries, *rest)

    monkeypatch.setattr("bqpg.estimators.network_prior.recalled", recalled)
    for seed in range(20):
        prior.fit(learner.critic, learner.policy, torch.Generator().manual_seed(seed))
    assert set(fitted) == {(0, 4), (1, 4), (2, 4), (3, 4)}


def test_a_run_that_draws_from_its_history_resumes_exactly(tmp_path):
    options = {"UAPG": True, "prior_batches": 2, "critic_epochs": 3, "step_kl_halving": 500}
    options |= {"env_name": "Pendulum-v1", "prior_steps": 2, "prior_history": 1000}
    bqpg.train(small_config(run_dir=tmp_path / "whole", iterations=34, **options))
    bqpg.train(small_config(run_dir=tmp_path / "split", iterations=26, **options))
    bqpg.resume(tmp_path / "split", iterations=34)
    assert_same_run(tmp_path / "whole", tmp_path / "split")
