import argparse
import json
import math
import os
import pty
import re
import shlex
import subprocess
import sys
import termios

import pytest

import bqpg
from bqpg import cli
from bqpg.commands import train
from bqpg.runs import methods, records
from bqpg.runs.folder import RunFolder
from bqpg.settings.flags import Parser
from support.runs import ROOT, assert_same_run, python, small_config, small_flags


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--pg_algorithm SAC", "--pg_algorithm must be one of VanillaPG, NPG, TRPO, PPO"),
        ("--gamma 1.5", "--gamma must be a finite number at least 0 and at most 1"),
        ("--max-kl -1", "--max_kl must be a finite number above 0"),
        ("--max-kl -1e-3", "--max_kl must be a finite number above 0"),
        ("--lr nan", "--lr must be a finite number"),
        ("--seed -5", "--seed must be a whole number at least -1"),
        ("--iterations 2.5", "--iterations must be a whole number"),
        ("--UAPG=maybe", "--UAPG_flag must be True or False"),
        ("--pg_estimator MC --UAPG", "--UAPG needs --pg_estimator BQ"),
        ("--svd_low_rank 101 --batch_size 100", "--svd_low_rank must be at most --batch_size"),
        ("--iterations 5 --total_steps 9", "either --iterations or --total_steps"),
        (
            "--env_name Hoper-v5",
            "--env_name Hoper-v5 is not a registered environment. Did you mean Hopper-v5?",
        ),
        ("--env_name Hopper", "Did you mean Hopper-v5?"),
        ("--env-name Swimmer-v2", "Use Swimmer-v5"),
        ("--env_name Hopper-v4 --env_kwargs {'mass':2}", "cannot be made"),
        ("--env_name nowhere:Env-v0", "cannot import nowhere"),
        ("--env_name CartPole-v1 --env_kwargs {mass:\t2}", "--env_kwargs"),
        ("--env_name CartPole-v1 --env_kwargs {'mass':2}", "unexpected keyword argument 'mass'"),
        ("--gam 0.9", "unknown argument --gam. Did you mean --gamma?"),
        ("sweeep", "Did you mean sweep?"),
        ("--batch_size 1e9", "at most 5,000,000"),
        ("--batch_size 2000000", "--batch_size must be at most 1,000,000"),
        ("--batch_size 1000000 --hidden_sizes 1024 1024", "the limit is 1,000,000,000"),
        ("--svd_low_rank 100000 --batch_size 200000", "at most 2,048"),
        ("--hidden_sizes 8192 8192", "the limit is 20,000,000"),
        ("--device tpu", "--device must be cpu, cuda or cuda:N"),
        ("--device cuda:99", "--device cuda:99 asks for a GPU"),
        ("--gpu_id 99", "--gpu_id 99 asks for a GPU"),
        ("--config absent.yaml", "cannot read absent.yaml"),
        ("--resume absent", "absent is not a run folder"),
        ("evaluate absent", "absent is not a run folder"),
    ],
)
def test_bad_input_exits_2_before_any_folder_is_made(words, message, capsys, tmp_path):
    assert cli.main(words.split(" ")) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", [[], ["evaluate"], ["es"], ["multiagent"], ["sweep"], ["plot"]])
def test_help_answers_without_torch(command):
    ascii_only = {"PYTHONIOENCODING": "ascii"}
    done = python("-X", "importtime", ROOT / "run.py", *command, "--help", env=ascii_only)
    assert done.returncode == 0
    assert done.stdout.startswith(" ".join(["usage: bqpg", *command]))
    assert "| bqpg.cli" in done.stderr
    assert " torch" not in done.stderr


def shown_by(words, capsys):
    with pytest.raises(SystemExit, match="0"):
        cli.main(words)
    return capsys.readouterr().out


@pytest.mark.parametrize("method", methods.METHODS)
def test_help_fits_a_screen_and_help_all_has_every_flag(method, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    command, kind = methods.METHODS[method].command.split()[1:], methods.load(method, "settings")
    short = shown_by([*command, "--help"], capsys)
    assert len(short.splitlines()) <= 50
    assert max(map(len, short.splitlines())) <= 80
    assert all(f" --{name}" in short for name in ("help_all", *train.COMMON[method]))
    assert {*cli.TOOLS, *cli.METHOD_COMMANDS} <= set(short.split()) or method != "pg"

    examples = [shlex.split(line) for line in short.splitlines() if line.startswith("  bqpg ")]
    assert len(examples) >= 3
    for words in examples:
        parser = Parser("bqpg", "")
        parser.add_argument("--resume", default=argparse.SUPPRESS, dest="run_dir")
        parser.add_settings(kind)
        kind(**vars(parser.parse(words[1 + len(command) :])))

    every = set(re.findall(r"--(\w+)", shown_by([*command, "--help-all"], capsys)))
    assert every >= kind.defaults().keys()


def test_the_headline_command_writes_only_its_folder(tmp_path):
    flags = small_flags(env_name="HalfCheetah-v5", progress=True, eval_episodes=1, num_workers=2)
    done = python(ROOT / "run.py", "--pg_estimator", "BQ", "--UAPG", *flags)
    [folder] = (tmp_path / "runs").iterdir()
    assert [path.name for path in tmp_path.iterdir()] == ["runs"]
    assert done.stdout.startswith("Evaluation return: ")
    assert done.stdout.endswith(f"Run folder: runs/{folder.name}\n")
    lines = done.stderr.splitlines()
    assert all(line.startswith("iteration ") and "steps/s" in line for line in lines)
    assert lines[-1].startswith("iteration 3 ")
    assert records.read_config(folder)["UAPG_flag"] is True
    origin = json.loads((folder / "provenance.json").read_text())
    assert origin["format"] == 1
    assert origin["versions"]["torch"]
    assert all(
        line["time_update"] > 0 < line["time_rollout"] for line in records.read_metrics(folder)
    )


def test_a_terminal_gets_a_bar():
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 120))
    command = [sys.executable, ROOT / "run.py", *small_flags(env_name="CartPole-v1", progress=True)]
    subprocess.run(command, stderr=theirs, check=True)
    shown = os.read(ours, 65536).decode()
    assert "100%|" in shown
    assert all(word in shown for word in ("return", "steps/s", "left"))


