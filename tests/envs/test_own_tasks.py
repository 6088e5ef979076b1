"""Ordinary environments, with the habits and the wrappers that they come with."""

import collections
import sys
import threading

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers

import bqpg
from bqpg.core.seeding import derive_seed
from bqpg.envs import control_suite
from bqpg.envs.making import make_env
from bqpg.envs.snapshots import can_snapshot
from bqpg.evolution import ESConfig
from bqpg.pg.parts.task import env_for, spaces_for, task_facts
from bqpg.runs.evaluation import restore_run
from support.rollouts import batches, resumed_exactly, train
from support.runs import learner_state, python, small_config, untimed
from support.tasks import AnySpaces, Counter, Echo, forked_vector
from support.teams import Favours, team_config

SMALL_ES = {"seed": 0, "iterations": 1, "num_pairs": 3, "num_workers": 1, "progress": False}


class LegacySeeds(Echo):
    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.np_random = np.random.RandomState(seed)
        return super().reset()


class Changed(Echo):
    """Passes each step's outcome through a function."""

    def __init__(self, change):
        super().__init__()
        self.change = change

    def step(self, action):
        return self.change(*super().step(action))


@pytest.mark.parametrize("preset", ["paper", "tuned"])
def test_a_task_that_takes_32_bit_seeds_trains_resumes_and_is_evaluated(preset, tmp_path):
    parts = {"env": lambda: wrappers.PassiveEnvChecker(LegacySeeds())}
    run = resumed_exactly(tmp_path, parts, preset=preset, eval_episodes=3)
    assert run.summary["eval_return_std"] > 0


def test_evolution_takes_short_seeds_and_rewards_in_arrays(tmp_path):
    def env():
        return wrappers.TransformReward(LegacySeeds(), lambda reward: np.array([reward]))

    summary = bqpg.train(ESConfig(**SMALL_ES, run_dir=tmp_path), env=env).summary
    assert summary["eval_return_std"] > 0


def test_a_task_that_takes_long_seeds_gets_them_whole():
    [(batch, _)] = batches(1, normalise_observations=False)
    assert batch.observations[0] == Echo().reset(seed=derive_seed(0, "environment", 0))[0][0]


def test_rewards_and_endings_of_shape_one_give_the_same_run(tmp_path):
    def boxed(seen, reward, ended, *rest):
        return seen, np.array([reward]), np.array([ended]), *rest

    runs = [
        train(tmp_path / name, {"env": env}, iterations=1, eval_episodes=2).summary
        for name, env in (("plain", Echo), ("boxed", lambda: Changed(boxed)))
    ]
    for key in ("return_mean", "eval_return_mean"):
        assert runs[0][key] == runs[1][key]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda seen, *rest: (np.zeros(3), *rest), r"shape \(3,\), and the space has shape \(1,\)"),
        (lambda seen, reward, *rest: (seen, [reward] * 2, *rest), r"one number.*\(2,\)"),
    ],
)
def test_a_step_that_breaks_the_contract_is_named(change, message):
    with pytest.raises(bqpg.RunFailed, match=message):
        batches(1, {"env": lambda: Changed(change)})


def test_a_short_observation_is_not_broadcast():
    class Short(gymnasium.Wrapper):
        def step(self, action):
            seen, *rest = super().step(action)
            return seen[:1], *rest

    with pytest.raises(bqpg.RunFailed, match=r"\(1,\).*\(4,\)"):
        batches(1, {"env": lambda: Short(make_env("CartPole-v1"))})


def endless():
    return AnySpaces(spaces.Box(0, 1, (1,)), spaces.Discrete(2))


def test_whole_episodes_are_held_to_the_size_limits(monkeypatch):
    monkeypatch.setattr("bqpg.settings.sizes.MAX_GP_SAMPLES", 300)
    assert len(batches(1, {"env": endless}, whole_episodes=True, episode_cap=150)[0][0]) == 300
    with pytest.raises(bqpg.BadInput, match=r"over 150 steps.*past 300 samples"):
        batches(0, {"env": endless}, whole_episodes=True, episode_cap=151)

    class EndsOnce(Counter):
        def step(self, action):
            seen, reward, ended, *rest = super().step(action)
            return seen, reward, ended and self.episode == 0, *rest

    with pytest.raises(bqpg.RunFailed, match="past 300 samples"):
        batches(1, {"env": EndsOnce}, whole_episodes=True)


