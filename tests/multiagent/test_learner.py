"""Whole teams: what each member sees, what they learn, resuming, and refusals."""

import dataclasses
import json
from contextlib import closing

import numpy as np
import pytest
import torch

import bqpg
from bqpg.cli import main
from bqpg.multiagent.config import NAVIGATION
from bqpg.multiagent.learner import TeamLearner
from bqpg.runs.records import read_config, read_metrics
from support import dense
from support.runs import assert_identical, assert_same_run, learner_state
from support.teams import SMALL, Favours, team_config

SHORT_NAVIGATION = {"env_name": NAVIGATION, "env_kwargs": {"max_cycles": 7}}


@pytest.fixture
def team():
    made = []

    def make(**changes):
        made.append(TeamLearner(team_config(**changes)))
        return made[-1]

    yield make
    for learner in made:
        learner.close()


def command(folder, **changes):
    flags = SMALL | {"run_dir": folder} | changes
    return main(["multiagent", *(f"--{name}={value}" for name, value in flags.items())])


def objectives(learner, batch):
    return [agent.objective for agent in learner.prepare(batch, 1)[2]]


def weights(learner):
    return torch.cat([member.policy.flat() for member in learner.members])


@pytest.mark.parametrize(
    ("settings", "kinds", "generous"),
    [
        ({}, "ddm", True),
        ({"imitation": True}, "ccc", True),
        ({"pg_estimator": "BQ"}, "dd", True),
        ({"mode": "central"}, "ddm", True),
        ({"mode": "independent"}, "ddm", False),
        ({"mode": "independent"}, "ccc", False),
    ],
)
def test_a_team_learns_to_do_favours_and_independent_learners_do_not(
    tmp_path, settings, kinds, generous
):
    task = {"kinds": kinds, "length": 1}
    sizes = {"iterations": 10, "batch_size": 120, "max_kl": 0.1, "eval_episodes": 10}
    config = team_config(env_kwargs=task, run_dir=tmp_path, **sizes, **settings)
    share = bqpg.train(config).summary["eval_return_mean"] / (2 * len(kinds))
    assert share == pytest.approx(float(generous), abs=0.15)
    for line in read_metrics(tmp_path):
        assert all(value <= 0.15 for name, value in line.items() if name.endswith("kl"))
        private = [value for name, value in line.items() if name.endswith("/return")]
        assert sum(private) == pytest.approx(line["return_mean"])


@pytest.mark.parametrize("estimator", ["MC", "BQ"])
def test_a_member_knows_nothing_of_the_others_but_their_actions_and_pooled_moments(team, estimator):
    settings = {"pg_estimator": estimator, "env_kwargs": {"length": 1}}
    batch, _ = team(**settings).collect(1)
    order = torch.randperm(len(batch), generator=dense.generator())
    observations, rewards = batch.observations.clone(), batch.rewards.clone()
    observations[:, 1:], rewards[:, 1:] = observations[order, 1:], rewards[order, 1:]
    shuffled = dataclasses.replace(batch, observations=observations, rewards=rewards)
    before, after = (objectives(team(**settings), each) for each in (batch, shuffled))
    assert torch.allclose(before[0].gradient, after[0].gradient, atol=1e-6)
    assert not torch.allclose(before[1].gradient, after[1].gradient, atol=1e-2)


@pytest.mark.parametrize("kinds", ["dmd", "ccc"])
def test_each_agent_plays_its_own_part_of_its_own_policy(team, kinds):
    learner = team(env_kwargs={"kinds": kinds}, batch_size=6)
    torch.manual_seed(0)
    for index, member in enumerate(learner.members):  # so sharp that it plays its likeliest action
        policy = member.policy
        policy.assign(torch.randn(len(policy.flat())))
        policy.network.layers[-1].weight.data *= 1000
        if policy.family.shared:
            policy.log_std.data = torch.where(member.owners == index, -20.0, 5.0)
    batch, _ = learner.collect(1)
    for index, (member, own) in enumerate(
        zip(learner.members, learner.prepare(batch, 1)[0], strict=True)
    ):
        family, z = member.policy.family, member.policy(own.observations).detach().numpy()
        likeliest = family.sample(z, np.zeros((len(z), family.width)))
        mine = (member.owners == index).numpy()
        np.testing.assert_allclose(batch.actions.numpy()[:, mine], likeliest[:, mine], atol=1e-2)


