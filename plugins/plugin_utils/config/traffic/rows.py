"""The chosen rows of a traffic file, a part at a time, with one column for each meaning."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ...errors import InputError
from ...protocol.traffic import Where
from ...text import listed
from . import columns, formats, nesting, times, values

Columns = dict[str, "pd.Series[Any]"]  # by meaning; each keeps the name that it has in the file


class Part(NamedTuple):
    places: "pd.Index[int]"
    columns: Columns
    found: list[str]  # the names of all columns, known or not


def parts(path: Path, where: Where = ()) -> Iterator[Part]:
    """Read a file's rows. Each has a place of its own, which is the same whatever `where` chooses."""
    wanted: dict[str, set[str]] = defaultdict(set)
    for column, value in where:
        wanted[column].add(value.strip().casefold())
    seen: dict[str, Counter[str]] = {column: Counter() for column in wanted}
    names: dict[str, None] = {}
    chosen = 0
    for frame, found in _flat(formats.batches(path), wanted):
        names |= dict.fromkeys(found)
        keep = pd.Series(True, index=frame.index)
        for column, allowed in wanted.items():
            called = [name for name in found if columns.is_called(name, column)]
            cells = values.texts(_merged(frame, sorted(called, key=len)))
            seen[column].update(values.tally(cells))
            keep &= cells.str.casefold().isin(allowed)
        chosen += keep.sum()
        yield Part(frame.index[keep], _by_meaning(frame[keep]), found)
    for column in wanted:
        _refuse_unknown(column, list(names))
    if where and not chosen:
        asked = " and ".join(f"{column}={value}" for column, value in where)
        shown = (f" Its {column} has {listed(list(seen[column]))}." for column in seen if _is_safe_to_show(column))
        raise InputError(f"no row has {asked}.{''.join(shown)} Change where.")


def _refuse_unknown(column: str, names: list[str]) -> None:
    if not any(columns.is_called(name, column) for name in names):
        raise InputError(f"it has no column {column} to choose rows by. Its columns are {listed(names)}.")


def _is_safe_to_show(column: str) -> bool:
    return columns.meaning_of(column) not in columns.TEXT


def _flat(batches: Iterable[formats.Batch], wanted: Iterable[str]) -> Iterator[tuple[pd.DataFrame, list[str]]]:
    """Return each batch as a table of its known and wanted columns, and the names of all."""

    def needed(names: Iterable[str]) -> list[str]:
        return [name for name in names if columns.match(name) or any(columns.is_called(name, one) for one in wanted)]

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
    firsts = {name: table[name].dropna().head(100) for name in table.columns}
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


def _by_meaning(frame: pd.DataFrame) -> Columns:
    """Return one column for each meaning. A name with an affix is used only where there is no other."""
    candidates: dict[str, list[tuple[columns.Match, str]]] = defaultdict(list)
    for name in map(str, frame.dropna(axis="columns", how="all")):
        if (found := columns.match(name)) and (meaning := _meaning(found, frame[name])):
            candidates[meaning].append((found, name))
    chosen = {}
    for meaning, named in candidates.items():
        best, _ = min(named)
        if meaning in ("input", "output") and (best.has_affix or best.depth):
            _refuse_rivals(frame, [name for found, name in named if found[:2] == best[:2]], meaning)
        chosen[meaning] = _merged(frame, [name for found, name in sorted(named) if found.has_affix == best.has_affix])
    return chosen


def _meaning(found: columns.Match, column: "pd.Series[Any]") -> str | None:
    """Return what a column holds, where its values decide: `input` may hold text or its length."""
    counted = columns.COUNTS_OR_TEXT.get(str(column.name).rpartition(".")[2].lower())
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


def _merged(frame: pd.DataFrame, names: list[str]) -> "pd.Series[Any]":
    """Return the first of these columns, with the others' values in the rows that it leaves empty."""
    merged = frame[names[0]] if names else pd.Series(None, index=frame.index, dtype=object)
    for name in names[1:]:
        merged = merged.where(merged.notna(), frame[name])
    return merged
