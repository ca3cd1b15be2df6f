"""What a reader is told about a price."""

import shlex
from collections.abc import Iterator

from ...plugins.plugin_utils.config.catalogue import gpu_type
from ...plugins.plugin_utils.config.money import ownership_of
from ...plugins.plugin_utils.config.offers import gpu_of, offer_title


def is_example(offer: str, price: float | None) -> bool:
    kind = gpu_type(gpu_of(offer))
    return kind.price_is_example and price == kind.price


def remarks_on(offer: str, price: float | None, *, from_type: bool = False) -> Iterator[str]:
    """Yield the remarks on an offer's price. `from_type` says that it has none of its own, and takes its type's."""
    title, flag = offer_title(offer), f"--price {shlex.quote(offer)}=USD"
    if not price:
        yield f"{title} has no price, so it has no cost or rank. Give one with {flag}."
        return
    if from_type:
        yield f"{title} has no price of its own, so its type's ${price:.4g} is used. Give one with {flag}."
    if is_example(offer, price):
        yield f"The price of a {title}, ${price:g} an hour, is an example, and so are its costs."
    if terms := ownership_of(price):
        years = "1 year" if terms.years == 1 else f"{terms.years:g} years"
        idle = f", so its utilization of {terms.utilization:.0%} is not charged" if terms.utilization else ""
        yield (
            f"{title} is owned: ${terms.purchase_usd:,.0f} over {years} and {terms.watts:,g} W at"
            f" ${terms.usd_per_kwh:g} per kWh make ${price:.4g} per GPU-hour. Like a rented GPU, it is paid for in"
            f" every hour{idle}."
        )
