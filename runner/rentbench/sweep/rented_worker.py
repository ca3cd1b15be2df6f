"""A rented machine's way through a sweep: rent, work as any host, copy its runs, release. A bad one is exchanged."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from ..control.inventory import Host
from ..plugins.plugin_utils.planning.plan import PlannedCell
from ..plugins.plugin_utils.records.trial import Trial
from ..plugins.plugin_utils.scheduling.next_step import Failure, Measure
from ..plugins.plugin_utils.scheduling.orders import JobOrder
from . import last_copy, ledger, logins
from .ending import HostState
from .handle import HostFailedError
from .rental import Rental
from .saving import Saving
from .worker import Worker


@dataclass
class RentedWorker(Worker):
    rental: Rental = field(kw_only=True)
    is_rented = True
    _may_have_runs: bool = False  # that are not copied back

    @property
    def _saving(self) -> Saving:
        return Saving(self.plan, self.handle, self.invocation, self.rental)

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
                    if self._may_have_runs and self._saving.wait_for_room(self.invocation.interrupted):
                        self.plan.state.leave(self.name)  # and it joins again, as a resumed sweep would
                        continue
                elif self._is_bad() and self._can_do_without_it():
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

    def _can_do_without_it(self) -> bool:
        cells = self.plan.open_cells()
        return not cells or self._may_be_exchanged(cells, self._may_have_runs)

    def _may_be_exchanged(self, cells: Sequence[PlannedCell], has_begun: bool) -> bool:
        """A team that has begun does not wait: its other machines would bill for nothing, so they are released."""
        has_work = any(not (cell.helpers and has_begun) for cell in cells)
        return has_work and not self.invocation.must_end() and self.rental.can_exchange(self.invocation)

    def _exchange(self) -> bool:
        """Release a bad machine, and return True. If no other is needed, only leave the sweep."""
        self.invocation.expected[self.name] = self.rental.expected
        self.plan.enlist()  # so that its team waits for the next machine
        has_begun = self._may_have_runs
        self._save_runs()
        cells = self.plan.open_cells()
        if not cells:
            del self.invocation.expected[self.name]
            self.plan.finish()
            self.handle.say("No cell is left for this machine, so no other is rented.")
            return False
        if not self._may_be_exchanged(cells, has_begun):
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
        if not (state.collected or self._saving.copy() == "copied"):
            self.handle.say(last_copy.FAILED.format(host=self.name), "red")

    def _release(self) -> bool:
        self.handle.close()
        self.handle.meter.enter("release")
        return self.rental.release(self.handle)
