"""Reading YAML and JSON as people write them."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from bqpg.errors import BadInput, require

MAX_BYTES = 1_000_000


def _unique(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    pairs = list(pairs)
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"the key {key} appears {count} times")
    return dict(pairs)


class _Loader(yaml.SafeLoader):
    """Safe YAML that refuses a repeated key and reads 1e-4 as a number, as YAML 1.2 does."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        _unique((str(key.value), None) for key, _ in node.value)
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), None
)


def parse_yaml(text: str | bytes, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError) as error:
        raise BadInput(f"{source} is not valid YAML: {error}") from None


def read_mapping(path: Path) -> dict[str, Any]:
    """Return the mapping in a .json file or, under any other name, a YAML file."""
    try:
        require(path.stat().st_size <= MAX_BYTES, f"{path} is over {MAX_BYTES:,} bytes.")
        data = path.read_bytes()
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}.") from None
    if path.suffix.lower() == ".json":
        try:
            values = json.loads(data, object_pairs_hook=_unique)
        except ValueError as error:
            raise BadInput(f"{path} is not valid JSON: {error}.") from None
    else:
        values = parse_yaml(data, str(path))
    require(isinstance(values, dict), f"{path} must hold a mapping, with lines like 'gamma: 0.99'.")
    return {str(key): value for key, value in values.items()}
