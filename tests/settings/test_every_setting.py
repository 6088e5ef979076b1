"""No setting is ignored silently: changing it changes a run, or the user is told.

The settings come from the dataclasses. Most are a learner's, and must change what it reports. The
rest act on a run's length, files or machine, and OUTER says where each must show.
"""

import dataclasses
import functools
from contextlib import closing, suppress
from itertools import product
from pathlib import Path
from typing import get_args, get_origin

import pettingzoo
import pytest
import torch
import wandb

import bqpg
from bqpg import BadInput, Config
from bqpg.runs import checkpoint, methods, records
from bqpg.settings import RunSettings
from bqpg.settings.fields import choices_of, kind_of
from bqpg.settings.readers import Reader
from support.runs import untimed
from support.teams import Favours

pettingzoo.register("parallel", "short_favours_v0", functools.partial(Favours, length=2))

FIELDS = {
    method: {field.name: field for field in dataclasses.fields(methods.load(method, "settings"))}
    for method in methods.METHODS
}
DRIFT, TIMED = "support.drift:Drift-v0", "support.drift:TimedDrift-v0"
SHARED = {"seed": 0, "iterations": 3, "num_workers": 1, "hidden_sizes": [3]}
BATCH = {"batch_size": 32, "num_envs": 2, "svd_low_rank": 3, "critic_epochs": 1, "cg_iterations": 3}
TINY = {
    "pg": SHARED
    | BATCH
    | {"env_name": DRIFT, "episode_cap": 6, "ppo_epochs": 2, "ppo_minibatch": 16}
    | {"prior_sizes": [4], "prior_steps": 2, "prior_minibatch": 16},
    "es": SHARED | {"env_name": DRIFT, "episode_cap": 4, "num_pairs": 4, "num_basis": 3},
    "multiagent": SHARED
    | BATCH
    | {"env_name": "support.teams:favours_v0", "env_kwargs": {"kinds": "cc"}, "batch_size": 12}
    | {"admm_iterations": 3, "max_kl": 0.02, "fisher_stride": 2},
}


def every_choice(method, *names):
    choices = product(*(choices_of(FIELDS[method][name]) for name in names))
    return [(method, dict(zip(names, each, strict=True))) for each in choices]


# Every setting is tried in each of these.
MAIN = [
    *every_choice("pg", "pg_estimator", "pg_algorithm"),
    *[("es", {"wasserstein": on}) for on in (True, False)],
    *every_choice("multiagent", "mode"),
    ("multiagent", {"pg_estimator": "BQ"}),
]
# These switch on the parts that MAIN lacks, or switch off others. A setting is tried here if MAIN
# never reads it, and those that are called unread must change nothing.
MORE = [
    ("pg", {"UAPG_flag": True, "anneal": "linear", "fisher_scale": "adam"}),
    ("pg", {"pg_estimator": "MC", "optimizer": "natural_adam"}),
    ("pg", {"pg_estimator": "MC", "critic": "linear", "env_kwargs": {"discrete": True}}),
    ("pg", {"pg_estimator": "MC", "env_name": TIMED, "normalise_observations": False}),
    ("pg", {"preset": "paper", "pg_algorithm": "VanillaPG", "UAPG_flag": True}),
    ("pg", {"preset": "paper", "pg_algorithm": "NPG"}),
    ("es", {"basis_schedule": {1: 2}}),
    ("es", {"preset": "paper", "novelty_weight": 0.5, "action_noise": 0}),
]

# Other values for the settings whose type suggests none, or none that would bite.
OTHERS = {
    "env_name": [TIMED, "short_favours_v0"],
    "env_kwargs": [{"pull": 0.5}, {"length": 2}],
    "wrappers": [["support.drift:Doubled"]],
    "log_info": [["distance"]],
    "graph": ["0-1 1-2"],
    "basis_schedule": [{1: 4}],
    "relax_after": [1],
    "max_input_gain": [0.01],
}
TOO_FAR = {"max_kl": 3, "damping": 0.05, "log_std_rate": 1}
# A limit or a fallback acts only once it is reached, and a slow rule only in a longer run.
ALONGSIDE = {
    "gain_test": {"accept_ratio": 100},
    "override": {"accept_ratio": 100},
    "kl_test": TOO_FAR | {"accept_ratio": 0},
    "backtracks": TOO_FAR,
    "backtrack_ratio": TOO_FAR,
    "restandardise_history": {"iterations": 4},
    "prior_batches": {"iterations": 4},
    "prior_history": {"iterations": 7, "prior_batches": 5},
    "critic_history": {"critic_epochs": 2},
    "adaptive_damping": {"iterations": 12},
    "graph": {"env_kwargs": {"kinds": "ccc"}},
    "edge_order": {"env_kwargs": {"kinds": "ccc"}},
    "full_steps": {"rho": 100},
    "value_clip": {"critic_epochs": 2},
}
# Metrics that do not count. The second is measured against λ-returns, so it follows --tau even in a
# run that learns from none.
UNSEEN = ("time_", "critic_explained_variance")
# Setting: (another value, what goes with it, the part of `observed` that has to change).
OUTER = {
    "iterations": (2, {}, "metrics"),
    "total_steps": (40, {}, "metrics"),
    "stop_at_return": (-1e9, {"iterations": 9}, "metrics"),
    "init_from": ("../before/run", {"run_dir": "run"}, "metrics"),
    "run_dir": ("elsewhere", {}, "place"),
    "output_directory": ("elsewhere", {}, "place"),
    "checkpoint_every": (1, {}, "checkpoints"),
    "eval_episodes": (1, {}, "summary"),
    "eval_every": (1, {"eval_episodes": 1}, "metrics"),
    "video": (True, {}, "files"),
    "tensorboard": (True, {}, "files"),
    "wandb": (True, {}, "wandb projects"),
    "wandb_project": ("another", {"wandb": True}, "wandb projects"),
    "progress": (True, {}, "standard error"),
    "num_workers": (2, {}, "processes"),
    "num_threads": (2, {}, "threads"),
    # These need a window or a GPU. That they are read shows in their being refused without one.
    "render": (True, {}, "refusal"),
    "device": ("cuda:99", {}, "refusal"),
    "gpu_id": (99, {}, "refusal"),
}


