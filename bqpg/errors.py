"""The failures that the command line reports as a message, with no traceback."""

import difflib
import errno
import importlib
import signal
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType

# torch reports a failed allocation as a RuntimeError, in words that depend on the allocator.
ALLOCATION_FAILURES = ("can't allocate memory", "not enough memory", "out of memory", "bad_alloc")


class BadInput(ValueError):
    """A setting, file or folder that cannot be used. Exit status 2."""


class RunFailed(RuntimeError):
    """A run that could not go on, such as after a worker's death. Exit status 1."""


class Interrupted(KeyboardInterrupt):
    """A run that stopped on a signal, after saving. Exit status 128 + the signal's number."""

    def __init__(self, signal_number: int, message: str) -> None:
        super().__init__(message)
        self.status = 128 + signal_number


def require(condition: object, message: str) -> None:
    """Raise BadInput with `message` unless `condition` holds."""
    if not condition:
        raise BadInput(message)


@contextmanager
def prefixed(context: str) -> Iterator[None]:
    """Begin the message of any BadInput that is raised in the block with `context` and a colon."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{context}: {error}") from None


@contextmanager
def refusing(message: str) -> Iterator[None]:
    """Turn a failure to convert or use an argument into BadInput, with the message and cause."""
    try:
        yield
    except BadInput:
        raise
    except (TypeError, ValueError, LookupError, AttributeError, RuntimeError) as error:
        raise BadInput(f"{message} ({error}).") from error


@contextmanager
def blamed_on(activity: str) -> Iterator[None]:
    """Turn whatever a user's environment raises into a RunFailed that says where it came from."""
    try:
        yield
    except BadInput, RunFailed:
        raise
    except Exception as error:
        raise RunFailed(f"{activity} raised {describe(error)}.") from error


def describe(error: BaseException) -> str:
    """Return a caught error in one line, with the place where it was raised."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{error!r} in {place.name} ({place.filename}:{place.lineno})"


def describe_exit(code: int) -> str:
    """Return what ended a child process: a signal's name, or its exit status."""
    return signal.Signals(-code).name if code < 0 else f"exit status {code}"


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether Python, NumPy, torch or the system could not allocate, here or in its cause."""
    if isinstance(error, OSError):
        return error.errno == errno.ENOMEM
    if isinstance(error, RunFailed):
        return is_out_of_memory(error.__cause__)
    is_torchs = isinstance(error, RuntimeError) and any(
        words in str(error) for words in ALLOCATION_FAILURES
    )
    return is_torchs or isinstance(error, MemoryError)


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return " Did you mean X?" for the known word nearest to `word`, or "" if none is near."""
    spellings = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower(), spellings, n=1, cutoff=0.5)
    return f" Did you mean {spellings[nearest[0]]}?" if nearest else ""


def import_extra(module: str, extra: str, then: str = "") -> ModuleType:
    """Import an optional dependency, or name the extra that brings it, and any further command."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise BadInput(
            f"this needs the '{extra}' extra ({error}). "
            f'In your clone of bqpg, run: pip install ".[{extra}]"{then and f" && {then}"}'
        ) from error
