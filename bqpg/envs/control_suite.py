"""dm_control's tasks, which shimmy presents as gymnasium environments."""

import logging
import warnings
from collections.abc import Mapping
from contextlib import redirect_stdout
from typing import Any

import gymnasium
import numpy as np

from bqpg.envs.layers import layers
from bqpg.envs.snapshots import random_state, set_random_state
from bqpg.errors import import_extra

NAMESPACE = "dm_control/"
INSTALL = "pip install --no-deps -r requirements-dm_control.txt"
ADAPTER = "shimmy.dm_control_compatibility"


def register() -> None:
    """Add the ids `dm_control/DOMAIN-TASK-v0` to gymnasium's registry."""
    # Without labmaze, shimmy prints that the arenas are missing, which would spoil `--json`.
    with warnings.catch_warnings(), redirect_stdout(None):
        warnings.filterwarnings("ignore", module="glfw")  # of a display, which training can lack
        for module in ("dm_control.suite", "shimmy"):
            import_extra(module, "dm_control", then=INSTALL)


def saveable(env: Any) -> Any:
    """Put Replayable next to a dm_control task, inside any wrappers. Leave others as they are."""
    *around, task = layers(env)
    if type(task).__module__ != ADAPTER:
        return env
    if not around:
        return Replayable(task)
    around[-1].env = Replayable(task)
    return env


class Replayable(gymnasium.Wrapper):
    """Saves an episode as the random state that it began with, and its actions so far.

    The simulator's state would not be enough, since many tasks edit the model at each reset.
    """

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.metadata = env.metadata | {"render_fps": round(1 / env.dt)}
        self.start = random_state(env.np_random)
        self.actions: list[np.ndarray] = []

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """Begin an episode, and its record."""
        task: Any = self.env
        if seed is not None:
            task.np_random = np.random.RandomState(seed)
        self.start, self.actions = random_state(task.np_random), []
        return task.reset(options=options)

    def step(self, action: Any) -> Any:
        """Record an action, and take it."""
        self.actions.append(np.array(action))
        return self.env.step(action)

    def get_state(self) -> dict[str, Any]:
        """Return the record, with the physical state that it should lead to."""
        physics = self.get_wrapper_attr("physics").get_state()
        return {"start": self.start, "actions": np.array(self.actions), "physics": physics}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Play a recorded episode again."""
        set_random_state(self.np_random, state["start"])
        self.reset()
        for action in state["actions"]:
            self.step(action)
        if not np.array_equal(self.get_state()["physics"], state["physics"]):
            logging.getLogger("bqpg").warning(
                "this dm_control task does not repeat from its seed, so the resume is not exact."
            )
