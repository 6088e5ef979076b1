"""Saving an environment in the middle of an episode, so that it goes on bit for bit."""

import copy
from collections.abc import Mapping
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium.envs.mujoco import MujocoEnv
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from bqpg.envs.making import layers

PHYSICS = mujoco.mjtState.mjSTATE_INTEGRATION  # includes the solver's warm start
# Ant and Humanoid take their rewards from positions that the last step left behind.
STALE_POSITIONS = ("xpos", "xipos")
CLASSIC_ATTRIBUTES = ("state", "steps_beyond_terminated", "last_u")


def _innermost(env: gymnasium.Env) -> Any:
    """Return the first layer that is not one of the wrappers whose state we know."""
    plain = (TimeLimit, OrderEnforcing, PassiveEnvChecker)
    return next(layer for layer in layers(env) if type(layer) not in plain)


def _saves_itself(layer: Any) -> bool:
    setter = getattr(type(layer), "set_state", None)
    return hasattr(layer, "get_state") and setter not in (None, MujocoEnv.set_state)


def can_snapshot(env: gymnasium.Env) -> bool:
    """Whether all of its state is known: gymnasium's or ours, or given by `get_state`."""
    known = ("gymnasium.envs.mujoco.", "gymnasium.envs.classic_control.", "bqpg.")
    layer = _innermost(env)
    return _saves_itself(layer) or (
        layer is env.unwrapped and type(layer).__module__.startswith(known)
    )


def snapshot(env: gymnasium.Env) -> dict[str, Any]:
    task = env.unwrapped
    state: dict[str, Any] = {"random": task.np_random.bit_generator.state}
    if _saves_itself(_innermost(env)):
        state["own"] = copy.deepcopy(_innermost(env).get_state())
    elif isinstance(task, MujocoEnv):
        state["physics"] = np.empty(mujoco.mj_stateSize(task.model, PHYSICS))
        mujoco.mj_getState(task.model, task.data, state["physics"], PHYSICS)
        state |= {name: getattr(task.data, name).copy() for name in STALE_POSITIONS}
    else:
        present = [name for name in CLASSIC_ATTRIBUTES if hasattr(task, name)]
        state["attributes"] = {name: copy.deepcopy(getattr(task, name)) for name in present}
    return state


def restore_snapshot(env: gymnasium.Env, state: Mapping[str, Any]) -> None:
    """The environment must have been reset once."""
    task: Any = env.unwrapped
    task.np_random.bit_generator.state = state["random"]
    if "own" in state:
        _innermost(env).set_state(state["own"])
    elif "physics" in state:
        mujoco.mj_setState(task.model, task.data, state["physics"], PHYSICS)
        for name in STALE_POSITIONS:
            getattr(task.data, name)[:] = state[name]
    else:
        vars(task).update(state["attributes"])
