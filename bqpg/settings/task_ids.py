"""Recognising a task that a preset has values for, however its id is written."""

import re
from collections.abc import Iterable


def find_task(env_name: str, known: Iterable[str]) -> str:
    """Return the one of `known` that `env_name` stands for, or "" if there is none.

    Case, a `module:` before the id, and all from its `-v` on, or a final `_v0`, make no difference.
    """
    return next((each for each in known if _stem(each) == _stem(env_name)), "")


def _stem(env_name: str) -> str:
    return re.sub(r"^.*:|-v.*$|_v\d+$", "", env_name.strip().lower())
