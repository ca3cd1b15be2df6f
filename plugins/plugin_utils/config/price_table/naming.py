"""Turn a table's prices into offers, each named by no more than what tells it from the others."""

import re
from collections.abc import Iterator, Sequence

from ...errors import InputError
from ...grouping import group
from ..money import Quote
from ..offers import ListedPrice, offer_id, offer_name
from . import phrases
from .amounts import Price
from .phrases import LONG_PERIODS
from .row import NO, YES, Row

_UNREAD = ("remark", "cpus", "some memory", "ignored", "stock")
_NO_STOCK = re.compile(r"unavailable|not.available|sold.?out|out.of.stock|coming.soon|wait.?list|retired|none")


def offers(prices: Sequence[Price]) -> Iterator[ListedPrice]:
    """Yield the offers. A row that is sold out counts only if its type has no other on the same terms."""
    by_type = group(prices, lambda one: (one.gpu, one.terms)).values()
    rentable = [[one for one in same if not _is_sold_out(one.row)] or same for same in by_type]
    # Where no type has a choice of prices, the list gives the types' own prices, and only says where they are from.
    has_choice = any(len(set(map(_seller, same))) > 1 and _differ(same) for same in rentable)
    for of_type in rentable:
        for same in group(of_type, _seller).values():
            has_offers = any(cell.heading.lower() == "offer" for cell in same[0].row.cells("seller"))
            for details, alike in _told_apart([one for one in same if one.usd] or same):
                yield from _entries(alike, details, names_seller=has_choice or has_offers)


def _is_sold_out(row: Row) -> bool:
    marks = {"stock": NO, "sold out": YES}
    cells = row.cells(*marks)
    return any(one.value.lower() in marks[one.meaning] or _NO_STOCK.fullmatch(one.value.lower()) for one in cells)


def _seller(price: Price) -> str:
    return offer_name(price.row.first("seller"))


def _place(price: Price) -> tuple[str, ...]:
    return tuple(cell.value.lower() for cell in price.row.cells("region"))


def _size(price: Price) -> str:
    return f"{price.gpus}x" if price.gpus else ""


def _differ(prices: Sequence[Price]) -> bool:
    return len({price.per_gpu for price in prices}) > 1


def _told_apart(prices: Sequence[Price]) -> Iterator[tuple[list[str], Sequence[Price]]]:
    """Split one seller's prices for a type by instance and then by their details, for as long as they differ."""
    if not _differ(prices):
        yield [], prices
        return
    by_instance = group(prices, lambda one: one.row.first("instance") or (_size(one) if one.scope != "gpu" else ""))
    for instance, same in by_instance.items():
        by_details = group(same, _details) if _differ(same) else {(): same}
        is_varying = [len(set(values)) > 1 for values in zip(*by_details, strict=True)]
        for details, alike in by_details.items():
            yield [instance, *(one for one, varies in zip(details, is_varying, strict=True) if varies)], alike


def _details(price: Price) -> tuple[str, ...]:
    """Return what may tell a price from another for the same instance: its size, its period and its row's labels."""
    periods = [price.period, *(said.period for said in price.row.qualifiers.values())]
    commitments = [f"reserved {LONG_PERIODS[one]}" for one in periods if one in LONG_PERIODS and not price.terms]
    details = [_size(price), next(iter(commitments), "")]
    for cell in price.row.cells("sku", "terms", "label", "gpu memory"):
        said = phrases.read(cell.value)
        is_in_name = not said.rest and (said.terms or said.length or said.period)
        details.append("" if is_in_name or cell.value.lower() in NO else offer_name(cell.value))
    return tuple(details)


def _entries(prices: Sequence[Price], details: list[str], *, names_seller: bool) -> Iterator[ListedPrice]:
    """Yield one offer, in its cheapest region. Two prices that nothing tells apart are both yielded, and refused."""
    by_place = group(prices, _place)
    for in_one_place in by_place.values():
        _check_unread_columns(in_one_place)
    by_region = _differ(prices) and len(by_place) > 1
    is_sold_whole = any(_is_sold_whole(price, details) for price in prices)
    sizes = frozenset(price.gpus for price in prices if is_sold_whole and price.gpus)
    for price in [min(prices, key=lambda one: one.per_gpu)] if by_region else prices:
        seller, region = _seller(price), price.row.first("region") if by_region else ""
        terms = "" if price.terms in (seller, *details) else price.terms
        is_named = names_seller or any(details) or region or price.terms
        name = " ".join([seller, *details, region, terms]) if is_named else ""
        is_reserved = price.period in LONG_PERIODS
        quote = Quote(price.per_gpu, ownership=price.ownership, sizes=sizes, seller=seller, reserved=is_reserved)
        yield ListedPrice(price.row.place, offer_id(price.gpu, offer_name(name)), quote or "")


def _is_sold_whole(price: Price, details: Sequence[str]) -> bool:
    """Return whether a price holds only for a machine of its size. A count beside a price per GPU may be a quantity."""
    is_named = bool(price.row.filled("instance", "sku"))
    return price.scope == "instance" or (is_named and price.gpus > 1) or (price.gpus > 0 and _size(price) in details)


def _check_unread_columns(prices: Sequence[Price]) -> None:
    first = prices[0]
    for other in prices:
        differing = [repr(cell.heading) for cell in other.row.cells(*_UNREAD) if cell not in first.row.all_cells]
        if other.per_gpu != first.per_gpu and differing:
            raise InputError(
                f"{other.row.place}: {other.gpu} has another price in {first.row.place}, and the rows differ in"
                f" {', '.join(differing)}, which rentbench does not understand. Keep the rows that apply to you. If"
                " each is a full price in the same unit that you can rent at today, you can instead name such a column"
                " 'offer'."
            )
