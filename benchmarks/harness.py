"""What the benchmarks share: alternating timings, and a report of ratios against targets."""

import json
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from bqpg.runs import provenance

RESULTS = Path(__file__).parent / "results"


@dataclass(frozen=True)
class Figure:
    """A measurement, with the bound that it should meet if it has one."""

    name: str
    samples: Sequence[float]
    at_most: float | None = None
    at_least: float | None = None

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    def verdict(self) -> str:
        if self.at_most is not None:
            return f"{'met' if self.median <= self.at_most else 'MISSED'}: at most {self.at_most:g}"
        if self.at_least is not None:
            met = self.median >= self.at_least
            return f"{'met' if met else 'MISSED'}: at least {self.at_least:g}"
        return ""


def alternate(jobs: Mapping[str, Callable[[], object]], rounds: int = 5) -> dict[str, list[float]]:
    """Return each job's seconds, taking turns after a warm-up so that drift hits all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds + 1):
        for name, job in jobs.items():
            began = time.perf_counter()
            job()
            seconds[name].append(time.perf_counter() - began)
    return {name: times[1:] for name, times in seconds.items()}


def in_fresh_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def ratios(numerators: Sequence[float], denominators: Sequence[float]) -> list[float]:
    return [top / bottom for top, bottom in zip(numerators, denominators, strict=True)]


def report(name: str, figures: Sequence[Figure], **details: Any) -> None:
    """Print the figures, and write them to benchmarks/results/NAME.json."""
    for figure in figures:
        spread = f"({min(figure.samples):.3g} to {max(figure.samples):.3g})"
        print(f"{figure.name:<66} {figure.median:>9.3g} {spread:<22} {figure.verdict()}")
    record = {
        "command": f"python -m benchmarks.{name}",
        "hardware": provenance.hardware(),
        "load_average": round(os.getloadavg()[0], 2),
        **provenance.describe(),
        **details,
        "figures": [
            asdict(figure) | {"samples": [float(f"{value:.4g}") for value in figure.samples]}
            for figure in figures
        ],
    }
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.json").write_text(json.dumps(record, indent=1) + "\n")
