"""The one region of one provider in which a team's machines are rented, so that they share a private network."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..plugins.plugin_utils.errors import InputError
from .listings import Listing
from .providers import PROVIDERS


@dataclass
class Site:
    places: set[tuple[str, str]]  # the providers and regions that are still possible
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @classmethod
    def for_all(cls, listings: Mapping[str, Sequence[Listing]]) -> "Site":
        """`listings` are by the machine that is wanted."""
        each = (
            {(one.provider, region) for one in own if PROVIDERS[one.provider].joins_machines for region in one.regions}
            for own in listings.values()
        )
        if not (places := set.intersection(*each)):
            able = " or ".join(name for name, provider in PROVIDERS.items() if provider.joins_machines)
            raise InputError(
                f"The study needs {' and '.join(listings)} in a team, and no region of {able} lists them all within"
                " your limits. Nothing is rented. Rent machines that share a network yourself, and give them with -i."
            )
        return cls(places)

    def narrowed(self, listings: Sequence[Listing]) -> list[Listing]:
        within = (
            replace(one, regions=tuple(region for region in one.regions if (one.provider, region) in self.places))
            for one in listings
        )
        return [one for one in within if one.regions]

    def settle(self, provider: str, region: str) -> bool:
        """The first machine that is up decides. Whether this one is in the right place."""
        with self._lock:
            if is_right := (provider, region) in self.places:
                self.places = {(provider, region)}
            return is_right
