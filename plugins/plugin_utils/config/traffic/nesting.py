"""Nested JSON as flat rows, in which a value is named by its path."""

import ast
import re
from functools import lru_cache
from typing import Any

from pydantic_core import from_json

from ...errors import InputError
from ...text import listed
from . import columns

Row = dict[str, Any]
_OPENING = re.compile(r"""\s*(\[\s*)?\{\s*(["'])""")  # single quotes are as pandas writes a dict to a CSV file


def rows(item: dict[str, Any]) -> list[Row]:
    """Return the item as one row, or the requests in its list if it only wraps them or sums them up."""
    row: Row = {}
    lists: dict[str, list[Any]] = {}
    _flatten(item, "", row, lists)
    if not lists:
        return [row]
    inside = {
        name: [found for one in own if isinstance(one, dict) for found in rows(one)] for name, own in lists.items()
    }
    holders = [name for name, inner in inside.items() if any(_takes_the_place(one, row) for one in inner)]
    if len(holders) > 1:
        raise InputError(f"its lists {listed(holders)} may each hold the requests. Keep only one.")
    if not holders:
        return [row]
    requests = inside[holders[0]]
    shared = _inherited(row, requests)
    return [shared | one for one in requests] if shared else requests


def holds_json(name: str, value: object) -> bool:
    """Return whether a cell is JSON to look into. A prompt or an answer that happens to be JSON stays text."""
    if not (isinstance(value, str) and _OPENING.match(value)):
        return False
    return columns.meaning_of(name) not in columns.TEXT or (name.lower().endswith("input") and "role" in value)


def _flatten(item: dict[Any, Any], path: str, row: Row, lists: dict[str, list[Any]]) -> None:
    for key, value in item.items():
        name = f"{path}{key}"
        if type(value) is str and value.lstrip()[:1] in "{[" and holds_json(name, value):
            value = decoded(value.replace("\N{NO-BREAK SPACE}", " "))
        if type(value) is list and value and type(value[0]) is dict and columns.meaning_of(name) not in columns.TEXT:
            if all(type(one) is dict and "key" in one and "value" in one for one in value):
                _flatten({one["key"]: _untyped(one["value"]) for one in value}, f"{name}.", row, lists)
            else:
                lists[name] = value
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
    """Return whether a row from a list shows that the list holds the requests.

    A request has lists with counts too, such as the events of its stream. Those have no time of their own.
    """
    own, around = _meanings(tuple(inner)), _meanings(tuple(outer))
    if around.isdisjoint(("input", "prompt")):
        return bool(own & {"input", "parent"}) or not inner.keys().isdisjoint(("prompt", *columns.LISTS))
    if not own >= {"input", "output"}:
        return False
    has_own_count = any(columns.meaning_of(name) == "input" and "total" not in name.lower() for name in outer)
    return "time" in own or not (has_own_count and around & {"time", "prompt"})


def _inherited(outer: Row, inner: list[Row]) -> Row:
    """Return what a wrapper says of the rows inside it. Its counts and its id are its own."""
    own = _meanings(tuple(set().union(*inner)))
    lacking = {"time", "end", "model", "cache_hit", "cache_result", "status"} - own
    return {name: value for name, value in outer.items() if columns.meaning_of(name) in (None, *lacking)}
