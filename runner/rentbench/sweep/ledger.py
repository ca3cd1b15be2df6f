"""status.json in a results folder: what each host has cost, and whether it still bills. It outlasts the runner."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic_core import from_json

from ..plugins.plugin_utils.errors import InputError
from ..plugins.plugin_utils.files import write_json
from ..plugins.plugin_utils.protocol import wire
from ..plugins.plugin_utils.text import dollars

FILE = "status.json"
RENTING = "rent"  # the step of a machine that has no address yet
LOCK = ".status.lock"  # held for as long as a runner keeps the file current


@dataclass(frozen=True)
class Entry:
    usd_per_hour: float | None
    billing: bool
    ended: bool  # by on_finish, or by its release
    step: str
    why_billing: str  # once the runner has done all that it can
    counted_until: float  # seconds since the epoch
    usd: float  # while a runner was at work
    rented: bool = False  # by rentbench

    def usd_since(self, now: float) -> float:
        """What has come on top, unless somebody has ended the machine."""
        return (self.usd_per_hour or 0) * max(0, now - self.counted_until) / 3600 if self.billing else 0


@dataclass(frozen=True)
class Ledger:
    sweep: str = ""
    pid: int = 0  # of the latest runner
    hosts: dict[str, Entry] = field(default_factory=dict)

    @property
    def usd(self) -> float:
        return sum(entry.usd for entry in self.hosts.values())

    def plus(self, later: "Ledger") -> "Ledger":
        """A host that the later runner leaves out may still be billing, so it stays."""
        earlier = {name: entry.usd for name, entry in self.hosts.items()}
        added = {name: replace(entry, usd=entry.usd + earlier.get(name, 0)) for name, entry in later.hosts.items()}
        return replace(later, hosts=self.hosts | added)

    def with_released(self, host: str) -> "Ledger":
        if host not in self.hosts:
            return self
        entry = replace(self.hosts[host], billing=False, ended=True, why_billing="")
        return replace(self, hosts=self.hosts | {host: entry})


def read(results: Path) -> Ledger:
    try:
        return wire.decode(Ledger, from_json((results / FILE).read_bytes()))
    except FileNotFoundError:
        return Ledger()
    except ValueError:
        raise InputError(
            f"{results / FILE} is damaged. Check at your provider which machines are up, then delete it: the runs are"
            " kept."
        ) from None


def write(results: Path, ledger: Ledger) -> None:
    write_json(results / FILE, wire.encode(ledger))


def still_billing(hosts: Mapping[str, Entry]) -> list[str]:
    billing = {name: entry for name, entry in hosts.items() if entry.billing}
    if not billing:
        return []
    rates = [entry.usd_per_hour or 0 for entry in billing.values()]
    rate = f", at {'' if all(rates) else 'over '}{dollars(sum(rates))} an hour" if any(rates) else ""
    reasons = [f"  {name} was not ended: {entry.why_billing}." for name, entry in billing.items() if entry.why_billing]
    remedies = {
        "`rentbench release` ends those that rentbench rented." if entry.rented else "End them at your provider."
        for entry in billing.values()
    }
    return [f"Still billing{rate}: {', '.join(billing)}. {' '.join(sorted(remedies))}", *reasons]