def test_gradients_share_one_scale_of_advantages(team):
    solving = {"fisher_stride": 3, "damping": 0.5, "cg_iterations": 100}
    learner = team(env_kwargs={"length": 1}, level_critic=False, **solving)
    batch, _ = learner.collect(1)
    rewards = batch.rewards * torch.tensor([1, 20, 0.1])  # the advantages, as V starts at zero
    pooled = (rewards - rewards.mean()) / rewards.std(correction=0)
    each = objectives(learner, dataclasses.replace(batch, rewards=rewards))
    for objective, advantages in zip(each, pooled.T, strict=True):
        wanted = dense.scores(objective.policy) @ advantages / len(batch)
        assert dense.relative_error(objective.gradient, wanted) < 1e-5
    whole = objective.policy
    third = type(whole)(whole.module, (whole.inputs[0][::3],), whole.actions[::3])
    solved = torch.linalg.solve(dense.fisher(third, 0.5), wanted)
    assert dense.relative_error(objective.solve(objective.gradient), solved) < 1e-4


@pytest.mark.parametrize("ignore_resets", [False, True])
def test_a_new_critic_is_levelled_at_the_worth_of_its_agents_mean_reward(team, ignore_resets):
    learner = team(**SHORT_NAVIGATION, gamma=0.9, ignore_resets=ignore_resets)
    batch, _ = learner.collect(1)
    rewards = torch.tensor([-2.0, 0.5, 0.0]).to(batch.rewards).repeat(len(batch), 1)
    rewards[0, 2] = len(batch)
    ending = {"terminated": batch.ends} if ignore_resets else {}  # which it then ignores
    _, targets, _ = learner.prepare(dataclasses.replace(batch, rewards=rewards, **ending), 1)
    for own, worth in zip(targets, (-20, 5, 10), strict=True):
        np.testing.assert_allclose(own.values, worth)
    for own in targets[:2]:  # no step looks better than another
        np.testing.assert_allclose(own.advantages, 0, atol=1e-9)


@pytest.mark.parametrize("mode", ["consensus", "central", "independent"])
def test_a_team_whose_rewards_never_vary_moves_as_one_that_is_not_levelled(team, mode):
    learners = [team(**SHORT_NAVIGATION, mode=mode, level_critic=on) for on in (True, False)]
    for learner in learners:
        batch, _ = learner.collect(1)
        costs = dataclasses.replace(batch, rewards=-torch.ones_like(batch.rewards))
        assert learner.update(costs, 1)["kl"] > 1e-4
    assert_identical(*(learner.state_dict() for learner in learners))


@pytest.mark.parametrize(("gamma", "on"), [(1, True), (1, False), (0.9999, True)])
def test_levelling_without_a_discount_earns_a_warning(team, gamma, on, caplog):
    team(gamma=gamma, level_critic=on)
    assert ("cannot be levelled" in caplog.text) == (gamma == 1 and on)


@pytest.mark.parametrize("critic", ["scaled", "paper"])
def test_a_levelled_critic_has_no_mean_td_error_where_episodes_terminate(team, critic):
    learner = team(env_kwargs={"length": 4, "random_length": True}, critic=critic, gamma=0.9)
    learner.iterate(1)
    batches, targets, _ = learner.prepare(learner.collect(2)[0], 2)
    for own, values in zip(batches, (each.values for each in targets), strict=True):
        errors = own.rewards + 0.9 * values.roll(-1) * ~own.terminated - values
        assert abs(errors.mean()) < 1e-9 < 0.1 < errors.std()


def test_only_new_runs_of_the_tuned_preset_level_their_critics():
    stored = team_config().as_dict()
    assert stored.pop("level_critic")
    assert not type(team_config()).stored(stored).level_critic
    assert not team_config(preset="paper").level_critic


