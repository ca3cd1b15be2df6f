"""The ledger of rented machines.

A lease is written before its machine is asked for, and stays until the provider no longer lists the machine. The
ledger is kept apart from the results, so deleting those loses no machine.
"""

import os
import shutil
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..plugins.plugin_utils.files import is_locked, read_json, write_json
from ..plugins.plugin_utils.protocol import wire
from ..plugins.plugin_utils.text import dollars
from ..plugins.plugin_utils.user_folders import state_folder
from .bridge.messages import ASKED_IN

FILE = "lease.json"
INVENTORY = "hosts.json"  # written once the machine is up


@dataclass(frozen=True)
class Lease:
    name: str  # the start of the machine's name at its provider
    provider: str
    regions: list[str]  # that may be asked
    host: str
    results: str
    usd_per_hour: float
    asked_at: float  # seconds since the epoch
    pid: int

    @classmethod
    def new(cls, provider: str, regions: Sequence[str], host: str, results: Path, usd_per_hour: float) -> "Lease":
        name = f"rentbench-{uuid.uuid4().hex[:8]}"
        return cls(name, provider, list(regions), host, str(results.resolve()), usd_per_hour, time.time(), os.getpid())

    @property
    def folder(self) -> Path:
        """The folder with the lease, the machine's inventory and its host key."""
        return _ledger() / self.name

    @property
    def lock(self) -> Path:
        """The lock that a runner holds while it uses the machine."""
        return _ledger() / self.name / "lock"

    @property
    def asked_in(self) -> Path:
        """The file in which the bridge notes each region before it asks for the machine there."""
        return self.folder / ASKED_IN

    @property
    def in_use(self) -> bool:
        return is_locked(self.lock)

    @property
    def came_up(self) -> bool:
        return (self.folder / INVENTORY).exists()

    def __str__(self) -> str:
        return f"{self.host} ({self.name} at {self.provider})"


def _ledger() -> Path:
    return state_folder() / "leases"


def enter(lease: Lease) -> None:
    write_json(lease.folder / FILE, wire.encode(lease))


def close(lease: Lease) -> None:
    shutil.rmtree(lease.folder, ignore_errors=True)  # one that stays is only confirmed once more


def read(results: Path | None = None) -> tuple[list[Lease], list[str]]:
    """Return the open leases, of one results folder or of all, and a message for each that cannot be read."""
    found, damaged = [], []
    for path in sorted(_ledger().glob(f"*/{FILE}")):
        try:
            data = read_json(path)
            if data is not None:
                found.append(wire.decode(Lease, data))
        except (OSError, ValueError):
            damaged.append(
                f"{path} is damaged. At your provider, end any machine whose name starts with {path.parent.name}."
                " Then delete that folder."
            )
    return [lease for lease in found if not results or lease.results == str(results.resolve())], damaged


def reminders() -> list[str]:
    """Return the lines that remind the user of machines that no runner is looking after."""
    leases, damaged = read()
    lines = [
        f"  {lease}, for {lease.results}: {dollars(lease.usd_per_hour)} an hour since"
        f" {time.strftime('%Y-%m-%d %H:%M', time.localtime(lease.asked_at))}"
        for lease in leases
        if not lease.in_use
    ]
    opening = "Rented, and not confirmed as released. Run `rentbench release`:"
    return ([opening, *lines] if lines else []) + damaged
