"""The report needs one price for an offer, although a provider may charge each machine of it differently."""

import threading
from dataclasses import dataclass, field

Offer = tuple[str, str]  # a GPU type, and the offer's name


@dataclass
class OfferPrices:
    """An offer's first machine sets its price. It lapses if the machines that have it all go before they measure."""

    _of_hosts: dict[str, tuple[Offer, float]] = field(default_factory=dict)  # whose machines are up
    _measured_at: dict[Offer, float] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def assign(self, host: str, offer: Offer, charged: float) -> float:
        """Return the report's price for a host's new machine."""
        with self._lock:
            self._of_hosts.pop(host, None)
            usd = (dict(self._of_hosts.values()) | self._measured_at).get(offer, charged)
            self._of_hosts[host] = offer, usd
            return usd

    def note_measuring(self, host: str) -> None:
        with self._lock:
            offer, usd = self._of_hosts[host]
            self._measured_at[offer] = usd

    def note_released(self, host: str) -> None:
        with self._lock:
            self._of_hosts.pop(host, None)
