"""Where a price in a folder's prices.yml is from, if the user did not give it."""

from collections.abc import Mapping, Sequence

from ...plugins.plugin_utils.config.catalogue import gpu_type
from ...plugins.plugin_utils.config.money import PriceSource
from ...plugins.plugin_utils.config.offers import name_of
from ...plugins.plugin_utils.records.record import Record
from ...renting.choice import HOST_PREFIX


def source_of(offer: str, price: float, records: Sequence[Record], listed: Mapping[str, float]) -> PriceSource | None:
    """Return the catalogue's source, or the provider whose price `--rent` took.

    `records` are the offer's runs, oldest first, and `listed` has the prices that sweeps wrote into the folder.
    """
    rented = [record for record in records if (record.host or "").startswith(HOST_PREFIX)]
    if rented and name_of(offer) and listed.get(offer) == price:
        return PriceSource(name_of(offer).partition("-")[0], (rented[-1].started_at or "")[:10])
    return None if name_of(offer) else gpu_type(offer).source_of(price)
