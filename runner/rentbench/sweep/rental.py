"""What a sweep needs of a machine that rentbench rents. `renting/` provides it."""

from pathlib import Path
from typing import Protocol

from ..control.inventory import Host
from .handle import HostHandle
from .invocation import Invocation


class Rental(Protocol):
    def rent(self, handle: HostHandle, invocation: Invocation, results: Path, idle_timeout_s: float) -> Host:
        """Return the machine once it is up. Whatever this raises, `release` must follow."""

    def can_exchange(self, invocation: Invocation) -> bool:
        """Return whether another machine may follow this one, and could make a run within the budget."""

    def expected(self) -> Host:
        """Return the host that the next machine will probably be."""

    def release(self, handle: HostHandle) -> bool:
        """End the machine, and return whether its provider has confirmed that."""

    def provider_answers(self) -> bool:
        """Return whether this computer reaches the provider."""

    def was_released_elsewhere(self) -> bool:
        """Return whether `rentbench release` has ended a machine that `release` could not."""
