"""The tuned preset's rates for VanillaPG and NPG, with the same trials for MC and BQ."""

from itertools import product
from pathlib import Path

from bqpg.analysis import curves, figures, tables
from bqpg.analysis.data import Record, group, headcount, select
from bqpg.pg.config import Config
from bqpg.studies import ESTIMATORS, Size
from bqpg.sweeps.trials import Trial

KEEP = ("env_steps", "return_mean")
TASKS = ("HalfCheetah-v5", "Hopper-v5")
RATES = {"VanillaPG": (0.003, 0.01, 0.03), "NPG": (0.02, 0.08, 0.32)}
PRESET = "preset"  # in a rate's place: whichever the preset has, on seeds that did not choose it
SIZES = {"smoke": (1, 4096), "laptop": (1, 200_000), "paper": (5, 1_000_000)}  # seeds, steps
FIRST_SEED = 200
# NPG has no line search, so its two best rates also run in full, for these steps.
IN_FULL = dict.fromkeys((*TASKS, "Walker2d-v5"), 1_000_000) | {
    "Reacher-v5": 200_000,
    "Pendulum-v1": 200_000,
    "InvertedDoublePendulum-v5": 200_000,
    "Acrobot-v1": 100_000,
    "CartPole-v1": 100_000,
}
STAGE = {"stage": "in full"}
FORM = ",.1f"


def trials(size: Size) -> list[Trial]:
    """Try each rate with MC and BQ, run all three estimators at the preset's, and NPG in full."""
    seeds, short = SIZES[size]
    lengths = {TASKS[0]: short} if size == "smoke" else IN_FULL

    def trial(
        task: str, update: str, arm: str, rate: float | str, seed: int, full: bool = False
    ) -> Trial:
        steps, stage = (lengths[task], STAGE) if full else (short, {})
        run = {"env_name": task, "pg_algorithm": update, "seed": seed, "total_steps": steps}
        config = Config(**run, **ESTIMATORS[arm], eval_episodes=0)
        labels = {"task": task, "update": update, "arm": arm, "rate": rate, "seed": seed}
        chosen = config if rate == PRESET else config.updated(lr=rate)
        return Trial.training(labels | stage, chosen, seconds=steps * 2e-4)

    cells = list(product(range(seeds), RATES, TASKS))
    tuning = [
        trial(task, update, arm, rate, seed)
        for seed, update, task in cells
        for arm, rate in product(("MC", "BQ"), RATES[update])
    ]
    reported = [
        trial(task, update, arm, PRESET, FIRST_SEED + seed)
        for (seed, update, task), arm in product(cells, ESTIMATORS)
    ]
    plan = product(range(seeds, 2 * seeds), lengths, ("MC", "UAPG"), RATES["NPG"][:2])
    in_full = [trial(task, "NPG", arm, rate, seed, full=True) for seed, task, arm, rate in plan]
    return tuning + reported + in_full


def draw(runs: list[Record], folder: Path) -> None:
    """Draw the runs at the preset's rates, with tables of every run's training return."""
    _tabulate_full(select(runs, **STAGE), folder / "in_full.md")
    runs = [run for run in runs if "stage" not in run.labels]
    figure, panels = figures.panels(len(RATES) * len(TASKS), columns=2)
    for panel, (update, task) in zip(panels, product(RATES, TASKS), strict=True):
        own = select(runs, update=update, task=task, rate=PRESET)
        figures.learning_curves(panel, group(own, "arm"), f"{update} on {task}")
    figures.save(figure, folder / "curves.png")
    rows = []
    for update, rates in RATES.items():
        for rate in (*rates, PRESET):
            for arm, own in group(select(runs, update=update, rate=rate), "arm").items():
                row = {"update": update, "rate": str(rate), "method": arm, "runs": headcount(own)}
                scores = {task: curves.finals(select(own, task=task)) for task in TASKS}
                rows.append(row | {task: tables.mean_score(each) for task, each in scores.items()})
    tables.write_markdown(rows, folder / "returns.md")


def _tabulate_full(runs: list[Record], path: Path) -> None:
    rows = []
    for task, own in group(runs, "task").items():
        for arm, pair in group(own, "arm").items():
            row = {"task": task, "method": arm}
            for rate, each in group(pair, "rate").items():
                row[f"mean over the run, {rate}"] = tables.area_score(each, FORM)
                row[f"final, {rate}"] = tables.final_score(each, form=FORM)
            rows.append(row)
    tables.write_markdown(rows, path)
