"""The studies of the headline command, on made-up records and on one small run."""

import numpy as np
import pytest

from bqpg import Config
from bqpg.analysis import curves, data
from bqpg.studies import ablation, calibration, defaults, search, step_size
from bqpg.studies.support import midrun
from bqpg.studies.support.frozen import FrozenPolicy
from bqpg.sweeps import file, trials
from bqpg.sweeps.runner import Runner
from support.sweeping import ROOT
from support.tables import cells, drawn

pytest.importorskip("matplotlib")
pytestmark = pytest.mark.usefixtures("no_images")


def test_each_ablated_arm_is_set_against_the_whole_method(tmp_path):
    def level(trial):
        return len(trial.labels["task"]) * {"no UAPG": 0.5, "fixed batch": 2}.get(
            trial.labels["arm"], 1
        )

    rows = {row["method"]: row for row in drawn(ablation, level, tmp_path, "parts.md")}
    titles = "ratio of areas", "ratio of final returns", "probability of more area"
    assert [rows["no UAPG"][cell] for cell in titles] == ["0.50", "0.50", "0.00"]
    assert [rows["fixed batch"][cell] for cell in titles] == ["2.00", "2.00", "1.00"]


def test_full_runs_are_compared_task_by_task_and_apart_from_the_short_ones(tmp_path):
    def level(trial):
        if "length" not in trial.labels:
            return 10
        changed = {("Hopper-v5", "no replay critic"): 50, ("Swimmer-v5", "no replay critic"): 200}
        return changed.get((trial.labels["task"], trial.labels["arm"]), 100)

    rows = drawn(ablation, level, tmp_path, "full.md")
    ratios = [row["ratio of areas"] for row in rows if row["method"] == "no replay critic"]
    assert ratios == ["0.50", "1.00", "2.00", "1.00"]
    short = drawn(ablation, level, tmp_path, "parts.md")
    assert {row["ratio of areas"] for row in short[1:]} == {"1.00"}


def test_a_full_run_of_the_whole_method_is_the_headline_command():
    whole = next(t for t in ablation.trials("laptop") if "length" in t.labels)
    assert whole.settings == trials.alone(Config(UAPG=True, seed=90, compare_to_mc=False))


def test_no_ablated_arm_changes_more_than_its_own_part():
    plan = [t for t in ablation.trials("smoke") if t.labels["task"] == ablation.TASKS[0]]
    run = {"env_name": ablation.TASKS[0], "seed": 80, "total_steps": 2048, "eval_episodes": 0}
    typed = Config(UAPG=True, relax_after=None, compare_to_mc=False, **run)
    assert plan[0].settings == trials.alone(typed)
    whole = plan[0].request()
    changed = [{k for k, v in trial.request().items() if v != whole[k]} for trial in plan[1:]]
    assert changed == [
        {"state_coefficient"},
        {"UAPG_flag"},
        {"prior_mean"},
        {"fisher_scale", "fisher_coefficient", "UAPG_flag"},
        {"evidence_floor"},
        {"prior_batches", "prior_history"},
        {"critic"},
        {"batch_growth"},
        {"max_kl", "step_kl"},
        {"anchor_policy"},
        {"state_coefficient", "prior_batches", "prior_history", "critic", "max_kl", "step_kl"},
    ]


def test_the_worst_limit_is_set_against_the_best(tmp_path):
    levels = dict(zip(step_size.LIMITS, (60, 80, 20, 40), strict=True))
    rows = drawn(step_size, lambda trial: levels[trial.settings.max_kl], tmp_path, "returns.md")
    assert {(row["worst over best"], row["the same, in area"]) for row in rows} == {("0.25",) * 2}


def test_each_limit_is_a_fixed_one_on_the_same_batches_and_mc_is_tuned():
    plan = [trial.settings for trial in step_size.trials("laptop")]
    assert {(run.step_kl, run.batch_size, run.batch_growth) for run in plan} == {(None, 4096, 1)}
    mc = {(run.tau, run.damping, run.relax_after) for run in plan if run.pg_estimator == "MC"}
    assert mc == {(0.9, 0.25, 200_000)}


def test_the_control_is_shown_with_its_measured_kl_and_batch(tmp_path):
    rows = drawn(defaults, lambda t: 3 if t.labels["arm"] == "UAPG" else 2, tmp_path, "control.md")
    assert [row["method"] for row in rows] == ["UAPG", *defaults.CONTROLS] * 2
    assert {(row["mean KL"], row["mean batch"]) for row in rows} == {("0.0200", "2,000")}
    assert [row["ratio of areas"] for row in rows] == ["", "0.67", "0.67"] * 2