def test_no_agents_gp_changes_its_say(team):
    plain, bayesian = team(cg_iterations=100), team(cg_iterations=100, pg_estimator="BQ")
    for member, noise in zip(bayesian.members, (0.002, 0.7, 50.0), strict=True):
        member.estimator.gp.likelihood.noise = noise
    batch, _ = plain.collect(1)
    batch = dataclasses.replace(batch, rewards=batch.rewards * torch.tensor([1, 20, 0.1]))
    pairs = list(zip(objectives(plain, batch), objectives(bayesian, batch), strict=True))
    for mc, bq in pairs:
        inverse = mc.fisher.to_dense().double().inverse()
        wanted, found = (g @ inverse @ g for g in (mc.gradient.double(), bq.gradient.double()))
        assert found == pytest.approx(float(wanted), rel=1e-3)
    assert dense.relative_error(pairs[0][1].gradient, pairs[0][0].gradient.double()) > 0.1


def test_reversing_an_edge_leaves_the_policies_unchanged(team):
    first, second = team(graph="0-1 1-2 2-0"), team(graph="0-1 2-1 2-0")
    start = weights(first)
    first.iterate(1), second.iterate(1)
    assert torch.equal(weights(first), weights(second))
    assert not torch.equal(weights(first), start)


def test_with_one_agent_every_mode_is_the_same_trpo(team):
    learners = [
        team(mode=m, env_kwargs={"kinds": "c"}) for m in ("consensus", "central", "independent")
    ]
    kls = [learner.iterate(1).metrics["kl"] for learner in learners]
    assert kls[0] == kls[1] == kls[2] == pytest.approx(0.02, rel=0.5)
    assert torch.equal(weights(learners[0]), weights(learners[2]))


def test_more_iterations_bring_the_agents_closer(team):
    few, many = (team(admm_iterations=count, **SHORT_NAVIGATION).iterate(1) for count in (3, 30))
    for name in ("consensus_residual", "consensus_disagreement"):
        assert 0 < many.metrics[name] < few.metrics[name] / 2


@pytest.mark.parametrize("imitation", [False, True])
def test_only_imitation_mends_a_wrong_model_of_a_peer(team, imitation):
    learner = team(imitation=imitation, batch_size=300, env_kwargs={"kinds": "dd"}, max_kl=0.05)
    learner.members[0].policy.network.layers[-1].bias.data[2] = 2  # about player_1's first choice
    errors, kls = [], []
    for iteration in range(1, 5):
        batch, _ = learner.collect(iteration)
        metrics = learner.update(dataclasses.replace(batch, rewards=0 * batch.rewards), iteration)
        errors.append(metrics["peer_model_error"]), kls.append(metrics["player_0/kl"])
    exact = np.log(2 + np.e**2) - 2 / 3 - np.log(3)  # KL(uniform‖model), in one of the two pairs
    assert errors[0] == pytest.approx(exact / 2, abs=0.06)
    assert errors[-1] == pytest.approx(0 if imitation else exact / 2, abs=0.06)
    assert max(kls) <= 0.075


def test_edges_come_in_turn_or_at_random(team):
    assert team().schedule(1) == [(0, 1), (1, 2), (2, 0)] * 2
    learner = team(edge_order="random", admm_iterations=30)
    assert learner.schedule(1) == learner.schedule(1) != learner.schedule(2)
    assert set(learner.schedule(1)) == set(learner.edges)


@pytest.mark.parametrize("estimator", ["MC", "BQ"])
def test_constant_rewards_move_nothing(team, estimator):
    learner = team(pg_estimator=estimator)
    batch, start = learner.collect(1)[0], weights(learner)
    metrics = learner.update(dataclasses.replace(batch, rewards=0 * batch.rewards), 1)
    assert torch.equal(weights(learner), start)
    assert metrics["player_0/step_outcome"] == "skipped"


