import runpy

import pytest

import bqpg
from support.runs import ROOT, assert_same_run, learner_state, small_config


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda name: runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")


def test_own_environment(example):
    names = example("own_environment.py")
    assert names["run"].summary["iteration"] == 12
    assert names["run"].summary["eval_return_mean"] > -8  # standing still loses 20
    assert names["policy"]([1.5]) < -0.3 < 0.3 < names["policy"]([-1.5])


def test_own_policy(example):
    names = example("own_policy.py")
    assert names["run"].summary["eval_return_mean"] > 100  # a random policy gets 22
    with pytest.raises(bqpg.BadInput, match=r"load_policy\(DIR, policy=...\)"):
        bqpg.load_policy(names["run"].path)
    assert bqpg.load_policy(names["run"].path, policy=names["Residual"])([0, 0, 0.1, 1]) == 1


def test_own_estimator_learns_and_resumes_exactly(example):
    names = example("own_estimator.py")
    assert names["run"].summary["eval_return_mean"] > 100
    bqpg.train(small_config(run_dir="whole"), estimator=names["Winsorised"]())
    bqpg.train(small_config(run_dir="split", iterations=1), estimator=names["Winsorised"]())
    with pytest.raises(bqpg.BadInput, match="Resume it from Python"):
        bqpg.resume("split", iterations=3)
    bqpg.resume("split", iterations=3, estimator=names["Winsorised"]())
    assert_same_run("whole", "split")


def test_swapped_kernel(example):
    run = example("swapped_kernel.py")["run"]
    assert run.summary["gp_kernel_error"] < 0.01 < run.summary["gp_state_share"]
    assert run.summary["step_outcome"] == "accepted"
    learned = learner_state(run.path)["estimator"]["gp"]["state_kernel.base_kernel.raw_lengthscale"]
    assert len(learned.unique()) > 1