def test_a_drawn_seed_is_recorded_and_config_json_repeats_the_run(tmp_path):
    assert cli.main([*small_flags(seed=-1), "--UAPG", "--run-dir", "first"]) == 0
    assert records.read_config(tmp_path / "first")["seed"] >= 0
    assert cli.main(["--config", "first/config.json"]) == 0
    assert_same_run("first", *(tmp_path / "runs").iterdir())


def test_an_existing_run_is_never_overwritten(tmp_path, capsys):
    assert cli.main(small_flags(run_dir="run")) == 0
    before = {path: path.read_bytes() for path in (tmp_path / "run").iterdir()}
    assert cli.main(small_flags(run_dir="run", seed=1)) == 2
    assert "already holds a run" in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in (tmp_path / "run").iterdir()}


def test_a_typed_flag_beats_the_file_which_beats_the_task_and_the_preset(tmp_path):
    (tmp_path / "c.yaml").write_text("preset: paper\nlr: 0.5\ntau: 0.1\ntotal_steps: 9000000\n")
    flags = "--config c.yaml --env-name Walker2d-v5 --tau 0.2 --batch-size 64 --iterations 1"
    assert cli.main([*flags.split(), "--run_dir=run", "--eval_episodes=0", "--num_workers=1"]) == 0
    config = records.read_config(tmp_path / "run")
    wanted = {"tau": 0.2, "lr": 0.5, "svd_low_rank": 50, "gamma": 0.995, "total_steps": None}
    assert {name: config[name] for name in wanted} == wanted


def test_a_file_that_overrules_the_presets_choice_is_pointed_out(tmp_path, caplog):
    (tmp_path / "c.yaml").write_text("pg_algorithm: NPG\nlr: 0.02\ntau: 0.9\n")
    assert cli.main(["--config=c.yaml", *small_flags(npg_step="measured")]) == 0
    assert not caplog.text
    assert cli.main(["--config=c.yaml", *small_flags(pg_algorithm="VanillaPG")]) == 0
    assert "c.yaml fixes lr, which" in caplog.text
    (tmp_path / "c.yaml").write_text("fisher_scale: evidence\nfisher_coefficient: 0.1\n")
    assert cli.main(["--config=c.yaml", *small_flags(fisher_coefficient=1)]) == 0
    assert "c.yaml fixes fisher_scale, which" in caplog.text


@pytest.mark.parametrize("way", ["flag", "file", "python"])
def test_a_setting_that_nothing_reads_earns_one_warning_and_its_repeat_none(way, tmp_path, caplog):
    usual = small_config().lr
    (tmp_path / "c.yaml").write_text(f"lr: {usual}")
    if way == "python":
        bqpg.train(small_config(lr=usual, iterations=1, seed=-1, run_dir="run"))
    else:
        word = f"--lr={usual}" if way == "flag" else "--config=c.yaml"
        assert cli.main([word, *small_flags(iterations=1, seed=-1, run_dir="run")]) == 0
    [warning] = caplog.messages
    assert warning.startswith("--lr has no effect")
    assert "--max_kl" in warning

    caplog.clear()
    assert cli.main(["--config=run/config.json"]) == 0
    assert cli.main(["--resume=run", "--iterations=2"]) == 0
    assert cli.main(["--resume=run", "--config=run/config.json", "--iterations=3"]) == 0
    bqpg.train(bqpg.Config(**records.read_config(tmp_path / "run")))
    assert not caplog.messages


def test_the_task_decides_which_settings_are_read(caplog):
    assert cli.main(small_flags(env_name="CartPole-v1", iterations=1, clip_actions=False)) == 0
    assert caplog.messages == ["--clip_actions has no effect: the task's actions are discrete."]


def test_an_implied_value_is_printed_at_the_start(caplog):
    assert cli.main(small_flags(iterations=1, fisher_coefficient=0.1)) == 0
    assert caplog.messages == [
        "--fisher_scale is adam, which follows from --fisher_coefficient 0.1."
    ]


def test_the_tasks_keywords_are_the_same_after_a_resume(tmp_path):
    typed = "{fault: {table: {1: 2}, a: None, b: inf, size: !tuple [1, 2]}, after: 010}"
    wanted = {"fault": {"table": {1: 2}, "a": None, "b": math.inf, "size": (1, 2)}, "after": 10}
    flags = small_flags(env_name="support.tasks:Faulty-v0", iterations=1, run_dir="run")
    assert cli.main([*flags, "--env_kwargs", typed]) == 0
    assert cli.main(["--resume=run", "--iterations=2"]) == 0
    assert RunFolder.open(tmp_path / "run").settings().env_kwargs == wanted
