"""The user's own parts of a run: which are allowed, and how the run's record names them."""

import functools
import inspect
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Union, get_args, get_origin

from bqpg.errors import BadInput, RunFailed, describe, is_out_of_memory, require, suggestion
from bqpg.runs import methods

Parts = Mapping[str, Any]

POLICY_PARTS = {"env", "policy"}  # the parts without which a policy cannot be rebuilt

log = logging.getLogger("bqpg")


def allowed(method: str) -> dict[str, Any]:
    """Return a method's parts with their types: its learner's arguments after the settings."""
    _, *arguments = inspect.signature(methods.load(method, "learner")).parameters.values()
    return {each.name: each.annotation for each in arguments}


def checked(method: str, passed: Parts) -> dict[str, Any]:
    """Return the parts that are not None, refusing a wrong name or a wrong kind of object."""
    kinds, settings = allowed(method), methods.load(method, "settings")
    parts = {name: part for name, part in passed.items() if part is not None}
    for name, part in passed.items():
        if part is None and any(name in allowed(each) for each in (method, *methods.METHODS)):
            continue
        hint = ""
        if name in settings.defaults():
            hint = f" Give the setting {name} to {settings.__name__} when the run starts."
        if name not in kinds:
            raise BadInput(_unknown(name, kinds) + (hint or suggestion(name, kinds)))
        options = _options(kinds[name])
        if not any(_fits(part, kind) for kind in options):
            wanted = " or ".join(dict.fromkeys(map(_described, options)))
            got = "the class " if inspect.isclass(part) else "an instance of "
            got = repr(part) if isinstance(part, str | int | float) else got + name_of(part)
            raise BadInput(f"{name} must be {wanted}; got {got}.{hint}")
    return parts


def for_resuming(path: object, origin: Mapping[str, Any], passed: Parts) -> dict[str, Any]:
    """Return the parts to resume with. They must be the ones that the run's record lists."""
    parts, had = checked(origin["method"], passed), _recorded(origin, passed)
    require(
        sorted(parts) == had,
        f"{path} was trained with your own parts {had}, and got {sorted(parts)} now. "
        "Resume it from Python, passing the same ones to bqpg.resume.",
    )
    for name, before in origin.get("part_names", {}).items():
        if (now := name_of(parts[name])) != before:
            log.warning("%s was trained with the %s %s, and got %s now.", path, name, before, now)
    return parts


def for_playing(path: object, origin: Mapping[str, Any], passed: Parts) -> dict[str, Any]:
    """Return the parts that rebuild a run's policy. The run's other parts may be passed too."""
    needed = POLICY_PARTS.intersection(allowed(origin["method"]))
    had = _recorded(origin, passed)
    for name, part in passed.items():
        if part is not None and name not in needed and name not in had:
            log.warning("%s It has no effect on playing a policy.", _unknown(name, sorted(needed)))
    parts = checked(origin["method"], {name: passed.get(name) for name in needed})
    missing = sorted(needed.intersection(had).difference(parts))
    require(
        not missing,
        f"{path} was trained with your own {' and '.join(missing)}. From Python, use "
        f"bqpg.evaluate or bqpg.load_policy(DIR, {', '.join(f'{name}=...' for name in missing)}).",
    )
    return parts


def name_of(part: Any) -> str:
    """Return the qualified name of a function or class, or of an instance's class."""
    while isinstance(part, functools.partial):
        part = part.func
    named = part if hasattr(part, "__qualname__") else type(part)
    return f"{getattr(named, '__module__', None) or type(part).__module__}.{named.__qualname__}"


@contextmanager
def trying(parts: Parts) -> Iterator[None]:
    """Report a failure to build something from the user's parts as BadInput that names them."""
    try:
        yield
    except Exception as error:
        # A RunFailed stands, unless it only passes on a sign that a part is the wrong object.
        is_passed_on = isinstance(error.__cause__, TypeError | AttributeError)
        cause = error.__cause__ if isinstance(error, RunFailed) and is_passed_on else error
        if not parts or isinstance(cause, BadInput | RunFailed) or is_out_of_memory(cause):
            raise
        own = " and ".join(f"{name} ({name_of(part)})" for name, part in parts.items())
        raise BadInput(
            f"setting up with your own {own} raised {describe(cause or error)}. "
            "help(bqpg.train) says what each part must be."
        ) from error


def _recorded(origin: Mapping[str, Any], passed: Parts) -> list[str]:
    """Return the parts that a run had. A record with no part_names may list one passed as None."""
    nones = {name for name, part in passed.items() if part is None and "part_names" not in origin}
    return [name for name in origin["parts"] if name not in nones]


def _unknown(name: str, known: Iterable[str]) -> str:
    return f"unknown argument {name}; the parts that can be passed here are {', '.join(known)}."


def _options(kind: Any) -> list[Any]:
    kinds = get_args(kind) if get_origin(kind) is Union else (kind,)
    return [each for each in kinds if each is not type(None)]


def _fits(part: Any, kind: Any) -> bool:
    """Whether `part` can stand for the annotation `kind`. A class's methods will do for it."""
    if get_origin(kind) is Callable:
        return callable(part)
    if kind in (Any, inspect.Parameter.empty) or not inspect.isclass(kind):
        return True
    functions = [name for name, _ in inspect.getmembers(kind, inspect.isfunction)]
    public = [name for name in functions if not name.startswith("_") or name == "__call__"]
    return not inspect.isclass(part) and all(hasattr(part, name) for name in public)


def _described(kind: Any) -> str:
    is_factory = get_origin(kind) is Callable
    return "a function that makes one" if is_factory else f"an instance of {kind.__name__}"
