"""A row's prices, each in US dollars per GPU-hour."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from ...errors import InputError
from ..catalogue import gpu_types
from ..money import Ownership, parse_price
from ..offers import ListedPrice
from . import phrases
from .checks import DoubtfulPriceError
from .phrases import HOURS, Phrase
from .row import Cell, Row

_POSSIBLE = (0.01, 50)  # dollars per GPU-hour; outside these, the unit is not the one that was read
_USUAL = (0.08, 30)
_WITH_UNIT = re.compile(r"(.*?\d\D*?)((?:/|\bper\b).*)", re.IGNORECASE)  # such as $2,190/month


class Price(NamedTuple):
    row: Row
    gpu: str
    usd: float  # for an hour; 0 where the price is left blank
    heading: str = ""
    terms: str = ""  # as they go into the offer's name
    scope: str = "gpu"  # what the list priced: gpu or instance; empty until that is known
    gpus: int = 0  # of the machine, if they are known
    period: str = "hour"  # that the list priced
    ownership: Ownership | None = None

    @property
    def per_gpu(self) -> float:
        return round(self.usd / self.gpus if self.scope == "instance" else self.usd, 10)


def prices_in(row: Row, gpu: str) -> list[Price]:
    """Return a row's price on each of its terms."""
    if row.filled("ownership"):
        return [_owned(row, gpu)]
    cells = row.filled("price")
    if row.cells("instance"):  # such a list writes 0 for what it does not sell
        cells = [cell for cell in cells if not re.fullmatch(r"0(\.0*)?", cell.value)]
    elif not cells and not row.terms(Phrase()):
        return [Price(row, gpu, 0)]
    written = [_price(row, gpu, cell) for cell in cells]
    prices = [_with_scope(price, written) for price in written]
    for price in prices:
        _check_believable(price)
    return _without_repeats(prices)


def _without_repeats(prices: Sequence[Price]) -> list[Price]:
    """Drop a price that repeats another in its row. That of an instance for an hour is kept."""
    by_terms: dict[str, Price] = {}
    for price in sorted(prices, key=lambda one: (one.period != "hour", -HOURS[one.period], one.scope != "instance")):
        kept = by_terms.setdefault(price.terms, price)
        is_same_unit = (kept.period, kept.scope) == (price.period, price.scope)
        if not (kept.usd == price.usd if is_same_unit else _agree(kept.per_gpu, price.per_gpu)):
            raise InputError(
                f"{price.row.place}: cannot tell which of the columns {kept.heading!r} and {price.heading!r} has the"
                f" price, since they make ${kept.per_gpu:g} and ${price.per_gpu:g} per GPU-hour. If one is for an"
                " instance, add 'per instance' to its heading. If one needs a commitment, add 'reserved'. Otherwise"
                " remove the one that you do not pay."
            )
    return list(by_terms.values())


def _check_believable(price: Price) -> None:
    is_a_known_gpu = price.gpu in gpu_types() and price.gpu != "cpu"
    if price.heading and is_a_known_gpu and not _POSSIBLE[0] <= price.per_gpu <= _POSSIBLE[1]:
        raise DoubtfulPriceError(
            f"{price.row.place}: the column {price.heading!r} makes ${price.per_gpu:g} for one GPU and one hour, which"
            " is not believable. Correct the price, or say in the heading what it is for, as in 'per GPU per month' or"
            " 'per 8 GPUs per hour'."
        )


def _agree(one: float, other: float) -> bool:
    """Return whether two hourly prices differ only by rounding, or by the days that a month is taken to have."""
    return math.isclose(one, other, rel_tol=0.02, abs_tol=0.005)


def _owned(row: Row, gpu: str) -> Price:
    if row.filled("price"):
        raise InputError(f"{row.place}: has both a rental price and terms of ownership. Keep only one.")
    terms = {phrases.words(cell.heading).replace(" ", "_"): cell.value for cell in row.filled("ownership")}
    quote = ListedPrice(row.place, gpu, terms).quote
    is_an_instance = row.gpus and row.cells("instance") and _main_columns_say(row, "scope") != "gpu"
    scope = "instance" if is_an_instance else "gpu"
    return Price(row, gpu, quote or 0, scope=scope, gpus=row.gpus, ownership=quote.ownership if quote else None)


