"""One host's part in a sweep: its study, its cells and its results folder. Both entry points start here."""

import contextlib
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from ..capacity import shapes
from ..config import study
from ..config.study import Study
from ..errors import InputError
from ..files import locked, read_json
from ..planning import layout_search, machine, plan, wanted
from ..planning.layout_search import LayoutSearch
from ..planning.machine import Machine
from ..planning.plan import PlannedCell, ShapeSource
from ..protocol.probe import Probe
from ..records import notes
from . import forming_teams, next_step, orders
from .forming_teams import Abandon, Assist, Wait
from .next_step import Failure, Finish, Measure, Member, Progress
from .orders import JobOrder
from .results_folder import ResultsFolder

NOT_STARTED = "Not started, since the plan and the other layouts' load probes show that it cannot win."


def _new_id() -> str:
    return uuid.uuid4().hex


@dataclass(frozen=True)
class HostPlan:
    machine: Machine
    study_path: Path
    study: Study
    shape_of: ShapeSource
    inventory: frozenset[str] = frozenset()  # the names of all its hosts
    is_probed: bool = False
    roster: tuple[Machine, ...] = ()  # every host that works on this study and folder, as it is before its probe

    @classmethod
    def of(cls, host: str, variables: Mapping[str, Any], shape_of: ShapeSource = shapes.look_up) -> "HostPlan":
        described = machine.from_inventory(host, variables)
        if not described.variables.study:
            raise InputError(f"Host {host} has no study. Set rentbench_study in its inventory, or with -e.")
        path = study.find(described.variables.study)
        planned = cls(described, path, study.load(path), shape_of, frozenset(variables.get(machine.ALL_HOSTS, ())))
        machines = [described, *planned._colleagues(variables.get(machine.OTHERS, {}))]
        if not planned.results.method().names_products:
            stored = [run.record for run in planned.results.measured().values()]
            machines = [one.named_as_in(stored) for one in machines]
        machines = [one.described_by(planned.study) for one in machines]
        return replace(planned, machine=machines[0]).among(machines)

    def _colleagues(self, others: Mapping[str, Mapping[str, Any]]) -> list[Machine]:
        """A host whose variables are wrong is told so itself."""
        found = []
        for host, variables in others.items():
            with contextlib.suppress(InputError):
                other = replace(self, machine=machine.from_inventory(host, variables))
                if (study.find(other.machine.variables.study), other.results) == (self.study_path, self.results):
                    found.append(other.machine)
        return [one for one in found if one.host != self.machine.host]

    def among(self, machines: Sequence[Machine]) -> "HostPlan":
        """The same, with these descriptions of the roster's hosts."""
        known = {one.host: one for one in (*self.roster, *machines)}
        roster = tuple(known[host] for host in sorted(known))
        return self if roster == self.roster else replace(self, roster=roster)

    def of_host(self, host: str) -> "HostPlan":
        """The plan of a host of the roster, for the GPUs that it was last found to have."""
        (other,) = (one for one in self.roster if one.host == host)
        return replace(self, machine=wanted.as_last_probed(other, wanted.read(self.results.folder)))

    def probed(self, probe: Probe) -> "HostPlan":
        """The same, planned for the GPUs that the host really has."""
        return replace(self, machine=self.machine.probed(probe), is_probed=True)

    @cached_property
    def cells(self) -> list[PlannedCell]:
        others = [one for one in self.roster if one.host != self.machine.host]
        return self._planner(self.study, self.machine, self.shape_of, others=others)

    @cached_property
    def assisted(self) -> list[PlannedCell]:
        """Other hosts' cells that this host may do the prefill of."""
        me, splits = self.machine, self.study.prefills
        heads = (one for one in self.roster if (splits or one.variables.prefill) and not one.is_like(me))
        cells = (cell for head in heads for cell in self.of_host(head.host).cells if cell.fits)
        return list({cell.claim: cell for cell in cells if cell.helpers and me.host in cell.helpers.hosts}.values())

    @property
    def served(self) -> list[PlannedCell]:
        """Its own cells, and those that it may help with."""
        return [*self.assisted, *self.cells]

    @cached_property
    def _planner(self) -> wanted.Planner:
        stored = frozenset(run.record.setup for run in self.results.measured().values())
        return partial(plan.plan, method=self.results.method(), stored_setups=stored, folder=self.study_path.parent)

    @property
    def results(self) -> ResultsFolder:
        return ResultsFolder(
            Path(self.machine.variables.results or f"results/{self.study_path.stem}").expanduser().absolute()
        )

    @property
    def price(self) -> float | None:
        return self.machine.price(self.study)

    @property
    def usd_per_hour(self) -> float | None:
        """What the whole machine costs, whichever of its GPUs a cell uses."""
        count = len(self.machine.uuids) or self.machine.count or self._most_gpus()
        return self.price and self.price * count

    def _most_gpus(self) -> int:
        own = (cell.job for cell in self.cells)
        return max(job.layout.gpus // job.layout.nodes if job.helpers else job.gpus for job in own)

    @property
    def on_finish(self) -> str:
        return self.machine.variables.on_finish or self.study.on_finish

    def begin(self, pid: int, known_id: str = "") -> str:
        """Take the results folder for a process. Returns the sweep's id."""
        plan.refuse_unworkable(self.served)
        notes.skipped(self.results.folder)  # a damaged file is refused before any rent is spent
        sweep_id = self.results.acquire(pid, known_id)
        if self.price:
            self.results.price_in_force(self.machine.priced_as(self.study), self.price)
        self.results.quote(self.machine.other_offers(self.study))
        self.enlist()
        return sweep_id

    def enlist(self) -> None:
        """Tell the other hosts that this one is coming, and which of them it needs."""
        fitting = [cell for cell in self.cells if cell.fits]
        wants = {}
        if any(cell.helpers for cell in fitting):
            cells = (self if self.is_probed else self.of_host(self.machine.host)).cells
            wants = forming_teams.wants(cells, Progress(self.progress().trials))
        self.results.join(self.machine.host, Member([cell.claim for cell in fitting], wants=wants))

    def publish(self, cells: Sequence[PlannedCell] = ()) -> None:
        """Tell the report what is about to be measured: these cells, or else all. This can supersede earlier runs."""
        cells = cells or self.cells
        planned = [wanted.of(cell, self.study_path.stem, self.study, probed=self.is_probed) for cell in cells]
        self.results.change_wanted(lambda old: wanted.updated(old, planned, self.study, self.inventory, self._planner))
        for cell in cells:
            if cell.reason:
                self.results.note_skipped([job.setup for job in cell.jobs], cell.reason)

    def progress(self) -> Progress:
        return self.results.progress(self.machine.host)

    def remaining(self) -> list[PlannedCell]:
        return next_step.remaining(self.cells, self.progress())

    def to_serve(self) -> list[PlannedCell]:
        """The cells with runs left that may need this host, in the order to expect them."""
        return next_step.remaining(self.served, self.progress())

    def places_in(self, cell: PlannedCell) -> int:
        """How many machines like this one a cell keeps busy."""
        job = cell.job
        return 1 + job.helpers if all(one.is_like(self.machine) for one in (job.machine, *job.mates)) else 1

    def is_stranded(self) -> bool:
        return forming_teams.is_stranded(self.machine.host, self.cells, self.progress())

    def next(self) -> Measure | Assist | Wait | Finish:
        """Decide on the next step, and claim its cell. One host decides at a time, as each relies on the others."""
        host = self.machine.host
        if isinstance(booked := forming_teams.as_booked(host, self.results.bookings()), Wait):
            return booked  # without reading every run again
        with locked(self.results.folder / ".next.lock"):
            self.results.book(host, None)
            while isinstance(
                step := forming_teams.decide(host, self.cells, now := self._settled(), _new_id()), Abandon
            ):
                self.take(step.step)
                self.note_failure(step.step.id, Failure(step.reason))
            self._note_unstarted(now)
            working, wants = not isinstance(step, Finish), forming_teams.wants(self.cells, now)
            me = replace(now.me, working=working, wants=wants, state="busy" if isinstance(step, Measure) else "free")
            self.results.note_member(host, me)
            if isinstance(step, Measure):
                self.take(step)
                self.results.book(host, step.booking)
            elif isinstance(step, Assist):
                self.results.reach(step.booking.id, host, forming_teams.BEGUN)
            return step

    def finish(self) -> Finish:
        """Take no further cell."""
        progress = self._settled()
        self.results.note_member(self.machine.host, progress.me)
        self.results.leave(self.machine.host)
        return next_step.finish(self.cells, progress)

    def _note_unstarted(self, progress: Progress) -> None:
        """Tell the report which layouts of the cells that this host has ended were not worth starting."""
        for cell in self.cells:
            if progress.me.outcomes.get(cell.claim) and layout_search.is_probed(cell.jobs, progress.trials):
                search = LayoutSearch(cell.jobs, progress.trials)
                if hopeless := [job.setup for job in cell.jobs if search.cannot_win(job)]:
                    self.results.note_skipped(hopeless, NOT_STARTED)

    def _settled(self) -> Progress:
        progress = self.progress()
        return replace(progress, me=replace(progress.me, outcomes=next_step.outcomes(self.cells, progress)))

    def take(self, step: Measure) -> bool:
        if taken := self.results.take(step.cell.claim, self.machine.host, by_team=bool(step.cell.helpers)):
            self.results.note_tried(self.machine.host, step.id)
            self.results.note_skipped([step.job.setup], None)
        return taken

    def order(self, step: Measure | Assist, sweep_id: str) -> JobOrder:
        """Every member of a team works out its own part from the head's plan, so no setting is written to a file."""
        team = {host: self._teammate(host) for host in step.booking.hosts} if step.booking else {}
        led = self._led_by_other(step) if isinstance(step, Assist) else step
        records = [run.record for run in self.results.measured().values()]
        order = orders.measuring(led, records, self.progress().trials, sweep_id)
        return orders.for_member(order, led, team, self.machine.host) if team else order

    def order_or_note_failure(self, step: Measure | Assist, sweep_id: str) -> JobOrder | None:
        """None for a team that cannot work, such as one whose hosts share no network. That costs only its job."""
        try:
            return self.order(step, sweep_id)
        except InputError as error:
            if not (booking := step.booking):
                raise
            self.note_job_failure(booking.step, booking.id, Failure(str(error)), leads=isinstance(step, Measure))
            return None

    def _teammate(self, host: str) -> tuple[Machine, Probe]:
        (described,) = (one for one in self.roster if one.host == host)
        return described, read_json(self.results.host_folder(host) / "probe.json")

    def _led_by_other(self, step: Assist) -> Measure:
        head = self.of_host(step.booking.hosts[0])
        for cell in head.cells:
            for job in (job for job in cell.jobs if next_step.is_step_of(job, step.booking.step)):
                return Measure(job, cell, booking=step.booking)
        raise InputError(f"The study of {head.machine.host} has changed during the sweep. Run again to resume.")

    def note_failure(self, step_id: str, failure: Failure) -> None:
        self.results.note_tried(self.machine.host, step_id, failure)
        setups = [job.setup for cell in self.cells for job in cell.jobs if next_step.is_step_of(job, step_id)]
        self.results.note_skipped(setups[:1], failure.reason)

    def note_job_failure(self, step_id: str, booking_id: str, failure: Failure, *, leads: bool) -> None:
        """Of a job that may have a team. Its head records the failure, once the others have told it."""
        self.results.break_team(booking_id, f"On host {self.machine.host}: {failure.reason}")
        if leads:
            self.note_failure(step_id, failure)

    def note_lost(self, reason: str) -> None:
        """Tell the report why this host did not get to its remaining cells. A job's own failure says more."""
        self.results.leave(self.machine.host)
        progress = self.progress()
        own = (cell for cell in next_step.remaining(self.cells, progress) if cell.claim not in progress.taken)
        setups = [job.setup for cell in own for job in cell.jobs if not any(next_step.endings(job, progress.tried))]
        self.results.note_skipped(setups, f"Host {self.machine.host} was lost or refused: {reason}")
