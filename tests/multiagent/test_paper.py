"""`bqpg multiagent --preset paper`, against plain float64 statements of the authors' behaviour."""

from contextlib import closing
from itertools import pairwise

import numpy as np
import pytest
import torch

import bqpg
from bqpg.multiagent import MultiAgentConfig
from bqpg.multiagent.config import PAPER_NAVIGATION
from bqpg.multiagent.learner import TeamLearner
from bqpg.multiagent.navigation import paper_env
from bqpg.multiagent.navigation_engine import NavigationEngine
from bqpg.studies.multiagent_paper import SharingTeam, compare_with_central
from support import dense
from support.runs import assert_same_run
from support.teams import team_config

TASK = {"preset": "paper", "env_name": PAPER_NAVIGATION, "env_kwargs": {"max_cycles": 5}}


@pytest.fixture(scope="module")
def team():
    with closing(TeamLearner(team_config(**TASK, damping=0.1, cg_iterations=200, rho=50))) as made:
        yield made, made.collect(1)[0]


def selu_network(theta, sizes, x):
    """A float64 network, from its flat weights."""
    for depth, (m, n) in enumerate(pairwise(sizes)):
        weight, bias, theta = theta.split([m * n, n, len(theta) - m * n - n])
        x = (torch.nn.functional.selu(x) if depth else x) @ weight.view(n, m).T + bias
    return x


def test_the_preset_has_the_published_sizes_and_a_central_learner_with_one_view():
    config = MultiAgentConfig(preset="paper")
    assert (config.env_name, config.view, config.max_kl) == (PAPER_NAVIGATION, "own", 0.003)
    assert (config.hidden_sizes, config.admm_iterations) == ((128, 128), 100)
    assert config.updated(mode="central").view == "first"
    assert MultiAgentConfig(mode="central").view == "own"
    with pytest.raises(bqpg.BadInput, match="--value_clip needs --critic scaled"):
        config.updated(value_clip=1)


def test_an_action_moves_its_agent_within_the_step(team):
    env = paper_env()
    env.reset(seed=0)
    for index, entity in enumerate(env.unwrapped.world.entities):
        entity.state.p_pos = np.array([0.0, index])
    seen = [env.step({"agent_0": 2, "agent_1": 0, "agent_2": 0})[0]["agent_0"] for _ in range(2)]
    np.testing.assert_allclose(np.array(seen)[:, [0, 2]], [[0.5, 0.05], [0.875, 0.1375]], 1e-6)
    assert type(team[0].rollouts.pool.local.engine) is NavigationEngine


def test_agent_0_pays_the_whole_distance_to_each_landmark():
    env = paper_env()
    env.reset(seed=0)
    world = env.unwrapped.world
    for index, (agent, landmark) in enumerate(zip(world.agents, world.landmarks, strict=True)):
        agent.state.p_pos, landmark.state.p_pos = np.array([[0, 2.0 * index], [0.5, 2.0 * index]])
    rewards = env.step(dict.fromkeys(env.agents, 0))[1]
    assert list(rewards.values()) == pytest.approx([-1.5, 0, 0])


@pytest.mark.parametrize(
    ("mode", "view", "columns"),
    [("central", "first", [(0, 1)]), ("consensus", "all", [(0, 6)] * 3)],
)
def test_a_learner_has_the_observations_of_its_view(mode, view, columns):
    with closing(TeamLearner(team_config(mode=mode, view=view))) as learner:
        batch, _ = learner.collect(1)
        for own, (start, stop) in zip(learner.prepare(batch, 1)[0], columns, strict=True):
            assert own.observations.equal(batch.observations[:, start:stop])


