"""The constructor, `updated` and `dataclasses.replace` agree, and say what they did."""

import dataclasses
import json
import pickle
from itertools import product
from pathlib import Path

import pytest

from bqpg import Config
from bqpg.evolution.config import ESConfig
from bqpg.multiagent.config import MultiAgentConfig
from bqpg.runs import methods
from support.tasks import Echo
from support.teams import Favours

CHOICES = {
    Config: [
        {},
        {"preset": "paper"},
        {"pg_estimator": "MC"},
        {"pg_algorithm": "VanillaPG", "env_name": "Swimmer-v5"},
        {"lr": 0.5, "tau": 0.5},
        {"iterations": 5},
        {"total_steps": 99},
        {"gpu_id": 1},
        {"device": "cpu"},
        {"fisher_kernel": "truncated"},
        {"fisher_coefficient": Config().fisher_coefficient},
        {"fisher_scale": "adam", "UAPG_rule": "radius"},
    ],
    ESConfig: [{}, {"env_name": "Pendulum-v1"}, {"total_steps": 99}, {"hidden_sizes": (3,)}],
    MultiAgentConfig: [{}, {"env_name": "own:task_v0"}, {"batch_size": 200}, {"max_kl": 0.5}],
}
RELEASED = sorted((Path(__file__).parents[1] / "runs").glob("format_1*/**/config.json"))


@pytest.mark.parametrize("kind", CHOICES)
def test_a_changed_copy_is_what_the_constructor_makes(kind):
    for first, second in product(CHOICES[kind], repeat=2):
        made, wanted = kind(**first), kind(**kind.layered(first, second))
        copies = made.updated(**second), dataclasses.replace(made, **second)
        for copy in (*copies, kind.from_layers(first, second)):
            assert (copy, copy.notices()) == (wanted, wanted.notices()), (first, second)


def test_a_copy_follows_the_preset_and_keeps_what_was_given():
    paper = pickle.loads(pickle.dumps(Config(preset="paper", lr=0.5)))
    copy = dataclasses.replace(paper, env_name="Humanoid-v5", total_steps=7)
    assert (copy.svd_low_rank, copy.lr, copy.iterations) == (100, 0.5, None)


def test_an_earlier_choice_gives_way_where_it_would_break_a_change():
    copy = Config(prior_mean="learned").updated(fisher_kernel="truncated")
    assert copy == Config(fisher_kernel="truncated")


def test_a_copy_keeps_a_mapping_that_was_edited_in_place_and_does_not_share_it():
    config = Config()
    config.env_kwargs["g"] = [1]
    copy = config.updated(seed=3)
    config.env_kwargs["g"].append(2)
    assert copy.env_kwargs == {"g": [1]}


def test_nothing_follows_an_amended_value():
    before = Config(preset="paper", pg_estimator="MC")
    after = before.amended(env_name="Humanoid-v5").updated(seed=3)
    assert after.as_dict() == before.as_dict() | {"env_name": "Humanoid-v5", "seed": 3}
    assert not after.notices()


@pytest.mark.parametrize(
    ("before", "factory"),
    [(Config(preset="paper"), Echo), (ESConfig(), Echo), (MultiAgentConfig(), Favours)],
)
def test_naming_a_run_after_your_own_task_brings_no_other_tasks_values(before, factory):
    general = {"lr": 0.02, "embedding": "reward_to_go", "novelty_rule": "dual"}  # not the point's
    changes = {"env_name": factory.__name__, "seed": 3} | (general if before.method == "es" else {})
    after = methods.load(before.method, "named_after")(before, factory).updated(seed=3)
    assert after.as_dict() == before.as_dict() | changes


@pytest.mark.parametrize("kind", CHOICES)
def test_a_resume_changes_nothing_but_what_it_was_asked_to(kind):
    fixed = [field.name for field in dataclasses.fields(kind) if not field.metadata["resumable"]]
    for first in CHOICES[kind]:
        stored = kind.stored(kind(**first).as_dict())
        assert not stored.notices()
        assert stored.updated(**stored.as_dict()) == stored
        for changes in ({"iterations": 77}, {"total_steps": 77}):
            resumed = stored.updated(**changes, **{name: getattr(stored, name) for name in fixed})
            assert resumed.as_dict() == kind.layered(stored.as_dict(), changes)
            assert stored.updated(**changes) == resumed
            assert not resumed.notices()


def test_a_record_owes_nothing_to_the_preset_but_heeds_what_a_change_implies():
    record = Config().as_dict()
    changed = Config(**record).updated(pg_estimator="MC", fisher_coefficient=1)
    wanted = {"pg_estimator": "MC", "fisher_coefficient": 1, "fisher_scale": "adam"}
    assert changed.as_dict() == record | wanted


def test_a_released_config_json_repeats_its_run_without_a_word():
    records = [json.loads(path.read_text()) for path in RELEASED]
    records = [record for record in records if "pg_algorithm" in record]
    assert records
    for record in records:
        for config in (Config(**record), Config.from_layers(record, {})):
            assert (config, config.notices()) == (Config.stored(record), [])


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ({"iterations": 3, "device": "cpu"}, []),
        (
            {"fisher_kernel": "full"},
            ["--UAPG_rule is paper, which follows from --fisher_kernel full."],
        ),
        ({"fisher_kernel": "full", "preset": "paper"}, []),
        (
            {"preset": "paper", "prior_mean": "learned"},
            ["--fisher_kernel is flat, which follows from --prior_mean learned."],
        ),
        ({"device": "cpu", "gpu_id": 0}, ["--device has no effect: --gpu_id takes its place."]),
        (
            {"critic": "linear", "critic_lr": 0.1},
            ["--critic_lr has no effect: --critic linear is solved, not trained."],
        ),
    ],
)
def test_notices(given, wanted):
    assert Config(**given).notices() == wanted


def test_what_an_unread_setting_implies_is_not_worth_a_second_warning():
    [notice] = Config(pg_estimator="MC", fisher_kernel="truncated").notices()
    assert notice.startswith("--fisher_kernel has no effect")
