"""The engine for a user's own gymnasium VectorEnv, in any of its autoreset modes.

A batch has just the size asked, and never holds the filler step of NEXT_STEP. The rows cannot wait
for each other, so any surplus from a batch's last step is dropped, and is not counted in env_steps.
With --whole_episodes, the steps of rows that have finished are dropped likewise, and each batch
begins with a reset.

Evaluation plays the first row, while the others take random legal actions.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, iterate

from bqpg.envs import watchdog
from bqpg.envs.engine import SHORT_SEEDS, Engine, Outcome, scalar
from bqpg.envs.snapshots import restore_snapshot, snapshot
from bqpg.envs.spaces import Spaces
from bqpg.errors import BadInput, RunFailed


class VectorEngine(Engine):
    """Shows each row's last observation until `reset` is called for it, as Engine does.

    Under NEXT_STEP the row is then idle for one step. The rows are seeded and saved together, and
    row 0 stands for them all in that. Every row whose episode ends must be reset before the next
    step.
    """

    lockstep = True

    def __init__(self, vector: VectorEnv, spaces: Spaces) -> None:
        super().__init__([vector], spaces, vector.num_envs)
        self.vector, self._batched = vector, batch_space(spaces.observation_space, len(self))
        self._starts: dict[int, tuple[Any, dict[str, Any]]] = {}  # of episodes that it has begun
        mode = vector.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        try:
            self.mode = AutoresetMode(mode)
        except ValueError:
            raise BadInput(f"the VectorEnv's autoreset_mode {mode!r} is not gymnasium's.") from None

    def reset(self, row: int, seed: int | None = None) -> None:
        """Go on to a row's next episode or, given a seed for row 0, restart every row."""
        self.elapsed[row] = 0
        if seed is None and self.mode is AutoresetMode.NEXT_STEP:
            self.idle[row], self.infos[row] = True, {}
        elif seed is None:
            self._observe(row, *self._starts.pop(row))
        elif row == 0:
            # gymnasium adds the row's number to the seed, so leave it room.
            started = _called(self.vector.reset, seed=seed % (SHORT_SEEDS // 2))
            for each, start in enumerate(self._by_row(*started)):
                self._observe(each, *start, failure=BadInput)
            self.elapsed[:] = self.idle[:] = False

    def step(self, actions: Any, rows: Sequence[int]) -> Outcome:
        """Step every row."""
        observations, rewards, *endings, info = _called(self.vector.step, actions)
        rewards = np.array(rewards, float).reshape(len(self))
        terminated, truncated = np.array(endings, bool).reshape(2, len(self)) & ~self.idle
        over = terminated | truncated
        for row, (observation, own) in enumerate(self._by_row(observations, info)):
            if over[row] and self.mode is AutoresetMode.SAME_STEP:
                if "final_obs" not in own:
                    raise RunFailed('a SAME_STEP VectorEnv must give info["final_obs"].')
                self._starts[row] = observation, own
                observation, own = own["final_obs"], own | own.get("final_info", {})
            self._observe(row, observation, own)
        if over.any() and self.mode is AutoresetMode.DISABLED:
            started = self._by_row(*_called(self.vector.reset, options={"reset_mask": over.copy()}))
            self._starts = {row: start for row, start in enumerate(started) if over[row]}
        self.elapsed += ~self.idle
        self.idle[:] = False
        return rewards, terminated, truncated

    def recorded_return(self, row: int) -> float | None:
        """Return what RecordEpisodeStatistics reported, under any key, as the episode ended."""
        reports = (each for each in self.infos[row].values() if isinstance(each, dict))
        return next((scalar(each["r"]) for each in reports if each.keys() >= {"r", "l", "t"}), None)

    def get_state(self, row: int) -> dict[str, Any] | None:
        """Return a row's place. Row 0's also holds the environment, and is None if it cannot."""
        position = self._position(row) | {"idle": bool(self.idle[row])}
        if row > 0:
            return position
        state = snapshot(self.vector)
        return state and state | position

    def set_state(self, row: int, state: Mapping[str, Any]) -> None:
        """Put a row back where `get_state` found it."""
        self.observations[row], self.elapsed[row] = state["observation"], state["elapsed"]
        self.idle[row] = state["idle"]
        if row == 0:
            restore_snapshot(self.vector, state)

    def _by_row(self, observations: Any, info: Mapping[str, Any]) -> list[tuple[Any, Any]]:
        each = list(iterate(self._batched, observations))
        if len(each) != len(self):
            raise RunFailed(f"a VectorEnv of {len(self)} gave {len(each)} observations.")
        return list(zip(each, _infos_by_row(info, len(self)), strict=True))


def _called(method: Any, *arguments: Any, **keywords: Any) -> Any:
    watchdog.waiting_for(watchdog.VECTOR)
    result = method(*arguments, **keywords)
    watchdog.waiting_for(watchdog.NONE)
    return result


def _infos_by_row(info: Mapping[str, Any], count: int) -> list[dict[str, Any]]:
    """Split a vector's info, where "_key" marks the rows that have "key", into one for each row."""
    if isinstance(info, list):  # as the wrapper DictInfoToList leaves it
        return info
    rows: list[dict[str, Any]] = [{} for _ in range(count)]
    for key, values in info.items():
        if str(key).startswith("_") and key[1:] in info:
            continue
        if isinstance(values, Mapping):
            values = _infos_by_row(values, count)
        elif not isinstance(values, list | tuple) and not np.ndim(values):
            values = [values] * count
        present = info.get(f"_{key}", [True] * count)
        for row, value, has in zip(rows, values, present, strict=False):
            if has:
                row[key] = value
    return rows
