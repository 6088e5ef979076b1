"""Wall time to a training return: the headline command, and Stable-Baselines3's TRPO, PPO and SAC.

They take turns, each in a fresh process that is timed from its start, and one rule says when any
has got there. A heat is one task and seed. All nine take hours, so each is saved and reported as it
ends, and the command goes on from those saved. Delete results/learning_heats.jsonl to start again.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import Any

from tqdm import tqdm

from benchmarks.harness import RESULTS, Figure, in_fresh_process, report
from bqpg.runs import provenance, records

GOALS = {"Hopper-v5": 2500, "HalfCheetah-v5": 4000, "Ant-v5": 2000}
PEERS, SEEDS = ("TRPO", "PPO", "SAC"), range(200, 203)
WINDOW = 20  # episodes
PATIENCE = 15  # a peer is stopped once it has had this many times our time
HEADLINE = ("--pg_estimator", "BQ", "--UAPG")
HEATS = RESULTS / "learning_heats.jsonl"

Turn = dict[str, Any]  # seconds, steps, and whether it arrived


def has_arrived(newest_first: Iterable[tuple[int, float]], goal: float) -> bool:
    """Whether the last WINDOW or more episodes average the goal. Each item is (episodes, mean)."""
    count, total = 0, 0.0
    for episodes, mean in newest_first:
        count, total = count + episodes, total + episodes * mean
        if count >= WINDOW:
            return total / count >= goal
    return False


def ours(task: str, seed: int) -> Turn:
    with tempfile.TemporaryDirectory() as parent:
        folder, began, arrived = Path(parent) / "run", time.time(), False
        flags = [f"--env_name={task}", f"--seed={seed}", f"--run_dir={folder}", "--progress=False"]
        with subprocess.Popen([sys.executable, "-m", "bqpg", *HEADLINE, *flags]) as process:
            while not arrived and process.poll() is None:
                time.sleep(0.5)
                rows = records.read_metrics(folder)
                newest = ((row["episodes"], row["return_mean"] or 0) for row in reversed(rows))
                arrived = has_arrived(newest, GOALS[task])
            process.kill()
        if not arrived and process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
    return {"seconds": time.time() - began, "steps": rows[-1]["env_steps"], "arrived": arrived}


def theirs(name: str, task: str, seed: int, patience: float) -> Turn:
    threads = in_fresh_process(_fastest_threads, name, task)
    return in_fresh_process(_train_peer, name, task, seed, threads, time.time(), patience)


def _fastest_threads(name: str, task: str) -> int:
    from benchmarks import peers

    return peers.fastest_threads(name, task)


def _train_peer(
    name: str, task: str, seed: int, threads: int, began: float, patience: float
) -> Turn:
    from benchmarks import peers

    turn: Turn = {"threads": threads}

    def goes_on(returns: list[float]) -> bool:
        turn["arrived"] = has_arrived(((1, each) for each in reversed(returns)), GOALS[task])
        turn["seconds"], turn["last_returns"] = time.time() - began, returns[-3:]
        return not turn["arrived"] and turn["seconds"] < patience

    steps = peers.train(name, task, seed, threads, goes_on)
    return turn | {"steps": steps}


def heat(task: str, seed: int) -> dict[str, Any]:
    turns = {"ours": ours(task, seed)}
    for name in PEERS:
        turns[name] = theirs(name, task, seed, PATIENCE * turns["ours"]["seconds"])
    return {"task": task, "seed": seed, "turns": turns}


def share(turns: dict[str, Turn]) -> float:
    """Our time over the fastest peer's. A stopped peer counts with less time than it needs."""
    fastest = min(turns[name]["seconds"] for name in PEERS)
    return turns["ours"]["seconds"] / fastest if turns["ours"]["arrived"] else float("inf")


def figures_of(task: str, heats: list[dict[str, Any]]) -> list[Figure]:
    """Return a task's share, and each learner's seconds, over the heats that it has had."""
    own = [each["turns"] for each in heats if each["task"] == task]
    shares = [share(turns) for turns in own]
    name = f"{task}: our time / the fastest peer's ({len(own)} of {len(SEEDS)} seeds)"
    figures = [Figure(name, shares, at_most=0.1)]
    for learner in ("ours", *PEERS):
        stopped = sum(not turns[learner]["arrived"] for turns in own)
        seconds = [turns[learner]["seconds"] for turns in own]
        figures.append(Figure(f"{task}: {learner}, s ({stopped} did not arrive)", seconds))
    return figures


def report_on(heats: list[dict[str, Any]]) -> None:
    begun = dict.fromkeys(each["task"] for each in heats)
    figures = [figure for task in begun for figure in figures_of(task, heats)]
    report("learning", figures, commit=heats[-1]["commit"], heats=HEATS.name)


def main() -> None:
    heats = [json.loads(line) for line in HEATS.read_text().splitlines()] if HEATS.exists() else []
    saved = {(each["task"], each["seed"]) for each in heats}
    waiting = [each for each in product(GOALS, SEEDS) if each not in saved]
    # Read once, since a report changes a tracked file and so marks the commit dirty.
    made = {"hardware": provenance.hardware(), **provenance.describe()}
    if not waiting:
        report_on(heats)
    for task, seed in tqdm(waiting):
        heats.append(heat(task, seed) | made)
        with HEATS.open("a") as file:
            print(json.dumps(heats[-1]), file=file)
        report_on(heats)


if __name__ == "__main__":
    main()
