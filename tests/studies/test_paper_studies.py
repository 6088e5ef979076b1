"""The studies that repeat other papers, on made-up records and on one small run."""

import math
from contextlib import closing

import gpytorch
import gymnasium
import numpy as np
import pytest
import torch

from bqpg import Config
from bqpg.analysis import data
from bqpg.evolution import ESConfig
from bqpg.evolution.tasks.wall import PaperPointWall
from bqpg.multiagent import config as team_config
from bqpg.pg.learner import PolicyGradientLearner
from bqpg.runs import records
from bqpg.studies import (
    evolution_default,
    evolution_paper,
    learning_curves,
    multiagent_paper,
    optimisers_paper,
)
from bqpg.studies.support import authors_start, step_probe, wall_probe
from bqpg.sweeps import trials
from support.sweeping import ROOT
from support.tables import cells, drawn

pytest.importorskip("matplotlib")
pytestmark = pytest.mark.usefixtures("no_images")


def changed(trial, base):
    return {name for name, value in trial.request().items() if value != base.request()[name]}


def test_each_walker_variant_takes_back_one_departure():
    wanted = learning_curves.WALKER | {"seed": 100}
    planned = data.select(learning_curves.trials("laptop"), **wanted)
    base, *variants = [trial for trial in planned if trial.settings]
    assert [changed(trial, base) for trial in variants] == [{"critic_lr"}, *[{"env_name"}] * 2]


def test_the_old_walker_has_the_masses_that_mujoco_2_0_gave_it():
    name = learning_curves.DEPARTURES["v4 task with old masses"]["env_name"]
    with gymnasium.make(name) as env:
        model = env.unwrapped.model
        leg = [3.92699082, 2.71433605, 2.9405307]
        assert model.body_mass.tolist() == pytest.approx([0, 3.53429174, *leg, *leg])
        assert model.body_inertia[1].tolist() == pytest.approx(
            [0.06185011] * 2 + [0.00441786], 1e-5
        )
        assert model.body_subtreemass[1] == pytest.approx(model.body_mass.sum())


def test_the_authors_start_has_the_weights_that_torch_1_1_draws_from_their_seed():
    config = Config(preset="paper", env_name="Walker2d-v5", num_workers=1, seed=0)
    with closing(PolicyGradientLearner(config)) as learner:
        authors_start.start_from(learner, 11531516)
    first, *_, last, bias = learner.policy.network.parameters()
    *_, features_bias = learner.estimator.gp.features.parameters()
    drawn = [first[0, 0].item(), last[-1, -1].item(), features_bias[-1].item()]
    assert drawn == pytest.approx([-0.0335980546, -0.0004935497398, -0.1383496412])
    assert not bias.any()


def test_a_run_from_the_authors_start_differs_by_its_weights_alone(tmp_path, monkeypatch):
    def curve(trial, name):
        trials.run(trial, tmp_path / name, None)
        return trial.record(tmp_path / name)["return_mean"].tolist()

    base, *variants = data.select(learning_curves.trials("smoke"), **learning_curves.WALKER)
    (theirs,) = data.select(variants, variant="their initial weights")
    ours = curve(base, "ours")
    assert curve(theirs, "theirs") != pytest.approx(ours)
    monkeypatch.setattr(authors_start, "start_from", lambda learner, seed: None)
    assert curve(theirs, "put back") == pytest.approx(ours)


def test_joint_scaling_is_gpytorchs_and_reaches_the_gp(tmp_path):
    features = torch.randn(50, 3, generator=torch.manual_seed(0)) * torch.tensor([0.1, 1, 3])
    expected = gpytorch.utils.grid.ScaleToBounds(-1, 1)(features)
    torch.testing.assert_close(authors_start.scaled_jointly(features), expected)

    flags = learning_curves.trials("smoke")[-1].arguments
    assert flags["joint_scaling"]
    joint = authors_start.train(tmp_path, **flags)
    apart = authors_start.train(tmp_path, **flags | {"joint_scaling": False})
    assert joint[0] == apart[0]
    assert joint[1] != apart[1]


