"""Making a run's environments, with errors that say what to type instead."""

import importlib
import logging
import os
import pkgutil
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium
import mujoco
from gymnasium.envs.registration import find_highest_version, get_env_id, parse_env_id
from gymnasium.vector import VectorEnv

from bqpg.core.calls import signature_of
from bqpg.envs import control_suite
from bqpg.envs.layers import EpisodeCap, time_limits
from bqpg.errors import BadInput, require, suggestion

EnvFactory = Callable[..., Any]  # () or (render_mode=...) -> a new environment

OWN_TASKS = "bqpg.evolution.tasks"  # registers the bqpg/ namespace
BENIGN_WARNING = "settotalmass"  # a deprecation in gymnasium's own HalfCheetah model
NEW_EACH_TIME = "the env function must make a new environment each time that it is called."

_reported: set[str] = set()


def _report_warning(message: str) -> None:
    """Replaces MuJoCo's handler, which writes MUJOCO_LOG.TXT in the working directory."""
    kind = message[:30]
    if kind not in _reported and BENIGN_WARNING not in message:
        _reported.add(kind)
        logging.getLogger("bqpg").warning("MuJoCo: %s", message)


def task_factory(factory: EnvFactory, cap: int, wrappers: Sequence[str] = ()) -> EnvFactory:
    """Return a function that makes the task as a run steps it: a gymnasium Env or VectorEnv.

    `wrappers` are named as `module:Name`, innermost first. An Env with no time limit gets `cap`.
    """
    wrapping = [(name, _wrapper(name)) for name in wrappers]

    def make(render_mode: str | None = None) -> Any:
        env = call_factory(factory, render_mode)
        require(
            isinstance(env, gymnasium.Env | VectorEnv),
            f"the env function must return a gymnasium Env or VectorEnv; got {type(env).__name__}.",
        )
        env = control_suite.saveable(env)
        for name, wrapper in wrapping:
            env = _wrapped(env, name, wrapper)
        if isinstance(env, VectorEnv):
            require(not env.closed, NEW_EACH_TIME)
            return env
        return env if time_limits(env) else EpisodeCap(env, cap)

    return make


def call_factory(factory: EnvFactory, render_mode: str | None) -> Any:
    """Call an env function, with the render mode if there is one and it takes one."""
    require(callable(factory), "env must be a function that makes an environment.")
    mujoco.set_mju_user_warning(_report_warning)
    if render_mode and _takes(factory, render_mode=render_mode):
        return factory(render_mode=render_mode)
    if not _takes(factory):
        wanted = signature_of(factory)
        raise BadInput(f"the env function must need no arguments; yours takes {wanted}.")
    env = factory()
    if render_mode and getattr(env, "render_mode", None) != render_mode:
        logging.getLogger("bqpg").warning("to be shown, your env function must take render_mode.")
    return env


def registered(name: str, kwargs: Mapping[str, Any] | None = None) -> EnvFactory:
    """Return a function that makes `Env-v0` or `module:Env-v0`, as it is registered now.

    So a spawned worker, which has a registry of its own, makes the same task. The id is never
    remapped, since versions differ.
    """
    spec = gymnasium.registry[_registered_id(name)]

    def make(render_mode: str | None = None) -> gymnasium.Env:
        options: dict[str, Any] = {"disable_env_checker": True, **(kwargs or {})}
        if render_mode:
            options["render_mode"] = render_mode
        try:
            return gymnasium.make(spec, **options)
        except Exception as error:
            given = f" with --env_kwargs {dict(kwargs)}" if kwargs else ""
            newest = _newest(spec.id)
            if newest != spec.id and isinstance(error, ImportError | gymnasium.error.DeprecatedEnv):
                raise BadInput(f"--env_name {name} no longer runs. Use {newest}.") from error
            cause = str(error).partition(" was raised from the environment creator")[0]
            raise BadInput(f"--env_name {name} cannot be made{given}: {cause}") from error

    return make


def make_env(name: str, kwargs: Mapping[str, Any] | None = None) -> gymnasium.Env:
    """Make a registered task, with nothing added."""
    return call_factory(registered(name, kwargs), None)


def task_name(env: Any) -> str:
    """Return a label for a run on the user's own environment."""
    task = env.unwrapped
    return getattr(task.spec, "id", None) or type(task).__name__


def _takes(function: Callable[..., Any], **keywords: Any) -> bool:
    try:
        signature_of(function).bind(**keywords)
    except TypeError:
        return False
    except ValueError:  # compiled code, which may not show its signature
        pass
    return True


def _search_working_directory() -> None:
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())


def _wrapper(name: str) -> Callable[[Any], Any]:
    _search_working_directory()
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise BadInput(
            f"--wrappers {name} cannot be imported ({error}). "
            "Write module:Name, such as gymnasium.wrappers:TimeAwareObservation."
        ) from None


def _wrapped(env: Any, name: str, wrapper: Callable[[Any], Any]) -> Any:
    try:
        wrapped = wrapper(env)
    except Exception as error:
        raise BadInput(
            f"--wrappers {name} failed when called with the environment alone: {error!r}"
        ) from error
    require(
        isinstance(wrapped, gymnasium.Env | VectorEnv),
        f"--wrappers {name} must return an environment; got {type(wrapped).__name__}.",
    )
    return wrapped


def _registered_id(name: str) -> str:
    module, _, env_id = name.strip().rpartition(":")
    if module:
        _search_working_directory()
    if env_id.lower().startswith(control_suite.NAMESPACE):
        control_suite.register()
    try:
        importlib.import_module(module or OWN_TASKS)
    except (ImportError, TypeError) as error:
        raise BadInput(
            f"--env_name {name}: cannot import {module} ({error}). It must be installed, in the "
            "working directory or on PYTHONPATH."
        ) from None
    if env_id in gymnasium.registry:
        return env_id
    spellings = {known.lower(): known for known in gymnasium.registry}
    if env_id.lower() in spellings:
        return spellings[env_id.lower()]
    current = {_newest(known) for known in gymnasium.registry}
    stem = env_id.lower().partition("-v")[0]
    same_task = [known for known in current if known.lower().partition("-v")[0] == stem]
    raise BadInput(
        f"--env_name {name} is not a registered environment."
        f"{suggestion(env_id, same_task or current)} "
        "Valid ids are gymnasium's, such as Hopper-v5, or module:Env-v0 for your own."
    )


def _newest(env_id: str) -> str:
    namespace, task, _ = parse_env_id(env_id)
    return get_env_id(namespace, task, find_highest_version(namespace, task))
