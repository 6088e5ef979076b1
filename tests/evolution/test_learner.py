"""Whole runs of `bqpg es`."""

import json
from contextlib import closing

import gymnasium
import numpy as np
import pytest

import bqpg
from bqpg.cli import main
from bqpg.evolution import ESConfig
from bqpg.evolution.learner import EvolutionLearner
from bqpg.runs.records import read_config, read_metrics
from support.runs import assert_same_run

SMALL = {"seed": 0, "num_pairs": 6, "num_workers": 1, "eval_episodes": 1, "progress": False}


class Toy(gymnasium.Env):
    """Observes a constant, and ends when `rule(action, step)` says so."""

    observation_space = gymnasium.spaces.Dict({"x": gymnasium.spaces.Box(-1, 1, (2,))})
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, rule):
        self.rule = rule

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return {"x": np.ones(2, np.float32)}, {}

    def step(self, action):
        self.steps += 1
        reward, over = self.rule(action[0], self.steps)
        return {"x": np.ones(2, np.float32)}, reward, over, False, {}


def train_toy(folder, rule, **settings):
    given = SMALL | {"iterations": 4, "episode_cap": 12, "hidden_sizes": [4], "run_dir": folder}
    bqpg.train(ESConfig(**given | settings), env=lambda: Toy(rule))
    return read_metrics(folder)


def es(**flags):
    return main(["es", *(f"--{name}={value}" for name, value in flags.items())])


def test_a_run_is_named_after_its_own_environment(tmp_path):
    train_toy(tmp_path, lambda action, step: (action, True))
    assert read_config(tmp_path)["env_name"] == "Toy"


@pytest.mark.parametrize(
    "settings",
    [
        {"wasserstein": False, "novelty_weight": 0},
        {"wasserstein": False, "novelty_weight": 0.2},
        {"correction": 1, "policy": "mlp"},
        {"correction": -1, "clip": True},
    ],
)
def test_each_method_finds_the_best_action(tmp_path, settings):
    def rule(action, step):
        return -((action - 0.5) ** 2), True

    train_toy(tmp_path, rule, iterations=40, num_pairs=12, **settings)
    policy = bqpg.load_policy(tmp_path, env=lambda: Toy(rule))
    assert policy({"x": np.ones(2)}) == pytest.approx([0.5], abs=0.15)


@pytest.mark.parametrize(
    "settings",
    [
        {"novelty_weight": 0.5, "basis_schedule": "{3: 2, 9: 7}", "correction": 1, "damping": 1},
        {"env_name": "InvertedPendulum-v5", "policy": "mlp", "wasserstein": False},
        {"preset": "paper", "novelty_weight": 0.5},
    ],
)
def test_resume_is_exact_even_with_other_workers(tmp_path, settings):
    whole, parts = tmp_path / "whole", tmp_path / "parts"
    assert es(**SMALL, **settings, iterations=12, run_dir=whole) == 0
    assert es(**SMALL, **settings, iterations=1, run_dir=parts) == 0
    assert es(resume=parts, iterations=8) == 0
    assert es(resume=parts, iterations=12, num_workers=2) == 0
    assert len(read_metrics(whole)) == 12
    assert_same_run(whole, parts)


@pytest.mark.parametrize(
    "change",
    [
        {"wasserstein": False},
        {"correction": 0.5},
        {"novelty_weight": 0.3},
        {"embedding": "states"},
        {"num_basis": 3},
        {"basis_schedule": {2: 3}},
        {"log_bandwidth": 1},
        {"damping": 10},
        {"diagonal_damping": False},
        {"action_noise": 0},
        {"sigma": 0.05},
        {"lr": 0.01},
    ],
    ids=lambda change: next(iter(change)),
)
def test_each_setting_changes_the_result(change):
    def final(**settings):
        short = SMALL | {"env_kwargs": {"max_episode_steps": 5}, "damping": 1}
        with closing(EvolutionLearner(ESConfig(**short | settings))) as learner:
            for iteration in range(1, 8):
                learner.iterate(iteration)
            return learner.theta

    assert np.abs(final(**change) - final()).max() > 1e-6


def test_clipping_leaves_a_short_direction_short(tmp_path):
    def steps(clip):
        settings = {"wasserstein": False, "novelty_weight": 0, "sigma": 10, "clip": clip}
        log = train_toy(tmp_path / str(clip), lambda action, _: (action, True), **settings)
        return [line["step_norm"] for line in log]

    assert steps(clip=True) != pytest.approx(steps(clip=False), rel=1e-3)


