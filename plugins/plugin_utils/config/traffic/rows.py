"""A CSV, JSONL or JSON file as tables of its known columns, a part at a time. Values stay as they were written."""

import codecs
import csv
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic_core import from_json

from ...errors import InputError
from ...files import MIB
from . import columns

MAX_BYTES, MAX_LINES = 1024 * MIB, 2_000_000
PART_BYTES, PART_ROWS = 8 * MIB, 50_000
TITLE_LINES = 20  # that may stand above a CSV file's heading
NO_COLUMNS = (
    "it has neither prompts nor their lengths. Name a column prompt_tokens, prompt or messages."
    " docs/traffic.md lists the other names."
)


def parts(path: Path) -> Iterator[pd.DataFrame]:
    """Read a file a part at a time. A part's index is named `line`, or `item` if the file is a JSON array."""
    with path.open("rb") as file:
        opening = file.read(4096).removeprefix(codecs.BOM_UTF8).lstrip()
    _refuse_too_large(path, count_lines=not opening.startswith(b"["))
    if b"\0" in opening:
        raise InputError("it is not UTF-8 text. Unpack it, or save it as CSV or JSONL in UTF-8.")
    read = {b"[": _json_array, b"{": _json_lines}.get(opening[:1], _csv)
    try:
        yield from read(path)
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text. Save it as UTF-8.") from None


def _refuse_too_large(path: Path, *, count_lines: bool) -> None:
    remedy = "Keep a stretch of it, such as one day."
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"it is larger than the limit of {MAX_BYTES // MIB:,} MiB. {remedy}")
    if not count_lines:
        return
    lines = 0
    with path.open("rb") as file:
        while block := file.read(PART_BYTES):
            lines += block.count(b"\n")
            if lines > MAX_LINES + 1:  # and a heading
                raise InputError(f"it has more than the limit of {MAX_LINES:,} lines. {remedy}")


def _json_array(path: Path) -> Iterator[pd.DataFrame]:
    try:
        items = from_json(path.read_bytes().removeprefix(codecs.BOM_UTF8))
    except ValueError as error:
        raise InputError(f"it is not valid JSON ({error}). Export it again.") from None
    for start in range(0, len(items), PART_ROWS):
        some = items[start : start + PART_ROWS]
        yield _of_objects(some, pd.Index(range(start + 1, start + 1 + len(some)), name="item"))


def _json_lines(path: Path) -> Iterator[pd.DataFrame]:
    number = 0
    with path.open(encoding="utf-8-sig") as file:
        while lines := file.readlines(PART_BYTES):
            items = []
            for line in lines:
                try:
                    items.append({} if line.isspace() else from_json(line))
                except ValueError:
                    raise InputError(
                        f"line {number + len(items) + 1} is not valid JSON. Give each request one whole line."
                    ) from None
            part = _of_objects(items, pd.Index(range(number + 1, number + 1 + len(items)), name="line"))
            yield part.loc[[bool(item) for item in items]]
            number += len(items)


def _of_objects(items: Sequence[Any], index: "pd.Index[int]") -> pd.DataFrame:
    if wrong := [place for place, item in enumerate(items) if not isinstance(item, dict)]:
        raise InputError(f'{index.name} {index[wrong[0]]} is not a JSON object. Write one such as {{"prompt": "Hi"}}.')
    frame = pd.DataFrame(items, index=index, dtype=object)
    known = frame[[name for name in frame if columns.meaning_of(name)]]
    for name in (name for name in columns.WRAPPERS if name in frame):
        inner = _of_objects([value if isinstance(value, dict) else {} for value in frame[name]], index)
        inner = inner[[key for key in inner if name != "response" or columns.meaning_of(key) != "prompt"]]
        known = pd.concat([known, inner], axis="columns")
    return known


def _csv(path: Path) -> Iterator[pd.DataFrame]:
    with path.open(encoding="utf-8-sig") as file:
        above, delimiter, names = _heading(list(islice(iter(partial(file.readline, MIB), ""), TITLE_LINES)))
    known = {place: name.strip() for place, name in enumerate(names) if columns.meaning_of(name)}
    if len(set(known.values())) < len(known):
        raise InputError(f"two columns on line {above + 1} have one name. Remove or rename one.")
    # The heading is read as a row, so that pandas refuses a later row with more fields.
    options: dict[str, Any] = {"header": None, "dtype": object, "skip_blank_lines": False, "skipinitialspace": True}
    try:
        with pd.read_csv(path, sep=delimiter, skiprows=above, chunksize=PART_ROWS, **options) as reader:
            for part in reader:
                part.index = pd.Index(part.index + above + 1, name="line")
                rows = part.drop(above + 1, errors="ignore").dropna(how="all")
                _refuse_totals(rows)
                yield rows[list(known)].rename(columns=known)
    except pd.errors.ParserError as error:
        cause = str(error).rpartition("error: ")[2].strip()
        raise InputError(
            f"it is not valid CSV ({cause}). Put quotes around a value with {delimiter!r} in it."
        ) from None


def _heading(lines: Sequence[str]) -> tuple[int, str, list[str]]:
    """Find the heading, and return the number of lines above it, its delimiter and its names."""
    for above, line in enumerate(lines):
        splits = {mark: next(csv.reader([line[:65536]], delimiter=mark, skipinitialspace=True), []) for mark in ",;\t|"}
        for delimiter, names in sorted(splits.items(), key=lambda split: -len(split[1])):
            if {"input", "prompt"} & set(map(columns.meaning_of, names)):
                return above, delimiter, names
    if any(line.startswith(("{", "[")) for line in lines):
        raise InputError("it has other text above its JSON. Remove that.")
    raise InputError(NO_COLUMNS)


def _refuse_totals(rows: pd.DataFrame) -> None:
    for line, row in rows.tail(3).iterrows():
        if any(re.fullmatch(r"(?i)(grand )?(total|sum|average|mean)s?:?", str(value).strip()) for value in row):
            raise InputError(f"line {line} holds totals, and is no request. Remove it.")
