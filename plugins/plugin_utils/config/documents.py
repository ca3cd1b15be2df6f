"""Check what a user wrote against a schema, and point at the place of each mistake."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from ..errors import InputError
from ..files import read_text
from ..records.workload import LAYER
from . import unknown_keys, yaml_text

Schema = TypeVar("Schema", bound=BaseModel)
_MAX_EXAMINED = 100  # Comparing errors takes quadratic time, and only ten of them are shown.
_NOT_A_SCALAR = ("int_type", "float_type", "string_type", "bool_type", "literal_error")


def load(path: Path, schema: type[Schema]) -> Schema:
    text = read_text(path).replace("\N{NO-BREAK SPACE}", " ")  # as pasted from a web page
    try:
        root = yaml_text.compose(text)
        data = yaml_text.construct(root)
    except InputError as error:
        raise InputError(f"{path}, {error}") from None
    if not isinstance(data, dict):
        raise InputError(f"{path}: expected lines of `key: value`. Start from one of the shipped studies.")
    return check(data, schema, str(path), root)


def check(data: Any, schema: type[Schema], source: str, root: yaml.Node | None = None) -> Schema:
    try:
        return schema.model_validate(data, context=LAYER)
    except ValidationError as invalid:
        problems: dict[str, list[str]] = {}  # a union fails once for each of its members
        for error in invalid.errors()[:_MAX_EXAMINED]:
            keys = list(_keys_in(data, error["loc"]))
            line = f", line {_line_of(root, keys)}" if root else ""
            place = f"{source}{line}: {'.'.join(map(str, keys))}".rstrip(": ")
            problems.setdefault(place, []).append(_explain(error, schema))
        places = [place for place in problems if not any(_inside(other, place) for other in problems)]
        raise InputError("\n".join(f"{place}: {' Or: '.join(problems[place])}" for place in places[:10])) from None


def _inside(place: str, outer: str) -> bool:
    return place.rpartition(": ")[2].startswith(outer.rpartition(": ")[2] + ".")


def _explain(error: ErrorDetails, schema: type[BaseModel]) -> str:
    key = str(error["loc"][-1]) if error["loc"] else ""
    if error["type"] == "extra_forbidden":
        return unknown_keys.explain(key, error["loc"][:-1], schema)
    if error["type"] == "missing":
        return f"{key} is missing. Add it."
    if error["type"] == "value_error":
        return error["msg"].removeprefix("Value error, ")
    is_sweep = isinstance(error["input"], list) and error["type"] in _NOT_A_SCALAR and not key.isdigit()
    remedy = " To compare several values, give each its own entry under `variants`." if is_sweep else ""
    return f"{error['msg']}, not {error['input']!r:.60}.{remedy}"


def _keys_in(data: Any, location: Sequence[int | str]) -> Iterator[int | str]:
    """Yield the parts of an error's location that are keys in the user's data. The others name members of unions."""
    for step in location:
        in_list = isinstance(data, list) and isinstance(step, int) and step < len(data)
        if in_list or (isinstance(data, dict) and step in data):
            data = data[step]
            yield step


def _line_of(node: yaml.Node, keys: Sequence[int | str]) -> int:
    line = node.start_mark.line
    for key in keys:
        if isinstance(node, yaml.SequenceNode):
            node = node.value[key]
            line = node.start_mark.line
        elif isinstance(node, yaml.MappingNode):
            name, node = next((pair for pair in node.value if pair[0].value == str(key)), (node, node))
            line = name.start_mark.line
    return int(line) + 1
