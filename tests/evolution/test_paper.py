"""`bqpg es --preset paper`, against plain float64 statements of what its authors' code does."""

from contextlib import closing

import gymnasium
import numpy as np
import pytest

import bqpg
from bqpg.evolution import ESConfig
from bqpg.evolution.learner import EvolutionLearner
from bqpg.evolution.network import Network, forward
from bqpg.evolution.novelty import Features, PaperNovelty
from bqpg.evolution.population import Population, perturbation
from bqpg.evolution.problem import Problem
from bqpg.evolution.wall_engine import PuckEngine, WallEngine
from bqpg.evolution.wasserstein import draw_basis
from bqpg.runs import records

SMALL = {"preset": "paper", "seed": 0, "num_pairs": 8, "num_workers": 1}


def test_each_preset_has_each_tasks_sizes():
    def sizes(**given):
        config = ESConfig(**given)
        problem = Problem(config)
        return problem.network.num_parameters, config.num_pairs, config.lr, config.embedding

    assert sizes(preset="paper") == (101, 50, 0.1, "final_state")
    assert sizes(preset="paper", env_name="bqpg/AntWall-v0")[1:] == (251, 0.02, "reward_to_go")
    assert sizes() == (101, 251, 0.1, "final_state")
    assert sizes(env_name="bqpg/AntWall-v0")[1:] == (251, 0.02, "reward_to_go")
    assert "--sigma has no effect" in ESConfig(preset="paper", sigma=0.5).notices()[0]


@pytest.mark.parametrize(("given", "lr"), [({}, 0.02), ({"lr": 0.1}, 0.1)])
def test_your_own_task_does_not_get_what_was_tuned_for_the_point(given, lr, tmp_path):
    small = {"num_pairs": 3, "iterations": 1, "num_workers": 1, "eval_episodes": 0}
    config = ESConfig(run_dir=tmp_path, **small, **given)
    bqpg.train(config, env=lambda: gymnasium.make("Pendulum-v1", max_episode_steps=5))
    used = records.read_config(tmp_path)
    assert (used["lr"], used["embedding"], used["novelty_rule"]) == (lr, "reward_to_go", "dual")


def test_first_weights_are_one_uniform_sequence_over_the_root_of_each_vectors_length():
    theta = Network((6, 16, 16, 2), True).initial_positive(np.random.default_rng(3))
    vectors = [np.random.default_rng(3).random(n) / np.sqrt(n) for n in (21, 16, 31, 16, 17)]
    np.testing.assert_allclose(theta, np.concatenate(vectors), rtol=1e-15)


