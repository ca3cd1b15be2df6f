"""The state files of a team, and leaving one."""

from dataclasses import dataclass

from ...plugin_utils.protocol.messages import HostFacts
from ...plugin_utils.protocol.team import Team
from ...plugin_utils.records.record import TeamLink
from ..host import state
from ..host.home import Home
from ..host.supervisor import Supervisor
from . import firewall


@dataclass(frozen=True)
class Membership:
    """The state file `team`."""

    team: Team
    facts: HostFacts
    unprotected: str | None  # why there is no firewall


@dataclass(frozen=True)
class LinkOutcome:
    """The state file `team-link`."""

    link: TeamLink | None = None
    env: dict[str, str] | None = None  # that the replicas need, for the transport that worked
    error: str | None = None


def current(home: Home) -> Membership | None:
    return state.load(home, "team", Membership)


def loss(home: Home) -> str | None:
    """Why the team has fallen apart, if it has."""
    return home.read("team-loss").get("reason")


def leave(home: Home) -> bool:
    """The replicas must have been stopped, since the firewall goes. Returns whether there was a team."""
    if membership := current(home):
        Supervisor(home).stop(["watchdog", "link", "nginx"])
        if not membership.unprotected:
            firewall.take_down(sudo=membership.facts.sudo)
    for name in ("team", "team-link", "team-loss"):
        home.forget(name)
    return bool(membership)
