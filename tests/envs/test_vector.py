"""A user's own VectorEnv, in each autoreset mode."""

import gymnasium
import pytest
import torch
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import vector as wrappers

import bqpg
from bqpg.evolution import ESConfig
from support.rollouts import batches, resumed_exactly, train
from support.tasks import Counter, forked_vector

each_mode = pytest.mark.parametrize("mode", AutoresetMode)


class Staggered(Counter):
    """A Counter whose copies end at different times. It reports each step's reward in its info."""

    def __init__(self, first):
        self.episode = first - 1

    def step(self, action):
        *outcome, _ = super().step(action)
        return *outcome, {"paid": outcome[1]}


def counters(mode, kind=SyncVectorEnv):
    makers = [lambda first=first: Staggered(first) for first in range(3)]
    return {"env": lambda: kind(makers, autoreset_mode=mode)}


@each_mode
@pytest.mark.parametrize("size", [4, 23])
def test_no_filler_step_is_in_a_batch_and_no_transition_spans_two_episodes(mode, size):
    collected = batches(9, counters(mode), batch_size=size, normalise_observations=False)
    for batch, _ in collected:
        assert len(batch) == size
        episode, time = batch.observations.T
        assert torch.equal(batch.steps, time.long())
        assert torch.equal(batch.rewards, time.double() + 1)
        assert torch.equal(batch.terminated, time + 1 == 3 + episode % 3)
        following = batch.observations.roll(-1, 0)
        following[batch.ends] = batch.final_observations
        assert torch.equal(following, batch.observations + torch.tensor([0, 1]))
    assert {total for _, returns in collected for total in returns} == {6, 10, 15}


@each_mode
def test_whole_episodes_are_whole(mode):
    for batch, returns in batches(2, counters(mode), batch_size=21, whole_episodes=True):
        assert torch.equal(batch.ends, batch.terminated)
        assert float(batch.rewards.sum()) == sum(returns)


@each_mode
def test_each_mode_resumes_exactly_and_is_evaluated(mode, tmp_path, caplog):
    def env():
        options = {"vector_kwargs": {"autoreset_mode": mode}, "max_episode_steps": 12}
        return gymnasium.make_vec("CartPole-v1", 3, "sync", **options)

    run = resumed_exactly(tmp_path, {"env": env}, recurrent="GRU", batch_size=37, eval_episodes=3)
    assert run.summary["return_mean"] == run.summary["episode_length_mean"] <= 12
    assert run.summary["eval_return_mean"] == run.summary["eval_length_mean"] <= 12
    assert "cannot be saved" not in caplog.text
    assert "--num_envs has no effect" in caplog.text


def test_a_native_vector_task_in_wrappers_logs_its_own_returns(tmp_path):
    def env():
        task = wrappers.RecordEpisodeStatistics(gymnasium.make_vec("CartPole-v1", 2))
        return wrappers.NormalizeReward(wrappers.NormalizeObservation(task))

    summary = resumed_exactly(tmp_path, {"env": env}, batch_size=100, eval_episodes=2).summary
    assert summary["return_mean"] == summary["episode_length_mean"]
    assert summary["eval_return_mean"] == pytest.approx(summary["eval_length_mean"])


@pytest.mark.parametrize("kind", [SyncVectorEnv, forked_vector])
def test_infos_include_each_episodes_last_step(kind, tmp_path):
    parts = counters(AutoresetMode.SAME_STEP, kind)
    run = train(tmp_path, parts, iterations=1, batch_size=36, log_info=["paid"])
    assert run.summary["info_paid"] == (6 + 10 + 15) / 12
    assert bqpg.resume(run.path, iterations=2, **parts).summary["env_steps"] == 72


def test_misuse_is_refused_with_its_cause(tmp_path):
    parts = counters(AutoresetMode.NEXT_STEP)
    with pytest.raises(bqpg.BadInput, match="at least the VectorEnv's 3"):
        batches(0, parts, batch_size=2, svd_low_rank=1)
    with pytest.raises(bqpg.BadInput, match="not a VectorEnv"):
        bqpg.train(ESConfig(run_dir=tmp_path), **parts)
    only = parts["env"]()
    with pytest.raises(bqpg.BadInput, match="a new environment each time"):
        batches(0, {"env": lambda: only})
