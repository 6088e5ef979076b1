"""Wrong arguments to the Python functions, and the record of the user's own parts."""

import functools
import json
from pathlib import Path

import pytest
import torch

import bqpg
from bqpg.estimators import Estimator, weighted
from bqpg.evolution import ESConfig
from bqpg.multiagent import MultiAgentConfig
from bqpg.runs.folder import RunFolder
from bqpg.runs.parts import name_of
from support.runs import small_config
from support.tasks import Echo

CONFIG = small_config(run_dir="new", iterations=1)
CONFIGS = [CONFIG, ESConfig(run_dir="new"), MultiAgentConfig(run_dir="new")]


class Plain(Estimator):
    def estimate(self, batch, targets, critic, policy, generator):
        return weighted(policy, targets.y)


class Other(Plain):
    pass


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return bqpg.train(CONFIG.updated(run_dir=tmp_path_factory.mktemp("run")))


@pytest.mark.parametrize("config", CONFIGS, ids=lambda config: config.method)
@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"typo": 1}, "unknown argument typo; the parts .* are env"),
        ({"typo": None}, "unknown argument typo"),
        ({"envs": Echo}, "Did you mean env"),
        ({"seed": 1}, "Give the setting seed to .*Config"),
        ({"env": "CartPole-v1"}, "env must be a function that makes one; got 'CartPole-v1'"),
        ({"env": Echo()}, "got an instance of support.tasks.Echo"),
        ({"env": lambda size: Echo()}, "size"),
        ({"env": lambda: None}, "env|Env"),
        ({"env": lambda: [Echo(), Echo()]}, "env|Env"),
    ],
)
def test_a_wrong_part_is_refused_by_every_method(config, parts, message):
    with pytest.raises(bqpg.BadInput, match=message):
        bqpg.train(config, **parts)
    assert not Path("new").exists()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: bqpg.train({"env_name": "Hopper-v5"}), "must be a bqpg.Config"),
        (lambda run: bqpg.train(bqpg.Config), "must be a bqpg.Config"),
        (lambda run: bqpg.train(env_name="Hopper-v5"), r"Call it as train\(config, \*"),
        (lambda run: bqpg.train(CONFIG, Echo), "too many positional"),
        (lambda run: bqpg.train(CONFIG, estimator=Plain), "instance of Estimator; got the class"),
        (lambda run: bqpg.train(CONFIG, estimator="BQ"), "instance of Estimator; got 'BQ'"),
        (lambda run: bqpg.train(CONFIG, policy=torch.nn.Linear(1, 1)), "policy"),
        (lambda run: bqpg.train(CONFIG, policy=lambda: None), "policy"),
        (lambda run: bqpg.train(CONFIG, state_kernel="rbf"), "state_kernel"),
        (lambda run: bqpg.train(CONFIGS[1], estimator=Plain()), r"passed here are env\."),
        (lambda run: bqpg.resume(run), "the `path` of what bqpg.train returns"),
        (lambda run: bqpg.resume(run.path, 5), r"Call it as resume\(run_dir, \*, iterations"),
        (lambda run: bqpg.resume(run.path, iterations="many"), "must be a whole number"),
        (lambda run: bqpg.resume(run.path, iterations=2, total_steps=200), "either"),
        (lambda run: bqpg.resume(run.path, typo=1), "unknown argument typo"),
        (lambda run: bqpg.resume(run.path, gamma=0.5), "when the run starts"),
        (lambda run: bqpg.resume(run.path, callback=3), "callback must be"),
        (lambda run: bqpg.evaluate(None), "must be the path"),
        (lambda run: bqpg.evaluate(run.path, 0), "--episodes must be"),
        (lambda run: bqpg.evaluate(run.path, env="Hopper-v5"), "must be a function"),
        (lambda run: bqpg.load_policy(run.path, policy=torch.nn.Linear), "your own policy"),
        (lambda run: bqpg.load_policy(run.path, best="very"), "True or False"),
    ],
)
def test_a_wrong_argument_is_refused_with_its_cause(call, message, run):
    with pytest.raises(bqpg.BadInput, match=message):
        call(run)
    assert not Path("new").exists()


def test_playing_warns_of_an_argument_that_it_does_not_use(caplog):
    path = bqpg.train(CONFIG, estimator=Plain()).path
    caplog.clear()
    played = bqpg.evaluate(path, 1, estimator=Plain(), policy=None)
    assert not caplog.messages
    assert bqpg.evaluate(path, 1, determinstic=False) == played
    assert (
        "unknown argument determinstic; the parts that can be passed here are env, policy"
        in caplog.text
    )


def test_parts_are_named_in_the_record_and_another_name_is_pointed_out(caplog):
    path = bqpg.train(CONFIG, estimator=Plain(), env=Echo, policy=None).path
    origin = RunFolder.open(path).origin
    assert origin["parts"] == ["env", "estimator"]
    assert origin["part_names"] == {"env": "support.tasks.Echo", "estimator": f"{__name__}.Plain"}
    caplog.clear()
    bqpg.resume(path, iterations=2, estimator=Plain(), env=Echo, state_kernel=None)
    assert not caplog.messages
    bqpg.resume(path, iterations=3, estimator=Other(), env=Echo)
    assert f"the estimator {__name__}.Plain, and got {__name__}.Other now" in caplog.text
    with pytest.raises(bqpg.BadInput, match="your own parts"):
        bqpg.resume(path, estimator=None, env=Echo)


def test_a_function_is_named_through_any_partial():
    assert name_of(functools.partial(json.dumps, indent=1)) == "json.dumps"


def test_a_stored_run_that_lists_a_part_passed_as_none_still_opens():
    path = bqpg.train(CONFIG).path
    origin = RunFolder.open(path).origin | {"parts": ["env"]}
    del origin["part_names"]
    (path / "provenance.json").write_text(json.dumps(origin))
    assert bqpg.resume(path, iterations=2, env=None).summary["iteration"] == 2
    assert bqpg.evaluate(path, 1, env=None)["iteration"] == 2


def test_a_users_annotations_may_name_what_only_a_type_checker_imports(tmp_path):
    seen = []

    def env() -> Absent:  # noqa: F821
        return Echo()

    def callback(event: Absent):  # noqa: F821
        seen.append(event.iteration)

    bqpg.train(small_config(run_dir=tmp_path, iterations=1), env=env, callback=callback)
    assert seen == [1]
