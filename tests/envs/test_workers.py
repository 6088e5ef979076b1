import dataclasses
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing

import gymnasium
import pytest
from torch import nn

import bqpg
from bqpg.envs import watchdog
from bqpg.envs.workers import WorkerPool
from support.rollouts import batches, train
from support.runs import ROOT, assert_identical, python
from support.tasks import Echo


def test_a_program_that_never_closes_its_workers_still_exits():
    script = "from bqpg.envs.workers import *; pool = WorkerPool(str, 2); print(pool.call('upper'))"
    assert python("-c", script, timeout=120).stdout == "['0', '1']\n"


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_script_needs_no_main_guard_after_a_library_has_made_a_lock(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import multiprocessing; from bqpg.envs.workers import WorkerPool\n"
        "multiprocessing.RLock(); print(WorkerPool(str, 2).call('upper'))"
    )
    assert python(script, timeout=120).stdout == "['0', '1']\n"


@pytest.fixture
def use_spawn(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    before = multiprocessing.get_start_method(allow_none=True)
    yield lambda: multiprocessing.set_start_method("spawn", force=True)
    multiprocessing.set_start_method(before, force=True)


def test_spawned_workers_collect_the_same_batches_from_the_same_task(use_spawn, monkeypatch):
    spec = dataclasses.replace(gymnasium.spec("Hopper-v5"), kwargs={"healthy_reward": 100})
    monkeypatch.setitem(gymnasium.registry, "Hopper-v5", spec)

    class Local(nn.Linear):
        pass

    def collected(workers):
        found = batches(2, {"policy": Local}, env_name="Hopper-v5", num_workers=workers)
        return [(vars(batch), returns) for batch, returns in found]

    wanted = collected(1)
    use_spawn()
    monkeypatch.setattr(os, "fork", None)
    assert_identical(collected(2), wanted)


def test_what_cannot_be_sent_to_a_spawned_worker_is_refused(use_spawn):
    lock = threading.Lock()
    use_spawn()
    with pytest.raises(bqpg.BadInput, match=r"picklable.*lock.*--num_workers 1"):
        batches(1, {"env": lambda: lock and Echo()}, num_workers=2)


class Parent:
    """Starts processes, as an environment might."""

    def __init__(self, index):
        self.index, self.context = index, multiprocessing.get_context("fork")

    def pooled(self):
        with self.context.Pool(1) as pool:
            return pool.map(abs, [-3])

    def stopped(self, number):
        program, forked = subprocess.Popen(["sleep", "20"]), self.sleeper(20)
        for child in (forked, program):
            os.kill(child.pid, number)
        forked.join()
        return program.wait(), forked.exitcode

    def interrupted(self):
        program = subprocess.Popen(["sleep", "20"])
        program.send_signal(signal.SIGINT)
        return program.wait()

    def sleeper(self, seconds):
        child = self.context.Process(target=time.sleep, args=(seconds,))
        child.start()
        return child

    def close(self):
        pass


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_worker_may_have_children_and_they_get_the_default_signal_handlers():
    with closing(WorkerPool(Parent, 2)) as pool:
        assert pool.call("pooled") == [[3], [3]]
        assert pool.call("stopped", signal.SIGTERM) == [(-signal.SIGTERM, -signal.SIGTERM)] * 2
        assert pool.call("interrupted") == [-signal.SIGINT] * 2


@pytest.mark.parametrize("workers", [1, 2])
def test_the_environment_that_a_run_waits_for_is_named(workers, monkeypatch, caplog, tmp_path):
    monkeypatch.setattr(watchdog, "PATIENCE", 0.05)
    named, message = tmp_path / "named", "still waiting for environment 2 of Stuck"
    caplog.handler.addFilter(lambda record: message in record.getMessage() and not named.touch())

    class Stuck(Echo):
        """The run's third environment waits until it has been named."""

        def reset(self, *, seed=None, options=None):
            if seed is not None:
                self.stuck = seed == bqpg.core.seeding.derive_seed(0, "environment", 2)
            return super().reset(seed=seed)

        def step(self, action):
            for _ in range(1000 * self.stuck):
                time.sleep(0 if named.exists() else 0.02)
            self.stuck = False
            return super().step(action)

    try:
        options = {"env_name": "Stuck", "num_envs": 3, "num_workers": workers, "iterations": 1}
        train(tmp_path / "run", {"env": Stuck}, **options)
    finally:
        caplog.handler.filters.clear()
    assert caplog.text.count(message) == 1