def test_a_teams_episodes_are_held_to_the_size_limits(monkeypatch, tmp_path):
    monkeypatch.setattr("bqpg.settings.sizes.MAX_BLOCK", 50_000)
    with pytest.raises(bqpg.BadInput, match="an episode lasted over"):
        bqpg.train(team_config(run_dir=tmp_path), env=lambda: Favours(length=10**9))


@pytest.mark.parametrize("key", ["episode", "mine"])
def test_the_tasks_own_returns_are_logged_where_they_are_recorded(key, tmp_path, caplog):
    def env():
        task = wrappers.RecordEpisodeStatistics(make_env("CartPole-v1"), stats_key=key)
        return wrappers.NormalizeReward(task)

    summary = resumed_exactly(tmp_path, {"env": env}, eval_episodes=2).summary
    assert summary["return_mean"] == summary["episode_length_mean"]
    assert summary["eval_return_mean"] == summary["eval_length_mean"]
    assert "wrapper" not in caplog.text
    assert batches(1, {"env": env})[0][0].rewards.std() > 0  # learning uses the wrapper's


def test_evolution_logs_the_tasks_own_returns_too(tmp_path):
    def env():
        task = wrappers.RecordEpisodeStatistics(wrappers.TimeLimit(Counter(), 3))
        return wrappers.TransformReward(task, lambda reward: 100 * reward)

    summary = bqpg.train(ESConfig(**SMALL_ES, run_dir=tmp_path), env=env).summary
    assert summary["return_mean"] == summary["eval_return_mean"] == 1 + 2 + 3


@pytest.mark.parametrize("outer", [[], ["gymnasium.wrappers:RecordEpisodeStatistics"]])
def test_changed_rewards_with_no_record_earn_a_warning(outer, caplog):
    batches(0, wrappers=["gymnasium.wrappers:NormalizeReward", *outer])
    assert caplog.text.count("the wrapper NormalizeReward changes the rewards") == 1


def test_a_normalising_wrappers_statistics_are_kept_for_evaluation(tmp_path, caplog):
    parts = {"env": lambda: wrappers.NormalizeObservation(make_env("Pendulum-v1"))}
    run = resumed_exactly(tmp_path, parts)
    assert "the wrapper NormalizeObservation" in caplog.text
    played, _ = restore_run(run.path, parts)
    played.reset(seed=0)
    played.step(np.zeros(1))
    played.close()
    assert played.env.obs_rms.count == pytest.approx(1 + 64, abs=0.01)


class Stacked(gymnasium.Wrapper):
    """Repeats each action, adds noise to it, and pays the mean of the last three rewards."""

    def __init__(self, env):
        super().__init__(env)
        self.recent, self.noise = collections.deque(maxlen=3), np.random.default_rng(0)

    def step(self, action):
        self.env.step(action)
        seen, reward, *rest = self.env.step(action + self.noise.normal(size=1))
        self.recent.append(np.float32(reward))
        return seen, sum(self.recent) / 3, *rest


