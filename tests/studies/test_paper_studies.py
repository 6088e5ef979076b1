"""The studies that repeat other papers, on made-up records and on one small run."""

import numpy as np
import pytest

from bqpg.analysis import data
from bqpg.runs import records
from bqpg.studies import learning_curves, optimisers_paper
from bqpg.sweeps import trials
from support.tables import cells, drawn

pytest.importorskip("matplotlib")
pytestmark = pytest.mark.usefixtures("no_images")


def changed(trial, base):
    return {name for name, value in trial.request().items() if value != base.request()[name]}


def test_each_walker_variant_takes_back_one_departure():
    wanted = learning_curves.WALKER | {"seed": 100}
    base, *variants = data.select(learning_curves.trials("laptop"), **wanted)
    assert [changed(trial, base) for trial in variants] == [{"critic_lr"}, {"env_name"}]


def test_each_optimiser_is_set_against_the_npg_of_its_own_stage(tmp_path):
    def level(trial):
        scale = len(trial.labels["stage"]) * len(trial.labels["task"])
        return scale * {"Adam": 2, "shrinkage": 0.5}.get(trial.labels["arm"], 1)

    drawn(optimisers_paper, level, tmp_path, "tuning.md", {"kl": 0.01, "rho": 0, "shift": 0})
    ratios = {
        stage: [row["ratio of areas"] for row in cells(tmp_path / f"{stage}.md")]
        for stage in ("authors", "memory", "small_batch", "his_damping")
    }
    assert ratios == {
        "authors": ["", "2.00", "1.00", "1.00", "1.00"],
        "memory": ["", "1.00", "2.00", "1.00"],
        "small_batch": ["", "0.50", "1.00"],
        "his_damping": ["", "0.50", "1.00"],
    }


def test_a_lagged_optimiser_steps_by_the_studys_kl(tmp_path):
    wanted = {"stage": "memory", "task": "Hopper-v5", "arm": "Adagrad"}
    (trial,) = data.select(optimisers_paper.trials("smoke"), **wanted)
    trials.run(trial, tmp_path, None)
    kls = [row["kl"] for row in records.read_metrics(tmp_path)]
    assert kls == pytest.approx([0.01, 0.01], rel=0.01)
    assert trial.record(tmp_path).summary["kl"] == pytest.approx(np.mean(kls))
