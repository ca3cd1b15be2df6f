"""What a member asks of another's watchdog. Every question only reads."""

from dataclasses import dataclass
from functools import cache

import httpx2

from ...plugin_utils.protocol import wire
from ...plugin_utils.protocol.team import WATCHDOG_PORT, Team, Teammate
from ...plugin_utils.protocol.wire import Message

TIMEOUT_S = 5


@dataclass(frozen=True)
class Pulse:
    process: int  # of the watchdog, so that one which was started again is not taken for the same
    loss: str | None
    measuring: bool
    knows_link: bool


def ask(team: Team, member: Teammate, kind: type[Message], timeout_s: float = TIMEOUT_S) -> Message | None:
    """Return a member's answer, or None if there is none from this very team."""
    url = f"http://{member.address}:{member.port + WATCHDOG_PORT}{path_of(team, kind)}"
    try:
        return wire.decode(kind, _client(team.me.address).get(url, timeout=timeout_s).raise_for_status().json())
    except (httpx2.HTTPError, ValueError):
        return None


@cache
def _client(own_address: str) -> httpx2.Client:
    """Return a client that uses no proxy, and the address that the others' firewalls admit."""
    return httpx2.Client(transport=httpx2.HTTPTransport(local_address=own_address), trust_env=False)


def path_of(team: Team, kind: type) -> str:
    return f"/{team.tag}/{kind.__name__}"
