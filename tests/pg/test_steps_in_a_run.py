"""The settings that act between the estimator and the step, each by its own effect."""

import math
from contextlib import closing
from dataclasses import replace

import gymnasium
import pytest
import torch

import bqpg
from bqpg.critics.mlp import MLPCritic
from bqpg.estimators import Critic, Estimate, Estimator
from bqpg.pg.learner import PolicyGradientLearner
from bqpg.runs import records
from support import dense
from support.runs import assert_same_run, small_config, untimed
from support.tasks import Echo


def first_batch(**changes):
    parts = {"critic": changes.pop("critic", None)}
    with closing(PolicyGradientLearner(small_config(**changes), **parts)) as learner:
        batch, _ = learner.rollouts.collect(learner.policy.flat(), 1)
    return learner, batch


class Recorder(Critic):
    """V is 0 until it is fitted, and then 7."""

    fitted = None

    def values(self, observations, steps):
        return torch.full((len(steps),), 0.0 if self.fitted is None else 7.0, dtype=torch.float64)

    def fit(self, batch, targets, generator):
        self.fitted = targets


def test_log_std_rate_scales_that_part_of_the_direction_alone():
    directions = []
    for rate in (1.0, 0.25):
        learner, batch = first_batch(log_std_rate=rate)
        directions.append(learner.propose(batch, learner.linearised(batch), 1).direction.vector)
    assert directions[1][0] == 0.25 * directions[0][0] != 0
    assert torch.equal(directions[1][1:], directions[0][1:])


@pytest.mark.parametrize(("first", "value"), [(True, 7), (False, 0)])
def test_critic_first_decides_which_critic_scores_the_batch(first, value):
    learner, batch = first_batch(critic=Recorder(), critic_first=first)
    assert (learner.propose(batch, learner.linearised(batch), 1).targets.values == value).all()
    learner.update(batch, 1)
    assert learner.critic.fitted is not None


@pytest.mark.parametrize(("critic_tau", "lam"), [(0.0, 0.0), (0.5, 0.5), (None, 0.9)])
def test_critic_tau_is_the_lambda_of_the_critics_targets(critic_tau, lam):
    options = {"env_name": "Pendulum-v1", "gamma": 1.0, "tau": 0.9, "critic_tau": critic_tau}
    learner, batch = first_batch(critic=Recorder(), **options)
    learner.update(batch, 1)
    wanted = batch.rewards[:32] @ lam ** torch.arange(32).double()
    assert learner.critic.fitted.advantages[0] == pytest.approx(wanted)


@pytest.mark.parametrize(("first", "lam"), [(True, None), (False, None), (False, 0.3)])
@pytest.mark.parametrize(("bootstrap", "worth"), [(True, -200), (False, -2 / (0.01 + 0.99 / 8))])
def test_a_new_critic_is_levelled_half_way_to_the_worth_of_the_mean_reward(
    first, lam, bootstrap, worth, monkeypatch
):
    """A time limit that is not bootstrapped ends one step in eight."""
    options = {"pg_algorithm": "NPG", "gamma": 0.99, "tau": 0.8}
    options |= {"critic_tau": lam, "critic_first": first}
    task = {"env_name": "Pendulum-v1", "env_kwargs": {"max_episode_steps": 8}}
    learner, batch = first_batch(**task, **options, bootstrap_timeouts=bootstrap, level_critic=True)
    fitted = []
    monkeypatch.setattr(MLPCritic, "fit", lambda self, batch, targets, _: fitted.append(targets))
    learner.update(replace(batch, rewards=torch.full_like(batch.rewards, -2)), 1)
    assert fitted[0].values.tolist() == pytest.approx([worth / 2] * len(batch))
    deltas = [-2 - 0.01 * worth / 2] * 8
    if not bootstrap:
        deltas[-1] = -2 - worth / 2
    wanted = sum(delta * (0.99 * (lam or 0.8)) ** t for t, delta in enumerate(deltas))
    assert fitted[0].advantages[0] == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("changes", "warns"),
    [
        ({}, True),
        ({"pg_algorithm": "PPO"}, True),
        ({"gamma": 0.9999}, False),
        ({"bootstrap_timeouts": False}, False),
        ({"critic": "mlp"}, False),
    ],
)
def test_levelling_without_a_discount_earns_a_warning(changes, warns, caplog):
    PolicyGradientLearner(small_config(**{"gamma": 1.0} | changes)).close()
    assert ("cannot be levelled" in caplog.text) == warns


