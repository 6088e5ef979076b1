"""Write docs/reference/ from the flags' help, the metrics' glossary and the docstrings.

python -m scripts.reference
"""

import argparse
import ast
import dataclasses
import importlib
import inspect
import os
import pkgutil
import re
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest import mock

import bqpg
from bqpg import cli
from bqpg.pg import presets
from bqpg.runs import glossary, methods
from bqpg.settings import flags
from bqpg.settings.fields import BOUNDS, choices_of

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
NOTICE = "<!-- Generated from the source by `python -m scripts.reference`. Do not edit. -->"

PACKAGES = (
    *("bqpg", "bqpg.estimators", "bqpg.updates", "bqpg.optim"),
    *("bqpg.evolution", "bqpg.multiagent", "fast_svd"),
)
RETURNED = (  # what users are given, and never import
    "bqpg.runs.loop.Result",
    "bqpg.runs.steering.Event",
    "bqpg.envs.agent.FrozenAgent",
    "bqpg.envs.module.PolicyModule",
    "bqpg.estimators.own_loop.RolloutEstimate",
    "bqpg.pg.posterior.RunPosterior",
    "bqpg.pg.posterior.Advantage",
    "bqpg.pg.posterior.GradientSpectrum",
)
BASES = ("bqpg.core.stateful.Stateful", "bqpg.estimators.gp.quadrature.BayesianQuadrature")


def inline(text: str) -> str:
    """Return plain text as Markdown, with flags set as code."""
    pieces = re.split(r"(`[^`]*`)", " ".join(text.split()))
    for index in range(0, len(pieces), 2):
        escaped = re.sub(r"([*\[\]])", r"\\\1", pieces[index]).replace("<", "&lt;")
        pieces[index] = re.sub(r"(?<![\w-])--\w+(=\w+)?", r"`\g<0>`", escaped)
    return "".join(pieces)


def fenced(text: str) -> str:
    return f"```text\n{textwrap.dedent(text)}\n```"


def paragraphs(text: str | None, skip: int = 0) -> list[str]:
    """Return a docstring as Markdown. What is indented or set in columns keeps its layout."""
    found = inspect.cleandoc(text or "").split("\n\n")[skip:]
    blocks = [fenced(each) if "  " in each else inline(each) for each in found if each]
    return ["\n\n".join(blocks).replace("\n```\n\n```text\n", "\n\n")] if blocks else []


def table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    header = list(header)
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(c.replace('|', '&#124;') for c in row)} |" for row in lines)


def parser_of(*words: str) -> argparse.ArgumentParser:
    """Return the parser that a command builds, by stopping the command where it would parse."""
    stop = mock.patch.object(flags.Parser, "parse", autospec=True, side_effect=SystemExit)
    with stop as parse, mock.patch.dict(os.environ, WANDB_PROJECT=""), suppress(SystemExit):
        cli.main(words)
    return parse.call_args.args[0]


def flag_row(action: argparse.Action, field: dataclasses.Field[Any] | None) -> tuple[str, ...]:
    names = ", ".join(f"`{name}`" for name in action.option_strings or [action.metavar])
    takes = [str(action.metavar or "")] if action.option_strings else []
    if field:
        takes = [*choices_of(field)] or [action.metavar or "boolean"]
        takes[0] += " …" if action.nargs == "+" else ""
        bounds = field.metadata["bounds"].items()
        takes += [f"{BOUNDS[name][1]} {at:,}".removesuffix(".0") for name, at in bounds]
        names += " †" if field.metadata["resumable"] else ""
    return names, inline(", ".join(takes)), inline((action.help or "").replace("%%", "%"))


def flag_groups(parser: argparse.ArgumentParser, settings: type) -> dict[str, list[tuple]]:
    fields = {field.name: field for field in dataclasses.fields(settings)}
    return {
        str(group.title): [flag_row(each, fields.get(each.dest)) for each in group._group_actions]
        for group in parser._action_groups
        if group._group_actions
    }


def preset_rows() -> Iterator[tuple[str, str]]:
    """Yield the values that a preset changes for an estimator, an update or a task."""
    fields = {field.name: field for field in dataclasses.fields(bqpg.Config)}
    cases = [
        {"preset": "tuned", name: choice}
        for name in ("pg_estimator", "pg_algorithm")
        for choice in choices_of(fields[name])
    ]
    cases += [{"preset": "tuned", "UAPG_flag": True}]
    cases += [{"preset": "tuned", "pg_algorithm": "NPG", "optimizer": "natural_adam"}]
    cases += [{"preset": "tuned", "env_name": f"{task}-v5"} for task in presets.TUNED_TASKS]
    cases += [
        {"preset": "paper", "env_name": f"{task}-v5", "pg_algorithm": update}
        for task in presets.PAPER_TASKS
        for update in ("VanillaPG", "NPG")
    ]
    cases += [cases[-1] | {"pg_estimator": "MC"}]
    for given in cases:
        config = bqpg.Config(**given)
        listed = bqpg.Config.defaults() | presets.PRESETS[given["preset"]] | given
        values = {name: getattr(config, name) for name in bqpg.Config.preset_values(given)}
        changed = {name: value for name, value in values.items() if value != listed[name]}
        if config.pg_algorithm == "TRPO":
            changed.pop("lr", None)  # which it does not read
        if changed:
            words = ([f"`--{k} {v}`" for k, v in each.items()] for each in (given, changed))
            yield tuple(map(" ".join, words))


