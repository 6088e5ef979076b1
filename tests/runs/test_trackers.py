import json
import shutil

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import bqpg
from bqpg.runs import records, trackers
from support.runs import assert_same_run, python, small_config, small_flags
from support.wandb_mock import serving

TRAIN_AND_RESUME = """
import sys, bqpg.cli
sys.exit(bqpg.cli.main(sys.argv[1:]) or bqpg.cli.main(["--resume=run", "--iterations=4"]))
"""


def test_wandb_needs_no_account_and_keeps_its_id_on_a_resume(tmp_path):
    home, work = tmp_path / "home", tmp_path / "work"
    home.mkdir()
    work.mkdir()
    task = {"env_name": "CartPole-v1", "eval_episodes": 1, "UAPG": True}
    flags = small_flags(run_dir="run", wandb=True, video=True, **task)
    # Should it wrongly go online, it can only reach the mock.
    with serving(tmp_path / "unused") as (server, _):
        no_account = {"HOME": str(home), "WANDB_BASE_URL": server.url, "WANDB_MODE": None}
        done = python("-c", TRAIN_AND_RESUME, *flags, env=no_account, cwd=work, input="")
    assert done.returncode == 0
    assert "failed" not in done.stderr
    run_id = json.loads((work / "run/provenance.json").read_text())["id"]
    logs = sorted((work / "run/wandb").glob("offline-run-*/*.wandb"))
    assert [log.name for log in logs] == [f"run-{run_id}.wandb"] * 2
    for word in (b"svd_low_rank", b"gp/noise", b"env_steps", b"eval_return_mean", b"video-file"):
        assert word in logs[0].read_bytes()
    assert [path.name for path in work.iterdir()] == ["run"]
    assert not [path for path in home.rglob("*") if path.is_file()]


@pytest.mark.parametrize(("host", "mode"), [("wandb.invalid", None), ("other.invalid", "offline")])
def test_wandb_goes_online_only_with_a_login_for_its_server(host, mode, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text(f"machine {host}\n  login user\n  password made-up\n")
    monkeypatch.delenv("WANDB_MODE")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("WANDB_BASE_URL", "https://wandb.invalid")
    assert trackers._wandb_mode() == mode


def test_tensorboard_shows_each_iteration_once_after_a_resume(tmp_path):
    bqpg.train(small_config(run_dir=tmp_path, tensorboard=True, iterations=3, checkpoint_every=1))
    shutil.move(tmp_path / "checkpoint.previous.pt", tmp_path / "checkpoint.pt")
    bqpg.resume(tmp_path, iterations=4)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("gp/noise")
    assert [event.step for event in events] == [64, 128, 192, 256]
    wanted = [line["gp_noise"] for line in records.read_metrics(tmp_path)]
    assert [event.value for event in events] == pytest.approx(wanted)


@pytest.mark.parametrize("method", ["__init__", "log", "summarise", "close"])
def test_a_trackers_failure_never_ends_a_run(method, tmp_path, monkeypatch, caplog):
    def fail(*arguments, **options):
        raise ConnectionError("no route")

    monkeypatch.setattr(trackers.TensorBoard, method, fail)
    bqpg.train(small_config(run_dir=tmp_path / "tracked", tensorboard=True))
    assert caplog.text.count("TensorBoard failed") == 1
    assert_same_run(tmp_path / "tracked", bqpg.train(small_config(run_dir=tmp_path / "plain")).path)