def test_episodes_have_unit_perturbations_one_reset_and_their_own_noise():
    problem = Problem(ESConfig(**SMALL | {"num_pairs": 3, "env_kwargs": {"max_episode_steps": 9}}))
    theta = problem.network.initial_positive(np.random.default_rng(0))
    with closing(Population(problem)) as population:
        episodes = population.play(theta, 7)
    env = gymnasium.make(problem.config.env_name)
    for member, sign in enumerate([1, -1, 1, -1, 1, -1, 0]):
        rng = np.random.default_rng([7, member // 2])
        xi, _ = rng.standard_normal(101), rng.integers(2**31)
        layers = problem.network.unpack((theta + sign * xi / np.linalg.norm(xi))[None])
        state, _ = env.reset(seed=0)
        for noise in rng.normal(0, 0.1, (2, 9, 2))[member % 2]:
            state, *_ = env.step(forward(layers, state[None])[0] + noise)
        np.testing.assert_allclose(episodes.embeddings[member], state, atol=1e-4)


def test_free_flight_is_mujocos_and_contacts_are_left_to_it():
    problem, rng = Problem(ESConfig(**SMALL)), np.random.default_rng(0)
    states = rng.uniform([0, 6, -7, -4, -30, -30, -20], [0, 20, 7, 4, 30, 30, 20], (1000, 7))
    actions = rng.uniform(-1, 1, (1000, 2))
    problem.rehearse()
    with closing(problem.engine(1)) as engine:
        assert type(engine) is PuckEngine
        wanted = WallEngine.simulate(engine, states, actions)
        np.testing.assert_allclose(engine.simulate(states, actions), wanted, atol=1e-11)
        engine.high = engine.low  # so that nothing is near the wall
        is_free = np.isclose(engine.simulate(states, actions), wanted, atol=1e-11).all(axis=1)
    assert 0.5 < is_free.mean() < 0.95


def test_novelty_adds_both_steps_and_the_exponential_in_the_tasks_own_units():
    rng = np.random.default_rng(0)
    phi = Features.draw(3, rng)
    old, new = 0.7 * rng.standard_normal((2, 30, 3))
    novelty, references = PaperNovelty(phi), [old.mean(axis=0), new.mean(axis=0)]
    novelty.update(old, references[0], np.random.default_rng(1))
    scores = novelty.update(new, references[1], np.random.default_rng(2))

    def gap_and_exponential(x, y):
        gap = u @ phi(x) - v @ phi(y)
        return gap, np.exp(gap - (x - y) @ (x - y))

    xs = np.random.default_rng(1).choice(old, 100)
    ys = np.random.default_rng(2).choice(new, 200)[100:]
    u, v = phi(xs[0]), phi(ys[0])
    for x, y in zip(xs, ys, strict=True):
        rate = 0.05 * (1 - gap_and_exponential(x, y)[1])
        u, v = u + rate * phi(x), v + rate * phi(y)
    wanted = [np.mean([sum(gap_and_exponential(x, y)) for x in references]) for y in new]
    np.testing.assert_allclose(scores, wanted, rtol=1e-10)


@pytest.mark.parametrize("damping", [1e-5 * 0.85**40, 1e-5, 1e-5 / 0.85**40])
def test_the_direction_is_the_authors_at_any_damping_that_their_rule_can_reach(
    damping, monkeypatch
):
    """Their T is divided by the nominal σ = 0.12, and 200 steps change their damping 40 times."""
    drawn = []
    monkeypatch.setattr(
        "bqpg.evolution.wasserstein.draw_basis",
        lambda *arguments: drawn.append(draw_basis(*arguments)) or drawn[0],
    )
    with closing(EvolutionLearner(ESConfig(**SMALL))) as learner:
        episodes = learner.population.play(learner.theta, 7)
        noise = np.stack([perturbation(7, pair, 101, True)[0] for pair in range(8)])
        gradient = np.diff(-episodes.returns[:-1])[::2] @ noise
        ours, _ = learner.precondition(gradient, episodes, noise, 1)

    (centres, coordinates, h), points = drawn[0], episodes.embeddings[:-1]
    moves = np.array([sign * xi / np.linalg.norm(xi) for xi in noise for sign in (1, -1)])
    values, slopes = np.zeros((5, 16)), np.zeros((5, 16, 6))
    for m, n in np.ndindex(5, 16):
        r, i = (centres[m] - points[n]) / h, coordinates[m]
        kernel = np.exp(-h * (r @ r) / 2)
        values[m, n], slopes[m, n] = -kernel * r[i], kernel * (np.eye(6)[i] / h - r[i] * r)
    gram, t = np.einsum("mnd,knd->mk", slopes, slopes) / 16, values @ moves / (16 * 0.12)
    metric = t.T @ np.linalg.solve(gram, t)
    damped = damping * np.diag(np.sqrt(metric.diagonal()) + 1e-8)
    natural, plain = np.linalg.solve(damped + metric, gradient), np.linalg.solve(damped, gradient)
    theirs = plain + 1.3 * (plain - natural)
    cosine = ours @ theirs / np.linalg.norm(ours) / np.linalg.norm(theirs)
    assert cosine > (0.999 if damping > 1e-5 else 1 - 1e-8)
