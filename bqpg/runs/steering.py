"""Watching a run between iterations: the user's callback, and what the run remembers of itself."""

import inspect
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from bqpg.core.calls import signature_of
from bqpg.errors import BadInput, require
from bqpg.runs import records
from bqpg.runs.learner import Agent, Metrics

RECENT_EPISODES = 10  # the fewest episodes that --stop_at_return averages
FAILED_OUTCOMES = ("rejected", "skipped")
FAILURES_TO_WARN = 10  # failed steps in a row


class Event:
    """What a callback gets after each iteration.

    iteration  the iteration that has just ended, counting from 1
    metrics    its line of metrics.jsonl, not yet written; add keys of your own to log them

    Log numbers, text or None; a tensor or array of one element counts as a number. A value that
    JSON cannot hold, or a change to one of the run's own metrics, raises BadInput. Read `agent`
    inside the callback; you may keep it afterwards.
    """

    def __init__(self, metrics: Metrics, make_agent: Callable[[], Agent]) -> None:
        self.iteration: int = metrics["iteration"]
        self.metrics = dict(metrics)
        self._make_agent = make_agent
        self._agent: Agent | None = None
        self._is_current, self._stopped = True, False

    @property
    def agent(self) -> Agent:
        """A frozen copy of the policy, as `bqpg.load_policy` gives it. Built when first read."""
        if self._agent is None:
            require(self._is_current, "read event.agent inside the callback: the run has moved on.")
            self._agent = self._make_agent()
        return self._agent

    def stop(self) -> None:
        """End the run normally after this iteration. `bqpg.resume` can take it further."""
        require(self._is_current, "call event.stop() inside the callback: the run has moved on.")
        self._stopped = True


Callback = Callable[[Event], object]


def require_callback(callback: Any) -> None:
    """Refuse anything but None, or a plain function that can be called with one event."""
    if callback is None:
        return
    wanted = "callback must be a plain function of one argument, the event"
    never_runs = inspect.iscoroutinefunction(callback) or inspect.isgeneratorfunction(callback)
    require(callable(callback) and not never_runs, f"{wanted}; got {callback!r}.")
    try:
        signature_of(callback).bind(None)
    except TypeError as error:
        raise BadInput(f"{wanted}: {error}.") from None
    except ValueError:  # some built-in functions publish no signature
        pass


def notify(callback: Callback, metrics: Metrics, make_agent: Callable[[], Agent]) -> bool:
    """Call the callback, add what it logs to `metrics`, and return whether it asked to stop.

    Whatever can be stored is added, even if the callback raises or logs something that cannot.
    """
    event, faults = Event(metrics, make_agent), []
    logged = event.metrics
    try:
        callback(event)
    finally:
        event._is_current = False
        logged = event.metrics if isinstance(event.metrics, Mapping) else logged
        for name, value in logged.items():
            try:
                require(isinstance(name, str), f"a metric's name must be text; got {name!r}.")
                stored = records.storable(name, value)
                is_unchanged = metrics.setdefault(name, stored) == stored
                require(is_unchanged, f"the metric {name} is the run's own; choose another name.")
            except BadInput as fault:
                faults.append(str(fault))
    require(logged is event.metrics, "event.metrics must stay a dict: add keys to it.")
    require(not faults, f"in the callback's event.metrics, {' '.join(faults)}")
    return event._stopped


@dataclass
class History:
    """What a run remembers in order to steer itself. A checkpoint may lack any of it."""

    recent_returns: list[float] = field(default_factory=list)
    failed_steps: dict[str, int] = field(default_factory=dict)  # in a row, by outcome metric
    best: dict[str, Any] | None = None  # iteration, env_steps, eval_return_mean and learner

    def add_returns(self, returns: Sequence[float]) -> None:
        """Keep the last RECENT_EPISODES returns, or all of this iteration's if it has more."""
        kept = max(RECENT_EPISODES, len(returns))
        self.recent_returns = [*self.recent_returns, *map(float, returns)][-kept:]

    def has_reached(self, target: float | None) -> bool:
        """Whether there are enough recent returns, and they average at least `target`."""
        if target is None or len(self.recent_returns) < RECENT_EPISODES:
            return False
        return fmean(self.recent_returns) >= target

    def is_best(self, score: float) -> bool:
        """Whether an evaluation's mean return beats every earlier one."""
        return self.best is None or score > self.best["eval_return_mean"]

    def add_outcomes(self, metrics: Metrics) -> None:
        """Count failed steps, for each agent of a team, and warn when they keep failing."""
        self.failed_steps = {
            name: self.failed_steps.get(name, 0) + 1
            for name, outcome in metrics.items()
            if name.endswith("step_outcome") and outcome in FAILED_OUTCOMES
        }
        self._warn_of(FAILURES_TO_WARN)

    def warn_if_never_moved(self, iterations: int) -> None:
        """At a run's end, warn if every step failed and there were too few to warn of so far."""
        if iterations < FAILURES_TO_WARN:
            self._warn_of(iterations)

    def _warn_of(self, count: int) -> None:
        if names := [name for name, failed in self.failed_steps.items() if failed == count]:
            logging.getLogger("bqpg").warning(
                "every step of the last %d iteration(s) failed, so the policy has not changed. "
                "See %s in %s: 'skipped' is a gradient that is zero or not finite, as when all "
                "rewards are equal, and 'rejected' is a line search that found no better policy.",
                count,
                ", ".join(names),
                records.METRICS,
            )
