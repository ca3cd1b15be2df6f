"""What --rent asks for, and which listings can serve it."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from ..plugins.plugin_utils.config import catalogue
from ..plugins.plugin_utils.config.money import parse_number
from ..plugins.plugin_utils.errors import InputError
from ..plugins.plugin_utils.text import dollars
from .listings import Listing

HOST_PREFIX = "rented-"
MOST_MACHINES = 3  # for one --rent
MOST_OF_OFFER = 2  # since a second failure speaks against the offer, and not the machine


@dataclass(frozen=True)
class Wish:
    """One machine that --rent asks for."""

    host: str
    gpu: str
    gpus: int

    def __str__(self) -> str:
        return f"{self.gpu}:{self.gpus}"


def known_type(name: str) -> str:
    rentable = [gpu for gpu, listed in catalogue.gpu_types().items() if listed.device == "cuda"]
    gpu = catalogue.gpu_id(name)
    if gpu not in rentable:
        raise InputError(f"{name!r} is not a GPU type that rentbench rents. Choose from {', '.join(rentable)}.")
    return gpu


def wishes(flags: Sequence[str]) -> list[Wish]:
    found, seen = [], Counter[str]()
    for flag in flags:
        match = re.fullmatch(r"([^:]+):\s*([1-9][0-9]{0,3})\s*", flag)
        if not match:
            raise InputError(f"--rent {flag}: expected a GPU type and the machine's number of GPUs, as in h100:8.")
        gpu, gpus = known_type(match[1]), int(match[2])
        name = f"{HOST_PREFIX}{gpu}x{gpus}"
        seen[name] += 1
        found.append(Wish(name if seen[name] == 1 else f"{name}-{seen[name]}", gpu, gpus))
    return found


def price_cap(text: str | None) -> float | None:
    if text is not None and parse_number(text) <= 0:
        raise InputError(f"--max-price {text} allows nothing. Give dollars per GPU-hour, above zero.")
    return None if text is None else parse_number(text)


def candidates(wish: Wish, listings: Sequence[Listing], cap: float | None) -> list[Listing]:
    """Return the listings of the wanted machine that are within the price cap, cheapest first."""
    of_type = [one for one in listings if one.gpu == wish.gpu]
    fitting = sorted((one for one in of_type if one.gpus == wish.gpus), key=lambda one: one.usd_per_hour)
    if not fitting:
        sellers = " or ".join(sorted({one.provider for one in listings})) or "any provider"
        sizes = ", ".join(f"{wish.gpu}:{gpus}" for gpus in sorted({one.gpus for one in of_type}))
        remedy = f"Choose from {sizes}." if sizes else "`rentbench offers` shows what each provider lists."
        raise InputError(f"--rent {wish}: no such machine is listed at {sellers}. {remedy}")
    if affordable := [one for one in fitting if cap is None or one.usd_per_gpu_hour <= cap]:
        return affordable
    raise InputError(
        f"--rent {wish}: the lowest price is {dollars(fitting[0].usd_per_gpu_hour)} per GPU-hour, at"
        f" {fitting[0].provider}, which is above --max-price {cap:g}. Nothing is rented. Raise it, or leave {wish} out."
    )


def resumed(listings: Sequence[Listing], measured_offers: Collection[str]) -> list[Listing]:
    """Keep the offers that already have runs, if any do. At another offer, those runs would be measured again."""
    return [one for one in listings if one.offer in measured_offers] or list(listings)


def next_listing(listings: Sequence[Listing], failed: Sequence[tuple[Listing, str]]) -> Listing | None:
    """Return the listing to try after the machines that failed, each of which is given with its region.

    The last one's offer goes first, since its runs count only for that offer. A region that failed is asked last.
    """
    offers = [listing.offer for listing, _ in failed]
    left = [one for one in listings if offers.count(one.offer) < MOST_OF_OFFER]
    if len(failed) >= MOST_MACHINES or not left:
        return None
    chosen = resumed(left, offers[-1:])[0]
    bad_regions = {region for listing, region in failed if listing.offer == chosen.offer}
    return replace(chosen, regions=tuple(sorted(chosen.regions, key=lambda region: region in bad_regions)))
