"""Nested JSON as flat rows, in which a value is named by its path."""

import ast
import re
from functools import lru_cache
from typing import Any

from pydantic_core import from_json

from . import columns

Row = dict[str, Any]
_OPENING = re.compile(r"""\s*(\[\s*)?\{\s*(["'])""")  # single quotes are as pandas writes a dict to a CSV file


def rows(item: dict[str, Any]) -> list[Row]:
    """Return the item as one row, or the requests in its lists if it only wraps them or sums them up."""
    row: Row = {}
    lists: list[list[Any]] = []
    _flatten(item, "", row, lists)
    requests: list[Row] = []
    for listed in lists:
        inner = [found for one in listed if isinstance(one, dict) for found in rows(one)]
        if any(_takes_the_place(one, row) for one in inner):
            requests += (_inherited(row, one) | one for one in inner) if row else inner
    return requests or [row]


def holds_json(name: str, value: object) -> bool:
    """Return whether a cell is JSON to look into. A prompt or an answer that happens to be JSON stays text."""
    if not (isinstance(value, str) and _OPENING.match(value)):
        return False
    return columns.meaning_of(name) not in columns.TEXT or (name.lower().endswith("input") and "role" in value)


def _flatten(item: dict[Any, Any], path: str, row: Row, lists: list[list[Any]]) -> None:
    for key, value in item.items():
        name = f"{path}{key}"
        if type(value) is str and value.lstrip()[:1] in "{[" and holds_json(name, value):
            value = decoded(value)
        if type(value) is list and value and type(value[0]) is dict and columns.meaning_of(name) not in columns.TEXT:
            if all(type(one) is dict and "key" in one and "value" in one for one in value):
                _flatten({one["key"]: _untyped(one["value"]) for one in value}, f"{name}.", row, lists)
            else:
                lists.append(value)
        elif type(value) is dict:
            _flatten(value, f"{name}.", row, lists)
        elif value is not None:
            row[name] = value


def decoded(text: str) -> Any:
    """Return the JSON in a cell, or else its text."""
    opening = _OPENING.match(text)
    try:
        return ast.literal_eval(text.strip()) if opening and opening[2] == "'" else from_json(text.strip())
    except (ValueError, SyntaxError, TypeError):
        return text


def _untyped(value: Any) -> Any:
    """Return the value of an OpenTelemetry attribute, such as `{"intValue": "820"}`."""
    return next(iter(value.values())) if isinstance(value, dict) and len(value) == 1 else value


@lru_cache(maxsize=1000)
def _meanings(names: tuple[str, ...]) -> set[str | None]:
    return set(map(columns.meaning_of, names))


def _takes_the_place(inner: Row, outer: Row) -> bool:
    """Return whether a row from a list shows that the list holds the requests."""
    meanings = _meanings(tuple(inner))
    if meanings >= {"input", "output"}:
        return True
    has_prompt = not inner.keys().isdisjoint(("prompt", *columns.LISTS))
    is_request = has_prompt or bool(meanings & {"input", "parent"})
    return is_request and {"input", "prompt"}.isdisjoint(_meanings(tuple(outer)))


def _inherited(outer: Row, inner: Row) -> Row:
    """Return what a wrapper says of a row inside it. Its counts, its id and its status are its own."""
    lacking = {"time", "model"} - _meanings(tuple(inner))
    return {name: value for name, value in outer.items() if columns.meaning_of(name) in (None, *lacking)}
