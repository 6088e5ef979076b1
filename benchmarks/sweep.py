"""Trials an hour of `bqpg sweep` on two cores and on one, timed from start-up to the table."""

import subprocess
import sys
import tempfile
import time

from benchmarks.harness import Figure, report
from bqpg.runs.provenance import SOURCE

TRIALS = 6
SHORT = ["total_steps=30000", "pg_estimator=MC", "eval_episodes=1"]


def trials_an_hour(cores: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "bqpg", "sweep", "sweeps/estimators.yaml", "--set", *SHORT]
        command += ["--count", str(TRIALS), "--parallel", str(cores), "--sweep_dir", folder]
        began = time.perf_counter()
        subprocess.run(command, cwd=SOURCE, check=True, capture_output=True)
        return 3600 * TRIALS / (time.perf_counter() - began)


def main() -> None:
    two, one = trials_an_hour(2), trials_an_hour(1)  # a cold start counts against two cores
    figures = [
        Figure("trials an hour, one core", [one]),
        Figure("trials an hour, two cores", [two]),
        Figure("trials an hour, two cores over one", [two / one], at_least=1.7),
    ]
    report("sweep", figures, trials=TRIALS, settings=SHORT)


if __name__ == "__main__":
    main()
