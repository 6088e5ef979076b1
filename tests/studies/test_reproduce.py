import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bqpg import Config, studies
from bqpg.analysis import data, figures
from bqpg.cli import main
from bqpg.commands import reproduce
from bqpg.pg.presets import PRESETS
from bqpg.runs import records
from bqpg.studies.support import reproduction
from bqpg.sweeps import trials
from bqpg.sweeps.trials import Trial
from support import toy_study
from support.sweeping import GATED, ROOT, SMALL_RUN, environment

pytest.importorskip("matplotlib")


@pytest.fixture
def toy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(studies, "load", lambda name: toy_study)
    return lambda *words: main(["reproduce", "toy", "--results", "results", *words])


def test_failures_stop_nothing_show_on_the_figure_and_alone_run_again(toy, capsys):
    root, results = Path("runs/toy-laptop"), Path("results/toy")
    assert toy("--only", "arm=line") == 1
    output = capsys.readouterr()
    assert output.out.startswith("toy, laptop size: 4 of 4 trials to run, about 2.0 core-minutes.")
    assert "line_1: ValueError('a fault')" in output.err
    assert "line_2: its process died (exit status 3)" in output.err
    assert (results / "shown.txt").read_text().splitlines() == [
        "line (2 runs, 2 failed)",
        "run (0 runs, 1 not run)",
        "1.5 (0.0 to 3.0) [2 runs, 2 failed]",
        "0 runs, 1 not run",
    ]

    assert toy("--only", "arm=line", "seed=0") == 0  # it was not asked to try the others again
    for name in ("line_1", "line_2"):
        (root / name / "mended").touch()
    assert toy() == 0
    assert "3 of 5 trials to run" in capsys.readouterr().out
    assert [(root / f"line_{n}/calls").read_text() for n in range(4)] == ["x", "xx", "xx", "x"]
    about = json.loads((results / "about.json").read_text())
    assert about["command"] == "bqpg reproduce toy --size laptop"
    assert about["trials"] == {"finished": 5}
    saved = data.load(results)
    assert saved[1].columns == {"env_steps": [1, 2, 3], "return_mean": [0.33333, 0.66667, 1]}
    assert saved[4].summary["has_checkpoint"]
    assert saved[4].settings["num_workers"] == saved[4].settings["num_threads"] == 1

    drawn = (results / "curves.png").read_bytes()
    shutil.rmtree(root)
    (results / "curves.png").unlink()
    assert toy("--redraw") == 0
    assert (results / "curves.png").read_bytes() == drawn


def test_a_part_adds_to_saved_results_whose_run_folders_are_gone(toy, monkeypatch):
    results = Path("results/toy")
    assert toy("--only", "seed=0", "--runs", "first") == 0
    before = data.load(results)
    assert toy("--only", "seed=3", "--runs", "second") == 0
    after = data.load(results)
    assert [after[0], after[4]] == [before[0], before[4]]
    assert [run.labels["seed"] for run in data.finished(after)] == [0, 3, 0]

    monkeypatch.setattr(toy_study, "SMALL_RUN", SMALL_RUN | {"gamma": 0.5})
    assert toy("--only", "seed=3", "--runs", "second") == 0
    assert [run.status for run in data.load(results)[::4]] == [data.FINISHED, data.NOT_RUN]


def test_parts_that_run_at_the_same_time_keep_each_others_records(toy, monkeypatch):
    def meanwhile(*arguments):
        monkeypatch.setattr(reproduce, "run_all", run_all)
        assert toy("--only", "seed=3", "--runs", "second") == 0
        run_all(*arguments)

    run_all = reproduce.run_all
    monkeypatch.setattr(reproduce, "run_all", meanwhile)
    assert toy("--only", "arm=line", "seed=0", "--runs", "first") == 0
    assert [run.labels["seed"] for run in data.finished(data.load(Path("results/toy")))] == [0, 3]


@pytest.mark.parametrize("stage", ["export", "draw"])
def test_a_part_does_not_save_while_another_is_saving(stage, toy, monkeypatch, capsys):
    def meanwhile(*arguments):
        monkeypatch.setattr(reproduction, stage, original)
        assert toy("--only", "seed=3", "--runs", "second") == 2
        original(*arguments)

    original = getattr(reproduction, stage)
    monkeypatch.setattr(reproduce, "SAVING_SECONDS", 0)
    monkeypatch.setattr(reproduction, stage, meanwhile)
    assert toy("--only", "arm=line", "seed=0", "--runs", "first") == 0
    assert "another process is saving results" in capsys.readouterr().err
    assert toy("--only", "seed=3", "--runs", "second") == 0
    assert [run.labels["seed"] for run in data.finished(data.load(Path("results/toy")))] == [0, 3]


def test_a_trial_that_began_under_an_earlier_preset_goes_on_under_it(toy, monkeypatch, caplog):
    folder = Path("runs/toy-laptop/run_0")
    with monkeypatch.context() as earlier:
        earlier.setitem(PRESETS["tuned"], "backtrack_ratio", 0.123)
        assert toy("--only", "arm=run") == 0
    monkeypatch.setattr(toy_study, "SMALL_RUN", SMALL_RUN | {"iterations": 4})
    assert toy("--only", "arm=run") == 0
    assert "keep them: run_0." in caplog.text
    saved = data.load(Path("results/toy"))[4]
    assert (saved.status, saved.length, saved.settings["backtrack_ratio"]) == (
        data.FINISHED,
        4,
        0.123,
    )
    assert records.read_config(folder)["backtrack_ratio"] == 0.123


