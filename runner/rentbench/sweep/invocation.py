"""What the hosts of one invocation share: a budget, and their cells."""

import math
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ..control.inventory import Host
from ..plugins.plugin_utils.scheduling.next_step import Member
from .handle import HostHandle
from .meter import seconds_left


@dataclass
class Invocation:
    sweep_id: str
    budget_usd: float | None = None
    handles: dict[str, HostHandle] = field(default_factory=dict)
    # For each machine that is not up yet: the host that it is expected to become.
    expected: dict[str, Callable[[], Host]] = field(default_factory=dict)
    interrupted: threading.Event = field(default_factory=threading.Event)
    interrupted_twice: threading.Event = field(default_factory=threading.Event)
    over: threading.Event = field(default_factory=threading.Event)  # no host has a further step
    _spent_at: float = math.inf  # when the budget was spent, or is expected to be

    @property
    def seconds_left(self) -> float:
        """Once the budget is spent, this counts on by the clock, whichever machines are released meanwhile."""
        left, now = seconds_left(self.budget_usd, [handle.meter for handle in self.handles.values()]), time.time()
        self._spent_at = spent_at = now + left if left > 0 else min(self._spent_at, now)
        return spent_at - now

    def interrupt(self) -> None:
        (self.interrupted_twice if self.interrupted.is_set() else self.interrupted).set()

    def must_end(self) -> bool:
        return self.interrupted.is_set() or self.seconds_left <= 0

    def hosts(self) -> list[Host]:
        return [
            expect() if (expect := self.expected.get(name)) else handle.host for name, handle in self.handles.items()
        ]

    def at_work(self, gpu: str) -> int:
        return sum(handle.machine.gpu == gpu and handle.meter.step != "idle" for handle in self.handles.values())

    def in_doubt(self, peers: Mapping[str, Member]) -> str | None:
        """One of these hosts that looks likely to give up its cell, and why. Waiting for any other would waste rent."""
        for name, member in peers.items() if self.seconds_left > 0 else ():
            step = self.handles[name].meter.step
            if member.latest is False and step != "measure":
                return f"{name}, which failed its last one"
            if member.latest is None and step == "start":
                return f"{name}, which has not started a model yet"
            if not self.handles[name].answers():
                return f"{name}, which does not answer"
        return None
