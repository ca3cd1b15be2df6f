"""Offers: the ways to pay for a GPU type. `h100@spot` is one, and plain `h100` is the one that has no name."""

import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Literal, NamedTuple

from ..errors import InputError
from ..text import one_line
from .catalogue import gpu_id, gpu_type
from .money import OWNERSHIP_KEYS, Quote, parse_price

_BLANK = ("", "~", "null", "none", "-", "n/a", "na")
_INSTANCE = re.compile(r"[a-z]+-([1-9]\d*)x(?:$|[- ])")  # as --rent names its offers: lambda-8x, or lambda-8x-us-west-1
_TERMS = re.compile(r"(?<![a-z])(?<!non.)(?<!not.)(?:(spot|preemptible|interruptible)|reserved)(?![a-z])")

Terms = Literal["on-demand", "spot", "reserved"]


def offer_name(written: object) -> str:
    return " ".join(one_line(str(written)).lower().split())


def is_blank(written: object) -> bool:
    return str(written).strip().lower() in _BLANK


def offer_id(gpu: str, name: str = "") -> str:
    return f"{gpu}@{name}" if name else gpu


def url_offer(gpu: str, url: str) -> str:
    """Return the offer by which a running server has a price of its own."""
    return offer_id(gpu, offer_name(url))


def is_url(offer: str) -> bool:
    return name_of(offer).startswith(("http://", "https://"))


def gpu_of(offer: str) -> str:
    return offer.partition("@")[0]


def name_of(offer: str) -> str:
    return offer.partition("@")[2]


def terms_of(offer: str) -> Terms:
    """Return how an offer is rented, as its name says. The name of a results folder may follow it."""
    found = None if is_url(offer) else _TERMS.search(name_of(offer).partition("folder ")[0])
    if not found:
        return "on-demand"
    return "spot" if found[1] else "reserved"


def instance_sizes(offer: str, price: float | None) -> frozenset[int]:
    """Return the GPUs in each instance that an offer is sold as, or nothing if any number can be bought."""
    if isinstance(price, Quote) and price.sizes:
        return price.sizes
    named = _INSTANCE.match(name_of(offer))
    return frozenset([int(named[1])] if named else [])


def parse_offer(written: str) -> str:
    """Return an offer's id from any spelling, such as `NVIDIA H100 @ Spot`."""
    return offer_id(gpu_id(gpu_of(written).strip()), offer_name(name_of(written)))


def offer_title(offer: str) -> str:
    title, name = gpu_type(gpu_of(offer)).title, name_of(offer)
    return f"{title} ({name})" if name else title


def are_offers(keys: Collection[object]) -> bool:
    """Return whether the keys under a GPU type are offers. If not, they are terms of ownership, perhaps misspelt."""
    words = (word for word in map(str, keys) if word.isidentifier())  # a contract may be called 3-years
    return bool(keys) and not any(get_close_matches(word, OWNERSHIP_KEYS, cutoff=0.8) for word in words)


def flattened(prices: object) -> object:
    """Return a study's `prices` with a key for each offer."""
    if not isinstance(prices, Mapping):
        return prices
    found: dict[str, object] = {}
    for gpu, price in prices.items():
        if isinstance(price, Mapping) and are_offers(price):
            found |= {offer_id(gpu, str(name)): one for name, one in price.items()}
        else:
            found[str(gpu)] = price
    return found


class ListedPrice(NamedTuple):
    """One entry of a price list."""

    place: str
    offer: str  # as it is written
    price: str | dict[str, str] | Quote

    @property
    def quote(self) -> Quote | None:
        try:
            return None if is_blank(self.price) else parse_price(self.price)
        except InputError as error:
            raise InputError(f"{self.place}: {error}") from None
