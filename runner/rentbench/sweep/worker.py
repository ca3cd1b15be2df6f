"""One host's way through a sweep: provision, each job, stop, end. Each host has a thread."""

import contextlib
import time
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

from ..plugins.plugin_utils import secrets
from ..plugins.plugin_utils.errors import InputError
from ..plugins.plugin_utils.files import read_json
from ..plugins.plugin_utils.planning import estimate
from ..plugins.plugin_utils.planning.estimate import time_range
from ..plugins.plugin_utils.planning.plan import PlannedCell
from ..plugins.plugin_utils.protocol import wire
from ..plugins.plugin_utils.protocol.messages import Deadlines
from ..plugins.plugin_utils.records.trial import Trial
from ..plugins.plugin_utils.scheduling import budget, time_left
from ..plugins.plugin_utils.scheduling.forming_teams import POLL_S, Assist, Wait
from ..plugins.plugin_utils.scheduling.host_plan import HostPlan
from ..plugins.plugin_utils.scheduling.next_step import Failure, Finish, Measure, is_answered, layout_steps
from ..plugins.plugin_utils.scheduling.orders import JobOrder
from . import ending, on_finish
from .handle import HostFailedError, HostHandle
from .invocation import Invocation

STAND_BY_POLL_S = 5


@dataclass
class Worker:
    plan: HostPlan
    handle: HostHandle
    invocation: Invocation
    failed: bool = False
    why_billing: str = ""
    _given_up: set[str] = field(default_factory=set)
    is_rented: ClassVar[bool] = False  # by rentbench

    @property
    def name(self) -> str:
        return self.handle.host.name

    def work(self) -> None:
        self._work()
        self.handle.meter.enter("idle")
        self.handle.meter.detail = "failed" if self.failed else "done"

    def notice_release(self) -> None:
        """Look whether somebody else has ended the machine. Only a rented one can tell."""

    def _work(self) -> None:
        """However measuring ends, the host is stopped. One that holds the results is ended after the report."""
        handle, state = self.handle, self.handle.state
        with self._failing_the_host():
            self._provision()
            self._measure_cells()
        if not (self.invocation.interrupted.is_set() or state.lost or state.in_use):
            with self._failing_the_host():
                self._stop()
        handle.close()
        if state.lost and state.was_ended:
            handle.say("An earlier command ended this host, so it is not counted, unless you have rented it again.")
            handle.meter.usd_per_hour, handle.meter.billing = None, False
        elif state.holds_results:
            self.why_billing = self._why_held() or "it holds the results folder, and waits for the report"
        else:
            self.end()

    def end(self) -> None:
        """Run `on_finish`, unless something speaks against it."""
        reason = self._why_held()
        if reason:
            self.why_billing = reason
            if self.plan.on_finish and not self.invocation.interrupted.is_set():
                self.handle.say(f"on_finish is held back: {reason}.", "yellow")
            return
        ended, told = on_finish.run(self.plan.on_finish, self.handle.host, self.plan.results.folder, failed=self.failed)
        self.handle.say(told, "" if ended else "red")
        self.failed |= not ended
        self.why_billing = "" if ended else "on_finish failed"
        self.handle.meter.enter("idle")
        self.handle.meter.billing = not ended

    def _why_held(self) -> str | None:
        return ending.why_held(
            self.handle.state,
            interrupted=self.invocation.interrupted.is_set(),
            has_command=bool(self.plan.on_finish),
            saves_results=self.plan.machine.variables.on_finish_saves_results,
        )

    def _provision(self) -> None:
        outcome = self.handle.play("provision", self._provisioning_must_end)
        self.handle.state.refused = outcome.failed_roles.get(self.name) == "doctor"
        self.handle.state.lacks_driver = outcome.failed_roles.get(self.name) == "driver"
        if outcome.cancelled:
            raise HostFailedError("The budget ran out during provisioning.")
        if failure := outcome.failure(self.name):
            raise HostFailedError(failure)
        probe = read_json(self.plan.results.host_folder(self.name) / "probe.json")
        self.handle.variables |= {"rentbench_probe": probe, "rentbench_plan": self._sweep}
        self.plan = self.plan.probed(probe)
        self.plan.publish()
        if not self.is_rented:  # whose provider has told its price
            self.handle.meter.usd_per_hour = self.plan.usd_per_hour

    def _provisioning_must_end(self) -> bool:
        """A machine that bills on anyway gains nothing from a driver that is left half changed."""
        will_be_ended = bool(self.is_rented or (self.plan.on_finish and not self.handle.state.holds_results))
        return self.invocation.seconds_left <= 0 and (will_be_ended or self.handle.narrator.role != "driver")

    def _measure_cells(self) -> None:
        step = self._next()
        while not isinstance(step, Finish):
            self._do(step)
            step = self._next()
        for label, reason in step.failures.items():
            self.handle.say(f"Failed: {label}: {reason.splitlines()[0]}", "red")
        if step.stepped_aside:
            self.handle.say("This host keeps failing, so the other hosts take its remaining cells.", "red")
        self.failed |= bool(step.failures)

    def _do(self, step: Measure | Assist) -> None:
        order = self.plan.order_or_note_failure(step, self.invocation.sweep_id)
        if not order:
            return
        failure = self._measure(step, order) if isinstance(step, Measure) else self._serve(order)
        if failure:
            is_put_off = failure.is_refusal and isinstance(step, Measure) and step.stage.delays_answer
            if not (is_put_off or (failure.is_refusal and order.label in self._given_up)):
                self.handle.say(f"Giving up {order.label}: {failure.reason}", "red")
                self._given_up.add(order.label)
            self.plan.note_job_failure(order.id, order.booking, failure, leads=isinstance(step, Measure))

    def _next(self) -> Measure | Assist | Finish:
        """Wait for this host's next step. A host that is done stands by while another may give up its cell."""
        while True:
            self._keep_up_with_others()
            step = self.plan.next()
            if isinstance(step, Wait):
                self._wait("measure" if step.is_serving else "stand by", step.reason, POLL_S)
                continue
            if not (isinstance(step, Finish) and step.busy_peers):
                return step
            doubtful = self.invocation.in_doubt(step.busy_peers)
            if doubtful:
                self._wait("stand by", f"standing by to take over the cell of {doubtful}", STAND_BY_POLL_S)
                continue
            step = self.plan.next()  # a cell may have been given up since
            if not isinstance(step, Wait):
                return step

    def _keep_up_with_others(self) -> None:
        """A rented machine may have come up at another offer than was planned."""
        known = {one.host for one in self.plan.roster} - set(self.invocation.expected)
        plan = self.plan.among([handle.machine for name, handle in self.invocation.handles.items() if name in known])
        if plan is not self.plan:
            self.plan = plan
            plan.publish()

    def _wait(self, step: str, reason: str, seconds: float) -> None:
        if (self.handle.meter.step, self.handle.meter.detail) != (step, reason):
            self.handle.meter.enter(step)
            self.handle.meter.detail = reason
            self.handle.say(f"{reason[0].upper()}{reason[1:]}.")
        if self.invocation.interrupted.wait(seconds):
            raise HostFailedError

    def _measure(self, step: Measure, order: JobOrder) -> Failure | None:
        trials = self.plan.progress().trials
        if self.invocation.budget_usd is not None:
            deadlines = self._deadlines(step, trials)
            if not deadlines:
                return budget.REFUSED
            order = replace(order, bench=replace(order.bench, deadlines=deadlines))
        return self._serve(order, step, trials)

    def _serve(self, order: JobOrder, step: Measure | None = None, trials: Sequence[Trial] = ()) -> Failure | None:
        """Without a `step`, this host only serves its part in another's job."""
        handle = self.handle
        handle.say(order.label, "bold")
        if step:
            self._tell_time_left(step, trials)
        handle.meter.enter("download")
        outcome = handle.play("measure", self._waiting_must_end, rentbench_job=wire.encode(order))
        if outcome.cancelled:
            return Failure(f"the budget ran out during its {handle.meter.step}", is_fault=False)
        if failure := outcome.failure(self.name):
            if handle.state.in_use or outcome.says(self.name, "not_installed"):
                raise HostFailedError(failure)
            return Failure(secrets.hide(failure, handle.secrets))
        if step and outcome.says(self.name, "over_budget") and not step.made(self.plan.progress().trials):
            return Failure("its first run is not expected to fit what is left of the budget", is_fault=False)
        return None

    def _tell_time_left(self, step: Measure, trials: Sequence[Trial]) -> None:
        """Until the sweep has a valid run, the plan's own estimate stands."""
        cells = self.plan.cells
        if estimate.is_possible(step.job) and any(is_answered(cell, trials) for cell in cells):
            left = time_left.on_host(cells, [step.cell, *self._my_share(step)], trials)
            self.handle.say(f"Left on this host, besides downloads: {time_range(left)}.")

    def _my_share(self, step: Measure) -> Sequence[PlannedCell]:
        """Of the cells that follow, those that will probably fall to this host."""
        peers = self.invocation.at_work(self.handle.machine.gpu)
        return step.later[peers - 1 :: peers]

    def _waiting_must_end(self) -> bool:
        """Runs are never cut short. The host keeps to their deadlines itself."""
        return self.handle.meter.step != "measure" and self.invocation.seconds_left <= 0

    def _deadlines(self, step: Measure, trials: Sequence[Trial]) -> Deadlines | None:
        experience = time_left.experience_of(self.plan.cells, trials)
        seconds_left = self.invocation.seconds_left
        if step.job.setting:
            allowed = budget.for_setting(seconds_left, step, self._for_answers(step, trials), trials, experience)
        else:
            later = [cell.job for cell in self._my_share(step) if any(layout_steps(cell, trials))]
            allowed = budget.for_step(seconds_left, step, later, trials, experience)
        return Deadlines(*(time.time() + seconds for seconds in allowed)) if allowed else None

    def _for_answers(self, step: Measure, trials: Sequence[Trial]) -> float:
        """Return the seconds to keep free for answers. All hosts spend one budget, so the slowest decides."""
        needs = [time_left.to_answer(step.later, trials, step.job.download)]
        progress = self.plan.progress()
        for other in self.plan.roster:
            if (peer := progress.peers.get(other.host)) and peer.working:
                cells = [cell for cell in self.plan.of_host(other.host).cells if cell.claim not in peer.outcomes]
                cells = [cell for cell in cells if cell.claim != step.cell.claim]
                to_begin_s = time_left.to_provision(cells, trials) if peer.state == "new" else 0
                needs.append(to_begin_s + time_left.to_answer(cells, trials))
        return max(needs)

    def _stop(self) -> None:
        """Stopping also verifies the records. If it fails after that, as on a hung GPU, the host can still be ended."""
        self.handle.meter.enter("stop")
        outcome = self.handle.play("stop", rentbench_plan=self._sweep)
        self.handle.state.claimed, self.handle.state.collected = False, outcome.says(self.name, "collected")
        if failure := outcome.failure(self.name):
            raise HostFailedError(failure)

    @contextlib.contextmanager
    def _failing_the_host(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001 - not even a bug may leave a machine billing in silence
            self.failed = True
            if not self.invocation.interrupted.is_set():
                reason = (
                    str(error) if isinstance(error, HostFailedError | InputError | OSError) else traceback.format_exc()
                )
                self.handle.say(reason, "red")
                with contextlib.suppress(InputError, OSError):  # the results folder may be the very thing that failed
                    self.plan.note_lost(secrets.hide(reason, self.handle.secrets))

    @property
    def _sweep(self) -> dict[str, str]:
        return {"sweep": self.invocation.sweep_id, "results": str(self.plan.results.folder)}