def test_wrappers_apply_innermost_first_and_resume_exactly(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(wrappers, "Stacked", Stacked, raising=False)
    names = [f"gymnasium.wrappers:{name}" for name in ("Stacked", "TimeAwareObservation")]
    task = {"env_name": "Pendulum-v1", "env_kwargs": {"max_episode_steps": 50}, "wrappers": names}
    env = env_for(small_config(**task), None)
    assert (type(env), type(env.env)) == (wrappers.TimeAwareObservation, Stacked)
    run = resumed_exactly(tmp_path, **task, eval_episodes=1)
    assert run.summary["episode_length_mean"] == run.summary["eval_length_mean"] == 25
    assert learner_state(run.path)["normaliser"]["mean"].shape == (4,)
    assert "cannot be saved" not in caplog.text


@pytest.mark.parametrize("held", [threading.Lock(), [object()], np.zeros(10**6 + 1)])
def test_a_wrapper_that_holds_what_cannot_be_saved_is_not_trusted(held):
    env = gymnasium.Wrapper(Echo())
    assert can_snapshot(env)
    env.held = held
    assert not can_snapshot(env)


@pytest.mark.parametrize(
    ("changes", "parts", "message"),
    [
        ({"wrappers": ["nowhere:Wrapper"]}, {}, "nowhere:Wrapper cannot be imported"),
        ({"wrappers": ["gymnasium.wrappers:Nothing"]}, {}, "cannot be imported"),
        ({"wrappers": ["gymnasium.wrappers:TimeLimit"]}, {}, "max_episode_steps"),
        ({"wrappers": ["builtins:str"]}, {}, "must return an environment; got str"),
        ({}, {"env": lambda: "CartPole-v1"}, "Env or VectorEnv; got str"),
        ({}, {"env": lambda size: Echo()}, "must need no arguments"),
        ({"log_info": ["a"]}, {"env": lambda: Changed(lambda *o: (*o[:4], {"a": "x"}))}, "number"),
    ],
)
def test_misuse_is_refused_with_its_cause(changes, parts, message):
    with pytest.raises(bqpg.BadInput, match=message):
        batches(1, parts, **changes)


def test_info_keys_are_averaged_over_the_steps_that_have_them(tmp_path, caplog):
    class Telling(Counter):
        def step(self, action):
            *outcome, _ = super().step(action)
            return *outcome, {"Time": self.time} | ({"won": self.time == 4} if outcome[2] else {})

    options = {"batch_size": 24, "log_info": ["Time", "won", "time"], "num_workers": 2}
    [line] = untimed(train(tmp_path, {"env": Telling}, iterations=1, **options).path)
    assert line["info_Time"] == (6 + 10 + 15) / 12
    assert (line["info_won"], line["info_time"], line["episode_length_mean"]) == (1 / 3, None, 4)
    assert caplog.text.count("--log_info") == caplog.text.count("--log_info time: no step") == 1


@pytest.mark.parametrize(
    ("env", "facts"),
    [
        (Echo, {"no action mask"}),
        (lambda: wrappers.TimeLimit(Counter(), 5), {"no action mask", "time limit", "unit bounds"}),
        (lambda: make_env("Taxi-v4"), {"discrete actions", "time limit"}),
        (
            lambda: gymnasium.make_vec("CartPole-v1", 2),
            {"discrete actions", "no action mask", "vector env"},
        ),
    ],
)
def test_the_facts_about_a_task(env, facts):
    example = env_for(small_config(), env)
    assert task_facts(example, spaces_for(small_config(), example)) == facts


def test_a_dm_control_task_resumes_exactly_and_is_evaluated(tmp_path, caplog):
    # Reacher moves its target by editing the model. Episodes of 20 steps end inside each batch.
    task = {"env_name": "dm_control/reacher-easy-v0"}
    task["env_kwargs"] = {"task_kwargs": {"time_limit": 0.4}}
    run = resumed_exactly(tmp_path, **task, eval_episodes=1)
    assert run.summary["episode_length_mean"] == run.summary["eval_length_mean"] == 20
    assert "saved" not in caplog.text
    assert "not exact" not in caplog.text


def test_registering_dm_controls_tasks_prints_nothing():
    done = python("-c", "from bqpg.envs import control_suite; control_suite.register()")
    assert (done.returncode, done.stdout) == (0, "")


def test_a_missing_dm_control_is_named_with_both_commands(monkeypatch):
    monkeypatch.setitem(sys.modules, "dm_control.suite", None)
    commands = r'".\[dm_control\]" && pip install --no-deps -r requirements-dm_control.txt$'
    with pytest.raises(bqpg.BadInput, match=commands):
        control_suite.register()


def test_a_vector_envs_own_returns_are_found_under_any_key(tmp_path):
    def env():
        wrappers = gymnasium.wrappers.vector
        task = wrappers.RecordEpisodeStatistics(
            gymnasium.make_vec("CartPole-v1", 2), stats_key="ep"
        )
        return wrappers.TransformReward(task, lambda rewards: 10 * rewards)

    summary = bqpg.train(small_config(run_dir=tmp_path, iterations=1), env=env).summary
    assert summary["return_mean"] == summary["episode_length_mean"]


def test_a_reward_wrapper_inside_an_async_vector_env_is_named(tmp_path, caplog):
    def one():
        return gymnasium.wrappers.NormalizeReward(gymnasium.make("CartPole-v1"))

    config = small_config(run_dir=tmp_path, iterations=1)
    bqpg.train(config, env=lambda: forked_vector([one] * 2))
    assert "NormalizeReward changes the rewards" in caplog.text
