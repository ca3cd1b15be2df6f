"""The other members, as the head that measures sees them."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import psutil

from ...module_utils import network
from ...plugin_utils.protocol.team import Team, Teammate
from ..host.home import Home
from ..measuring.host_samples import HostSample
from . import contact, membership
from .contact import Pulse
from .member_evidence import MemberEvidence

Told = TypeVar("Told")


def ask_others(team: Team, question: Callable[[Teammate], Told]) -> dict[str, Told]:
    with ThreadPoolExecutor(len(team.others)) as pool:
        return dict(zip((member.host for member in team.others), pool.map(question, team.others), strict=True))


def link_bytes(interface: str) -> tuple[int, int, int, int]:
    """Sent and received, by TCP and then by RDMA."""
    counters = psutil.net_io_counters(pernic=True)[interface]
    return counters.bytes_sent, counters.bytes_recv, *network.rdma_bytes()


@dataclass(frozen=True)
class TeamView:
    """A `target.Others`."""

    home: Home
    team: Team

    def samples(self) -> dict[str, HostSample | None]:
        return self._ask(HostSample)

    def link_bytes(self) -> tuple[int, int, int, int]:
        return link_bytes(self.team.me.interface)

    def evidence(self) -> dict[str, MemberEvidence]:
        answers = self._ask(MemberEvidence, 6 * contact.TIMEOUT_S)
        return {host: evidence for host, evidence in answers.items() if evidence}

    def known_loss(self) -> str | None:
        return membership.loss(self.home)

    def loss(self) -> str | None:
        """Also one that has only just happened."""
        told = [pulse.loss for pulse in self._ask(Pulse).values() if pulse and pulse.loss]
        return self.known_loss() or next(iter(told), None)

    def _ask(self, kind: type[Told], timeout_s: float = contact.TIMEOUT_S) -> dict[str, Told | None]:
        if self.known_loss():  # a machine that is gone would be waited for
            return {member.host: None for member in self.team.others}
        return ask_others(self.team, lambda member: contact.ask(self.team, member, kind, timeout_s))
