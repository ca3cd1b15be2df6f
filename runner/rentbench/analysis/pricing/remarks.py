"""What a reader is told about a price."""

import shlex
from collections.abc import Iterator, Mapping

from ...plugins.plugin_utils.config.catalogue import gpu_type
from ...plugins.plugin_utils.config.money import ownership_of
from ...plugins.plugin_utils.config.offers import gpu_of, offer_title
from ...plugins.plugin_utils.text import one_line


def is_example(offer: str, price: float | None) -> bool:
    kind = gpu_type(gpu_of(offer))
    return kind.price_is_example and price == kind.price


def describe(prices: Mapping[str, float]) -> str:
    listed = (
        f"{offer_title(offer)} ${price:.4g}{' (an example)' * is_example(offer, price)}"
        f"{' (owned)' * bool(ownership_of(price))}"
        for offer, price in prices.items()
    )
    return one_line(f"Prices per GPU-hour: {', '.join(listed) or 'none'}.")


def remarks_on(offer: str, price: float | None, *, is_types: bool = False) -> Iterator[str]:
    """`is_types` says that the offer has no price of its own, and takes its type's."""
    title, flag = offer_title(offer), f"--price {shlex.quote(offer)}=USD"
    if not price:
        yield f"{title} has no price, so it has no cost or rank. Give one with {flag}."
        return
    if is_types:
        yield f"{title} has no price of its own, so its type's ${price:.4g} is used. Give one with {flag}."
    if is_example(offer, price):
        yield f"The price of a {title}, ${price:g} an hour, is an example, and so are its costs."
    if terms := ownership_of(price):
        yield (
            f"{title} is owned: ${terms.purchase_usd:,.0f} over {terms.years:g} year{'s' * (terms.years != 1)} and"
            f" {terms.watts:,g} W at ${terms.usd_per_kwh:g} per kWh make ${price:.4g} per GPU-hour."
            " Like a rented GPU, it is paid for in every hour"
            + (f", so its utilization of {terms.utilization:.0%} is not charged." if terms.utilization else ".")
        )