def learners_settings(method):
    return [name for name in FIELDS[method] if name not in OUTER]


def config_of(method, *layers):
    kind = methods.load(method, "settings")
    return kind(**kind.layered(TINY[method], *layers))


def other_values(field, value):
    """Return values to try in turn. Those that the settings refuse are passed over."""
    kind = kind_of(field)
    if field.name in OTHERS:
        return OTHERS[field.name]
    if choices_of(field) or kind is bool:
        return [other for other in choices_of(field) or (True, False) if other != value]
    if get_origin(kind) is tuple:
        return [tuple(x + 1 if int in get_args(kind) else x / 2 for x in value)]
    assert kind in (int, float), f"give {field.name} another value in OTHERS"
    near = [value / 2, value * 2] if value and kind is float else [(value or 0) + 1]
    return [other for other in (*near, 1, 0.5, 1e-3, 100, 1e-9) if other != value]


class Trace:
    """What a learner reports, iteration by iteration. It trains only as far as it is compared."""

    def __init__(self, config):
        self.learner = methods.load(config.method, "learner")(config)
        self.facts = getattr(self.learner, "facts", set())
        self.length, self.lines = config.iterations, []

    def __iter__(self):
        for index in range(self.length):
            if index == len(self.lines):
                report = self.learner.iterate(index + 1)
                metrics = {k: v for k, v in report.metrics.items() if not k.startswith(UNSEEN)}
                self.lines.append(repr((report.steps, report.returns, metrics)))
            yield self.lines[index]

    def is_repeated_by(self, config):
        other = Trace(config)
        with closing(other.learner):
            return all(ours == theirs for ours, theirs in zip(self, other, strict=True))


@pytest.fixture
def trace_of():
    traces = {}

    def cached(config):
        if repr(config) not in traces:
            traces[repr(config)] = Trace(config)
        return traces[repr(config)]

    yield cached
    for trace in traces.values():
        trace.learner.close()


def is_named(name, config, facts):
    return sum(text.startswith(f"--{name} has no effect: ") for text in config.notices(facts)) == 1


def outcome(name, method, context, trace_of):
    """Return "changes the run", "named", "refused" or "silent"."""
    layers = (context, {k: v for k, v in ALONGSIDE.get(name, {}).items() if k in FIELDS[method]})
    before = config_of(method, *layers)
    trace, result = trace_of(before), "refused"
    for value in other_values(FIELDS[method][name], getattr(before, name)):
        with suppress(BadInput):
            after = config_of(method, *layers, {name: value})
            if is_named(name, after, trace.facts):
                return "named"
            # What the setting implies is held still, so that the change is the setting's own.
            implied = {other: getattr(after, other) for other in after.implied({name: value})}
            with suppress(BadInput):
                trace = trace_of(config_of(method, *layers, implied))
            if not trace.is_repeated_by(after):
                return "changes the run"
            result = "silent"
    return result


@functools.cache
def unread_in_main(method):
    configs = [config_of(method, context) for each, context in MAIN if each == method]
    return [
        name
        for name in learners_settings(method)
        if all(FIELDS[method][name].metadata["reader"].why_absent(c, set()) for c in configs)
    ]


def label(case):
    return "-".join([case[0], *(f"{k}={v}" for k, v in case[1].items())])


def test_only_a_runs_own_settings_and_the_machines_are_left_to_outer():
    resumable = {
        name for each in FIELDS.values() for name in each if each[name].metadata["resumable"]
    }
    assert OUTER.keys() == (RunSettings.defaults().keys() | resumable) - {"seed"}


