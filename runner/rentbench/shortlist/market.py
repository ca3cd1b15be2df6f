"""Where the prices come from: the command's flags, the providers' lists, or the catalogue."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

from ..analysis.pricing.matching import by_seller
from ..plugins.plugin_utils.config import catalogue
from ..plugins.plugin_utils.config.price_list import read_price_flags, read_price_list
from ..plugins.plugin_utils.config.study import Study
from ..plugins.plugin_utils.errors import InputError, suggest
from ..renting import listings, providers
from ..renting.listings import Listing
from . import offers
from .offers import Offer

PATIENCE_S = 3  # for the providers' lists, so that the command answers within ten seconds


@dataclass(frozen=True)
class Market:
    prices_file: Path | None = None
    prices: Sequence[str] = ()
    provider: str | None = None
    gpus: Sequence[str] = ()

    @cached_property
    def _types(self) -> list[str]:
        """The types that --gpu names, with the products of each family."""
        known = catalogue.gpu_types()
        for name in self.gpus:
            if catalogue.gpu_id(name) not in known:
                raise InputError(f"--gpu {name}: rentbench knows no such GPU type. {suggest(name, known)}")
        named = set(map(catalogue.gpu_id, self.gpus))
        return [gpu for gpu in known if named.intersection(catalogue.lineage(gpu))]

    def offers(self, study: Study) -> list[Offer]:
        """Return every machine that has a price. The user's list stands alone, and --price goes over any list."""
        flagged = read_price_flags(self.prices, catalogue.gpu_types(), "rentbench knows", new_offers=True)
        needed = self._types or catalogue.gpu_types()
        from_file = by_seller(read_price_list(self.prices_file, needed), ()) if self.prices_file else {}
        found = offers.with_own([] if self.prices_file else self._public(), from_file, flagged)
        wanted = [one for one in found if not self.gpus or one.gpu in self._types]
        if not wanted:
            lacking = " or ".join(self.gpus) or "any GPU"
            raise InputError(f"There is no price for {lacking}. Give one with --price GPU=USD.")
        if study.models[0].is_folder:  # a rented machine does not have the folder
            return wanted
        rentable = self._rentable(needs_vm=bool(study.image))
        return [offers.as_rented(one, rentable) for one in wanted]

    @cached_property
    def _listings(self) -> list[Listing] | None:
        """None if no list can be read, or none is needed."""
        if self._types == ["cpu"]:
            return None
        sellers = providers.named(self.provider)
        try:
            return listings.current(sellers, PATIENCE_S)
        except InputError:
            return None

    def _public(self) -> list[Offer]:
        """Return the providers' offers, or else the built-in ones. This computer's CPU counts only if it is named."""
        built_in = [one for one in offers.built_in() if not one.is_cpu or one.gpu in self._types]
        if self._listings is None:
            return built_in
        today = datetime.now(UTC).date().isoformat()
        return offers.listed(self._listings, today) + [one for one in built_in if one.is_cpu]

    def _rentable(self, *, needs_vm: bool) -> list[Listing] | None:
        sellers = providers.to_rent_from(self.provider, needs_key=False)
        able = [one.name for one in sellers if not (needs_vm and one.rents_containers)]
        return self._listings and [one for one in self._listings if one.provider in able]
