"""A price list in CSV: a user's own, or a provider's list of instances."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence

from ..errors import InputError
from .catalogue import lineage
from .offers import ListedPrice
from .price_table import amounts, columns, hosts, naming, phrases, products
from .price_table.amounts import Price
from .price_table.columns import Column
from .price_table.row import Row

_Line = tuple[str, list[str]]  # its place, and its fields
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|average):?", re.IGNORECASE)
_EXPECTED = "expected a GPU type and its price, such as `h100,1.91`."


def csv_entries(text: str, needed: Collection[str] | None = None) -> Iterator[ListedPrice]:
    """Yield the offers of a list. It is refused if it has only unusable prices for a `needed` type, or else for any."""
    rows = _table(_lines(text))
    for row in rows:
        if not (row.gpu_name or row.cells("instance")):
            raise row.error(_EXPECTED)
    machines = [row for row in rows if row.gpu_name and row.has_whole_gpus]
    only_hosts = [row for row in rows if not row.gpu_name and row.first("instance")]
    only_gpus = hosts.without_hosts(machines, only_hosts)
    gpus = products.gpus_of(machines)
    listed = [price for row, gpu in zip(machines, gpus, strict=True) for price in amounts.prices_in(row, gpu)]
    in_stock = [price for price in listed if not price.row.sold_out_in]
    usable = hosts.with_hosts(in_stock, only_hosts, only_gpus)
    _check_needed(listed, {price.gpu for price in usable}, needed)
    return naming.offers(usable)


def _check_needed(listed: Sequence[Price], usable: set[str], needed: Collection[str] | None) -> None:
    for price in listed:
        if price.gpu in usable or (needed is not None and not set(lineage(price.gpu)) & (set(needed) - usable)):
            continue
        row = price.row
        if row.sold_out_in:
            if needed is None and usable:
                continue
            raise row.error(
                f"the column {row.sold_out_in!r} says that {row.gpu_name} cannot be rented. To use its price all the"
                " same, remove that column."
            )
        raise row.error(
            f"{row.gpu_name} has no {row.cells('instance')[0][0].heading}, so its prices leave out the host. Write the"
            " host's name there, and add the host's price to each price that does not include it."
        )


def _lines(text: str) -> list[_Line]:
    """Return the lines that are not empty. The delimiter is the one that appears in the most lines."""
    lines = [line for line in text.split("\n") if not line.lstrip().startswith(("#", "sep="))]
    delimiter = max("\t;|,", key=lambda mark: sum(mark in line for line in lines))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(f"line {reader.line_num}", [field.strip() for field in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: not valid CSV ({error}). Save it again as CSV.") from None
    return [(place, row) for place, row in rows if any(row) and not row[0].startswith(("#", "sep="))]


def _table(lines: Sequence[_Line]) -> list[Row]:
    """Return the rows below the headings. A list without headings has a GPU and a price in each row."""
    start = _headings_at(lines)
    headings = ["gpu", "price"] if start is None else lines[start][1]
    for place, title in lines[: start or 0]:
        if phrases.read(" ".join(title)).currency and "usd" not in phrases.words(" ".join(headings)):
            raise InputError(f"{place}: names another currency. Give the prices in US dollars, and remove this line.")
    below = lines if start is None else [line for line in lines[start + 1 :] if line[1] != headings]
    below = [(place, row) for place, row in below if not _SUMMARY.fullmatch(next(filter(None, row)))]
    fields = [_fields(place, row, headings) for place, row in below]
    found = [Column(0, "gpu", "gpu"), Column(1, "", "price")] if start is None else columns.find(headings, fields)
    return [Row(place, found, own) for (place, _), own in zip(below, fields, strict=True)]


def _headings_at(lines: Sequence[_Line]) -> int | None:
    """Return the index of the first line with a heading for the GPU, or else of a wide one with no number in it."""
    for index, (_, row) in enumerate(lines):
        if sum(map(bool, row)) > 1 and "gpu" in map(columns.named_meaning, row):
            return index
    for index, (_, row) in enumerate(lines):
        if sum(map(bool, row)) > 2 and not any(re.fullmatch(r"\W*\d[\d.,]*", field) for field in row):
            return index
    return None


def _fields(place: str, row: Sequence[str], headings: Sequence[str]) -> list[str]:
    named = max(index for index, heading in enumerate(headings, start=1) if heading)
    if any(row[named:]) or len(row) > len(headings) > 2:
        raise InputError(
            f"{place}: more fields than the columns {', '.join(filter(None, headings))}. "
            "Write a decimal comma as a point, or name every column in a first row."
        )
    if len(row) == 1:
        raise InputError(f"{place}: {_EXPECTED}")
    return [*row, *[""] * (len(headings) - len(row))]