@pytest.mark.parametrize("estimator", ["MC", "BQ"])
@pytest.mark.parametrize("algorithm", ["VanillaPG", "TRPO"])
@pytest.mark.parametrize("advantages", [True, False])
def test_tiny_and_huge_rewards_are_learned_from_as_ordinary_ones(estimator, algorithm, advantages):
    gains = []
    for scale in (1.0, 1e-12, 1e15):
        options = {"pg_estimator": estimator, "pg_algorithm": algorithm, "batch_size": 200}
        config = small_config(advantage_flag=advantages, **options)

        def env(scale=scale):
            return gymnasium.wrappers.TransformReward(Echo(), lambda reward: scale * reward)

        with closing(PolicyGradientLearner(config, env=env)) as learner:
            before = learner.policy.flat()
            for iteration in (1, 2, 3):
                learner.iterate(iteration)
        gains.append(learner.policy.flat() - before)
    assert max(dense.relative_error(each, gains[0]) for each in gains[1:]) < 0.3


@pytest.mark.parametrize("algorithm", ["VanillaPG", "TRPO", "PPO"])
def test_an_entropy_bonus_keeps_the_policy_wide(algorithm, tmp_path):
    options = {"pg_algorithm": algorithm, "batch_size": 200}
    plain, wide = (
        bqpg.train(small_config(run_dir=tmp_path / str(w), entropy_weight=w, **options)).summary
        for w in (0, 5)
    )
    assert plain["action_std"] < untimed(tmp_path / "0")[0]["action_std"] < wide["action_std"]


@pytest.mark.parametrize(
    ("shape", "rates"),
    [("linear", [1, 0.75, 0.5, 0.25, 0.25]), ("cosine", [1, 0.8536, 0.5, 0.1464, 0.1464])],
)
def test_annealing_keeps_its_horizon_when_a_run_is_extended(shape, rates, tmp_path):
    options = {"anneal": shape, "max_kl": 1e-4, "damping": 1e-6, "pg_estimator": "MC"}
    options |= {"kl_test": False, "log_std_rate": 1.0, "hidden_sizes": []}
    bqpg.train(small_config(run_dir=tmp_path / "a", iterations=4, **options))
    bqpg.resume(tmp_path / "a", iterations=5)
    assert [line["kl"] / 1e-4 for line in untimed(tmp_path / "a")] == pytest.approx(rates, rel=0.1)
    bqpg.train(bqpg.Config(**records.read_config(tmp_path / "a")).updated(run_dir=tmp_path / "b"))
    assert_same_run(tmp_path / "a", tmp_path / "b")
    bqpg.train(small_config(run_dir=tmp_path / "c", iterations=5, anneal_steps=4 * 64, **options))
    assert untimed(tmp_path / "a") == untimed(tmp_path / "c")


@pytest.mark.parametrize("algorithm", ["VanillaPG", "NPG", "PPO"])
def test_annealing_shortens_every_kind_of_step(algorithm, tmp_path):
    options = {"pg_algorithm": algorithm, "iterations": 2, "lr": 1e-4, "ppo_epochs": 1}
    plain, annealed = (
        bqpg.train(small_config(run_dir=tmp_path / shape, anneal=shape, **options)).summary["kl"]
        for shape in ("none", "linear")
    )
    assert annealed / plain == pytest.approx(0.5 if algorithm == "NPG" else 0.25, rel=0.1)


@pytest.mark.parametrize("options", [{"UAPG": True}, {"recurrent": "GRU", "pg_estimator": "MC"}])
def test_ppo_resumes_exactly(options, tmp_path):
    options |= {"env_name": "CartPole-v1", "pg_algorithm": "PPO", "ppo_minibatch": 16}
    bqpg.train(small_config(run_dir=tmp_path / "whole", ppo_epochs=2, **options))
    bqpg.train(small_config(run_dir=tmp_path / "split", ppo_epochs=2, iterations=1, **options))
    bqpg.resume(tmp_path / "split", iterations=3)
    assert_same_run(tmp_path / "whole", tmp_path / "split")
    assert all(line["step_gain"] > 0 for line in untimed(tmp_path / "whole"))


@pytest.mark.parametrize("family", ["gaussian", "multidiscrete"])
def test_the_clipped_surrogate_is_ppos(family):
    policy, rows = dense.small_policy(family), torch.randperm(60)[:25]
    weights, step = torch.randn(60).double(), 0.1 * torch.randn_like(policy.theta)
    changes = dense.log_probs(policy, policy.theta + step) - dense.log_probs(policy, policy.theta)
    ratio, w = changes.sum(1).exp()[rows], weights[rows]
    assert ((ratio - 1).abs() > 0.2).any()
    wanted = (torch.min(w * ratio, w * ratio.clamp(0.8, 1.2)) - w).mean()
    surrogate = bqpg.estimators.weighted(policy, weights).clipped_surrogate
    assert surrogate(policy.moved(step).outputs[rows], rows, 0.2) == pytest.approx(wanted)


def test_ppo_refuses_an_estimate_that_has_no_minibatch_loss(tmp_path):
    class Mine(Estimator):
        def estimate(self, batch, targets, critic, policy, generator):
            return Estimate(policy.gradient(targets.y), lambda candidate: math.nan)

    with pytest.raises(bqpg.BadInput, match="has a clipped_surrogate"):
        bqpg.train(small_config(run_dir=tmp_path, pg_algorithm="PPO"), estimator=Mine())
