"""A traffic file's rows as numbers. Text is measured and hashed, and is not kept."""

import contextlib
import gc
import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ...protocol.traffic import Prompt, Where
from . import columns, exclusions, lengths, nesting, prompts, rows, sharing, times, values

_COUNTS = ("input", "output", "cap", "cache_read", "cache_write", "reasoning")
_MAYBE_COUNTS = ("total", "requests", "answers")  # whose names a file may use for something else


@dataclass
class Reading:
    """What the chosen rows of a file hold.

    `numbers` has a column for each meaning that is a count, a time or a mark, and a hash for `id` and `parent`.
    A count that may be part of another has a mark such as `reasoning_apart`.
    A prompt has `bytes`, `answer_bytes`, `most_input`, `chat` and the hash `text`. `hashes` and `text_blocks` count a
    row's blocks, which follow each other in `ids`.
    """

    numbers: pd.DataFrame = field(default_factory=pd.DataFrame)
    ids: dict[str, bytearray] = field(default_factory=lambda: defaultdict(bytearray))  # a list would need a copy
    names: dict[str, str] = field(default_factory=dict)  # of the columns, by meaning
    found: dict[str, None] = field(default_factory=dict)  # the names of all columns
    models: Counter[str] = field(default_factory=Counter)
    has_dates: bool = False


def read(path: Path, where: Where) -> Reading:
    reading, parts = Reading(), []
    with _without_garbage_collection():
        for part in rows.parts(path, where):
            if "time" in part.names and "time" not in reading.names:
                reading.has_dates = times.are_dates(part.cells[part.names["time"][0]])
            reading.names = {meaning: names[0] for meaning, names in part.names.items()} | reading.names
            reading.found |= dict.fromkeys(part.found)
            parts.append(_numbers(part, reading))
    if not any(map(len, parts)):
        raise InputError("it has no requests. Check the file.")
    if not reading.names.keys() & {"input", "prompt"}:
        raise InputError(
            f"it has neither prompts nor their lengths. {columns.named(reading.found)} Name a column prompt_tokens,"
            " prompt or messages. docs/traffic.md lists the other names."
        )
    reading.numbers = pd.concat(parts)
    return reading


def prompts_at(path: Path, where: Where, places: Collection[int]) -> dict[int, Prompt]:
    found: dict[int, Prompt] = {}
    for part in rows.parts(path, where):
        wanted = part._replace(cells=part.cells[part.cells.index.isin(list(places))])
        if "prompt" in wanted.names:
            each = zip(wanted.cells.index, _prompts(wanted.by_meaning()), strict=True)
            found |= {place: prompt for place, prompt in each if prompt}
    return found


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Pause the garbage collector. Parsed rows have no cycles, and searching them would take a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _numbers(part: rows.Part, reading: Reading) -> pd.DataFrame:
    """Return a part's numbers, and add its blocks and models to the reading."""
    given, numbers = part.by_meaning(), pd.DataFrame(index=part.cells.index)
    blocks: dict[str, list[Any]] = {}
    for meaning, column in given.items():
        if meaning in _COUNTS or (meaning in _MAYBE_COUNTS and values.are_counts(column)):
            numbers[meaning] = values.counts(column)
        elif meaning == "time" or (meaning == "end" and "requests" in given):
            numbers[meaning] = times.read(column, dates=reading.has_dates)
        elif meaning in exclusions.MARKS:
            numbers[meaning] = values.texts(column).str.fullmatch(exclusions.MARKS[meaning], case=False).astype(float)
        elif meaning in ("id", "parent"):
            numbers[meaning] = _hashed(column)
        elif meaning == "model":
            reading.models.update(values.tally(values.texts(column.dropna())))
        elif meaning == "hashes":
            blocks["hashes"] = _hash_lists(column)
    for meaning, whole in lengths.PARTS.items():
        if meaning in given and whole in given:
            sources = part.source(meaning), part.source(whole)
            numbers[f"{meaning}_apart"] = lengths.usually_apart(numbers[meaning], numbers[whole], *sources)
    if "prompt" in given:
        numbers, blocks["text_blocks"] = _with_text(numbers, [one or Prompt() for one in _prompts(given)])
    for source, hashes in blocks.items():
        numbers[source] = list(map(len, hashes))
        reading.ids[source] += sharing.block_ids(hashes).tobytes()
    return numbers


def _hashed(column: "pd.Series[Any]") -> values.Floats:
    hashes = [hash(str(cell)) >> 11 or np.nan for cell in column.fillna("")]  # as much as a float holds
    return np.array(hashes, np.float64)


def _hash_lists(column: "pd.Series[Any]") -> list[Any]:
    """Return a column's cells as lists. A CSV file has them as JSON."""
    cells = [nesting.decoded(cell) if isinstance(cell, str) else cell for cell in column.tolist()]
    wrong = column.notna() & np.array([not isinstance(cell, list) for cell in cells])
    if wrong.any():
        values.refuse(column, wrong, "Write a list, such as [1, 2].")
    return [cell if isinstance(cell, list) else () for cell in cells]


def _prompts(given: rows.Columns) -> Iterator[Prompt | None]:
    """Parse each row's prompt. A log that states lengths can do without one that is cut off, a mark or an image."""
    column = given["prompt"]
    is_list = columns.last_key(str(column.name)).lower() in columns.LISTS
    further = (given[one].tolist() if one in given else [None] * len(column) for one in ("system", "tools", "answer"))
    for place, cell, *others in zip(column.index, column.tolist(), *further, strict=True):
        try:
            yield prompts.parse(prompts.decoded(cell) if is_list and isinstance(cell, str) else cell, *others)
        except InputError as error:
            if "input" not in given:
                raise InputError(f"{column.index.name} {place} {error}") from None
            yield None


def _with_text(numbers: pd.DataFrame, each: list[Prompt]) -> tuple[pd.DataFrame, list[Any]]:
    """Return the numbers with those of these prompts, and the hashes of each prompt's blocks."""
    contents, answers = [prompts.content(one) for one in each], [one.answer.encode() for one in each]
    digests = (hashlib.sha256(b"\0".join(pair)).digest() for pair in zip(contents, answers, strict=True))
    numbers = numbers.assign(
        bytes=list(map(len, contents)),
        answer_bytes=list(map(len, answers)),
        most_input=list(map(prompts.most_tokens, each, map(len, contents))),
        chat=[int(bool(one.messages)) for one in each],
        text=[int.from_bytes(digest[:6]) for digest in digests],  # as much as a float holds
    )
    return numbers, list(map(sharing.text_hashes, contents))
