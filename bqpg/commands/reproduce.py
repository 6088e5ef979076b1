"""`bqpg reproduce`: run a study from scratch, or redraw its figures from saved data."""

import logging
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bqpg import studies
from bqpg.analysis import data, figures
from bqpg.errors import RunFailed, require
from bqpg.runs.files import locked, make_folder
from bqpg.settings import setting
from bqpg.settings.flags import Parser
from bqpg.settings.readers import Reader
from bqpg.studies.support import reproduction
from bqpg.sweeps.notices import announce
from bqpg.sweeps.scheduling import PoolOptions, owning, run_all

GROUP = Reader("reproduction")
PLAN = GROUP.unless("no trials", "--redraw runs no trial")
COMMITTED = "results"
SAVING_SECONDS = 600  # the longest wait for another command to save into the same results
DETAILS = """\
The estimated cost is printed first. A trial that fails does not stop the rest.
It is named at the end, is counted on the figure, and makes the exit status 1.
If a release changes the preset, trials that have begun keep the old values.

--dry_run lists the labels for --only. The other trials keep any finished record
that --results holds for the same settings, and are otherwise shown as not run.
To replace the committed data and figures, give --results=results.

  trials.jsonl  each trial's labels, status, settings, curves, commit and cost
  about.json    the command, the commits, the hardware and the total cost"""

log = logging.getLogger("bqpg")


@dataclass(frozen=True, init=False)
class Options(PoolOptions):
    """How much of a study to run, and where it goes."""

    size: studies.Size = setting("laptop", "a minute, what results/ holds, or in full", PLAN)
    runs: str = setting("runs", "the run folders go in this folder's NAME-SIZE", PLAN)
    results: str | None = setting(
        None, "data and figures go in this folder's NAME; by default, beside the runs", GROUP
    )
    dry_run: bool = setting(False, "list the trials and their cost, and stop", GROUP)
    redraw: bool = setting(False, f"only draw, from the data in --results or {COMMITTED}/", GROUP)


def main(words: Sequence[str]) -> None:
    """Run the command with the words that follow `bqpg reproduce`."""
    parser = Parser(
        "bqpg reproduce",
        "Run a study, save its data and draw its figures.\n"
        "Finished trials are skipped and broken ones resume, so it is safe to run again.",
        epilog=DETAILS,
    )
    parser.add_argument(
        "name", metavar="NAME", help=f"{', '.join(studies.names())}; or all, with --redraw"
    )
    parser.add_argument(
        "--only",
        metavar="LABEL=VALUE[,VALUE]",
        nargs="+",
        action="extend",
        default=[],
        help="run only the trials with these labels",
    )
    arguments, options = parser.parse_with(Options, words)
    name, only = arguments.name.replace("-", "_"), arguments.only
    options.log_notices({"no trials"} if options.redraw else set())
    if options.redraw:
        require(not (only or options.dry_run), "--redraw runs nothing: drop --only and --dry_run.")
        _redraw(name, Path(options.results or COMMITTED).expanduser())
    else:
        _reproduce(name, only, options)


def _redraw(name: str, results: Path) -> None:
    saved = [each for each in studies.names() if (results / each / data.TRIALS).exists()]
    require(saved or name != "all", f"there is nothing to draw: {results} holds no study's data.")
    for each in saved if name == "all" else [name]:
        reproduction.draw(each, results / each)
        print(f"Drew {results / each}")


def _reproduce(name: str, only: Sequence[str], options: Options) -> None:
    root = Path(options.runs).expanduser() / f"{name}-{options.size}"
    planned = reproduction.plan(name, options.size)
    trials = [trial.as_begun(root / trial.name) for trial in planned]
    chosen = reproduction.matching(trials, only)
    if outdated := [now.name for now, begun in zip(planned, trials, strict=True) if now != begun]:
        log.warning(
            "these trials began with other values of settings that the study leaves to the preset, "
            "and keep them: %s. To run every trial with today's, choose another --runs.",
            " ".join(outdated),
        )
    results = Path(options.results or root / COMMITTED).expanduser() / name
    lines = [f"{name}, {options.size} size: {reproduction.cost(chosen, root)}."]
    if options.dry_run:
        lines += [" ".join(f"{k}={v}" for k, v in trial.labels.items()) for trial in chosen]
    print("\n".join(lines), flush=True)
    if options.dry_run:
        return
    figures.require_matplotlib()
    with options.pool() as pool, owning(root):
        make_folder(results)
        left = [trial for trial in chosen if not trial.is_finished(root / trial.name)]
        announce([trial.settings for trial in left if trial.settings], pool)
        run_all(chosen, root, len(chosen), pool)
        # A command for another part may save its records at any time, so read them under the lock.
        with locked(results, "saving results", SAVING_SECONDS):
            kept = reproduction.reusable([each for each in trials if each not in chosen], results)
            runs = reproduction.gather(trials, root, kept)
            reproduction.export(name, options.size, runs, results)
            failed = [
                (trial, run)
                for trial, run in zip(trials, runs, strict=True)
                if run.status != data.FINISHED and trial in chosen
            ]
            for trial, run in failed:
                print(f"Failed: {trial.name}: {run.error}", file=sys.stderr)
            reproduction.draw(name, results)
    print(f"Data and figures: {results} ({data.headcount(runs)})")
    if failed:
        raise RunFailed(f"{len(failed)} of the trials failed. The same command tries them again.")
