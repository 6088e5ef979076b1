"""One worker's share of a batch."""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import torch

from bqpg.core.seeding import derive_seed, global_stream, numpy_stream
from bqpg.envs.engine import Engine
from bqpg.envs.normaliser import Normaliser
from bqpg.envs.rehearsal import too_large
from bqpg.envs.workers import shares
from bqpg.errors import BadInput, RunFailed
from bqpg.policies.actors import actor_for
from bqpg.policies.policy import Policy

NOISE_ROWS = 256  # steps' worth of action noise that is drawn at a time

# For the (row, time) at which each episode ended: its last observation, and its return.
Endings = dict[tuple[int, int], tuple[np.ndarray, float]]


@dataclass(frozen=True)
class Plan:
    """What every batch of a run is to hold."""

    task: str  # its name, for messages
    seed: int
    batch_size: int  # samples in a full batch
    num_envs: int  # in the whole run; each has an equal quota of a batch
    whole_episodes: bool  # whether an environment goes past its quota, to its episode's end
    limit: int  # the most samples that whole episodes may add up to
    info_keys: Sequence[str] = ()  # to record from each step's info
    records_standardisation: bool = False  # whether a batch says how it was standardised


class Step(NamedTuple):
    """One step in time, with a row for each environment. Most fields are as in Batch."""

    kept: np.ndarray  # whether the row's sample goes in the batch
    raw: np.ndarray  # the observations before they were standardised
    observations: np.ndarray
    steps: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    timed_out: np.ndarray
    masks: np.ndarray | None
    infos: np.ndarray | None


