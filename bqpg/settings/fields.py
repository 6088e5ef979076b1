"""One setting: its declaration, and the step from a typed or stored value to a checked one."""

import copy
import dataclasses
import functools
import json
import math
import operator
import os
import reprlib
from collections.abc import Iterable
from contextlib import suppress
from types import NoneType
from typing import Any, Literal, Union, get_args, get_origin

import pydantic

from bqpg.errors import BadInput
from bqpg.settings.files import parse_yaml, require_small, to_yaml
from bqpg.settings.readers import Reader

BOUNDS = {
    "gt": (operator.gt, "above"),
    "ge": (operator.ge, "at least"),
    "lt": (operator.lt, "below"),
    "le": (operator.le, "at most"),
}
KINDS = {
    bool: "True or False",
    int: "a whole number",
    float: "a finite number",
    str: "text",
    tuple: "a list of numbers, such as [64, 64], each",
    tuple[str, ...]: "a list of names, such as [first, second]",
    dict: "a mapping, such as '{name: 1.5}'",
}


def setting(
    default: Any,
    text: str,
    reader: Reader | str,
    *,
    alias: str | None = None,
    resumable: bool = False,
    **bounds: float,
) -> Any:
    """Declare a field with its help text, the part that reads it, and bounds (gt, ge, lt, le).

    A `resumable` setting may be changed by `--resume`. A stored run that lacks a setting gets its
    default, so a new setting's default must be the behaviour from before it existed.
    """
    reader = Reader(reader) if isinstance(reader, str) else reader
    metadata = {"text": text, "reader": reader, "alias": alias, "resumable": resumable}
    return dataclasses.field(
        default_factory=lambda: copy.deepcopy(default), metadata=metadata | {"bounds": bounds}
    )


def default_of(field: dataclasses.Field[Any]) -> Any:
    """Return a fresh copy of the field's default."""
    assert callable(field.default_factory)
    return field.default_factory()


def kind_of(field: dataclasses.Field[Any]) -> Any:
    """Return the field's type, less any `| None`."""
    if get_origin(field.type) is Union:
        return next(kind for kind in get_args(field.type) if kind is not NoneType)
    return field.type


def choices_of(field: dataclasses.Field[Any]) -> tuple[str, ...]:
    """Return the words that the field chooses between, if it is a choice."""
    kind = kind_of(field)
    return get_args(kind) if get_origin(kind) is Literal else ()


def valid_values(field: dataclasses.Field[Any]) -> str:
    """Describe what the field accepts."""
    if choices_of(field):
        return "one of " + ", ".join(choices_of(field))
    kind = kind_of(field)
    limits = [f"{BOUNDS[name][1]} {limit:,}" for name, limit in field.metadata["bounds"].items()]
    return f"{KINDS.get(kind) or KINDS[get_origin(kind)]} {' and '.join(limits)}".strip()


def checked(field: dataclasses.Field[Any], given: Any) -> Any:
    """Return `given` in the field's type, or refuse it, naming the flag and the valid values."""
    require_small(given, f"--{field.name}")
    try:
        kind: Any = field.type
        value = _adapter(kind).validate_python(_read(field, given))
        if not all(_within(number, field.metadata["bounds"]) for number in _numbers(value)):
            raise ValueError
    except BadInput:
        raise
    except ValueError:
        shown = repr(given[:200]) if isinstance(given, str) else reprlib.repr(given)
        raise BadInput(f"--{field.name} must be {valid_values(field)}; got {shown}.") from None
    storable(field, value)
    return copy.deepcopy(value)


def storable(field: dataclasses.Field[Any], value: Any) -> Any:
    """Return a checked value in a form that survives strict JSON, or refuse it if it has none.

    That is the value itself, except for a mapping that JSON would change, which becomes YAML text.
    """
    if not isinstance(value, dict):
        return value
    kind: Any = field.type
    for write in (copy.deepcopy, to_yaml):
        with suppress(TypeError, ValueError):
            form = write(value)
            loaded = json.loads(json.dumps(form, allow_nan=False))
            if _adapter(kind).validate_python(_read(field, loaded)) == value:
                return form
    raise BadInput(
        f"--{field.name} must be plain JSON data, tuples or infinity, so that the run can store "
        f"it; got {reprlib.repr(value)}. Put a date, or the word nan, in quotes."
    )


@functools.cache
def _adapter(kind: Any) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(kind)


def _read(field: dataclasses.Field[Any], given: Any) -> Any:
    """Undo the ways in which shells, wandb and people spell a value."""
    kind = kind_of(field)
    items = given if isinstance(given, list | tuple) else [given]
    if kind is not bool and any(isinstance(item, bool) for item in items):
        raise ValueError
    if given is None and "none" in choices_of(field):
        return "none"
    if isinstance(given, os.PathLike):
        return os.fspath(given)
    if not isinstance(given, str):
        return [given] if get_origin(kind) is tuple and isinstance(given, int) else given
    word = given.strip().lower()
    if kind is not field.type and word in ("none", "null"):
        return None
    if choices_of(field):
        return {choice.lower(): choice for choice in choices_of(field)}.get(word) or given
    if kind == tuple[str, ...]:
        return _names(given.strip(), f"--{field.name}")
    if get_origin(kind) is tuple and not word.startswith("[["):
        return word.strip("[]()").replace(",", " ").split()
    if get_origin(kind) in (dict, tuple):
        return parse_yaml(given, f"--{field.name}")
    if kind is int and "e" in word:
        return float(word)
    return given if kind is str else word


def _names(text: str, flag: str) -> Any:
    """Read `a b`, `a,b`, `[a, b]` or Python's `('a', 'b')`. Only a bracketed name has spaces."""
    if text[:1] + text[-1:] in ("[]", "()"):
        return parse_yaml(f"[{text[1:-1]}]", flag)
    return text.replace(",", " ").split()


def _numbers(value: Any) -> Iterable[float]:
    if isinstance(value, tuple):
        return [number for item in value for number in _numbers(item)]
    return [value] if isinstance(value, int | float) else []


def _within(number: float, bounds: dict[str, float]) -> bool:
    finite = isinstance(number, int) or math.isfinite(number)
    return finite and all(BOUNDS[name][0](number, limit) for name, limit in bounds.items())
