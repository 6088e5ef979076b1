"""A study's tables, drawn from made-up records and read back."""

from bqpg.analysis import data


def drawn(study, level, folder, table, summary=None):
    """Return the cells of a table's rows, where each run's return is constant at level(trial)."""
    runs = [
        data.Record(
            trial.labels,
            data.FINISHED,
            {"env_steps": [1000, 4000], "return_mean": [level(trial)] * 2, "kl": [0.01, 0.03]},
            summary or {"eval_return_mean": 0},
            trial.request(),
        )
        for trial in study.trials("laptop")
    ]
    study.draw(runs, folder)
    return cells(folder / table)


def cells(table):
    head, _, *rows = (line.split("|")[1:-1] for line in table.read_text().splitlines())
    return [dict(zip(map(str.strip, head), map(str.strip, row), strict=True)) for row in rows]
