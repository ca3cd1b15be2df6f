"""What the runner and the bridge tell each other, as one line of JSON each way."""

from dataclasses import dataclass, field
from typing import Literal

PATIENCE_S = 300  # for a release
ANYWHERE = "any"  # the region of a provider that places machines itself
ASKED_IN = "asked-in"  # a file in the lease's folder, with one region on each line
# key: the provider was not asked for a machine. unavailable: it gave none. dead: it gave one that did not come up.
Problem = Literal["key", "unavailable", "dead", "unconfirmed", "cancelled", "error"]


@dataclass(frozen=True)
class Request:
    action: Literal["launch", "look", "release"]
    provider: str
    name: str  # of the machine, to which SkyPilot adds an ending
    regions: list[str]
    folder: str  # the lease's
    user_home: str
    patience_s: float  # for a provider that does not answer or confirm
    was_launching: bool = True  # so the provider may have a machine that it does not list yet
    instance: str = ""
    disk_gb: int = 0
    public_key: str = ""
    first_boot: str = ""  # cloud-init's user data, or a container's script
    in_team: bool = False
    most_usd_per_hour: float | None = None


@dataclass(frozen=True)
class Machine:
    state: Literal["starting", "up", "dead"]
    status: str = ""  # in the provider's words
    address: str = ""
    port: int = 22
    region: str = ""
    usd_per_hour: float | None = None  # if the provider has told it


@dataclass(frozen=True)
class Reply:
    problem: Problem | None = None
    said: list[str] = field(default_factory=list)
    machine: Machine | None = None
