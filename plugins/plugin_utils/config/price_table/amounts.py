"""A row's prices, each in US dollars per GPU-hour."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from ...errors import InputError
from ..catalogue import gpu_types
from ..money import Ownership, parse_price
from ..offers import ListedPrice
from . import phrases, qualifiers
from .columns import Column
from .phrases import HOURS, ON_DEMAND, Phrase
from .qualifiers import Qualifiers
from .row import Row

_BELIEVABLE = (0.01, 100)  # dollars per GPU-hour; outside these, the period is not the one that was read
_LEAST_HOURLY = 0.2  # dollars; a lower figure beside `billed per second` is taken to be for a second
_WITH_UNIT = re.compile(r"(.*?\d\D*?)((?:/|\bper\b).*)", re.IGNORECASE)  # such as $2,190/month


class Price(NamedTuple):
    row: Row
    heading: str
    gpu: str
    usd: float  # for an hour; 0 where the price is left blank
    terms: str = ""  # as they go into the offer's name
    scope: str = "gpu"  # what the list priced: gpu or instance; empty until that is known
    period: str = "hour"  # that it is billed by
    reserved: bool = False  # it is written for a day or longer
    gpus: int = 0  # of the machine, if they are known
    labels: tuple[str, ...] = ()
    ownership: Ownership | None = None
    host: str = ""  # whose price was added to that of the GPUs

    @property
    def per_gpu(self) -> float:
        return round(self.usd / self.gpus if self.scope == "instance" else self.usd, 10)


def agree(one: float, other: float) -> bool:
    """Return whether two hourly prices differ only by rounding, or by the days that a month is taken to have."""
    return math.isclose(one, other, rel_tol=0.02, abs_tol=0.005)


def prices_in(row: Row, gpu: str) -> list[Price]:
    ownership = {phrases.words(column.heading).replace(" ", "_"): value for column, value in row.filled("ownership")}
    if ownership:
        return [_owned(row, gpu, ownership)]
    said = qualifiers.of(row)
    written = _as_written(row, gpu, said)
    prices = [_with_scope(price, written) for price in written]
    for price in prices:
        _check_believable(price)
    if prices or said.terms or row.cells("instance"):
        return prices
    return [Price(row, "", gpu, 0, labels=said.labels)]


def of_host(row: Row) -> list[Price]:
    return _as_written(row, "", qualifiers.of(row))


def _as_written(row: Row, gpu: str, said: Qualifiers) -> list[Price]:
    """Return the price in each column. A list of instances writes 0 for what it does not sell."""
    cells = row.filled("price")
    if row.cells("instance"):
        cells = [(column, value) for column, value in cells if not re.fullmatch(r"0(\.0*)?", value)]
    return [_price(row, gpu, column, value, said) for column, value in cells]


def _owned(row: Row, gpu: str, ownership: dict[str, str]) -> Price:
    if row.filled("price"):
        raise row.error("has both a rental price and terms of ownership. Keep only one.")
    quote = ListedPrice(row.place, gpu, ownership).quote
    gpus = int(row.count or 0) if row.first("instance") else 0
    per_gpu = not gpus or any(phrases.read(column.heading).scope == "gpu" for column, _ in row.cells("price"))
    owned = Price(row, "", gpu, quote or 0, ownership=quote.ownership if quote else None)
    return owned if per_gpu else owned._replace(scope="instance", gpus=gpus)


def _price(row: Row, gpu: str, column: Column, value: str, said: Qualifiers) -> Price:
    """Read one price. What its heading, its own cell or a column of units states comes before any other cell."""
    heading = phrases.read(column.heading)
    amount, stated = value, [(column, heading), *said.units]
    split = _WITH_UNIT.fullmatch(value)
    if split and phrases.read(split[2]).is_in_dollars:
        amount = split[1]
        stated.append((column, phrases.read(split[2])))
    period = _one(row, stated, "period")
    billing = next(((one, phrase.period) for one, phrase in said.hints if phrase.period), None)
    billed_by = billing[1] if billing else period or "hour"
    try:
        usd = parse_price(amount, thousands=HOURS[period or billed_by] >= HOURS["week"])
    except InputError as error:
        raise row.error(str(error)) from None
    if not period:
        period = _billed_period(row, column, usd, *billing) if billing else "hour"
    if ON_DEMAND in heading.terms:
        terms = phrases.name_terms(heading.terms, "")
    else:
        terms = phrases.name_terms(heading.terms | said.terms, heading.length or said.length)
    return Price(
        row,
        column.heading,
        gpu,
        usd / HOURS[period],
        terms=f"{said.unknown_terms} {terms}".strip(),
        scope=_one(row, stated, "scope") or _one(row, said.hints, "scope"),
        period=max(period, billed_by, key=HOURS.__getitem__),
        gpus=next((phrase.gpus for _, phrase in stated if phrase.gpus), int(row.count or 0)),
        labels=said.labels,
        reserved=HOURS[period] > 1,
    )


def _billed_period(row: Row, column: Column, usd: float, billing: Column, period: str) -> str:
    """Return what a price is for, beside a cell such as `per second`, which may only say how time is counted."""
    least, most = _BELIEVABLE[0], _BELIEVABLE[1] * (row.count or 1)
    if period == "hour" or not _LEAST_HOURLY <= usd <= most:
        return period
    if not least <= usd / HOURS[period] <= most:
        return "hour"
    raise row.error(
        f"the column {billing.heading!r} may say that the price is for a {period}, or only how it is billed. If all"
        f" prices are hourly, rename {column.heading!r} to '{column.heading} per hour'. Otherwise add a column unit,"
        " with the period of each price."
    )


def _one(row: Row, stated: Sequence[tuple[Column, Phrase]], part: str) -> str:
    """Return the period or the scope, on which the heading and the cells must agree."""
    found = {getattr(phrase, part): column for column, phrase in stated if getattr(phrase, part)}
    if len(found) > 1:
        claims = ", and ".join(f"{column.heading!r} says per {value}" for value, column in found.items())
        raise row.error(f"the column {claims}. Correct the one that is wrong.")
    return str(next(iter(found), ""))


def _with_scope(price: Price, in_row: Sequence[Price]) -> Price:
    """Decide whether a price is for one GPU or for the instance, where its heading does not say."""
    row = price.row
    alike = [one for one in in_row if one.terms == price.terms and one.scope and one is not price]
    for other in alike:
        for gpus in [price.gpus] if price.gpus else [2, 4, 8]:
            if other.scope == "gpu" and price.scope != "gpu" and agree(price.usd / gpus, other.usd):
                return price._replace(scope="instance", gpus=gpus)
    scope = price.scope or _unstated_scope(price, alike)
    if scope == "instance" and not price.gpus:
        raise row.error(
            f"the column {price.heading!r} gives the price of an instance, but not its number of GPUs."
            " Give that number in a column gpu_count."
        )
    if not scope and not price.heading:
        raise row.error(
            "the price could be for one GPU or for all of the row's. Add a first row with the headings `gpu` and"
            " either `price per GPU` or `price per instance`."
        )
    if not scope:
        count = "" if price.gpus else " For an instance, also give its number of GPUs in a column gpu_count."
        raise row.error(
            f"the column {price.heading!r} could be for one GPU or for all of a row's. "
            f"Name it '{price.heading} per GPU' or '{price.heading} per instance'.{count}"
        )
    return price._replace(scope=scope)


def _unstated_scope(price: Price, alike: Sequence[Price]) -> str:
    row = price.row
    for other in alike:
        if agree(price.usd, other.usd):
            return other.scope
    if any(other.period == price.period for other in alike):  # they conflict, whichever it is
        return "instance" if price.gpus > 1 else "gpu"
    headings = [phrases.read(column.heading) for column, _ in row.cells("price") if column.heading != price.heading]
    main = {said.scope for said in headings if not said.terms - {ON_DEMAND} and (said.period or "hour") == price.period}
    if price.terms and len(main) == 1 and "" not in main:  # `Spot price` beside `Price per GPU`
        return main.pop()
    if row.cells("instance"):
        return "instance" if price.gpus else ""
    return "gpu" if price.gpus <= 1 else ""


def _check_believable(price: Price) -> None:
    least, most = _BELIEVABLE
    is_gpu = price.gpu in gpu_types() and price.gpu != "cpu"
    if price.heading and is_gpu and not least <= price.per_gpu <= most:
        raise price.row.error(
            f"the column {price.heading!r} makes ${price.per_gpu:g} for one GPU and one hour, which is not believable."
            " Correct the price, or say in the heading what it is for, as in 'per month' or 'per 8 GPUs per hour'."
        )
