"""The rows of a log that are not one request that a model answered."""

from collections.abc import Collection, Iterator, Mapping
from typing import TypeAlias

import pandas as pd

from ...errors import InputError
from ...text import counted
from . import columns

# The values that mark a row, as patterns. Helicone's id of a cached request is all zeros where there is none.
MARKS = {
    "cache_hit": r"true|t|yes|y|1|hit|\w{8}-\w{4}-[1-9]\w{3}-\w{4}-\w{12}",
    "cache_result": r"(semantic.)?hit\b.*",
    "status": r"[45]\d\d\b.*|-\d+|(status_code_)?error(ed)?|fail(ed|ure)?|time.?out",
    "unit": r"characters|(milli)?seconds|images|requests",
    "type": r"span|event|agent|tool|chain|retriever|evaluator|guardrail|embedding|parser",
}
MOST_REPEATS = 3  # of an id on average, above which it names something else than a request
LEAST_FOR_A_TOTAL = 4  # rows above one that equals their sum, below which that may be chance

Marked: TypeAlias = "pd.Series[bool]"


def apply(numbers: pd.DataFrame, names: Mapping[str, str], chosen_by: Collection[str]) -> tuple[Marked, list[str]]:
    """Return the rows to keep, and a note for each kind that is left out.

    A mark is not acted on if it is in a column that the user chose rows by.
    """
    _refuse_total(numbers)
    overruled = [mark for mark in MARKS if any(columns.is_called(names.get(mark, ""), one) for one in chosen_by)]
    keep, notes = pd.Series(True, index=numbers.index), []
    for why, marked in _reasons(numbers.drop(columns=overruled), names):
        if (marked & keep).any():
            notes.append(note(why, numbers.index[marked & keep]))
            keep &= ~marked
    return keep, notes


def note(why: str, places: "pd.Index[int]") -> str:
    first = ", ".join(f"{places.name} {place}" for place in places[:3])
    return f"Left out, {why}: {counted(len(places), 'row')} ({first}{' and more' if len(places) > 3 else ''})."


def _reasons(numbers: pd.DataFrame, names: Mapping[str, str]) -> Iterator[tuple[str, Marked]]:
    has_counts = numbers["input"] > 0 if "input" in numbers else pd.Series(False, index=numbers.index)
    # In a tree of chat messages, a parent is the turn before.
    links = columns.words(f"{names.get('id')} {names.get('parent')}")
    is_trace = {"id", "parent"} <= set(numbers) and not {"span", "observation", "run"}.isdisjoint(links)
    for mark in ("cache_hit", "cache_result"):
        if mark in numbers and not _is_prefix_cache(numbers[mark] > 0, numbers):
            yield f"since {names[mark]} says that a gateway answered from its cache", numbers[mark] > 0
    if "unit" in numbers:
        yield f"since {names['unit']} says that the counts are not tokens", numbers["unit"] > 0
    if "status" in numbers and has_counts.any():  # in a set of prompts, it is about something else
        yield f"since {names['status']} says that the request failed", numbers["status"] > 0
    if "type" in numbers and (is_trace or has_counts.any()):
        yield f"since {names['type']} says that no model was called", (numbers["type"] > 0) & ~has_counts
    if is_trace and has_counts.any():
        yield "as steps of a trace without token counts", ~has_counts
        yield "as steps of a trace that sum up the calls within them", _ancestors(numbers, has_counts)
    if {"id", "time", "input"} <= set(numbers) and MOST_REPEATS * numbers["id"].nunique() >= numbers["id"].count():
        compared = numbers[[name for name in ("id", "time", "input", "output") if name in numbers]]
        is_repeat = compared.duplicated() & numbers["id"].notna()
        yield f"for repeating the {names['id']}, time and lengths of an earlier row", is_repeat


def _is_prefix_cache(hits: Marked, numbers: pd.DataFrame) -> bool:
    """Return whether the hits are just the rows with cached tokens, which a model did answer."""
    return "cache_read" in numbers and hits.equals(numbers["cache_read"] > 0)


def _ancestors(numbers: pd.DataFrame, has_counts: Marked) -> Marked:
    """Mark the spans that have one with token counts anywhere within them."""
    marked = pd.Series(False, index=numbers.index)
    while True:
        parents = numbers["id"].isin(numbers["parent"][has_counts | marked].dropna())
        if parents.equals(marked):
            return marked
        marked = parents


def _refuse_total(numbers: pd.DataFrame) -> None:
    counts = numbers[[name for name in ("input", "output") if name in numbers]]
    last, above = counts.iloc[-1], counts.iloc[:-1]
    is_far_larger = last > 2 * above.max()  # a series that doubles also ends with its sum
    if len(above) >= LEAST_FOR_A_TOTAL and counts.size and (is_far_larger & (last == above.sum())).all():
        raise InputError(f"{counts.index.name} {counts.index[-1]} holds totals, and is no request. Remove it.")
