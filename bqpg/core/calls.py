"""Checking the arguments of what users call."""

import functools
import inspect
from annotationlib import Format
from collections.abc import Callable

from bqpg.errors import BadInput


def signature_of(function: Callable[..., object]) -> inspect.Signature:
    """Return a user's function's signature, whose annotations may name what was never imported."""
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def checked_call[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Refuse a call with a missing or surplus argument as BadInput that lists the right ones."""
    signature = inspect.signature(function)
    named = [each for each in signature.parameters.values() if each.name != "self"]
    usage = inspect.Signature([each.replace(annotation=each.empty) for each in named])
    name = function.__qualname__.removesuffix(".__init__")

    @functools.wraps(function)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> R:
        try:
            signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise BadInput(f"{error}. Call it as {name}{usage}.") from None
        return function(*arguments, **keywords)

    return checked
