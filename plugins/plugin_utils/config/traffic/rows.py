"""The chosen rows of a traffic file, a part at a time, with one column for each meaning."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ...errors import InputError
from ...protocol.traffic import Where
from ...text import listed
from . import columns, formats, nesting, times, values
from .where import Choice

Columns = dict[str, "pd.Series[Any]"]  # by meaning; each keeps the name that it has in the file


class Part(NamedTuple):
    cells: pd.DataFrame  # under their names in the file
    names: dict[str, list[str]]  # of the columns with each meaning, the preferred one first
    found: list[str]  # the names of all columns, known or not

    def by_meaning(self) -> Columns:
        return {meaning: values.merged(self.cells, names) for meaning, names in self.names.items()}

    def source(self, meaning: str) -> "pd.Series[Any]":
        """Return the name of the column from which each row has its value."""
        return self.cells[self.names[meaning]].notna().idxmax(axis="columns")


def parts(path: Path, where: Where) -> Iterator[Part]:
    """Read a file's rows. Each has a place of its own, which is the same whatever `where` chooses."""
    choice = Choice(where)
    names: dict[str, None] = {}
    for frame, found in _flat(formats.batches(path), choice):
        names |= dict.fromkeys(found)
        chosen = choice.rows_of(frame)
        yield Part(chosen, _names(chosen), found)
    choice.refuse_mistakes(list(names))


def _flat(batches: Iterable[formats.Batch], choice: Choice) -> Iterator[tuple[pd.DataFrame, list[str]]]:
    """Return each batch as a table of the columns that are known or chosen by, and the names of all."""

    def needed(names: Iterable[str]) -> list[str]:
        return [name for name in names if columns.match(name) or choice.needs(name)]

    last, is_wrapped = 0, False
    for batch in batches:
        found = []
        if isinstance(batch, pd.DataFrame):
            found, nested = list(batch.columns), _with_json(batch)
            if not nested:
                yield batch[needed(found)], found
                last = batch.index.max() if len(batch) else last
                continue
            batch = _as_objects(batch[list(dict.fromkeys(needed(found) + nested))])
        flat, places = _flat_rows(*batch), batch.places[[bool(item) for item in batch.items]]
        is_wrapped = is_wrapped or len(flat) > len(places)
        if is_wrapped:  # a line has several rows, so it cannot be their place
            places = pd.RangeIndex(last + 1, last + 1 + len(flat), name="entry")
        last = places[-1] if len(places) else last
        found = list(dict.fromkeys(chain(found, chain.from_iterable(flat))))
        yield pd.DataFrame(flat, index=places, columns=needed(found), dtype=object), found


def _with_json(table: pd.DataFrame) -> list[str]:
    """Return the columns that hold JSON, going by their first hundred values."""
    firsts = {name: table[name][~table[name].isin(("{}", "[]"))].dropna().head(100) for name in table.columns}
    return [name for name, cells in firsts.items() if any(nesting.holds_json(name, cell) for cell in cells)]


def _as_objects(table: pd.DataFrame) -> formats.Objects:
    names, cells = list(table.columns), table.where(table.notna(), None).to_numpy().tolist()
    return formats.Objects([dict(zip(names, row, strict=True)) for row in cells], table.index)


def _flat_rows(items: list[Any], places: "pd.Index[int]") -> list[nesting.Row]:
    if wrong := [place for place, item in enumerate(items) if not isinstance(item, dict)]:
        raise InputError(
            f'{places.name} {places[wrong[0]]} is not a JSON object. Write one such as {{"prompt": "Hi"}}.'
        )
    return [row for item in items if item for row in nesting.rows(item)]


def _names(frame: pd.DataFrame) -> dict[str, list[str]]:
    """Return the columns for each meaning. A loose name is used only where there is no other."""
    candidates: dict[str, list[tuple[columns.Match, str]]] = defaultdict(list)
    for name in map(str, frame.dropna(axis="columns", how="all")):
        if (found := columns.match(name)) and (meaning := _meaning(found, frame[name])):
            candidates[meaning].append((found, name))
    names = {}
    for meaning, named in candidates.items():
        best, best_name = min(named)
        if meaning in ("input", "output") and (best.is_loose or best.depth):
            if "prompt" in candidates and "tokens" not in columns.words(best_name) and best.is_loose:
                continue  # a length beside a text is often in characters
            _refuse_rivals(frame, [name for found, name in named if found[:2] == best[:2]], meaning)
        names[meaning] = [name for found, name in sorted(named) if found.is_loose == best.is_loose]
    return names


def _meaning(found: columns.Match, column: "pd.Series[Any]") -> str | None:
    """Return what a column holds, where its values decide: `input` may hold text or its length."""
    counted = columns.COUNTS_OR_TEXT.get(columns.last_key(str(column.name)).lower())
    if counted and found.meaning in columns.TEXT and values.are_counts(column):
        return counted
    if found.meaning == "time" and columns.may_be_a_duration(str(column.name)) and not times.are_absolute(column):
        return None
    return found.meaning


def _refuse_rivals(frame: pd.DataFrame, names: list[str], meaning: str) -> None:
    counts = frame[names].apply(values.numbers)
    if (counts.max(axis="columns") > counts.min(axis="columns")).any():
        raise InputError(
            f"{listed(names)} differ, and each could be the {meaning} tokens of a request. Give each request a row,"
            f" and name the right column {meaning}_tokens."
        )