class Collector:
    """Runs some of the environments side by side. Each has its own quota and random streams."""

    def __init__(self, engine: Engine, policy: Policy, plan: Plan, rows: range) -> None:
        self.engine, self.policy, self.plan, self.rows = engine, policy, plan, rows
        self.memory = np.zeros((len(rows), policy.memory_size), np.float32)
        self.returns = np.zeros(len(rows))  # so far, in the episodes under way
        engine.first = rows.start
        for row, index in enumerate(rows):
            engine.reset(row, derive_seed(plan.seed, "environment", index))
        engine.spaces.masks(engine.infos)  # refuses a faulty one before the run begins

    def collect(
        self, theta: np.ndarray, normaliser: Normaliser, iteration: int, size: int
    ) -> dict[str, Any]:
        """Return our share of a Batch of `size` samples as arrays, and with them:

        returns   of the episodes that ended, (episodes,)
        infos     each sample's value of each info key, or NaN if it had none, (n, keys)
        moments   a list with those of each environment's raw observations
        """
        self.policy.assign(torch.from_numpy(theta))
        quotas = [len(share) for share in shares(size, self.plan.num_envs)]
        self.quotas = np.array(quotas[self.rows.start : self.rows.stop])
        with global_stream(self.plan.seed, "worker", self.rows.start, iteration):
            if self.engine.lockstep and self.plan.whole_episodes:  # rows ran on past their last
                self._restart(iteration)
            first_memory = self.memory.copy()
            played = self._play(normaliser, iteration)
        return _assembled(*played, first_memory, normaliser)

    def _play(
        self, normaliser: Normaliser, iteration: int
    ) -> tuple[list[Step], np.ndarray, Endings]:
        """Return each step, the observations after the last one, and the episodes' endings."""
        engine, family, plan = self.engine, self.policy.family, self.plan
        act = actor_for(self.policy, self.rows, plan.num_envs)
        streams = [numpy_stream(plan.seed, "actions", index, iteration) for index in self.rows]
        normalise = normaliser.frozen()
        # With no statistics yet, any fixed guess would depend on the task's units. So in the first
        # batch each environment is standardised by what it has seen itself, up to that step.
        own = copy.copy(normaliser) if normaliser.scale_free and not normaliser.count else None
        log: list[Step] = []
        endings: Endings = {}
        counts, running = np.zeros(len(engine), int), np.ones(len(engine), bool)
        rows, least = list(range(len(engine))), 0 if engine.lockstep else self.quotas.min()

        while True:
            time, raw = len(log), engine.observations.copy()
            if own:
                _require_finite(raw, "the environment returned an observation")
                own.update(own.moments(raw[None]))
                normalise = own.frozen()
            seen = normalise(raw)
            if not rows:
                return log, seen, endings
            if time % NOISE_ROWS == 0:
                noise = np.stack([family.noise(stream, NOISE_ROWS) for stream in streams], axis=1)
            z, memory = act(seen, self.memory)
            masks = engine.spaces.masks(engine.infos)
            actions = family.sample(z, noise[time % NOISE_ROWS], masks)
            steps, live = engine.elapsed.copy(), running & ~engine.idle
            rewards, terminated, truncated = engine.step(engine.spaces.actions(actions), rows)
            earned = rewards.sum(1) if engine.reward_shape else rewards  # by a team, or by one
            np.add(self.returns, earned, out=self.returns, where=live)
            if memory.size:
                self.memory[live] = memory[live]

            over, kept, infos = terminated | truncated, live, self._info_values()
            if ended := (over if engine.lockstep else over & live).nonzero()[0].tolist():
                last = normalise(engine.observations)
                endings |= {(row, time): self._ending(row, last) for row in ended if live[row]}
                for row in ended:
                    self._begin_episode(row)
            if time + 1 >= least:  # until then, no row can have met its quota
                kept, running = self._schedule(counts, live, running, over)
                if not (engine.lockstep and running.any()):
                    rows = running.nonzero()[0].tolist()
            counts += kept
            outcome = rewards, terminated, truncated
            log.append(Step(kept, raw, seen, steps, actions, *outcome, masks, infos))

    def _ending(self, row: int, last: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the last observation and the return of an episode that has just ended."""
        _require_finite(self.engine.observations[row], "the environment returned an observation")
        recorded = self.engine.recorded_return(row)
        return last[row].copy(), self.returns[row] if recorded is None else recorded

    def _schedule(
        self, counts: np.ndarray, live: np.ndarray, running: np.ndarray, over: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return which rows' latest samples go in the batch, and which rows go on."""
        if self.plan.whole_episodes:
            if counts.sum() + live.sum() > self.plan.limit:
                raise RunFailed(f"the episodes have grown long. {too_large(self.plan.limit)}")
            return live, running & ~(over & (counts + live >= self.quotas))
        if not self.engine.lockstep:
            return live, counts + live < self.quotas
        # No row can wait for the others, so they share one quota, and any surplus is dropped.
        room = self.quotas.sum() - counts.sum()
        return live & (live.cumsum() <= room), running & (live.sum() < room)

    def _info_values(self) -> np.ndarray | None:
        keys = self.plan.info_keys
        if not keys:
            return None
        return np.array([[_number(info, key) for key in keys] for info in self.engine.infos])

    def _begin_episode(self, row: int, seed: int | None = None) -> None:
        self.engine.reset(row, seed)
        self.memory[row], self.returns[row] = 0, 0

    def _restart(self, iteration: int, rows: Sequence[int] | None = None) -> None:
        for row in range(len(self.rows)) if rows is None else rows:
            seed = derive_seed(self.plan.seed, "restart", self.rows[row], iteration)
            self._begin_episode(row, seed)

    def info_names(self) -> list[str]:
        """Return the keys of the environments' latest infos."""
        return [str(key) for info in self.engine.infos for key in info]

    def get_state(self) -> list[dict[str, Any] | None]:
        """Return each of our environments' states, with None for any that cannot be saved."""
        engine, masks = self.engine, self.engine.spaces.masks(self.engine.infos)
        states = [engine.get_state(row) for row in range(len(engine))]
        if engine.lockstep and not all(states):
            return [None] * len(states)
        for row, state in enumerate(states):
            if state:
                state |= {"memory": self.memory[row].copy(), "return": float(self.returns[row])}
                state |= {} if masks is None else {"action_mask": masks[row]}
        return states

    def set_state(self, states: Sequence[Mapping[str, Any] | None], iteration: int) -> None:
        """Restore ours from the states of all the run's environments; None begins afresh."""
        for row, index in enumerate(self.rows):
            if state := states[index]:
                self.engine.set_state(row, state)
                self.engine.infos[row] = {"action_mask": state.get("action_mask")}
                self.memory[row], self.returns[row] = state["memory"], state["return"]
            elif iteration > 0:
                self._restart(iteration, [row])

    def close(self) -> None:
        """Close the environments."""
        self.engine.close()


def _assembled(
    log: list[Step],
    following: np.ndarray,
    endings: Endings,
    first_memory: np.ndarray,
    normaliser: Normaliser,
) -> dict[str, Any]:
    """Rearrange a log that is in time order into one environment after another."""
    columns = zip(Step._fields, zip(*log, strict=True), strict=True)
    by_row = {name: np.array(each).swapaxes(0, 1) for name, each in columns if each[0] is not None}
    kept, seen = by_row.pop("kept"), [*(step.observations for step in log), following]
    fields = {name: values[kept] for name, values in by_row.items()}
    rows, times = kept.nonzero()
    is_first, is_last = np.diff(rows, prepend=-1) != 0, np.diff(rows, append=-1) != 0
    ends = fields["terminated"] | fields["timed_out"] | is_last
    finals = [
        endings[row, time][0] if (row, time) in endings else seen[time + 1][row]
        for row, time in zip(rows[ends].tolist(), times[ends].tolist(), strict=True)
    ]
    starts = np.roll(ends, 1)  # only an environment's first segment can begin mid-episode
    raw = fields.pop("raw")
    fields["ends"], fields["final_observations"] = ends, np.array(finals)
    fields["memory"] = np.where(is_first[starts, None], first_memory[rows[starts]], np.float32(0))
    fields["returns"] = np.array([endings[key][1] for key in sorted(endings)], float)
    for observations in (raw, fields["observations"], fields["final_observations"]):
        _require_finite(observations, "the environment returned an observation")
    _require_finite(fields["actions"], "the policy gave an action")
    _require_finite(fields["rewards"], "the environment returned a reward")
    each = np.split(raw, is_first.nonzero()[0][1:])
    return fields | {"moments": [normaliser.moments(own) for own in each]}


def _number(info: Mapping[str, Any], key: str) -> float:
    if info.get(key) is None:
        return math.nan
    value = np.ravel(np.array(info[key], object))
    if len(value) != 1 or not isinstance(value[0], Real | np.bool_):
        raise BadInput(f"--log_info {key} must be one number at each step; got {info[key]!r:.80}.")
    return float(value[0])


def _require_finite(values: np.ndarray, what: str) -> None:
    if not np.isfinite(values).all():
        raise RunFailed(f"{what} that is NaN or infinite.")