def test_the_search_finds_the_one_factor_that_matters_whatever_a_tasks_scale(tmp_path):
    def level(trial):
        return len(trial.labels["task"]) ** 3 * (1 + (trial.settings.tau > 0.9))

    for row in drawn(search, level, tmp_path, "effects.md"):
        low, high = (float(row[f"score in the {end}"].split()[0]) for end in ("lowest", "highest"))
        assert (high / low > 1.8) == (row["factor"] == "tau")
    before = cells(tmp_path / "candidates.md")[0]
    assert before["Hopper-v5: training/evaluation"] == "1,458/0; 1,458/0"
    scores = [row["score"] for row in cells(tmp_path / "candidates.md")]
    assert scores == ["1.00", "0.50", "0.50", "1.00", "0.50"]


def test_mcs_default_is_the_searchs_best_and_its_baseline_the_best_on_each_kind_of_task():
    rows = cells(ROOT / "results/search/candidates.md")
    best, default = max(rows, key=lambda row: float(row["score"])), Config(pg_estimator="MC")
    assert all(float(best[name]) == getattr(default, name) for name in search.FACTORS)
    runs = [run for run in data.load(ROOT / "results/search") if "candidate" in run.labels]
    runs = [curves.smoothed_by_steps(run, search.SMOOTH) for run in runs]
    for tasks in (search.TASKS[:3], ["Swimmer-v5"], ["Ant-v5"], ["Humanoid-v5"]):
        own = data.group([run for run in runs if run.labels["task"] in tasks], "candidate")
        winner = max(own.values(), key=lambda arm: curves.finals(arm, smooth=1).mean())[0]
        flags = search.best_flags(tasks[0])
        assert flags == {name: winner.settings.get(name) for name in flags}
    assert search.best_flags("HumanoidStandup-v5") == search.best_flags("Humanoid-v5")


def test_the_search_study_runs_the_trials_that_its_sweep_file_does(tmp_path):
    sweep = file.read(search.SWEEP)
    runner, planned = Runner(sweep, tmp_path, 0), search.trials("laptop")
    swept = [trials.alone(sweep.settings(runner._blind(index))) for index in range(sweep.count)]
    assert swept == [trial.settings for trial in planned if trial.labels["length"] == "short"]
    assert sweep.swept.keys() == {"env_name", "seed", *search.FACTORS}


def test_the_large_tasks_trials_differ_from_mcs_default_by_the_swept_factors_alone():
    plan = [t for t in search.trials("laptop") if t.labels["length"] == "short, large task"]
    assert len({trial.settings.tau for trial in plan}) == len(plan) == 60
    for trial in plan:
        drawn_values = {name: getattr(trial.settings, name) for name in ("seed", *search.FACTORS)}
        run = {"env_name": trial.labels["task"], "total_steps": 300_000, "eval_episodes": 3}
        assert trial.settings == trials.alone(Config(pg_estimator="MC", **run, **drawn_values))
        assert trial.settings.seed < search.FIRST_LONG_SEED


def test_coverage_is_of_the_headline_command_with_its_own_prior_and_a_wrong_one(tmp_path):
    trial = calibration.trials("smoke")[1]
    trials.run(trial, tmp_path, None)
    run = trial.record(tmp_path)
    assert run.error is None
    assert {row["samples"] for row in run.rows()} == {1024}
    calibration.draw([run], tmp_path)
    shown = {row["prior"]: row for row in cells(tmp_path / "coverage.md")}
    for row in run.rows():
        assert shown[row["prior"]][f"{row['along']}: coverage"] == f"{row['coverage']:.0%}"
        assert 0.2 < row["variance_ratio"] < 2
        assert 0.1 < np.median(np.divide(row["actual"], row["predicted"])) < 10  # in like units

    frozen = FrozenPolicy(tmp_path / "run", chunk=1000)
    typed = Config(env_name="Hopper-v5", UAPG=True, seed=200, total_steps=4000, eval_episodes=0)
    assert frozen.config.amended(run_dir=None) == trials.alone(typed)
    steps = midrun.random_steps(frozen, 2)
    noise = frozen.fisher @ steps + frozen.config.damping * steps
    assert noise.std(0).tolist() == pytest.approx([1, 1], abs=0.05)
    batches = list(frozen.own_batches("test", 3))
    wrong = midrun.misled(frozen, batches)
    own, other = (each.learner().estimator for each in (frozen, wrong))
    h, wrong_h = (each.prior.coefficients(batches[0].observations)[1] for each in (own, other))
    assert h.abs().max() > 0
    assert np.allclose(wrong_h, -3 * h)
    assert other.evidence.ratio() > own.evidence.ratio()
