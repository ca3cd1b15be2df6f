"""Prices as people write them, in US dollars per GPU-hour."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple, Self

from ..errors import InputError, suggest

HOURS_PER_MONTH = 730
HOURS_PER_YEAR = 8766
OWNERSHIP_KEYS = ("purchase_usd", "years", "utilization", "watts", "usd_per_kwh")

_MAX_LENGTH = 100  # characters
_DECORATION = re.compile(r"us\$|\$|usd|(/|\bper\b)\s*(gpu[-/ ]?)?(hour|hr|h)\b|[\s']", re.IGNORECASE)
_IN_OTHER_UNIT = re.compile(r"[^-+.,\d]+[\d.,]+\D*|[\d.,]+[^%.,\d]+")  # such as €2 or 2190/month


class Ownership(NamedTuple):
    """The terms of owning one GPU."""

    purchase_usd: float
    years: float
    watts: float
    usd_per_kwh: float
    utilization: float | None = None  # it is no part of the price, as it is no part of a rental's

    @property
    def usd_per_hour(self) -> float:
        """The cost of an hour. Every hour is paid for, as it is on a rented machine."""
        return self.purchase_usd / (self.years * HOURS_PER_YEAR) + self.watts / 1000 * self.usd_per_kwh


class PriceSource(NamedTuple):
    """Where a price is from that the user did not give. An example has no seller."""

    seller: str = ""
    date: str = ""

    def __str__(self) -> str:
        return f"{self.seller}'s price of {self.date}" if self.seller else "an example price"


class Quote(float):
    """Dollars per GPU-hour, with what else a price list says of them."""

    ownership: Ownership | None
    sizes: frozenset[int]  # the GPUs in each instance that is sold at this price; empty where any number is
    seller: str
    source: PriceSource | None
    reserved: bool  # it is listed for a day or longer, so it is paid for in every hour

    def __new__(
        cls,
        usd: float,
        *,
        ownership: Ownership | None = None,
        sizes: frozenset[int] = frozenset(),
        seller: str = "",
        source: PriceSource | None = None,
        reserved: bool = False,
    ) -> Self:
        quote = super().__new__(cls, usd)
        quote.ownership, quote.sizes, quote.seller, quote.source = ownership, sizes, seller, source
        quote.reserved = reserved
        return quote


def ownership_of(price: float | None) -> Ownership | None:
    return price.ownership if isinstance(price, Quote) else None


def is_reserved(price: float | None) -> bool:
    return isinstance(price, Quote) and price.reserved


def source_of(price: float | None) -> PriceSource | None:
    return price.source if isinstance(price, Quote) else None


def parse_number(value: object, *, thousands: bool = False) -> float:
    """Read `2.68`, `$2.68`, `2,68`, `1,234.50` or `80%`.

    `1,234` could be either of two numbers, so it is refused unless the caller expects `thousands`.
    """
    if len(str(value)) > _MAX_LENGTH:
        raise InputError(f"{value!r:.60} is too long to be a number. Write a number such as 2.68.")
    spaced = " ".join(_DECORATION.sub(" ", str(value)).split())
    if re.search(r"[\d.,] [\d.,]", spaced) and not re.fullmatch(r"[1-9]\d{0,2}( \d{3})+([.,]\d+)?", spaced):
        raise InputError(f"{value!r} has a gap between its digits. Write one number, such as 2.68.")
    text = spaced.replace(" ", "")
    scale = 100 if text.endswith("%") else 1
    text = text.removesuffix("%")
    if re.fullmatch(r"[1-9]\d{0,2}[,.]\d{3}", text) and isinstance(value, str):
        if thousands and "," in text:
            text = text.replace(",", "")
        elif thousands or "," in text:
            plain, decimal = re.sub("[,.]", "", text), f"{float(text.replace(',', '.')):g}"
            raise InputError(f"{value!r} could be {plain} or {decimal}. Write it as one of those.")
    if re.fullmatch(r"\d{1,3}(,\d{3})+\.\d+|\d{1,3}(,\d{3}){2,}", text):
        text = text.replace(",", "")
    elif re.fullmatch(r"\d{1,3}(\.\d{3})+,\d+", text):
        text = text.replace(".", "")
    text = text.replace(",", ".")
    if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text) or not math.isfinite(float(text)):
        raise InputError(f"{value!r} is not an amount in US dollars. Write a number such as 2.68.")
    return float(text) / scale


def parse_price(value: object, *, thousands: bool = False) -> Quote:
    """Read dollars per GPU-hour from a rental price, or from a mapping that describes owning the GPU."""
    if isinstance(value, Quote):
        return value
    ownership = _ownership(value) if isinstance(value, Mapping) else None
    if len(str(value)) <= _MAX_LENGTH and not ownership and _IN_OTHER_UNIT.fullmatch(_DECORATION.sub("", str(value))):
        raise InputError(
            f"{value!r} is not an amount in US dollars alone. Convert it to US dollars for one GPU and one hour, or"
            " for the unit that its column states, and write only the number."
        )
    price = ownership.usd_per_hour if ownership else parse_number(value, thousands=thousands)
    if price <= 0 or str(value).rstrip().endswith("%"):
        raise InputError(f"{value!r} is not a price. Give dollars above zero, or leave the price out.")
    return Quote(price, ownership=ownership)


def _ownership(terms: Mapping[object, object]) -> Ownership:
    given = {str(key).replace("utilisation", "utilization"): value for key, value in terms.items()}
    if unknown := sorted(given.keys() - OWNERSHIP_KEYS):
        raise InputError(f"Unknown key {unknown[0]!r} in an ownership price. {suggest(unknown[0], OWNERSHIP_KEYS)}")
    given = {key: value for key, value in given.items() if value not in (None, "")}
    if missing := [key for key in OWNERSHIP_KEYS if key not in given and key != "utilization"]:
        raise InputError(f"An ownership price also needs {', '.join(missing)}. Give a number for each.")
    read = {key: parse_number(value, thousands=key in ("purchase_usd", "watts")) for key, value in given.items()}
    if not 0 < read.get("utilization", 1) <= 1:
        raise InputError(f"utilization is {given['utilization']!r}. Give a share such as 0.7 or 70%.")
    if read["years"] <= 0 or min(read.values()) < 0:
        raise InputError("In an ownership price, years must be above zero and no figure may be negative.")
    return Ownership(**read)
