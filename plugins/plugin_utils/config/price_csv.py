"""A price list in CSV: a user's own, or a provider's list of instances."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..errors import InputError
from ..grouping import group
from .catalogue import gpu_id
from .money import OWNERSHIP_KEYS, Quote, parse_number
from .offers import ListedPrice, offer_id, offer_name

_GPU_COLUMN = re.compile(r"(gpu|accelerator)(_?(type|name|model))?|type|name|model|card")
_PRICE_COLUMN = re.compile(r".*(price|usd|cost|rate|hour).*|(gpu_)?hr?")
_COUNT_COLUMN = re.compile(
    r"(num_?|number_of_|no_of_)?(gpu|accelerator)s(_per_\w+)?|((gpu|accelerator)s?_?)?(count|quantity|qty)|gpu_num"
)
_SELLER_COLUMN = re.compile(r"offer|provider|cloud|vendor")
_INSTANCE_COLUMN = re.compile(r"(instance|machine|vm)(_?(type|name|size))?")
_REGION_COLUMN = re.compile(r"region|location|(availability_?)?zone")
_PER_INSTANCE = re.compile(r"instance|machine|node|server")
_OTHER_UNIT = re.compile(r"€|£|¥|(?<![a-z])(eur|gbp|cents?|month|monthly|day|daily|year|minute|second)(?![a-z])")
_COUNTED_NAME = re.compile(r"(\d+) ?[x×] ?(.+)", re.IGNORECASE)  # such as 8x H100
_TERMS = ("spot", "reserved")  # each can be a further column of prices, or a column of true and false


class _Columns(NamedTuple):
    """The name of each column that is read. It is empty where the list has none."""

    gpu: str
    price: str
    on_terms: dict[str, str]  # the prices of spot and reserved machines
    gpu_count: str
    seller: str
    instance: str
    region: str

    @property
    def per_instance(self) -> bool:
        return not self.per_gpu and bool(_PER_INSTANCE.search(self.price) or (self.gpu_count and self.instance))

    @property
    def per_gpu(self) -> bool:
        return "gpu" in re.sub(f"gpu_(?:{_PER_INSTANCE.pattern})", "", self.price)


class _Row(NamedTuple):
    place: str
    gpu: str
    seller: str
    terms: str  # empty on demand
    instance: str
    region: str
    gpus: int | None
    quote: Quote | None


def csv_entries(text: str) -> Iterator[ListedPrice]:
    rows, names = _rows(text), ["gpu", "price"]
    for index, (_, row) in enumerate(rows):
        headings = [_column_name(heading) for heading in row]
        if any(map(_GPU_COLUMN.fullmatch, headings)) and sum(map(bool, headings)) > 1:
            names, rows = headings, [(place, below) for place, below in rows[index + 1 :] if below != row]
            break
    columns = _columns(names)
    read = [one for place, row in rows for one in _read_row(place, _fields(place, row, names), columns)]
    # Where no type has a choice of prices, the list gives the types' own prices, and only says where they are from.
    has_choice = any(map(_is_choice, group(read, lambda row: (gpu_id(row.gpu), row.terms)).values()))
    for same in group(read, lambda row: (gpu_id(row.gpu), row.seller, row.terms)).values():
        yield from _offers(same, names_seller=has_choice or columns.seller == "offer")


def _rows(text: str) -> list[tuple[str, list[str]]]:
    """Return the rows that are not empty. The delimiter is the one that appears in the most lines."""
    lines = [line for line in text.split("\n") if not line.lstrip().startswith(("#", "sep="))]
    delimiter = max("\t;|,", key=lambda mark: sum(mark in line for line in lines))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(f"line {reader.line_num}", [field.strip() for field in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: not valid CSV ({error}). Save it again as CSV.") from None
    return [(place, row) for place, row in rows if any(row) and not row[0].startswith(("#", "sep="))]


def _column_name(heading: str) -> str:
    words = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])|(?<=GPU)(?=[A-Z][a-z])", " ", heading).lower()
    return re.sub(r"[^a-z0-9€£¥]+", "_", words.replace("$", " usd ").replace("utilis", "utiliz")).strip("_")


def _columns(names: Sequence[str]) -> _Columns:
    gpu = min(filter(_GPU_COLUMN.fullmatch, names), key=lambda name: not name.startswith(("gpu", "accelerator")))
    prices = [name for name in names if _PRICE_COLUMN.fullmatch(name) and name not in OWNERSHIP_KEYS]
    on_terms = {terms: name for terms in _TERMS for name in reversed(prices) if terms in name and len(prices) > 1}
    prices = [name for name in prices if name not in on_terms.values()]
    if len(prices) > 1 or not (prices or set(names) & set(OWNERSHIP_KEYS)):
        raise InputError(
            f"cannot tell which of the columns {', '.join(filter(None, names))} has the price. "
            "Keep one, and name it usd_per_gpu_hour."
        )
    kinds = _COUNT_COLUMN, _SELLER_COLUMN, _INSTANCE_COLUMN, _REGION_COLUMN
    columns = _Columns(gpu, "".join(prices), on_terms, *(next(filter(kind.fullmatch, names), "") for kind in kinds))
    if in_other_unit := [name for name in (columns.price, *on_terms.values()) if _OTHER_UNIT.search(name)]:
        raise InputError(
            f"the column {in_other_unit[0]} may not be in US dollars for one GPU and one hour. "
            "Convert it to that unit, and name it usd_per_gpu_hour."
        )
    if (columns.gpu_count or columns.instance) and columns.price and not (columns.per_gpu or columns.per_instance):
        raise InputError(
            f"the column {columns.price} could be for one GPU or for all of a row's. "
            "Name it usd_per_gpu_hour or usd_per_instance_hour."
        )
    return columns


def _fields(place: str, row: Sequence[str], names: Sequence[str]) -> defaultdict[str, str]:
    named = max(index for index, name in enumerate(names, start=1) if name)
    if any(row[named:]) or len(row) > len(names) > 2:
        raise InputError(
            f"{place}: more fields than the columns {', '.join(filter(None, names))}. "
            "Write a decimal comma as a point, or name every column in a first row."
        )
    if len(row) == 1:
        raise InputError(f"{place}: expected a GPU type and its price, such as `h100,1.91`.")
    return defaultdict(str, {name: field for name, field in zip(names, row, strict=False) if name})


def _read_row(place: str, fields: defaultdict[str, str], columns: _Columns) -> Iterator[_Row]:
    """Yield a row's price on each of its terms. Instances with no GPU, part of one or no price are left out."""
    gpu, count = fields[columns.gpu], fields[columns.gpu_count]
    counted = _COUNTED_NAME.fullmatch(gpu)
    if counted and (columns.per_instance or columns.per_gpu):
        count, gpu = counted.groups()
    if fields["currency"].upper() not in ("", "USD", "$", "US$"):
        raise InputError(f"{place}: the currency is {fields['currency']!r}. Convert the prices to US dollars.")
    if not gpu and columns.instance:
        return
    if not gpu:
        raise InputError(f"{place}: expected a GPU type and its price, such as `h100,1.91`.")
    gpus = _count(place, count) if columns.per_instance else None
    if gpus is not None and (gpus < 1 or gpus % 1):
        return
    ownership = {key: fields[key] for key in OWNERSHIP_KEYS if fields[key]}
    if fields[columns.price] and ownership:
        raise InputError(f"{place}: has both a rental price and terms of ownership. Keep only one.")
    marked = next((terms for terms in _TERMS if fields[terms].lower() in ("true", "yes", "1", terms)), "")
    further = [(terms, fields[name]) for terms, name in columns.on_terms.items()]
    for terms, written in ((marked, ownership or fields[columns.price]), *further):
        is_unsold = columns.instance and re.fullmatch(r"0(\.0*)?", str(written))
        quote = None if is_unsold else ListedPrice(place, gpu, written).quote
        if quote and gpus:
            quote = Quote(round(quote / gpus, 10), ownership=quote.ownership)
        if quote or not (terms or columns.instance):
            where = fields[columns.instance] or (f"{gpus:g}x" if gpus else ""), fields[columns.region]
            yield _Row(
                place, gpu, offer_name(fields[columns.seller]), terms, *where, int(gpus) if gpus else None, quote
            )


