"""What a sweep needs of a machine that rentbench rents. `renting/` provides it."""

from pathlib import Path
from typing import Protocol

from ..control.inventory import Host
from .handle import HostHandle
from .invocation import Invocation


class Rental(Protocol):
    def rent(self, handle: HostHandle, invocation: Invocation, results: Path, idle_timeout_s: float) -> Host:
        """Return the machine once it is up. Whatever this raises, `release` must follow."""

    def release(self, handle: HostHandle) -> bool:
        """End the machine, and return whether its provider has confirmed that."""

    def was_released_elsewhere(self) -> bool:
        """Return whether `rentbench release` has ended a machine that `release` could not."""
