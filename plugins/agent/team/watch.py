"""Noticing that a team has lost a member. The head's engine does not: its health stays good while requests hang."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from ...plugin_utils import secrets
from ..host import logs, privacy, state
from ..host.home import Home, tail
from ..host.supervisor import Supervisor
from ..serving.replica_set import Serving
from .contact import Pulse

SILENCE_S = 8
START_S = 3  # between the state file of the replicas and their processes


@dataclass
class Neighbours:
    """What has been heard of the other members."""

    heard_at: dict[str, float] = field(default_factory=dict)
    processes: dict[str, int] = field(default_factory=dict)

    def losses(self, pulses: Mapping[str, Pulse | None], now: float) -> list[str]:
        found = []
        for host, pulse in pulses.items():
            if pulse is None:
                if now - self.heard_at.setdefault(host, now) > SILENCE_S:
                    found.append(f"Host {host} has not answered its team for {SILENCE_S} s.")
                continue
            self.heard_at[host] = now
            if self.processes.setdefault(host, pulse.process) != pulse.process:
                found.append(f"Host {host} has begun anew, without its team.")
            found += [pulse.loss] if pulse.loss else []
        return found


@dataclass
class OwnPart:
    """This host's replicas, or its ranks of the team's one."""

    home: Home
    host: str
    tag: str
    has_begun: bool = False

    def serving(self) -> Serving | None:
        found = state.load(self.home, "serving", Serving)
        found = found if found and found.requested.tag == self.tag else None
        self.has_begun |= bool(found)
        return found

    def loss(self) -> str | None:
        serving = self.serving()
        if not serving:
            return f"The replicas on host {self.host} were stopped." if self.has_begun else None
        running = Supervisor(self.home).running(*serving.names)
        ended = [name for name in serving.names if name not in running]
        if not ended or time.time() <= serving.since + START_S:
            return None
        cause = logs.cause_of_death(tail(self.home.log(ended[0])), serving.requested.engine)
        said = f"On host {self.host}, {ended[0]} has ended. Its log says:\n{cause}"
        return secrets.hide(said, privacy.known(self.home))
