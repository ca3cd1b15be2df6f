"""A rented machine's way through a sweep: rent, work as any host, copy its runs, release. A bad one is exchanged."""

import contextlib
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..control.inventory import Host
from ..plugins.plugin_utils.records.trial import Trial
from ..plugins.plugin_utils.scheduling.next_step import Failure, Measure
from ..plugins.plugin_utils.scheduling.orders import JobOrder
from ..plugins.plugin_utils.text import duration
from . import last_copy, ledger, logins
from .ending import HostState
from .handle import HostFailedError
from .rental import Rental
from .worker import Worker

ROOM_POLL_S = 3


@dataclass
class RentedWorker(Worker):
    rental: Rental = field(kw_only=True)
    is_rented = True
    _may_have_runs: bool = False  # that are not copied back

    def notice_release(self) -> None:
        """`rentbench release` may confirm what this worker could not, while other hosts work on."""
        if self.why_billing and self.rental.was_released_elsewhere():
            self.handle.meter.enter("idle")
            self.handle.meter.billing, self.why_billing = False, ""

    def _work(self) -> None:
        """Only a full disk holds the release back, and only within the budget."""
        try:
            with self._failing_the_host():
                while not self._has_finished_on(self._rent()):
                    self._exchange()
            with self._failing_the_host():
                self._save_runs()
        finally:
            released = self._release()
            self.handle.meter.enter("idle")
            self.handle.meter.billing, self.handle.state.claimed = not released, False
            self.failed |= not released
            self.why_billing = "" if released else "its provider did not confirm the release"

    def _rent(self) -> Host:
        idle_timeout_s = self.plan.machine.variables.idle_timeout_s
        return self.rental.rent(self.handle, self.invocation, self.plan.results.folder, idle_timeout_s)

    def _has_finished_on(self, host: Host) -> bool:
        """Work on a machine. Return False if it is to be exchanged."""
        while True:
            try:
                self._join(host)
                self._provision()
                self._measure_cells()
            except Exception as error:
                if last_copy.full_disk(self.plan.results.folder):
                    if self._wait_for_room(self.invocation.interrupted):
                        self.plan.state.leave(self.name)  # and it joins again, as a resumed sweep would
                        continue
                elif self._is_worth_exchanging():
                    self.handle.say(f"{error}\nThe machine is exchanged for another.", "yellow")
                    return False
                raise
            return True

    def _join(self, host: Host) -> None:
        """It joins the sweep only once it is up, since its offer may not be the planned one."""
        host = host.among(self.invocation.hosts())
        self.plan = host.sweep()
        self.handle.close()
        self.handle = self.invocation.handles[self.name] = self.handle.to(host, self.plan)
        self.invocation.expected.pop(self.name, None)
        access = logins.Access(host.login, self.plan.machine.variables.home_prefix)
        logins.remember(self.invocation.sweep_id, self.name, access)
        self.plan.begin(os.getpid())
        self.plan.publish()
        if self.plan.is_stranded():
            raise HostFailedError("All its cells need a team, and the other machines for one could not be had.")
        self.handle.meter.enter("provision")

    def _serve(self, order: JobOrder, step: Measure | None = None, trials: Sequence[Trial] = ()) -> Failure | None:
        self._may_have_runs = True
        failure = super()._serve(order, step, trials)
        if failure and last_copy.full_disk(self.plan.results.folder):
            raise HostFailedError(failure.reason)  # the job is not to blame
        return failure

    def _is_worth_exchanging(self) -> bool:
        state = self.handle.state
        is_bad = state.lost or state.refused or state.lacks_driver
        has_work = is_bad and not self.invocation.must_end() and bool(self.plan.to_serve())
        return has_work and self.rental.can_exchange(self.invocation)

    def _exchange(self) -> None:
        self.invocation.expected[self.name] = self.rental.expected
        self.plan.enlist()  # so that its team waits for the next machine
        self._save_runs()
        if not self._release():
            raise HostFailedError("No other machine is rented while this one may still bill.")
        self.handle.state = HostState()
        self.handle.meter.enter(ledger.RENTING)

    def _save_runs(self) -> None:
        """Copy back what only the machine has. Interrupting a second time gives that up."""
        handle, invocation, results = self.handle, self.invocation, self.plan.results.folder
        if not self._may_have_runs:
            return
        self._may_have_runs = False
        if not (invocation.interrupted.is_set() or handle.state.lost):
            with contextlib.suppress(HostFailedError, OSError):  # only the copy matters, on a machine about to end
                self._stop()
        prefix, given_up = self.plan.machine.variables.home_prefix, invocation.interrupted_twice
        while not handle.state.collected:
            if not self._wait_for_room(given_up):
                break
            handle.meter.enter("stop")
            handle.state.collected = last_copy.copy(
                handle.host.inventories, self.name, invocation.sweep_id, results, prefix, given_up.is_set
            )
            if not last_copy.full_disk(results):
                break
        if not handle.state.collected:
            handle.say(last_copy.FAILED.format(host=self.name), "red")

    def _wait_for_room(self, given_up: threading.Event) -> bool:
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
            given_up.wait(ROOM_POLL_S)
        return True

    def _release(self) -> bool:
        self.handle.close()
        self.handle.meter.enter("release")
        return self.rental.release(self.handle)
