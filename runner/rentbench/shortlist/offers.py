"""The machines that have a price: in the providers' lists, in the user's, or in the catalogue."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ..plugins.plugin_utils.config import catalogue
from ..plugins.plugin_utils.config.money import PriceSource, Quote
from ..plugins.plugin_utils.config.offers import gpu_of, instance_sizes, name_of, offer_id
from ..plugins.plugin_utils.config.price_list import PriceList
from ..renting.listings import Listing

SIZES = (1, 2, 4, 8)  # of the machines that a price for one GPU stands for

# How a trial gets a machine: with --rent, with -i, or with --rent only once the user chooses its provider.
Way = Literal["rent", "inventory", "other provider"]


@dataclass(frozen=True)
class Offer:
    """One machine at one price."""

    gpu: str
    gpus: int
    name: str
    usd_per_gpu_hour: float
    source: PriceSource | None = None  # None for the user's own price
    provider: str = ""  # that lists this price
    way: Way = "inventory"
    rent_price: float | None = None  # what --rent pays for a GPU-hour, where the price is not a provider's

    @property
    def id(self) -> str:
        return offer_id(self.gpu, self.name)

    @property
    def usd_per_hour(self) -> float:
        return self.gpus * self.usd_per_gpu_hour

    @property
    def trial_usd_per_hour(self) -> float:
        return self.gpus * (self.rent_price or self.usd_per_gpu_hour)

    @property
    def is_cpu(self) -> bool:
        return catalogue.gpu_type(self.gpu).device == "cpu"


def listed(listings: Iterable[Listing], today: str) -> list[Offer]:
    return [
        Offer(one.gpu, one.gpus, one.offer, one.usd_per_gpu_hour, PriceSource(one.provider, today), one.provider)
        for one in listings
    ]


def built_in() -> list[Offer]:
    """Return the catalogue's prices, for machines up to the size that they were asked for."""
    return [
        Offer(gpu, gpus, "", known.price, known.source_of(known.price))
        for gpu, known in catalogue.gpu_types().items()
        for gpus in _sizes(gpu)
        if known.price and gpus <= (known.count or gpus)
    ]


def with_own(others: Sequence[Offer], from_file: PriceList, flagged: PriceList) -> list[Offer]:
    """Put the user's prices in place of others. A price without an offer's name replaces all of its GPU type."""
    own = dict(from_file)
    for key, price in flagged.items():
        sold = from_file.get(key)  # another price does not change what is sold
        own[key] = Quote(price, sizes=sold.sizes) if price and sold else price
    offers = [one for one in others if one.id not in own and one.gpu not in own]
    for key, price in own.items():
        sizes = sorted(instance_sizes(key, price)) or _sizes(gpu_of(key))
        offers += [Offer(gpu_of(key), gpus, name_of(key), float(price)) for gpus in sizes if price]
    return offers


def as_rented(offer: Offer, rentable: Sequence[Listing] | None) -> Offer:
    """Say how a trial would get an offer's machine. `rentable` is what --rent would use, or None if that is unknown."""
    if offer.is_cpu:
        return offer
    if rentable is None:
        return replace(offer, way="rent")
    alike = [one for one in rentable if (one.gpu, one.gpus) == (offer.gpu, offer.gpus)]
    if offer.provider:
        return replace(offer, way="rent" if offer.provider in {one.provider for one in alike} else "other provider")
    return replace(offer, way="rent", rent_price=min(one.usd_per_gpu_hour for one in alike)) if alike else offer


def _sizes(gpu: str) -> Sequence[int]:
    known = catalogue.gpu_type(gpu)
    return [known.count or 1] if known.device == "cpu" else SIZES
