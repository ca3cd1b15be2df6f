"""What a cell pays for each GPU of its own type. A prefill on another type adds its share to that."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ...plugins.plugin_utils.config.offers import offer_id
from ...plugins.plugin_utils.records.record import Setup


@dataclass(frozen=True)
class Tariff:
    offers: tuple[str, ...]  # the cell's own comes first
    shares: tuple[float, ...] = (1,)  # the GPUs of each, for one of the cell's own

    @classmethod
    def of(cls, setup: Setup, offer: str = "") -> "Tariff":
        """Return a setup's tariff. `offer` replaces the one that its runs were made at."""
        own = offer or offer_id(setup.gpu, setup.offer)
        prefill = setup.foreign_prefill
        if not prefill:
            return cls((own,))
        return cls((own, offer_id(prefill.gpu, prefill.offer)), (1, prefill.gpus / setup.gpus))

    @property
    def key(self) -> str:
        """Its name in a table of prices. For a single offer, that is the offer's."""
        own, *others = self.offers
        added = [f"{share:g} × {offer}" for offer, share in zip(others, self.shares[1:], strict=True)]
        return " + ".join([own, *added])

    def price(self, prices: Mapping[str, float]) -> float | None:
        if not all(offer in prices for offer in self.offers):
            return None
        return sum(prices[offer] * share for offer, share in zip(self.offers, self.shares, strict=True))


def with_tariffs(prices: Mapping[str, float], tariffs: Iterable[Tariff]) -> dict[str, float]:
    """Return the prices, with one added for each tariff of several offers."""
    blended = {tariff.key: tariff.price(prices) for tariff in tariffs if len(tariff.offers) > 1}
    return {**prices, **{key: usd for key, usd in blended.items() if usd}}
