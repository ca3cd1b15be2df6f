"""A price list in CSV: a user's own, or a provider's list of instances."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence

from ..errors import InputError
from .catalogue import lineage
from .offers import ListedPrice
from .price_table import amounts, checks, columns, naming, phrases, products
from .price_table.row import Cell, Row

_Line = tuple[str, list[str]]  # its place, and its fields
_NO_OFFER = re.compile(r"#.*|((grand |sub)?totals?|sum|average):?", re.IGNORECASE | re.DOTALL)
_NAMES_A_GPU = re.compile(r"[A-Za-z]\d|\d@|RTX")
_EXPECTED = "expected a GPU type and its price, such as `h100,1.91`."


def csv_entries(text: str, needed: Collection[str] | None = None) -> Iterator[ListedPrice]:
    """Yield the offers of a list. A doubtful row is refused if its GPU type is `needed`, and left out otherwise."""
    rows = _table(_lines(text))
    machines = [row for row in rows if row.gpu_name and row.has_whole_gpus]
    without_host = checks.without_host(rows)
    prices = []
    for row, gpu in zip(machines, products.gpus_of(machines), strict=True):
        try:
            checks.check_cells(row, has_host=row not in without_host)
            prices += amounts.prices_in(row, gpu)
        except checks.DoubtfulPriceError:
            if needed is None or set(lineage(gpu)) & set(needed):
                raise
    return naming.offers(prices)


def _lines(text: str) -> list[_Line]:
    """Return the lines that are not empty. The delimiter is the one that appears in the most lines."""
    lines = [line for line in text.split("\n") if not line.lstrip().startswith(("#", "sep="))]
    delimiter = max("\t;|,", key=lambda mark: sum(mark in line for line in lines))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(f"line {reader.line_num}", [field.strip() for field in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: not valid CSV ({error}). Save it again as CSV.") from None
    return [(place, row) for place, row in rows if any(row) and not row[0].startswith("sep=")]


def _table(lines: Sequence[_Line]) -> list[Row]:
    """Return the rows below the headings. Each also has the titles above them, as if they were further columns."""
    start = next((index for index, (_, row) in enumerate(lines) if columns.are_headings(row)), None)
    headings = ["gpu", "price"] if start is None else lines[start][1]
    titles = [Cell(place, "title", " ".join(row).strip()) for place, row in lines[: start or 0]]
    below = lines if start is None else [line for line in lines[start + 1 :] if line[1] != headings]
    below = [(place, row) for place, row in below if not _NO_OFFER.fullmatch(next(filter(None, row)))]
    table = [_fields(place, row, headings) for place, row in below]
    meanings = columns.meanings(headings, table)
    if start is None:
        headings = ["", ""]
    rows = []
    for (place, _), fields in zip(below, table, strict=True):
        row = Row(place, [*map(Cell, headings, meanings, fields), *titles])
        if not (row.gpu_name or row.cells("instance")):
            raise InputError(f"{place}: {_EXPECTED}")
        rows.append(row)
    return rows


def _fields(place: str, row: Sequence[str], headings: Sequence[str]) -> list[str]:
    """Return a row with a field for each heading."""
    text = " ".join(row).strip()
    said = phrases.read(text) if text in row and not _NAMES_A_GPU.search(text) else phrases.Phrase()
    if said.terms or said.currency or said.period not in ("", "hour") or (said.is_a_rate and said.scope == "instance"):
        raise InputError(
            f"{place}: {text!r} may apply to other rows. Say that in a column such as terms, unit or currency, in each"
            " row that it applies to, and remove this line."
        )
    named = max(index for index, heading in enumerate(headings, start=1) if heading)
    if any(row[named:]) or len(row) > len(headings) > 2:
        raise InputError(
            f"{place}: more fields than the columns {', '.join(filter(None, headings))}. Write a decimal comma as a"
            " point, or name every column in a first row, with `gpu` for the GPU's name."
        )
    if len(row) == 1:
        raise InputError(f"{place}: {_EXPECTED}")
    return [*row, *[""] * (len(headings) - len(row))]