def flags_page() -> Iterator[str]:
    header = ("Flag", "Takes", "Meaning, and \\[default\\]")
    yield "# Flags"
    yield from paragraphs(flags.__doc__, skip=1)
    yield "N is a whole number and X is any number. A resume may change the flags marked †."
    yield "## bqpg"
    common = flag_groups(parser_of(), bqpg.Config)
    for title, rows in common.items():
        yield from (f"### {title[0].upper()}{title[1:]}", table(header, rows))
    yield "### Defaults that depend on the run"
    yield table(("Given", "The preset has"), preset_rows())
    yield "Under `paper`, TRPO has NPG's values for the task, and PPO has VanillaPG's."
    for name in cli.METHOD_COMMANDS:
        groups = flag_groups(parser_of(name), methods.load(name, "settings"))
        shared = [row for rows in common.values() for row in rows]
        rows = [row for rows in groups.values() for row in rows]
        yield from (f"## bqpg {name}", table(header, (row for row in rows if row not in shared)))
        yield f"These are as above: {', '.join(row[0] for row in rows if row in shared)}."
    for name in cli.TOOLS:
        parser = parser_of(name)
        groups = flag_groups(parser, importlib.import_module(f"bqpg.commands.{name}").Options)
        rows = [row for rows in groups.values() for row in rows if "--help" not in row[0]]
        yield from (f"## bqpg {name}", *paragraphs(parser.description), table(header, rows))
        yield from paragraphs(parser.epilog)


def metrics_page() -> Iterator[str]:
    yield "# Metrics"
    yield from paragraphs(glossary.__doc__)
    yield "The symbols are those of [the method](../method.md)."
    for title, meanings in glossary.METRICS.items():
        yield f"## {title}"
        yield table(("Key", "Meaning"), ((f"`{k}`", inline(v)) for k, v in meanings.items()))


def signature(function: Any) -> str:
    """Return the arguments with no annotations, whose text differs between Python versions."""
    found = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in found if each.name != "self"]
    return re.sub(r"<function (\S+) at \w+>", r"\1", str(inspect.Signature(bare)))


def declared_fields(kind: type) -> Iterator[str]:
    """Yield a class's fields as its source has them, with their comments."""
    source = inspect.getsource(kind)
    for node in ast.parse(source).body[0].body:
        if isinstance(node, ast.AnnAssign) and "ClassVar" not in ast.unparse(node.annotation):
            yield from source.splitlines()[node.lineno - 1 : node.end_lineno]


def inherits(kind: type, member: str) -> bool:
    return not getattr(kind, member).__qualname__.startswith(f"{kind.__qualname__}.")


def described(name: str, thing: Any, built_by_users: bool = True) -> Iterator[str]:
    yield f"### {name}"
    if not inspect.isclass(thing):
        yield from (f"`{name}{signature(thing)}`", *paragraphs(thing.__doc__))
        return
    members = {  # torch wraps an inherited `step` in each optimiser class that has been used
        member: value
        for member, value in vars(thing).items()
        if not (getattr(value, "hooked", False) and inherits(thing, member))
    }
    if issubclass(thing, bqpg.settings.Settings):
        yield from (p.replace(" flags.", " [flags](flags.md).") for p in paragraphs(thing.__doc__))
        members = {"updated": thing.updated} if thing is bqpg.Config else {}
    else:
        if built_by_users and "__init__" in members and not dataclasses.is_dataclass(thing):
            yield f"`{name}{signature(thing)}`"
        yield from paragraphs(thing.__doc__)
        if fields := "\n".join(declared_fields(thing)):
            yield fenced(fields)
    items = []
    for member, value in members.items():
        is_public = member == "__call__" or not member.startswith("_")
        if is_public and isinstance(value, property) and value.__doc__:
            items.append(f"- `{member}`: {inline(value.__doc__)}")
        elif is_public and inspect.isfunction(value) and value.__doc__:
            items.append(f"- `{member}{signature(value)}`: {inline(value.__doc__)}")
    if items:
        yield "\n".join(items)


def api_page() -> Iterator[str]:
    yield "# Python API"
    yield "A batch has n samples of d numbers each. The policy has p parameters and m outputs."
    for package in PACKAGES:
        module = importlib.import_module(package)
        yield from (f"## {package}", *paragraphs(module.__doc__))
        for name in module.__all__:
            yield from described(f"{package}.{name}", getattr(module, name))
    for title, paths in (("What the functions return", RETURNED), ("Base classes", BASES)):
        yield f"## {title}"
        for path in paths:
            yield from described(path.rpartition(".")[2], pkgutil.resolve_name(path), False)


def pages() -> dict[Path, str]:
    """Return each page's text, by its path."""
    made = {"flags": flags_page, "metrics": metrics_page, "api": api_page}
    return {FOLDER / f"{k}.md": "\n\n".join([*page(), NOTICE]) + "\n" for k, page in made.items()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
        print(f"Wrote {path}")
