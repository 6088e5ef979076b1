"""--init_from, as far as the driver is concerned."""

import shutil
from pathlib import Path

import gymnasium
import pytest

import bqpg
from bqpg import cli
from bqpg.evolution import ESConfig
from bqpg.multiagent import MultiAgentConfig
from support.runs import ECHO, assert_same_run, small_config, small_flags, untimed
from support.tasks import Echo


class FarEcho(Echo):
    """Its observations are far from standard, so a policy is of no use without its normaliser."""

    observation_space = gymnasium.spaces.Box(400, 600, (1,))

    def reset(self, **options):
        return 500 + 100 * super().reset(**options)[0], {}

    def step(self, action):
        cue, *rest = super().step(action)
        return 500 + 100 * cue, *rest


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return bqpg.train(small_config(run_dir=tmp_path_factory.mktemp("source"))).path


def test_a_warm_starts_first_batch_is_at_its_sources_level():
    task = {"env": FarEcho}
    options = {"batch_size": 400, "pg_estimator": "MC", "max_kl": 0.1}
    bqpg.train(small_config(run_dir="source", iterations=12, **options), **task)
    before = {path: path.read_bytes() for path in Path("source").iterdir()}
    warm = small_config(run_dir="warm", iterations=1, seed=1, init_from="source", **options)
    first = bqpg.train(warm, **task).summary
    assert before == {path: path.read_bytes() for path in Path("source").iterdir()}
    assert (first["iteration"], first["env_steps"]) == (1, 400)

    bqpg.resume("source", iterations=13, **task)
    untrained, *_, trained = (line["return_mean"] for line in untimed("source"))
    assert trained > untrained / 5
    assert first["return_mean"] == pytest.approx(trained, rel=0.3)


def test_a_warm_run_resumes_exactly_without_its_source(source):
    shutil.copytree(source, "source")
    for name, iterations in (("whole", 2), ("split", 1), ("unsaved", 1)):
        bqpg.train(small_config(run_dir=name, iterations=iterations, init_from="source"))
    for path in Path("unsaved").iterdir():  # as if it was killed before its first checkpoint
        if path.name not in ("config.json", "provenance.json"):
            path.unlink()
    bqpg.resume("unsaved", iterations=2)
    shutil.rmtree("source")
    bqpg.resume("split", iterations=2)
    assert_same_run("whole", "split")
    assert_same_run("whole", "unsaved")
    assert untimed("whole")[0]["entropy"] != untimed(source)[0]["entropy"]


def test_a_source_that_cannot_be_used_is_refused_before_any_folder_is_made(source, capsys):
    bqpg.train(ESConfig(env_name=ECHO, num_pairs=6, iterations=1, num_workers=1, run_dir="es"))
    shutil.copytree(source, "bare", ignore=shutil.ignore_patterns("checkpoint*"))
    for changes, message in [
        ({"init_from": "nowhere"}, "--init_from: nowhere is not a run folder"),
        ({"init_from": "es"}, "--init_from: es is a run of another method"),
        ({"init_from": "bare"}, "--init_from: bare has no checkpoint.pt"),
        ({"init_from": source, "hidden_sizes": [4, 4]}, "shape"),
    ]:
        assert cli.main(small_flags(run_dir="run", **changes)) == 2
        assert message in capsys.readouterr().err
    assert not Path("run").exists()


@pytest.mark.parametrize("kind", [ESConfig, MultiAgentConfig])
def test_a_method_with_no_warm_start_says_so(kind, source):
    with pytest.raises(bqpg.BadInput, match="takes no --init_from"):
        bqpg.train(kind(init_from=source, run_dir="run"))
    assert not Path("run").exists()


def test_the_new_runs_own_settings_hold_whatever_the_source_had(caplog):
    bqpg.train(small_config(env_name="CartPole-v1", run_dir="masked"))
    changes = {"action_masks": False, "likelihood_noise_level": 5, "init": "uniform"}
    warm = bqpg.train(small_config(env_name="CartPole-v1", init_from="masked", **changes))
    assert warm.summary["gp_noise"] > 5
    assert "--init has no effect: --init_from" in caplog.text


def test_a_kept_run_gives_a_warm_start_with_its_prior_and_its_inputs_as_they_were(caplog):
    kept = Path(__file__).parent / "format_1_prior"
    stored = bqpg.load_runs(kept).iloc[-1]
    names = ("env_name", "hidden_sizes", "prior_sizes", "svd_low_rank")
    same = {name: stored[name] for name in names} | {"svd_low_rank": int(stored["svd_low_rank"])}
    warm = bqpg.train(small_config(init_from=kept, iterations=1, critic="mlp", **same))
    assert warm.summary["gp_prior_share"] > 0.1
    assert "afresh" not in caplog.text
    normaliser = bqpg.load_policy(warm.path).normaliser
    assert normaliser.scale() == pytest.approx(normaliser.variance**-0.5)