def test_redrawing_names_the_flags_that_it_does_not_use(toy, caplog):
    toy("--redraw", "--size", "paper", "--parallel", "2")
    assert sorted(message.split()[0] for message in caplog.messages) == ["--parallel", "--size"]


@pytest.mark.parametrize("name", studies.names())
def test_every_table_of_a_study_shows_trials_that_failed(name, tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "save", lambda figure, path: None)
    plan = reproduction.plan(name, "smoke")
    runs = [data.Record(trial.labels, data.FAILED, {}, settings=trial.request()) for trial in plan]
    studies.load(name).draw(runs, tmp_path)
    drawn = {table.name: table.read_text() for table in tmp_path.glob("*.md")}
    committed = {table.name for table in ROOT.glob(f"results/{name}/*.md")} - {"README.md"}
    assert drawn
    assert committed <= drawn.keys()
    assert not [table for table, text in drawn.items() if "failed" not in text]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--only", "colour=red"], "a label from arm, seed"),
        (["--only", "seed=7"], "among 0, 1, 2, 3"),
        (["--only", "seed=1,2", "arm=run"], "no trial meets"),
        (["--size", "huge"], "smoke, laptop, paper"),
        (["--redraw"], "nothing to draw"),
    ],
)
def test_bad_requests_are_refused_before_any_folder(toy, words, message, tmp_path, capsys):
    assert toy(*words) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_finished_run_is_extended_but_never_passed_off_as_another(tmp_path):
    settings = Config(env_name=GATED, pg_estimator="MC", **SMALL_RUN)
    first, longer, other = (
        Trial.training({}, settings.updated(**changes))
        for changes in ({}, {"iterations": 4}, {"iterations": 4, "gamma": 0.5})
    )
    trials.run(first, tmp_path, None)
    begun = records.metric_lines(tmp_path)
    assert [trial.is_finished(tmp_path) for trial in (first, longer)] == [True, False]
    trials.run(longer, tmp_path, None)
    assert records.metric_lines(tmp_path)[:-1] == begun
    assert [trial.is_finished(tmp_path) for trial in (longer, other)] == [True, False]
    trials.run(other, tmp_path, None)
    assert "cannot change --gamma" in trials.read_outcome(tmp_path)["error"]
    assert len(records.metric_lines(tmp_path)) == 4


def test_a_trials_cost_includes_an_attempt_that_was_killed(tmp_path):
    trial = Trial.training({}, Config(env_name=GATED, pg_estimator="MC", **SMALL_RUN))
    trials.train_or_resume(trial.settings, tmp_path)  # which writes no outcome
    rows = [row | {"time_rollout": 400} for row in records.read_metrics(tmp_path)]
    (tmp_path / records.METRICS).write_text("".join(json.dumps(row) + "\n" for row in rows))
    for _ in range(2):
        trials.run(trial, tmp_path, None)
        assert trial.record(tmp_path).cpu_seconds == pytest.approx(400 * len(rows), abs=100)


@pytest.mark.parametrize("name", studies.names())
def test_every_study_plans_at_every_size(name):
    plans = [reproduction.plan(name, size) for size in ("smoke", "laptop", "paper")]
    smoke, laptop, paper = (sum(trial.seconds for trial in plan) for plan in plans)
    assert 0 < smoke < laptop <= paper


def test_the_paper_size_is_the_whole_paper():
    plan = reproduction.plan("learning_curves", "paper")
    assert len(plan) == 7 * 3 * 3 * 10
    assert {(trial.settings.preset, trial.settings.iterations) for trial in plan} == {
        ("paper", 1000)
    }


every_result = pytest.mark.parametrize(
    "name", sorted(p.parent.name for p in ROOT.glob(f"results/*/{data.TRIALS}"))
)


@every_result
def test_committed_data_is_what_the_studys_command_asks_for_today(name):
    planned, folder = reproduction.plan(name, "laptop"), ROOT / "results" / name
    saved = data.load(folder)
    assert [run.labels for run in saved] == [trial.labels for trial in planned]
    assert list(reproduction.reusable(planned, folder).values()) == data.finished(saved)


@every_result
def test_committed_figures_and_tables_come_from_the_committed_data(name, tmp_path):
    committed, copy = ROOT / "results" / name, tmp_path / name
    shutil.copytree(committed, copy, ignore=shutil.ignore_patterns("*.png", "*.md"))
    assert main(["reproduce", name, "--redraw", "--results", str(tmp_path)]) == 0
    assert {p.name for p in committed.iterdir()} - {p.name for p in copy.iterdir()} <= {"README.md"}
    for table in copy.glob("*.md"):
        assert table.read_text() == (committed / table.name).read_text()


@pytest.mark.parametrize("name", ["learning_curves", "gradient_quality"])
def test_a_script_passes_its_arguments_on(name, tmp_path):
    script = [ROOT / "scripts" / f"{name}.sh", "--size", "smoke", "--dry_run"]
    variables = environment(PYTHON=sys.executable)
    shown = subprocess.run(script, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert shown.stdout.startswith(f"{name}, smoke size:")