def _count(place: str, written: str) -> float:
    try:
        return parse_number(written.lower().strip("x× "))
    except InputError:
        raise InputError(
            f"{place}: the price is for an instance, and {written!r} is not its number of GPUs."
            " Give that number in a column gpu_count."
        ) from None


def _is_choice(rows: Sequence[_Row]) -> bool:
    return len({row.seller for row in rows}) > 1 and len({row.quote for row in rows}) > 1


def _offers(rows: Sequence[_Row], *, names_seller: bool) -> Iterator[ListedPrice]:
    """Yield the offers in one seller's rows for one type.

    If their prices differ, each instance is an offer, in its cheapest region.
    """
    differ = len({row.quote for row in rows}) > 1
    for same in group(rows, lambda row: row.instance if differ else "").values():
        by_region = len({row.quote for row in same}) > 1 and len({row.region for row in same}) > 1
        chosen = [min(same, key=lambda row: row.quote or float("inf"))] if by_region else same
        for row in chosen:
            details = [row.instance if differ else "", row.region if by_region else "", row.terms]
            name = " ".join([row.seller, *details]) if names_seller or any(details) else ""
            sizes = frozenset(one.gpus for one in same if one.gpus)
            quote = row.quote and Quote(row.quote, ownership=row.quote.ownership, sizes=sizes, seller=row.seller)
            yield ListedPrice(row.place, offer_id(row.gpu, offer_name(name)), quote or "")
