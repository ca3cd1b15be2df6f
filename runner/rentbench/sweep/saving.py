"""Saving a rented machine's runs when this computer's network is down, or its disk is full."""

import threading
import time
from dataclasses import dataclass

from ..plugins.plugin_utils.scheduling.host_plan import HostPlan
from ..plugins.plugin_utils.text import duration
from . import heartbeat, last_copy
from .handle import HostHandle
from .invocation import Invocation
from .rental import Rental

POLL_S = 3
RECONNECT_S = 30  # for the last copy, since a network may come back in steps


@dataclass(frozen=True)
class Saving:
    plan: HostPlan
    handle: HostHandle
    invocation: Invocation
    rental: Rental

    def copy(self) -> last_copy.Outcome:
        """Go on trying while the provider does not answer either: the machine may be well, and this computer not."""
        variables, given_up, has_told = self.plan.machine.variables, self.invocation.interrupted_twice, False
        ends_itself_at = time.time() + heartbeat.allowance_s(variables.idle_timeout_s, self.invocation.seconds_left)
        while (outcome := self._copy_with_room(reconnect_timeout_s=0)) == "unreachable":
            if given_up.is_set() or time.time() >= ends_itself_at:
                break
            if self.rental.provider_answers():
                return self._copy_with_room(min(RECONNECT_S, variables.reconnect_timeout_s))
            if not has_told:
                has_told = True
                self.handle.say(
                    "Its provider does not answer either. Waiting for the network, to copy its runs."
                    " To give them up, interrupt twice."
                )
            given_up.wait(POLL_S)
        return outcome

    def _copy_with_room(self, reconnect_timeout_s: int) -> last_copy.Outcome:
        """A full disk is waited out."""
        host, sweep, results = self.handle.host, self.invocation.sweep_id, self.plan.results.folder
        prefix, given_up = self.plan.machine.variables.home_prefix, self.invocation.interrupted_twice
        while not given_up.is_set() and self.wait_for_room(given_up):
            self.handle.meter.enter("stop")
            outcome = last_copy.copy(
                host.inventories, host.name, sweep, results, prefix, given_up.is_set, reconnect_timeout_s
            )
            if outcome == "copied" or not last_copy.full_disk(results):
                return outcome
        return "failed"

    def wait_for_room(self, given_up: threading.Event) -> bool:
        """Hold the machine while a disk of this computer is full, and return whether it has room now."""
        has_told = False
        while folder := last_copy.full_disk(self.plan.results.folder):
            if self.invocation.seconds_left <= 0 or given_up.is_set():
                return False
            if not has_told:
                has_told = True
                self.handle.meter.enter("hold")
                self.handle.say(
                    f"The disk of {folder} is full, so finished runs cannot be saved. Free some room, and rentbench"
                    f" goes on by itself. The machine is held until the budget ends, in"
                    f" {duration(self.invocation.seconds_left)}. To release it and lose them, interrupt twice.",
                    "red",
                )
            given_up.wait(POLL_S)
        return True
