"""A task's units do not change what is learned."""

import functools
from contextlib import closing

import numpy as np
import pytest
from gymnasium import spaces

from bqpg import Config
from bqpg.envs.normaliser import Normaliser
from bqpg.envs.spaces import Spaces
from bqpg.pg.learner import PolicyGradientLearner
from support.runs import small_config
from support.tasks import Reach

LARGEST = np.finfo(np.float32).max


@functools.cache
def curve(**units):
    config = small_config(batch_size=128, pg_estimator="MC")
    with closing(PolicyGradientLearner(config, env=lambda: Reach(**units))) as learner:
        return [np.mean(learner.iterate(i + 1).returns) for i in range(12)]


@pytest.mark.parametrize(
    "units",
    [
        {"low": 10, "high": 20},
        {"low": -100, "high": 100},
        {"low": -0.01, "high": 0.01},
        {"scale": 1e-8},
        {"scale": 1e-60},
        {"scale": 1e50},
        {"offset": 1e9},
    ],
)
def test_every_batch_earns_what_it_does_in_units_of_one(units):
    assert curve()[-1] > curve()[0] + 0.2
    np.testing.assert_allclose(curve(**units), curve(), atol=0.01)


@pytest.mark.parametrize(
    ("low", "high", "given", "bounds"),
    [
        (-1, 1, [-1, 0, 0.5], [-1, 1]),
        (10, 20, [10, 15, 17.5], [-1, 1]),
        (2**40, 3 * 2**40, [2**40, 2**41, 5 * 2**39], [-1, 1]),
        (3, 3, [3, 3, 3], [0, 0]),
        (10, np.inf, [10, 11, 11.5], [-1, np.inf]),
        (-np.inf, 50, [-1, 0, 0.5], [-np.inf, 50]),
        (-np.inf, np.inf, [-1, 0, 0.5], [-np.inf, np.inf]),
        (-LARGEST, LARGEST, [-1, 0, 0.5], [-LARGEST, LARGEST]),
        (0, LARGEST, [0, 1, 1.5], [-1, LARGEST]),
    ],
)
def test_each_kind_of_bound_has_its_units(low, high, given, bounds):
    box = spaces.Box(np.float32([low, -1]), np.float32([high, 1]))
    scaled = Spaces(box, box, clip_actions=True, scale_actions=True)
    sampled = np.float32([[-1, 0.3], [0, 0.3], [0.5, 0.3]])
    assert scaled.actions(sampled).T.tolist() == [given, sampled[:, 1].tolist()]
    assert scaled.bounds().T.tolist() == [bounds, [-1, 1]]


@pytest.mark.parametrize("scale_free", [False, True])
def test_the_papers_first_batch_is_standardised_only_if_scale_free(scale_free):
    flags = {"env_name": "Walker2d-v5", "batch_size": 1000, "num_workers": 1, "seed": 0}
    config = Config(preset="paper", scale_free_observations=scale_free, **flags)
    with closing(PolicyGradientLearner(config)) as learner:
        first, second = (learner.collect(number)[0].observations[:, 0] for number in (1, 2))
    height = 1.2  # of the torso, which is the first observation
    assert first.mean() == pytest.approx(0 if scale_free else height, abs=0.4)
    assert second.mean() == pytest.approx(0, abs=0.4)


def test_constants_and_rounding_noise_are_not_magnified():
    normaliser = Normaliser(3, clip=10, scale_free=True)
    data = np.tile([0, 0.1, 7.0], (3000, 1))
    data[::2, 2] = np.nextafter(7, 8)
    for part in np.split(data, [1, 1700]):
        normaliser.update(normaliser.moments(part))
    assert not normaliser.frozen()(np.vstack([data, [5, 5, 5]])).any()


@pytest.mark.parametrize("unit", [1.0, 1e-9, -1e9])
def test_a_rare_input_is_damped_and_a_flag_is_not(unit):
    dense, seldom = np.random.normal(size=(4000, 2)), np.arange(4000) % 20 == 0
    data = unit * np.stack([dense[:, 0], seldom * dense[:, 1], 0.3 * seldom, 0 * seldom], axis=1)
    normaliser = Normaliser(4, clip=100, scale_free=True, damp_rare=True)
    for part in np.split(data, [1, 1700]):
        normaliser.update(normaliser.moments(part))
    assert normaliser.frozen()(data).std(0) == pytest.approx([1, 0.05, 1, 0], rel=1e-4)


@pytest.mark.parametrize(
    ("task", "changes", "std"),
    [
        ("Hopper-v5", {}, np.exp(-0.5)),
        ("Ant-v5", {}, 1.1 / np.sqrt(8)),
        ("Ant-v5", {"log_std": 0.0}, 1.0),
        ("Ant-v5", {"log_std": 0.0, "max_action_noise": 2}, 2 / np.sqrt(8)),
    ],
)
def test_many_components_share_the_initial_noise_unless_it_is_chosen(task, changes, std):
    with closing(PolicyGradientLearner(small_config(env_name=task, **changes))) as learner:
        assert learner.policy.log_std.detach().exp().numpy() == pytest.approx(std)


@pytest.mark.parametrize(
    ("task", "gain"), [("Pendulum-v1", np.sqrt(2 * 3 / 64)), ("Hopper-v5", 0.5), ("Ant-v5", 0.5)]
)
def test_many_inputs_shrink_the_first_layer_and_nothing_else(task, gain):
    def weights(**changes):
        config = small_config(env_name=task, pg_algorithm="TRPO", hidden_sizes=[64, 8], **changes)
        with closing(PolicyGradientLearner(config)) as learner:
            return [each.detach().numpy() for each in learner.policy.network.parameters()]

    (first, *rest), (unlimited, *same) = weights(), weights(max_input_gain=None)
    white = np.random.default_rng(0).normal(size=(20_000, first.shape[1]))
    assert (white @ first.T).std() == pytest.approx(gain, rel=0.01)
    assert np.corrcoef(first.ravel(), unlimited.ravel())[0, 1] == pytest.approx(1)
    assert all(map(np.array_equal, rest, same, strict=True))