@pytest.mark.parametrize(
    "changes",
    [
        SHORT_NAVIGATION | {"normalise_observations": True, "value_clip": 0.1},
        {"env_kwargs": {"kinds": "cc", "random_length": True}, "pg_estimator": "BQ"},
        {"env_name": "mpe/simple_speaker_listener_v4", "mode": "central"},
        {"edge_order": "random", "graph": "complete", "entropy_weight": 0.1, "imitation": True},
    ],
)
def test_a_resumed_run_is_the_uninterrupted_one(tmp_path, changes):
    bqpg.train(team_config(run_dir=tmp_path / "whole", iterations=4, **changes))
    bqpg.train(team_config(run_dir=tmp_path / "parts", iterations=2, **changes))
    assert main(["multiagent", f"--resume={tmp_path / 'parts'}", "--iterations=4"]) == 0
    assert_same_run(tmp_path / "whole", tmp_path / "parts")


def test_the_number_of_workers_changes_nothing(tmp_path):
    for workers in (1, 2):
        changes = SHORT_NAVIGATION | {"num_workers": workers, "num_envs": 3}
        bqpg.train(team_config(run_dir=tmp_path / str(workers), **changes))
    assert_identical(learner_state(tmp_path / "1"), learner_state(tmp_path / "2"))


@pytest.mark.parametrize("continuous", [False, True])
def test_an_unmodified_task_trains_and_evaluates_from_the_command_line(
    tmp_path, capsys, continuous
):
    task = {"env_name": "mpe/simple_reference_v3", "env_kwargs": {"continuous_actions": continuous}}
    assert command(tmp_path, eval_episodes=2, **task) == 0
    capsys.readouterr()
    assert main(["evaluate", str(tmp_path), "--episodes=2", "--json"]) == 0
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert json.loads(capsys.readouterr().out)["return_mean"] == summary["eval_return_mean"]
    assert summary["kl"] > 0


def test_a_team_on_your_own_environment_loads_as_a_policy(tmp_path):
    def env():
        return Favours("md", length=10**9)

    bqpg.train(team_config(run_dir=tmp_path, episode_cap=5), env=env)
    assert read_metrics(tmp_path)[0]["episodes"] == 12
    with closing(env()) as task:
        actions = bqpg.load_policy(tmp_path, env=env)(task.reset(seed=0)[0])
        assert all(task.action_space(agent).contains(actions[agent]) for agent in task.agents)


@pytest.mark.parametrize(("given", "label"), [(NAVIGATION, "Favours"), ("mine", "mine")])
def test_a_run_is_named_after_its_own_environment(given, label, tmp_path):
    run = bqpg.train(team_config(env_name=given, output_directory=tmp_path), env=Favours)
    assert run.path.name.startswith(f"{label}_")
    assert read_config(run.path)["env_name"] == label


def test_one_environment_cannot_stand_for_two():
    task = Favours()
    with pytest.raises(bqpg.BadInput, match="a new environment each time"):
        TeamLearner(team_config(), env=lambda: task)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"graph": "0-1"}, "disconnected: no path from agent 0 to 2 (player_2)"),
        ({"graph": "0-1 2-2"}, "self-loop, 2-2"),
        ({"rho": 0}, "--rho must be"),
        ({"admm_iterations": 2}, "at least the graph's 3 edges"),
        ({"env_kwargs": {"leaver": "player_1"}}, "player_1 left mid-episode, at step 2"),
        ({"env_kwargs": {"latecomer": "player_2"}}, "began without player_2"),
        ({"env_kwargs": {"kinds": "dc"}}, "player_0 has discrete actions and player_1 has cont"),
        ({"env_kwargs": {"kinds": "db"}}, "player_1: MultiBinary actions"),
        ({"env_kwargs": {"kinds": "d" * 65}}, "65 agents"),
        ({"env_kwargs": {"colour": 1}}, "cannot be made with --env_kwargs"),
        ({"env_name": "mpe/simple_spred_v4"}, "Did you mean mpe/simple_spread_v4?"),
        ({"env_name": "nowhere:task_v0"}, "cannot import nowhere"),
        ({"env_name": NAVIGATION, "env_kwargs": {"N": 0}}, "N must be from 1 to 64"),
        ({"num_envs": 61}, "--num_envs must be at most --batch_size"),
        ({"batch_size": 5_000_000, "env_kwargs": {"kinds": "d" * 6}}, "and messages is"),
    ],
)
def test_what_cannot_work_is_refused_before_a_folder_is_made(tmp_path, capsys, changes, message):
    assert command(tmp_path / "run", **changes) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
