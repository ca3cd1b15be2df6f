"""Turn a table's prices into offers, each named by no more than what tells it from the others."""

from collections.abc import Hashable, Iterator, Sequence

from ...grouping import group
from ..money import Quote
from ..offers import ListedPrice, offer_id, offer_name, terms_of
from .amounts import Price, agree
from .phrases import HOURS

_RENTED_BY = {"day": "daily", "week": "weekly", "month": "monthly", "year": "yearly"}
_UNREAD = ("", "cpus", "some memory", "ignored", "discount", "stock")


def offers(prices: Sequence[Price]) -> Iterator[ListedPrice]:
    prices = [one for same in group(prices, _type_and_terms).values() for one in _with_commitments(same)]
    prices = [one for same in group(prices, _machine).values() for one in _without_repeats(same)]
    # Where no type has a choice of prices, the list gives the types' own prices, and only says where they are from.
    has_choice = any(map(_is_choice, group(prices, _type_and_terms).values()))
    for same in group(prices, lambda one: (one.gpu, _seller(one), one.terms)).values():
        has_offers = any(column.heading.lower() == "offer" for column, _ in same[0].row.cells("seller"))
        for details, alike in _told_apart([one for one in same if one.usd] or same):
            yield from _entries(alike, details, names_seller=has_choice or has_offers)


def _type_and_terms(price: Price) -> Hashable:
    return price.gpu, price.terms


def _seller(price: Price) -> str:
    return offer_name(price.row.first("seller"))


def _instance(price: Price) -> str:
    return price.host or price.row.first("instance")


def _place(price: Price) -> tuple[str, ...]:
    return tuple(value.lower() for _, value in price.row.cells("region"))


def _machine(price: Price) -> Hashable:
    return price.gpu, price.terms, _seller(price), _instance(price), price.row.count, price.labels, _place(price)


def _differ(prices: Sequence[Price]) -> bool:
    return len({price.per_gpu for price in prices}) > 1


def _is_choice(prices: Sequence[Price]) -> bool:
    return len(set(map(_seller, prices))) > 1 and _differ(prices)


def _with_commitments(prices: Sequence[Price]) -> Iterator[Price]:
    """Mark a price by the month as reserved, if the type is also rented by the hour and this is not the same price."""
    hourly = group((one for one in prices if one.usd and one.period not in _RENTED_BY), _machine)
    for price in prices:
        is_longer = hourly and price.period in _RENTED_BY and terms_of(f"@{price.terms}") == "on-demand"
        if is_longer and not any(agree(price.per_gpu, one.per_gpu) for one in hourly.get(_machine(price), ())):
            yield price._replace(terms=f"{price.terms} reserved {_RENTED_BY[price.period]}".strip())
        else:
            yield price


def _without_repeats(prices: Sequence[Price]) -> Iterator[Price]:
    """Drop a machine's price where it is repeated in another unit. That of an instance for an hour is kept."""
    ranked = sorted(prices, key=lambda one: (one.period != "hour", -HOURS[one.period], one.scope != "instance"))
    kept: list[Price] = []
    for price in ranked:
        rivals = [one for one in kept if one.gpus == price.gpus or "gpu" in (one.scope, price.scope)]
        if any(_repeats(price, one) for one in rivals):
            continue
        for one in rivals:
            if one.row is price.row:
                raise price.row.error(
                    f"cannot tell which of the columns {one.heading!r} and {price.heading!r} has the price, since they"
                    f" make ${one.per_gpu:g} and ${price.per_gpu:g} per GPU-hour. Remove the one that you do not pay."
                )
        kept.append(price)
    yield from kept


def _repeats(price: Price, other: Price) -> bool:
    if (price.period, price.scope) == (other.period, other.scope):
        return price.per_gpu == other.per_gpu
    return agree(price.per_gpu, other.per_gpu)


def _told_apart(prices: Sequence[Price]) -> Iterator[tuple[list[str], list[Price]]]:
    """Split one seller's prices for a type by instance, then by size and by each label, for as long as they differ."""
    if not _differ(prices):
        yield [], list(prices)
        return
    for instance, same in group(prices, _instance_or_size).items():
        for details, alike in _by_details(same).items():
            yield [instance, *details], alike


def _instance_or_size(price: Price) -> str:
    return _instance(price) or (_size(price) if price.scope == "instance" else "")


def _by_details(prices: Sequence[Price]) -> dict[tuple[str, ...], list[Price]]:
    if not _differ(prices):
        return {(): list(prices)}
    details = {price: (_size(price), *price.labels) for price in prices}
    varying = [at for at, values in enumerate(zip(*details.values(), strict=False)) if len(set(values)) > 1]
    return group(prices, lambda price: tuple(details[price][at] for at in varying))


def _size(price: Price) -> str:
    return f"{price.gpus}x" if price.gpus else ""


def _entries(prices: Sequence[Price], details: list[str], *, names_seller: bool) -> Iterator[ListedPrice]:
    """Yield one offer, in its cheapest region. Two prices that nothing tells apart are both yielded, and refused."""
    for in_one_place in group(prices, _place).values():
        _check_unread_columns(in_one_place)
    by_region = _differ(prices) and len(set(map(_place, prices))) > 1
    sizes = frozenset(one.gpus for one in prices if one.gpus and _is_sold_whole(one, told_by=details))
    for price in [min(prices, key=lambda one: one.per_gpu)] if by_region else prices:
        seller, region = _seller(price), price.row.first("region") if by_region else ""
        terms = "" if price.terms in (seller, *details) else price.terms
        is_named = names_seller or any(details) or region or price.terms
        name = " ".join([seller, *details, region, terms]) if is_named else ""
        quote = Quote(
            price.per_gpu,
            ownership=price.ownership,
            sizes=sizes,
            seller=seller,
            reserved=price.reserved,
            host=price.host,
        )
        yield ListedPrice(price.row.place, offer_id(price.gpu, offer_name(name)), quote or "")


def _is_sold_whole(price: Price, told_by: Sequence[str]) -> bool:
    """Return whether a price holds only for a machine of its size. A count beside a price per GPU may be a quantity."""
    is_named = bool(_instance(price) or price.row.first("sku"))
    return price.scope == "instance" or (is_named and price.gpus > 1) or _size(price) in told_by


def _check_unread_columns(prices: Sequence[Price]) -> None:
    first = prices[0]
    for other in prices:
        pairs = zip(first.row.cells(*_UNREAD), other.row.cells(*_UNREAD), strict=True)
        differing = [repr(column.heading) for (column, value), (_, own) in pairs if value != own]
        if other.per_gpu != first.per_gpu and differing:
            raise other.row.error(
                f"{other.gpu} has another price in {first.row.place}, and the rows differ in {', '.join(differing)},"
                " which rentbench does not understand. Keep the rows that apply to you. If each is a full price in"
                " the same unit that you can rent at today, you can instead name such a column 'offer'."
            )
