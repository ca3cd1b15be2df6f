"""Where the prices come from: the command's flags, the providers' lists, or the catalogue."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from ..analysis.pricing.matching import by_seller
from ..plugins.plugin_utils.config import catalogue
from ..plugins.plugin_utils.config.price_list import read_price_flags, read_price_list
from ..plugins.plugin_utils.errors import InputError, suggest
from ..renting import listings, providers
from . import offers
from .offers import Offer

PATIENCE_S = 4  # for the providers' lists, so that the command answers within ten seconds


@dataclass(frozen=True)
class Market:
    prices_file: Path | None = None
    prices: Sequence[str] = ()
    provider: str | None = None
    gpus: Sequence[str] = ()

    @cached_property
    def renting_from(self) -> list[str]:
        return [one.name for one in providers.to_rent_from(self.provider, needs_key=False)]

    @cached_property
    def _types(self) -> list[str]:
        """The types that --gpu names, with the products of each family."""
        known = catalogue.gpu_types()
        for name in self.gpus:
            if catalogue.gpu_id(name) not in known:
                raise InputError(f"--gpu {name}: rentbench knows no such GPU type. {suggest(name, known)}")
        named = set(map(catalogue.gpu_id, self.gpus))
        return [gpu for gpu in known if named.intersection(catalogue.lineage(gpu))]

    def offers(self) -> list[Offer]:
        """Return every machine that has a price. The user's list stands alone, and --price goes over any list."""
        flagged = read_price_flags(self.prices, catalogue.gpu_types(), "rentbench knows", new_offers=True)
        needed = self._types or catalogue.gpu_types()
        from_file = by_seller(read_price_list(self.prices_file, needed), ()) if self.prices_file else {}
        found = offers.with_own([] if self.prices_file else self._public(), from_file, flagged)
        wanted = [one for one in found if not self.gpus or one.gpu in self._types]
        if not wanted:
            lacking = " or ".join(self.gpus) or "any GPU"
            raise InputError(f"There is no price for {lacking}. Give one with --price GPU=USD.")
        return wanted

    def _public(self) -> list[Offer]:
        built_in = offers.built_in()
        of_this_computer = [one for one in built_in if one.gpu in self._types and _is_cpu(one.gpu)]
        if self._types and all(map(_is_cpu, self._types)):
            return of_this_computer
        sellers = providers.named(self.provider)
        try:
            listed = offers.listed(listings.current(sellers, PATIENCE_S), datetime.now(UTC).date().isoformat())
        except InputError:
            listed = [one for one in built_in if not _is_cpu(one.gpu)]
        return listed + of_this_computer


def _is_cpu(gpu: str) -> bool:
    return catalogue.gpu_type(gpu).device == "cpu"
