"""A file of any format as batches of rows, with their values as they were written."""

import codecs
import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

import pandas as pd
from pydantic_core import from_json

from ...errors import InputError
from ...files import MIB
from . import columns, values

MAX_BYTES, MAX_LINES = 1024 * MIB, 2_000_000
PART_BYTES, PART_ROWS = 8 * MIB, 50_000
TITLE_LINES = 20  # that may stand above a table's heading
_GZIP, _PARQUET, _WORKBOOK = b"\x1f\x8b", b"PAR1", b"PK\x03\x04"  # how such files begin
_NOT_TEXT = "it is not UTF-8 text, gzip, Parquet or xlsx. Unpack it, or save it as CSV or JSONL in UTF-8."
_SHORTEN = "Keep a stretch of it, such as one day."


class Objects(NamedTuple):
    items: list[Any]
    places: "pd.Index[int]"


Batch = pd.DataFrame | Objects  # its index or places are named `line`, `row` or `item`, as messages call them


def batches(path: Path) -> Iterator[Batch]:
    with path.open("rb") as file:
        is_packed = file.read(2) == _GZIP
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"it is larger than the limit of {MAX_BYTES // MIB:,} MiB. {_SHORTEN}")
    try:
        with gzip.open(path) if is_packed else path.open("rb") as unpacked:
            yield from _of_bytes(cast(BinaryIO, unpacked))
    except UnicodeDecodeError:
        raise InputError(_NOT_TEXT) from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError("it is a gzip file that is damaged or cut short. Export it again.") from None


def _of_bytes(file: BinaryIO) -> Iterator[Batch]:
    opening = file.read(4096).removeprefix(codecs.BOM_UTF8).lstrip()
    file.seek(0)
    if opening.startswith(_PARQUET):
        return _parquet(file)
    if opening.startswith(_WORKBOOK):
        return _workbook(file)
    if b"\0" in opening:
        raise InputError(_NOT_TEXT)
    is_document = bool(re.match(rb"\[|(\{|\{[^\r\n]*[\[{,])\s*[\r\n]", opening))  # whose first line is no whole object
    _refuse_too_large(file, count_lines=not is_document)
    text = io.TextIOWrapper(file, encoding="utf-8-sig")
    if is_document:
        return _json_document(text.read())
    return _json_lines(text) if opening.startswith(b"{") else _csv(text)


def _refuse_too_large(file: BinaryIO, *, count_lines: bool) -> None:
    lines = 0
    while block := file.read(PART_BYTES):
        lines += block.count(b"\n")
        if file.tell() > MAX_BYTES:
            raise InputError(f"it unpacks to more than the limit of {MAX_BYTES // MIB:,} MiB. {_SHORTEN}")
        if count_lines and lines > MAX_LINES + 1:  # and a heading
            raise InputError(f"it has more than the limit of {MAX_LINES:,} lines. {_SHORTEN}")
    file.seek(0)


def _json_document(text: str) -> Iterator[Objects]:
    """Read arrays or objects that each take several lines, as jq and OpenTelemetry's console exporter write them."""
    items, end, decoder, more = [], 0, json.JSONDecoder(), re.compile(r"\S")
    try:
        while start := more.search(text, end):
            value, end = decoder.raw_decode(text, start.start())
            items += value if isinstance(value, list) else [value]
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno} is not valid JSON ({error.msg}). Export it again.") from None
    places = pd.RangeIndex(1, len(items) + 1, name="item")
    for first in range(0, len(items), PART_ROWS):
        yield Objects(items[first : first + PART_ROWS], places[first : first + PART_ROWS])


def _json_lines(file: io.TextIOWrapper) -> Iterator[Objects]:
    number = 0
    while lines := file.readlines(PART_BYTES):
        items = []
        for line in lines:
            try:
                items.append({} if line.isspace() else from_json(line))
            except ValueError:
                raise InputError(
                    f"line {number + len(items) + 1} is not valid JSON. Give each request one whole line."
                ) from None
        yield Objects(items, pd.RangeIndex(number + 1, number + 1 + len(items), name="line"))
        number += len(items)