def _price(row: Row, gpu: str, cell: Cell) -> Price:
    """Read one price. What its heading, its own cell or a column of units states comes before any other cell."""
    heading, amount = phrases.read(cell.heading), cell.value
    stated = [(cell, heading), *((unit, unit.said) for unit in row.filled("unit"))]
    split = _WITH_UNIT.fullmatch(amount)
    if split and not (phrases.read(split[2]).rest or phrases.read(split[2]).currency):
        amount = split[1]
        stated.append((cell, phrases.read(split[2])))
    period, scope = _stated(row, stated, "period"), _stated(row, stated, "scope")
    billing = next((one for one, said in row.qualifiers.items() if said.period), None)
    if heading.terms or heading.length:  # `Spot price` has the main price's scope, and may have its period
        scope = scope or _main_columns_say(row, "scope")
        if main_period := _main_columns_say(row, "period"):
            billing = Cell(row.cells("price")[0].heading, "unit", main_period)
    scope = scope or _stated(row, list(row.qualifiers.items()), "scope")
    gpus = next((said.gpus for _, said in stated if said.gpus), row.gpus)
    longest = period or (billing.said.period if billing else "hour")
    try:
        usd = parse_price(amount, thousands=HOURS[longest] >= HOURS["week"])
    except InputError as error:
        raise InputError(f"{row.place}: {error}") from None
    if billing and not period:
        period = _billed_period(row, cell, billing, usd if scope == "gpu" else usd / (gpus or 1))
    period = period or "hour"
    return Price(row, gpu, usd / HOURS[period], cell.heading, row.terms(heading), scope, gpus, period)


def _stated(row: Row, stated: Sequence[tuple[Cell, Phrase]], part: str) -> str:
    """Return the period or the scope, on which the heading and the cells must agree."""
    found = {getattr(said, part): cell for cell, said in stated if getattr(said, part)}
    if len(found) > 1:
        claims = ", and ".join(f"{cell.heading!r} says per {value}" for value, cell in found.items())
        raise InputError(f"{row.place}: the column {claims}. Correct the one that is wrong.")
    return str(next(iter(found), ""))


def _main_columns_say(row: Row, part: str) -> str:
    """Return the period or the scope in the headings of the prices on demand, if they all have the same."""
    found = {getattr(said, part) for said in row.price_headings if said.terms <= {"on demand"} and not said.length}
    return str(found.pop()) if len(found) == 1 else ""


def _billed_period(row: Row, price: Cell, billing: Cell, per_gpu: float) -> str:
    """Return what a price is for, beside a cell such as `per second`, which may only say how time is counted."""
    periods = {"hour", billing.said.period}
    if len(periods) > 1:
        periods = {period for period in periods if _USUAL[0] <= per_gpu / HOURS[period] <= _USUAL[1]}
    if len(periods) != 1:
        raise DoubtfulPriceError(
            f"{row.place}: {billing} may say what the price is for, or only how it is billed. If all prices are hourly,"
            f" add 'per hour' to the heading {price.heading!r}. Otherwise add a column unit, with each price's period."
        )
    return periods.pop()


def _with_scope(price: Price, in_row: Sequence[Price]) -> Price:
    """Return a price that is known to be for one GPU, or for an instance of a known size."""
    row, scope = price.row, price.scope or _unstated_scope(price, in_row)
    if not scope and not price.heading:
        raise InputError(
            f"{row.place}: the price could be for one GPU or for all of the row's. Add a first row with the headings"
            " `gpu` and either `price per GPU` or `price per instance`."
        )
    if not scope:
        raise InputError(
            f"{row.place}: the column {price.heading!r} could be for one GPU or for all of a row's. Name it"
            f" '{price.heading} per GPU' or '{price.heading} per instance'. An instance also needs its number of GPUs"
            " in a column gpu_count."
        )
    if scope == "instance" and not price.gpus:
        raise InputError(
            f"{row.place}: the column {price.heading!r} gives the price of an instance, but not its number of GPUs."
            " Give that as one number in a column gpu_count, with a row for each size."
        )
    return price._replace(scope=scope)


def _unstated_scope(price: Price, in_row: Sequence[Price]) -> str:
    """Return what the rest of its row shows a price to be for, or nothing."""
    stated = [one for one in in_row if one.scope and (one.gpus or one.scope == "gpu")]
    for scope in ("instance", "gpu") if price.gpus else ("gpu",):
        per_gpu = price._replace(scope=scope).per_gpu
        if any(one.terms == price.terms and _agree(one.per_gpu, per_gpu) for one in stated):
            return scope
    if not price.row.cells("instance"):
        return "gpu" if price.row.count in ("", "1") and all(one.gpus <= 1 for one in in_row) else ""
    is_beside_both_scopes = price.terms and stated and price.gpus > 1
    return "instance" if price.gpus and not is_beside_both_scopes else ""