@pytest.mark.parametrize(("adaptive", "factor"), [(True, 0.85), (False, 1)])
def test_gain_ratio_is_near_two_where_the_return_is_nearly_linear(tmp_path, adaptive, factor):
    settings = {"lr": 1e-3, "sigma": 1e-3, "num_pairs": 400, "action_noise": 0, "iterations": 6}
    log = train_toy(
        tmp_path, lambda action, step: (50 * action, True), **settings, adaptive_damping=adaptive
    )
    assert log[0]["wasserstein_gain_ratio"] is None
    assert [line["wasserstein_gain_ratio"] for line in log[1:]] == pytest.approx([2] * 5, rel=0.3)
    assert [line["wasserstein_damping"] for line in log] == [1e-5] * 5 + [factor * 1e-5]


def test_basis_schedule_applies_from_each_iteration_on():
    config = ESConfig(basis_schedule={9: 7, 3: 2})
    assert [config.basis_size(iteration) for iteration in (2, 3, 8, 9, 99)] == [5, 2, 2, 7, 7]


@pytest.mark.parametrize(("slope", "warnings"), [(0, 1), (1, 0)])
def test_a_run_that_never_moves_says_so(tmp_path, slope, warnings, caplog):
    train_toy(tmp_path, lambda action, step: (slope * action, False))
    assert caplog.text.count("the policy has not changed") == warnings


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("embedding", ["reward_to_go", "final_state", "states"])
class TestDegenerateEpisodes:
    @pytest.mark.parametrize("reward", [0.0, 1 / 3])
    def test_equal_returns_give_no_step(self, tmp_path, embedding, reward):
        log = train_toy(
            tmp_path, lambda *_: (reward, False), embedding=embedding, novelty_weight=0.5
        )
        assert [line["step_norm"] for line in log] == [0] * 4
        assert [line["wasserstein_fallbacks"] for line in log] == [1, 2, 3, 4]

    def test_unequal_lengths_give_finite_steps(self, tmp_path, embedding):
        def rule(action, step):
            return 1.0, action > 0.1

        log = train_toy(tmp_path, rule, embedding=embedding, novelty_weight=0.5)
        assert log[0]["return_min"] < log[0]["return_max"]
        assert log[0]["env_steps"] == round(
            12 * log[0]["return_mean"] + log[0]["return_unperturbed"]
        )
        assert all(0 < line["step_norm"] < 1 for line in log)


def test_identical_embeddings_give_plain_steps(tmp_path):
    natural, plain = (
        train_toy(tmp_path / str(on), lambda a, _: (a, False), embedding="states", wasserstein=on)
        for on in (True, False)
    )
    assert natural[-1]["wasserstein_bandwidth"] == 0
    assert natural[-1]["wasserstein_fallbacks"] == 4
    assert natural[-1]["step_norm"] == plain[-1]["step_norm"] > 0


def test_a_reward_of_nan_stops_the_run(tmp_path):
    with pytest.raises(bqpg.RunFailed, match="not finite"):
        train_toy(tmp_path, lambda *_: (np.nan, False))


def test_ant_trains_and_evaluates(tmp_path, capsys):
    ant = {"env_name": "bqpg/AntWall-v0", "num_pairs": 3, "total_steps": 3000}
    assert es(**SMALL | ant, run_dir=tmp_path) == 0
    assert [line["env_steps"] for line in read_metrics(tmp_path)] == [2800, 5600]
    assert json.loads((tmp_path / "config.json").read_text())["hidden_sizes"] == [64, 64]
    capsys.readouterr()
    assert main(["evaluate", str(tmp_path), "--episodes=1", "--json"]) == 0
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert json.loads(capsys.readouterr().out)["return_mean"] == summary["eval_return_mean"]


@pytest.mark.parametrize(
    "flags",
    [
        {"num_basis": 5, "num_pairs": 2},
        {"basis_schedule": "{4: 503}"},
        {"basis_schedule": "{0: 3}"},
        {"basis_schedule": "{soon: 3}"},
        {"sigma": 0},
        {"num_pairs": 0},
        {"novelty_weight": 1.5},
        {"damping": 0},
        {"lr": "nan"},
        {"embedding": "actions"},
        {"env_name": "CartPole-v1"},
        {"hidden_sizes": "4096 4096"},
        {"num_pairs": 100_000, "policy": "mlp", "hidden_sizes": "64 64"},
        {"embedding": "states", "env_name": "Humanoid-v5"},
    ],
    ids=str,
)
def test_impossible_settings_are_refused_by_name(tmp_path, capsys, flags):
    assert es(**flags, run_dir=tmp_path / "run") == 2
    assert f"--{next(iter(flags))}" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
