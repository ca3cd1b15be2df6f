"""The GPUs that a cell pays for: whole instances, on each side of a separate prefill."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from ...plugins.plugin_utils.config.offers import instance_sizes, offer_id
from ...plugins.plugin_utils.records.record import Setup


@dataclass(frozen=True)
class Tariff:
    offers: tuple[str, ...]  # the cell's own, and then that of a prefill on another type
    used: tuple[int, ...]  # the GPUs of each that were measured
    paid: tuple[int, ...]

    @classmethod
    def of(cls, setup: Setup, prices: Mapping[str, float], offer: str = "") -> "Tariff":
        """Return a setup's tariff. `offer` replaces the one that its runs were made at."""
        sides = {offer or offer_id(setup.gpu, setup.offer): own_machines(setup)}
        if prefill := setup.foreign_prefill:
            sides[offer_id(prefill.gpu, prefill.offer)] = [prefill.gpus]
        paid = [
            sum(paid_gpus(gpus, instance_sizes(name, prices.get(name))) for gpus in machines)
            for name, machines in sides.items()
        ]
        return cls(tuple(sides), tuple(map(sum, sides.values())), tuple(paid))

    @property
    def idle(self) -> int:
        return sum(self.paid) - sum(self.used)

    @cached_property
    def shares(self) -> tuple[float, ...]:
        """The GPUs of each offer that are paid for, for one of the cell's own."""
        return tuple(paid / self.used[0] for paid in self.paid)

    @cached_property
    def key(self) -> str:
        """Its name in a table of prices. Where just the cell's own GPUs are paid for, that is the offer's."""
        if self.shares == (1,):
            return self.offers[0]
        return " + ".join(f"{share:g} × {offer}" for offer, share in zip(self.offers, self.shares, strict=True))

    def price(self, prices: Mapping[str, float]) -> float | None:
        """Return the dollars an hour for each of the cell's own GPUs."""
        if not all(offer in prices for offer in self.offers):
            return None
        return sum(prices[offer] * share for offer, share in zip(self.offers, self.shares, strict=True))


def own_machines(setup: Setup) -> list[int]:
    """Return the GPUs that a setup uses on each of its machines of its own type."""
    prefill, nodes = setup.prefill, setup.layout.nodes
    apart = [prefill.gpus] if prefill and prefill.own_machine and not setup.foreign_prefill else []
    return [(setup.gpus - sum(apart)) // nodes] * nodes + apart


def paid_gpus(gpus: int, sizes: Collection[int]) -> int:
    """Return the GPUs of the smallest instance that holds a machine, or else of enough of the largest."""
    if not sizes:
        return gpus
    return min((size for size in sizes if size >= gpus), default=math.ceil(gpus / max(sizes)) * max(sizes))


def with_tariffs(prices: Mapping[str, float], tariffs: Iterable[Tariff]) -> dict[str, float]:
    """Return the prices, with one added for each tariff that is not simply an offer's."""
    added = {tariff.key: tariff.price(prices) for tariff in tariffs if tariff.key not in tariff.offers}
    return {**prices, **{key: usd for key, usd in added.items() if usd}}
