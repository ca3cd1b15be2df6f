"""A rented machine's way through a sweep: rent, work as any host, copy its runs, release. A bad one is exchanged."""

import contextlib
import os
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from ..control.inventory import Host
from ..plugins.plugin_utils.planning.plan import PlannedCell
from ..plugins.plugin_utils.records.trial import Trial
from ..plugins.plugin_utils.scheduling.next_step import Failure, Measure
from ..plugins.plugin_utils.scheduling.orders import JobOrder
from ..plugins.plugin_utils.text import duration
from . import heartbeat, last_copy, ledger, logins
from .ending import HostState
from .handle import HostFailedError
from .rental import Rental
from .worker import Worker

POLL_S = 3
RECONNECT_S = 30  # for the last copy, since a network may come back in steps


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
        """Only runs that cannot be copied yet hold the release back, and never past the budget's grace."""
        try:
            with self._failing_the_host():
                while not self._has_finished_on(self._rent()):
                    if not self._exchange():
                        break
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
                    if self._may_have_runs and self._wait_for_room(self.invocation.interrupted):
                        self.plan.state.leave(self.name)  # and it joins again, as a resumed sweep would
                        continue
                elif self._is_bad() and (self._may_be_exchanged(self._may_have_runs) or not self._open_cells()):
                    self.handle.say(str(error).partition("\n")[0] if self.handle.state.lost else str(error), "yellow")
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
        self._charge("up")
        self.plan.begin(os.getpid())
        self.plan.publish()
        self._require_team()
        self.handle.meter.enter("provision")

    def _charge(self, stage: Literal["up", "measuring"]) -> None:
        """The report needs one price for an offer, although its machines may cost differently."""
        own = self.plan.price
        assert own, "a rented machine has a price"
        listed = self.plan.state.charge(self.plan.machine.priced_as(self.plan.study), own, stage)
        if stage == "measuring" and listed != own:
            self.handle.say(
                f"It costs ${own:.4g} per GPU-hour, which the budget counts. The report keeps ${listed:.4g}, the price"
                " of this offer's first machine to measure.",
                "yellow",
            )

    def _require_team(self) -> None:
        if self.plan.is_stranded():
            raise HostFailedError("All its cells need a team, and the other machines for one could not be had.")

    def _serve(self, order: JobOrder, step: Measure | None = None, trials: Sequence[Trial] = ()) -> Failure | None:
        if not self._may_have_runs:
            self._charge("measuring")
        self._may_have_runs = True
        failure = super()._serve(order, step, trials)
        if failure and last_copy.full_disk(self.plan.results.folder):
            raise HostFailedError(failure.reason)  # the job is not to blame
        return failure

    def _is_bad(self) -> bool:
        state = self.handle.state
        return state.lost or state.refused or state.lacks_driver

    def _open_cells(self) -> list[PlannedCell]:
        """Return the cells that still need this host, since no other is measuring them alone."""
        taken = self.plan.progress().taken
        return [cell for cell in self.plan.to_serve() if cell.helpers or cell.claim not in taken]

    def _may_be_exchanged(self, has_begun: bool) -> bool:
        """A team that has begun does not wait: its other machines would bill for nothing, so they are released."""
        cells = [cell for cell in self._open_cells() if not (cell.helpers and has_begun)]
        return bool(cells) and not self.invocation.must_end() and self.rental.can_exchange(self.invocation)

    def _exchange(self) -> bool:
        """Release a bad machine, and return True. If no other is needed, only leave the sweep."""
        self.invocation.expected[self.name] = self.rental.expected
        self.plan.enlist()  # so that its team waits for the next machine
        has_begun = self._may_have_runs
        self._save_runs()
        if not self._open_cells():
            del self.invocation.expected[self.name]
            self.plan.finish()
            self.handle.say("No cell is left for this machine, so no other is rented.")
            return False
        if not self._may_be_exchanged(has_begun):
            raise HostFailedError("The machine is not exchanged. To measure its remaining cells, run again.")
        self.plan.enlist()  # again, since a copy that did not reach the machine has taken it out of the sweep
        if not self._release():
            raise HostFailedError("No other machine is rented while this one may still bill.")
        self._require_team()
        self.handle.say("The machine is exchanged for another.", "yellow")
        self.handle.state = HostState()
        self.handle.meter.enter(ledger.RENTING)
        return True

    def _save_runs(self) -> None:
        """Copy back what only the machine has. Interrupting a second time gives that up."""
        state = self.handle.state
        if not self._may_have_runs:
            return
        self._may_have_runs = False
        if self.invocation.interrupted.is_set():
            self.handle.say("Copying its finished runs. To release it without them, interrupt again.")
        elif not state.lost:
            with contextlib.suppress(HostFailedError, OSError):  # only the copy matters, on a machine about to end
                self._stop()
        if not (state.collected or self._copy_despite_outage() == "copied"):
            self.handle.say(last_copy.FAILED.format(host=self.name), "red")

    def _copy_despite_outage(self) -> last_copy.Outcome:
        """Go on trying while the provider does not answer either: the machine may be well, and this computer not."""
        variables, given_up, has_told = self.plan.machine.variables, self.invocation.interrupted_twice, False
        ends_itself_at = time.time() + heartbeat.allowance_s(variables.idle_timeout_s, self.invocation.seconds_left)
        while (outcome := self._copy(reconnect_timeout_s=0)) == "unreachable":
            if given_up.is_set() or time.time() >= ends_itself_at:
                break
            if self.rental.provider_answers():
                return self._copy(min(RECONNECT_S, variables.reconnect_timeout_s))
            if not has_told:
                has_told = True
                self.handle.say(
                    "Its provider does not answer either. Waiting for the network, to copy its runs."
                    " To give them up, interrupt twice."
                )
            given_up.wait(POLL_S)
        return outcome

    def _copy(self, reconnect_timeout_s: int) -> last_copy.Outcome:
        """A full disk is waited out."""
        host, sweep, results = self.handle.host, self.invocation.sweep_id, self.plan.results.folder
        prefix, given_up = self.plan.machine.variables.home_prefix, self.invocation.interrupted_twice
        while not given_up.is_set() and self._wait_for_room(given_up):
            self.handle.meter.enter("stop")
            outcome = last_copy.copy(
                host.inventories, host.name, sweep, results, prefix, given_up.is_set, reconnect_timeout_s
            )
            if outcome == "copied" or not last_copy.full_disk(results):
                return outcome
        return "failed"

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
            given_up.wait(POLL_S)
        return True

    def _release(self) -> bool:
        self.handle.close()
        self.handle.meter.enter("release")
        return self.rental.release(self.handle)