def test_the_walker_has_ten_seeds_that_differ_in_nothing_else():
    planned = data.select(learning_curves.trials("laptop"), **learning_curves.WALKER)
    base, *rest = [t for t in planned if t.labels.get("variant") in (None, "more seeds")]
    assert [trial.request()["seed"] for trial in (base, *rest)] == list(range(100, 110))
    assert all(changed(trial, base) == {"seed"} for trial in rest)


def test_the_walkers_ten_seeds_are_ranked_together_against_the_authors(tmp_path):
    def record(trial):
        level = 1000 + trial.labels["seed"]  # above all of theirs
        level += 50 * (trial.labels.get("variant") == "v4 task")
        columns = {"iteration": range(1, 201), "return_mean": level + np.arange(0.5, 200)}
        return data.Record(trial.labels, data.FINISHED, columns, {}, trial.request())

    planned = data.select(learning_curves.trials("laptop"), **learning_curves.WALKER)
    learning_curves.draw([record(trial) for trial in planned], tmp_path)
    rows = {row["runs by"]: row for row in cells(tmp_path / "walker.md")}
    assert rows["--preset paper"]["runs"] == "10 runs"
    assert rows["--preset paper"]["final: p"] == f"{2 / math.comb(13, 3):.3f}"
    assert rows["no critic"]["final by seed"] == "1,295; 1,296; 1,297"
    means = [rows["no critic"][name].split()[0] for name in ("rise", "plateau", "whole run")]
    assert means == ["1,111", "1,171", "1,201"]
    least = [f"{2 / math.comb(3 + rivals, 3):.3f}" for rivals in (3, 10)]
    assert rows["v4 task"]["whole run: p"].split("; ") == least
    assert not rows["authors"]["final: p"]


def test_evolutions_default_is_the_form_that_tuned_best_on_both_points():
    tuning = data.select(data.load(ROOT / "results/evolution_default"), stage="tuning")
    for task in ("our ball", "their point"):
        forms = data.group(data.select(tuning, task=task), "form")
        best = max(forms, key=lambda form: np.mean(data.summaries(forms[form], "eval_return_mean")))
        default = ESConfig(**evolution_default.TASKS[task]).as_dict()
        assert best == evolution_default.CHOSEN
        assert evolution_default.FORMS[best].items() <= default.items()


def test_consensus_is_taken_back_by_the_presets_flags_alone():
    arms = (f"consensus + {name}" for name in ("our form", *multiagent_paper.TAKEN_BACK))
    theirs, ours, *singles = (
        data.select(multiagent_paper.trials("laptop"), stage="learning", arm=arm)[0]
        for arm in ("consensus", *arms)
    )
    assert changed(ours, theirs) == {"preset", *team_config.PAPER}
    assert sorted(tuple(changed(each, theirs)) for each in singles) == sorted(
        zip(team_config.PAPER)
    )


def test_a_teams_gap_is_measured_to_both_central_learners():
    levels = {"independent": -200, "central": -100, multiagent_paper.ALL_SEEING: -40}
    levels |= {"independent + default": -130, "central + default": -30, "consensus + default": -60}
    arms = {
        arm: [data.Record({}, data.FINISHED, {"return_mean": [level]})]
        for arm, level in (levels | {"consensus": -120}).items()
    }
    row = multiagent_paper.final_row(arms, "consensus")
    assert list(row.values()) == ["consensus", "-120.0", "80%", "50%"]
    row = multiagent_paper.final_row(arms, "consensus + default")
    assert list(row.values()) == ["consensus + default", "-60.0", "70%"]


def test_each_optimiser_is_set_against_the_npg_of_its_own_stage(tmp_path):
    def level(trial):
        scale = ord(trial.labels["stage"][0]) * len(trial.labels.get("task", ""))
        return scale * {"Adam": 2, "shrinkage": 0.5}.get(trial.labels["arm"], 1)

    drawn(optimisers_paper, level, tmp_path, "tuning.md", {"kl": 0.01, "rho": 0, "shift": 0})
    ratios = {
        stage: [row["ratio of areas"] for row in cells(tmp_path / f"{stage}.md")]
        for stage in ("authors", "memory", "small_batch", "his_damping")
    }
    assert ratios == {
        "authors": ["", "2.00", "1.00", "1.00", "1.00"],
        "memory": ["", "1.00", "2.00", "1.00", "1.00"],
        "small_batch": ["", "0.50", "1.00"],
        "his_damping": ["", "0.50", "1.00"],
    }


