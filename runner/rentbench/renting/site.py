"""The one region of one provider in which a team's machines are rented, so that they share a private network."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..plugins.plugin_utils.errors import InputError
from .listings import Listing
from .providers import PROVIDERS


@dataclass
class Site:
    places: set[tuple[str, str]]  # the providers and regions that are still possible
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @classmethod
    def for_all(cls, listings: Mapping[str, Sequence[Listing]]) -> "Site":
        """Find the regions that have every machine of a team. `listings` holds those of each machine."""
        each = (
            {(one.provider, region) for one in own if PROVIDERS[one.provider].joins_machines for region in one.regions}
            for own in listings.values()
        )
        places = set.intersection(*each)
        if not places:
            able = " or ".join(name for name, provider in PROVIDERS.items() if provider.joins_machines)
            raise InputError(
                f"The study needs {' and '.join(listings)} in a team, and no region of {able} lists them all within"
                " your limits. Nothing is rented. Rent machines that share a network yourself, and give them with -i."
            )
        return cls(places)

    def narrowed(self, listings: Sequence[Listing]) -> list[Listing]:
        within = (
            one.within({region for provider, region in self.places if provider == one.provider}) for one in listings
        )
        return [one for one in within if one.regions]

    def settle(self, provider: str, region: str) -> bool:
        """Return whether a new machine is in a region that the team can use. The first that is decides for all."""
        with self._lock:
            if (provider, region) not in self.places:
                return False
            self.places = {(provider, region)}
            return True