def _parquet(file: BinaryIO) -> Iterator[Objects]:
    import pyarrow.parquet

    try:
        table, number = pyarrow.parquet.ParquetFile(file), 0
        if table.metadata.num_rows > MAX_LINES:
            raise InputError(f"it has more than the limit of {MAX_LINES:,} rows. {_SHORTEN}")
        for batch in table.iter_batches(PART_ROWS // 5):
            places = pd.RangeIndex(number + 1, number + 1 + len(batch), name="row")
            yield Objects(batch.to_pylist(maps_as_pydicts="lossy"), places)
            number += len(batch)
    except pyarrow.ArrowException as error:
        raise InputError(f"it is a Parquet file that cannot be read ({error}). Export it again.") from None


def _workbook(file: BinaryIO) -> Iterator[pd.DataFrame]:
    from python_calamine import CalamineError

    try:
        sheets = pd.read_excel(file, sheet_name=None, header=None, dtype=object, engine="calamine")
    except CalamineError:
        raise InputError(_NOT_TEXT) from None
    tops = {name: sheet.head(TITLE_LINES).fillna("").astype(str).to_numpy().tolist() for name, sheet in sheets.items()}
    wanted = [name for name, top in tops.items() if any(map(_is_heading, top))]
    if len(wanted) > 1:
        raise InputError(f"its sheets {' and '.join(map(str, wanted))} may each hold requests. Save one by itself.")
    for name in wanted or [name for name in tops if tops[name]][:1]:
        sheet, above = sheets[name], _heading(tops[name])
        sheet.index = pd.RangeIndex(1, len(sheet) + 1, name="row")
        starts = range(above, len(sheet), PART_ROWS)
        yield from _under_heading((sheet.iloc[first : first + PART_ROWS] for first in starts), above + 1)


def _csv(file: io.TextIOWrapper) -> Iterator[pd.DataFrame]:
    lines = list(islice(iter(partial(file.readline, MIB), ""), TITLE_LINES))
    splits = [_split(line) for line in lines]
    if not any(line.strip() for line in lines):
        return
    above = _heading([names for _, names in splits])
    if any(line.startswith(("{", "[")) for line in (lines[: above + 1] if _is_heading(splits[above][1]) else lines)):
        raise InputError("it has other text above its JSON. Remove that.")
    delimiter = splits[above][0]
    file.seek(0)
    # The heading is read as a row, so that pandas refuses a later row with more fields.
    options: dict[str, Any] = {"header": None, "dtype": object, "skip_blank_lines": False, "skipinitialspace": True}
    try:
        with pd.read_csv(file, sep=delimiter, skiprows=above, chunksize=PART_ROWS, **options) as reader:
            numbered = (part.set_axis(pd.Index(part.index + above + 1, name="line")) for part in reader)
            yield from _under_heading(numbered, above + 1)
    except pd.errors.ParserError as error:
        cause = str(error).rpartition("error: ")[2].strip()
        raise InputError(
            f"it is not valid CSV ({cause}). Put quotes around a value with {delimiter!r} in it."
        ) from None


def _split(line: str) -> tuple[str, list[str]]:
    """Return the delimiter that makes this line a heading, or else gives it the most fields, and those fields."""
    splits = [(mark, next(csv.reader([line[:65536]], delimiter=mark, skipinitialspace=True), [])) for mark in ",;\t|"]
    return max(splits, key=lambda split: (_is_heading(split[1]), len(split[1])))


def _is_heading(names: Sequence[str]) -> bool:
    """Return whether these name an input. A title such as `Input tokens in May` does so only with an affix."""
    found = [one for one in map(columns.match, names) if one]
    return any(one.meaning in ("input", "prompt") and (len(found) > 1 or not one.is_loose) for one in found)


def _heading(rows: Sequence[Sequence[str]]) -> int:
    """Return the position of the first row that names an input, or else of the widest: a cell may hold the input."""
    named = [place for place, names in enumerate(rows) if _is_heading(names)]
    return named[0] if named else max(range(len(rows)), key=lambda place: sum(map(bool, rows[place])))


def _under_heading(parts: Iterable[pd.DataFrame], heading: int) -> Iterator[pd.DataFrame]:
    """Name the columns of a grid by its first row."""
    names: list[str] = []
    for part in parts:
        names = names or [str(name).strip() for name in part.iloc[0].fillna("")]
        known = [name for name in names if columns.meaning_of(name) in ("input", "output", "time", *columns.TEXT)]
        if len(set(known)) < len(known):
            raise InputError(f"two columns on {part.index.name} {heading} have one name. Remove or rename one.")
        rows = part.drop(heading, errors="ignore").dropna(how="all").set_axis(names, axis="columns")
        _refuse_totals(rows.tail(3))
        if columns.meaning_of(names[0]) not in columns.TEXT:
            _refuse_totals(rows.iloc[:, :1])
        yield rows.loc[:, ~rows.columns.duplicated() & (rows.columns != "")]


def _refuse_totals(rows: pd.DataFrame) -> None:
    for _, cells in rows.items():
        is_total = values.texts(cells).str.fullmatch(r"(grand |sub.?)?(total|sum|average|mean)s?:?", case=False)
        if is_total.any():
            raise InputError(f"{rows.index.name} {is_total.idxmax()} holds totals, and is no request. Remove it.")
