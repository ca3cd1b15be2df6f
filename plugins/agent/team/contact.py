"""What a member asks of another's watchdog. Every question only reads."""

import contextlib
import json
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException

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
    """None if there is no answer from this very team."""
    connection = HTTPConnection(member.address, member.port + WATCHDOG_PORT, timeout_s, (team.me.address, 0))
    with contextlib.closing(connection), contextlib.suppress(OSError, HTTPException, ValueError):
        connection.request("GET", path_of(team, kind))
        return wire.decode(kind, json.load(connection.getresponse()))
    return None


def path_of(team: Team, kind: type) -> str:
    return f"/{team.tag}/{kind.__name__}"
