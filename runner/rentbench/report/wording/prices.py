"""What a reader is told about the prices."""

import shlex
from collections.abc import Iterator, Sequence

from ...analysis.cells.borrowed import exceeds_instances
from ...analysis.cells.cell import Cell
from ...analysis.figures import PriceTable
from ...analysis.pricing.in_force import Prices
from ...plugins.plugin_utils.config.catalogue import gpu_type
from ...plugins.plugin_utils.config.money import ownership_of, source_of
from ...plugins.plugin_utils.config.offers import is_url, offer_title, url_offer
from ...plugins.plugin_utils.grouping import group
from ...plugins.plugin_utils.text import counted, one_line
from .amounts import listing


def notes(prices: Prices) -> Iterator[str]:
    found = prices.mismatches
    for cards in found.products:
        yield (
            f"There is one price for {listing(sorted(gpu_type(card).title for card in cards))}, since they were"
            " measured in one group. To price them apart, measure each in its own product's group."
        )
    if found.unknown_types:
        yield f"The price list names GPU types that have no results here: {listing(found.unknown_types)}."
    if found.unlisted:
        yield f"The price list has no price for {listing(found.unlisted)}, so the price in prices.yml is used."
    if found.other_forms:
        yield (
            "These offers are left out, since the runs were made on another form of the GPU:"
            f" {listing(found.other_forms)}."
        )
    for family, product in found.stand_ins.items():
        yield (
            f"The price list has no {offer_title(family)} as such, so its price for the {offer_title(product)} is used."
            " Check that this is the product that was measured."
        )
    for offer in found.split:
        yield (
            f"The folders have different prices for {offer_title(offer)}, so their runs are ranked apart, each at its"
            f" own folder's price. To take them as one offer, give one price with --price {offer}=USD."
        )


def remarks(prices: Prices) -> Iterator[tuple[str, str]]:
    """Yield offers and the remarks on their prices. A remark holds until that price is changed."""
    found = prices.mismatches
    for offer in found.unpriced:
        yield offer, f"{offer_title(offer)} has no price, so it has no cost or rank. Give one with {_flag(offer)}."
    for offer in found.from_type:
        used = f"its type's ${prices.usd_per_gpu_hour[offer]:.4g} is used"
        yield offer, f"{offer_title(offer)} has no price of its own, so {used}. Give one with {_flag(offer)}."
    for offer, folders in found.lacking.items():
        yield offer, f"{offer_title(offer)} has no price in {listing(map(str, folders))}, so another folder's is used."
    for offer, price in prices.usd_per_gpu_hour.items():
        if terms := ownership_of(price):
            years = "1 year" if terms.years == 1 else f"{terms.years:g} years"
            idle = f", so its utilization of {terms.utilization:.0%} is not charged" if terms.utilization else ""
            remark = (
                f"{offer_title(offer)} is owned: ${terms.purchase_usd:,.0f} over {years} and {terms.watts:,g} W at"
                f" ${terms.usd_per_kwh:g} per kWh make ${price:.4g} per GPU-hour. It is paid for in every hour{idle}."
            )
            yield offer, remark


def _flag(offer: str) -> str:
    return f"--price {shlex.quote(offer)}=USD"


def notes_on_cells(prices: Prices, cells: Sequence[Cell], shown: Sequence[Cell]) -> Iterator[str]:
    """Yield the notes on offers that are not among the `shown` cells, and on prices that may not fit a cell."""
    table, borrowing = prices.usd_per_gpu_hour, {cell.offer for cell in cells}
    if unused := sorted(set(prices.unmeasured) - borrowing):
        yield f"These offers are left out, since no machine of their size has a usable run: {listing(unused)}."
    if dearer := borrowing - {cell.offer for cell in shown}:
        yield (
            f"Only summary.csv and sizing.csv have {counted(len(dearer), 'further offer')}, since cheaper ones borrow"
            " the same runs."
        )
    for label in dict.fromkeys(cell.label for cell in shown if cell.best and exceeds_instances(cell, table)):
        yield f"{label} is larger than any instance in the price list, and is priced as several of the largest."
    servers = ((cell.offer, url) for cell in shown if (url := (cell.record.settings or {}).get("url")))
    for offer, pairs in group(dict.fromkeys(servers), lambda pair: pair[0]).items():
        if len(pairs) > 1 and offer in table and not is_url(offer):
            example = _flag(url_offer(offer.partition("@")[0], pairs[0][1]))
            yield f"{len(pairs)} URLs share the price of {offer_title(offer)}. Give each its own, as in {example}."


def prices_used(prices: PriceTable) -> str:
    """Return a sentence that lists the prices."""
    listed = []
    for offer, price in prices.items():
        origin = source_of(price) or (ownership_of(price) and "owned")
        listed.append(f"{offer_title(offer)} ${price:.4g}{f' ({origin})' if origin else ''}")
    return one_line(f"Prices per GPU-hour: {', '.join(listed) or 'none'}.")
