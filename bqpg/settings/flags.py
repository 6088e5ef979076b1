"""Command-line flags, generated from settings.

Hyphens equal underscores, and the last of a repeated flag counts. A value may be spelled so:

    a boolean          --x, --x=True or --x=False
    a choice           in any letter case, as --pg_algorithm trpo
    a whole number     100000, 100_000 or 1e5
    a list of numbers  64 64, 64,64 or '[64, 64]'
    a list of names    a b, a,b or "['a b', 'c']"; case is kept, and the flag may not be repeated
    a mapping          as YAML, such as '{g: 9.81}'
"""

import argparse
import dataclasses
import inspect
import re
from collections.abc import Container, Mapping, Sequence
from itertools import pairwise
from typing import Any, NoReturn, get_args, get_origin

from bqpg.errors import BadInput, suggestion
from bqpg.settings.base import Settings
from bqpg.settings.fields import choices_of, kind_of

BOOLEANS = ("true", "false", "yes", "no", "on", "off", "1", "0")
METAVARS = {int: "N", float: "X", str: "TEXT", dict: "MAPPING"}


class _Formatter(argparse.RawDescriptionHelpFormatter):
    """Lists each flag once, with a boolean's optional value left out."""

    def __init__(self, prog: str) -> None:
        super().__init__(prog, max_help_position=34)

    def _format_action_invocation(self, action: argparse.Action) -> str:
        if action.option_strings and action.nargs == "?" and action.const == "True":
            return ", ".join(action.option_strings)
        return super()._format_action_invocation(action)


class Parser(argparse.ArgumentParser):
    """Hyphens equal underscores, nothing is abbreviated, and a mistake raises BadInput."""

    def __init__(self, command: str, description: str, **options: Any) -> None:
        super().__init__(
            command,
            description=description,
            allow_abbrev=False,
            formatter_class=_Formatter,
            **options,
        )
        self._negative_number_matcher = re.compile(r"-\.?\d")  # so that -1e-3 is a value too

    def error(self, message: str) -> NoReturn:
        """Raise BadInput where argparse would exit."""
        raise BadInput(f"{message}. See {self.prog} --help.")

    def parse(self, words: Sequence[str]) -> argparse.Namespace:
        """Return the typed values, still as text, or refuse a word that is no flag."""
        words = [_underscored(word) for word in words]
        for index, (word, following) in enumerate(pairwise(words)):
            is_switch = getattr(self._option_string_actions.get(word), "const", None) == "True"
            if is_switch and following.lower() not in BOOLEANS:  # as in `--json DIR`
                words[index] = f"{word}=True"
        arguments, unknown = self.parse_known_args(words)
        if unknown:
            word = unknown[0].partition("=")[0]
            near = suggestion(word, self._option_string_actions)
            raise BadInput(f"unknown argument {word}.{near} See {self.prog} --help.")
        return arguments

    def parse_with[S: Settings](
        self, options: type[S], words: Sequence[str]
    ) -> tuple[argparse.Namespace, S]:
        """Add the flags of `options`, and return the other arguments and the checked options."""
        self.add_settings(options)
        arguments = self.parse(words)
        typed = {k: v for k, v in vars(arguments).items() if k in options.defaults()}
        return arguments, options(**typed)

    def add_settings(
        self,
        settings: type[Settings],
        presets: Mapping[str, Mapping[str, Any]] | None = None,
        only: Container[str] | None = None,
    ) -> None:
        """Add a flag for each field. Flags that were not typed stay out of the parsed result.

        The help shows each flag's value under each of `presets`. With `only`, it is a short list
        of those flags, with no headings.
        """
        groups: dict[str, argparse._ActionsContainer] = {}
        defaults = settings.defaults()
        layers = {name: settings.layered(defaults, each) for name, each in (presets or {}).items()}
        for field in sorted(dataclasses.fields(settings), key=lambda f: _depth(settings, f.name)):
            if only is not None and field.name not in only:
                continue
            title = field.metadata["reader"].title
            if title not in groups:
                groups[title] = self.add_argument_group(title) if only is None else self
            values = {name: layer[field.name] for name, layer in layers.items()}
            text = field.metadata["text"] + _shown(values or {"": defaults[field.name]})
            groups[title].add_argument(
                *(f"--{name}" for name in (field.metadata["alias"], field.name) if name),
                dest=field.name,
                default=argparse.SUPPRESS,
                help=text.replace("%", "%%"),
                **_value_options(field),
            )


class _Joined(argparse.Action):
    """Stores `--flag 64 64` as the text "64 64". A second list of names would drop the first."""

    def __call__(
        self, parser: argparse.ArgumentParser, into: Any, words: Any, flag: str | None = None
    ) -> None:
        if self.metavar == "NAME" and hasattr(into, self.dest):
            parser.error(f"{flag} is given twice; list all its names after one flag")
        setattr(into, self.dest, " ".join(words))


def _underscored(word: str) -> str:
    if not word.startswith("--"):
        return word
    name, equals, value = word[2:].partition("=")
    return f"--{name.replace('-', '_')}{equals}{value}"


def _depth(settings: type, name: str) -> int:
    """Order the help so that a method's own flags come before the ones it inherits."""
    owners = [inspect.get_annotations(owner) for owner in settings.__mro__]
    return max(depth for depth, names in enumerate(owners) if name in names)


def _value_options(field: dataclasses.Field[Any]) -> dict[str, Any]:
    kind = kind_of(field)
    if kind is bool:
        return {"nargs": "?", "const": "True"}
    if get_origin(kind) is tuple:
        metavar = (METAVARS | {str: "NAME"})[get_args(kind)[0]]
        return {"nargs": "+", "action": _Joined, "metavar": metavar}
    return {"metavar": "|".join(choices_of(field)) or METAVARS[get_origin(kind) or kind]}


def _shown(values: Mapping[str, Any]) -> str:
    if len({repr(value) for value in values.values()}) > 1:
        return " [" + "; ".join(f"{name}: {value}" for name, value in values.items()) + "]"
    value = next(iter(values.values()))
    return "" if value is None or value is False or value in ({}, ()) else f" [{value}]"