def test_advantages_run_on_through_resets_on_a_selu_critics_raw_values(team):
    learner, batch = team
    (own, *_), (targets, *_), _ = learner.prepare(batch, 1)
    critic = learner.members[0].critic
    theta = critic.theta.double().requires_grad_()
    values = selu_network(theta, (14, 6, 1), own.observations.double())[:, 0]
    wanted, carried = torch.zeros(len(own), dtype=torch.float64), 0.0
    for t in reversed(range(len(own))):
        error = own.rewards[t] + 0.995 * values[(t + 1) % len(own)] - values[t]
        wanted[t] = carried = error.item() + 0.995 * 0.95 * carried
    assert dense.relative_error(targets.advantages, wanted) < 1e-5

    (slope,) = torch.autograd.grad((values - wanted).square().mean() / 2, theta)
    found = critic.gradient(critic.loss, own.observations, wanted.float()[:, None], None)
    assert dense.relative_error(found, slope) < 1e-5
    critic.fit(own, targets, dense.generator())
    assert (critic.mean, critic.scale) == (0, 1)


def test_a_full_step_is_the_dense_natural_gradient_at_the_trust_regions_edge(team, monkeypatch):
    learner, batch = team
    monkeypatch.setattr(type(learner.rules.search), "fraction", lambda *_: 1.0)
    (own, *_), targets, (agent, *_) = learner.prepare(batch, 1)
    agent.propose()

    def log_probabilities(theta):
        logits = selu_network(theta, (14, 6, 15), own.observations.double())
        return logits.view(-1, 3, 5).log_softmax(2)

    theta = learner.members[0].policy.flat().double()
    slopes, chances = torch.func.jacfwd(log_probabilities)(theta), log_probabilities(theta).exp()
    fisher = torch.einsum("bna,bnap,bnaq->pq", chances[::5], slopes[::5], slopes[::5]) / 12
    each = torch.stack([one.advantages for one in targets])
    taken = torch.nn.functional.one_hot(own.actions.long(), 5).double()
    advantages = (each[0] - each.mean()) / each.std(correction=0)
    gradient = torch.einsum("b,bna,bnap->p", advantages, taken, slopes) / len(own)
    x = torch.linalg.solve(fisher + 0.1 * torch.eye(len(theta)), gradient)
    length = (2 * 0.02 / (gradient @ x)).sqrt()
    assert length > 2 / (2 * 50)  # so that the usual rule would have stopped well short
    assert dense.relative_error(agent.proposal.step, length * x) < 1e-3


@pytest.mark.parametrize("changes", [{"pg_estimator": "BQ"}, {"mode": "central"}])
def test_a_run_resumes_exactly_and_can_be_played(tmp_path, changes):
    settings = TASK | changes | {"eval_episodes": 1}
    whole = bqpg.train(team_config(**settings, run_dir=tmp_path / "whole")).path
    parts = bqpg.train(team_config(**settings, iterations=1, run_dir=tmp_path / "parts")).path
    bqpg.resume(parts, iterations=2)
    assert_same_run(whole, parts)


def test_the_study_finds_a_central_learner_equal_to_itself(tmp_path):
    small = {"seed": 0, "batch_size": 100, "hidden_sizes": [4], "mode": "central", "view": "all"}
    (row,) = compare_with_central(tmp_path, one_network=True, **small)
    assert [row[name] for name in ("cosine", "gain_share", "kl_share")] == pytest.approx([1] * 3)


def test_consensus_finds_the_central_step_only_if_the_agents_have_one_network(tmp_path):
    small = {"seed": 0, "batch_size": 200, "hidden_sizes": [4], "view": "all", "fisher_stride": 1}
    small |= {"rho": 0.3, "admm_iterations": 45}
    (same,), (apart,) = (compare_with_central(tmp_path, one, **small) for one in (True, False))
    assert same["cosine"] > 0.85
    assert apart["cosine"] < 0.8


def test_a_sharing_team_splits_each_steps_reward_evenly(team):
    private, batch = team
    with closing(SharingTeam(private.config)) as sharing:
        shared, _ = sharing.collect(1)
    assert not torch.equal(batch.rewards[:, 0], batch.rewards[:, 1])
    for rewards in shared.rewards.T:
        torch.testing.assert_close(rewards, batch.rewards.sum(1) / 3)