@pytest.mark.parametrize("case", MAIN, ids=label)
def test_each_setting_changes_the_run_or_is_named(case, trace_of):
    method, context = case
    outcomes = {name: outcome(name, *case, trace_of) for name in learners_settings(method)}
    assert [name for name, each in outcomes.items() if each == "silent"] == []
    # Only a combination can be refused, so no setting passes here for want of a valid value.
    for name in (name for name, each in outcomes.items() if each == "refused"):
        others = (outcome(name, method, c, trace_of) for m, c in MAIN + MORE if m == method)
        assert "changes the run" in others, (name, context)


@pytest.mark.parametrize("method", methods.METHODS)
def test_no_setting_gets_by_on_warnings_alone(method, trace_of):
    for name in unread_in_main(method):
        outcomes = (outcome(name, *case, trace_of) for case in MORE if case[0] == method)
        assert "changes the run" in outcomes, f"{name} is never read; add a case to MORE"


@pytest.mark.parametrize("case", MAIN + MORE, ids=label)
def test_the_settings_that_are_called_unread_change_nothing(case, trace_of):
    """With none, this still checks that a run repeats, without which every change would count."""
    method, context = case
    before, changes = config_of(method, context), {}
    trace = trace_of(before)
    for name in learners_settings(method):
        if not FIELDS[method][name].metadata["reader"].why_absent(before, trace.facts):
            continue
        for value in other_values(FIELDS[method][name], getattr(before, name)):
            with suppress(BadInput):
                after = config_of(method, context, changes, {name: value})
                if all(is_named(each, after, trace.facts) for each in (*changes, name)):
                    changes[name] = value
                    break
    if not trace.is_repeated_by(config_of(method, context, changes)):
        alone = {name: config_of(method, context, {name: value}) for name, value in changes.items()}
        culprits = [name for name, config in alone.items() if not trace.is_repeated_by(config)]
        pytest.fail(f"these are called unread, and yet change the run: {culprits or changes}")


@pytest.mark.parametrize(
    ("name", "method", "context"),
    [
        ("episode_cap", "pg", {"env_name": TIMED}),
        ("episode_cap", "es", {"env_name": TIMED}),
        ("log_std", "pg", {"env_kwargs": {"discrete": True}}),
        ("log_std", "multiagent", {"env_kwargs": {"kinds": "dd"}}),
    ],
)
def test_a_setting_that_the_task_overrules_is_named(name, method, context, trace_of):
    assert outcome(name, method, context, trace_of) == "named"


def test_a_setting_that_is_read_by_nothing_would_be_caught(trace_of, monkeypatch):
    field = FIELDS["pg"]["lr"]
    monkeypatch.setattr(field, "metadata", {**field.metadata, "reader": Reader("update")})
    assert outcome("lr", "pg", {"pg_estimator": "MC"}, trace_of) == "silent"


def observed(folder, changes, monkeypatch, capsys):
    """Train in `folder`, and return all that can be seen of the run from outside."""
    folder.mkdir()
    monkeypatch.chdir(folder)
    projects, threads, init = [], [], wandb.init

    def noting_the_project(**keywords):
        run = init(**keywords)
        projects.append(run.project)
        return run

    quiet = {"pg_estimator": "MC", "progress": False, "eval_episodes": 0}
    config = config_of("pg", quiet, {"env_kwargs": {"diary": "diary"}}, changes)
    with monkeypatch.context() as patch:
        patch.setattr(wandb, "init", noting_the_project)
        try:
            path = bqpg.train(
                config, callback=lambda _: threads.append(torch.get_num_threads())
            ).path
        except BadInput as error:
            return {"refusal": str(error)}
    saved = [checkpoint.decode(file.read_bytes(), file) for file in path.glob("checkpoint*.pt")]
    return {
        "refusal": None,
        "place": path.resolve().relative_to(folder).parts[0],
        "files": {file.name for file in path.iterdir()},
        "metrics": untimed(path),
        "summary": records.read_summary(path).keys(),
        "checkpoints": {each["iteration"] for each in saved},
        "wandb projects": projects,
        "standard error": "iteration" in capsys.readouterr().err,
        "processes": len(set(Path("diary").read_text().split())),
        "threads": threads,
    }


@pytest.mark.parametrize("name", OUTER)
def test_each_outer_setting_shows_where_it_should(name, tmp_path, monkeypatch, capsys):
    for variable in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"):
        monkeypatch.delenv(variable, raising=False)
    value, alongside, aspect = OUTER[name]
    before = observed(tmp_path / "before", alongside, monkeypatch, capsys)
    after = observed(
        tmp_path / "after", Config.layered(alongside, {name: value}), monkeypatch, capsys
    )
    assert f"--{name}" in after["refusal"] if aspect == "refusal" else not after["refusal"]
    assert before[aspect] != after[aspect]