def test_each_optimiser_is_reported_at_the_best_of_as_many_settings_as_its_rivals():
    grids = {}
    for row in cells(ROOT / "results/optimisers_paper/tuning.md"):
        grids.setdefault((row["stage"], row["arm"]), []).append(row)
    assert [len(rows) for rows in grids.values()] == [4] * 4 + [5] * 3
    assert all(max(rows, key=lambda row: float(row["score"]))["chosen"] for rows in grids.values())


@pytest.mark.parametrize(
    ("study", "begun"), [(optimisers_paper, "tunes"), (learning_curves, "variant")]
)
def test_a_study_draws_when_only_trials_with_no_curve_have_run(study, begun, tmp_path):
    runs = [
        data.Record(
            t.labels, data.FAILED if begun in t.labels else data.NOT_RUN, {}, {}, t.request()
        )
        for t in study.trials("smoke")
    ]
    study.draw(runs, tmp_path)
    assert any("failed" in table.read_text() for table in tmp_path.glob("*.md"))


def test_a_lagged_optimiser_steps_by_the_studys_kl(tmp_path):
    wanted = {"stage": "memory", "task": "Hopper-v5", "arm": "Adagrad"}
    (trial,) = data.select(optimisers_paper.trials("smoke"), **wanted)
    trials.run(trial, tmp_path, None)
    kls = [row["kl"] for row in records.read_metrics(tmp_path)]
    assert kls == pytest.approx([0.01, 0.01], rel=0.01)
    assert trial.record(tmp_path).summary["kl"] == pytest.approx(np.mean(kls))


def test_the_probe_predicts_a_short_step_and_shows_a_stale_gradients_failure(tmp_path):
    (trial,) = data.select(optimisers_paper.trials("smoke"), stage="probe", arm="Adam")

    def means(**changes):
        settings = trial.arguments | {"steps": 8, "batch_size": 1000} | changes
        rows = step_probe.probe(tmp_path, **settings)[4:]
        return {name: np.mean([row[name] for row in rows]) for name in rows[0]}

    short, stale = means(lr=1e-5), means(betas=(0.8, 0))
    assert short["linear_gain"] == pytest.approx(short["measured_gain"], rel=0.05)
    assert short["quadratic_kl"] == pytest.approx(short["measured_kl"], rel=0.05)
    assert stale["measured_gain"] < stale["linear_gain"] - 0.01


def test_each_es_variant_takes_back_one_behaviour():
    plan = data.select(evolution_paper.trials("laptop"), task="Point", pairs=50, seed=100)
    for method, count in ("ES", 5), ("BG-WNES", 9):
        base, *variants = data.select(plan, method=method)
        assert [changed(t, base) for t in variants] == [{t.labels["change"]} for t in variants]
        assert len(variants) == count


@pytest.mark.parametrize(
    ("centre", "held"), [([13.2, -1], 1), ([13.2, 3], 0), ([15, 0], 0), ([8, 0], 0)]
)
def test_the_probe_counts_perturbed_episodes_by_the_tasks_own_rule(centre, held):
    finals = np.array([[14.29, 0], [14.31, 5], [30, 0], [0, 20], [2, 2], centre])
    assert PaperPointWall().passed(finals[:-1]).mean() == 0.4
    assert wall_probe.at_the_wall(finals) == {"held": held, "share_past": 0.4}


def test_the_probes_table_leaves_out_iterations_away_from_the_wall():
    columns = {"held": [0, 1, 1, 1, 0], "share_past": [1, 0.1, 0.2, 0.6, 1]}
    row = evolution_paper.probed([data.Record({"method": "ES"}, data.FINISHED, columns)])
    assert list(row.values())[2:] == ["3", "0.20", ""]
