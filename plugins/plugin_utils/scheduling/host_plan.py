"""One host's part in a sweep: its study, its cells and its results folder. Both entry points start here."""

import contextlib
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from ..capacity import shapes
from ..config import study, variable_names
from ..config.study import Study
from ..errors import InputError
from ..files import locked, read_json
from ..planning import estimate, machine, plan, wanted
from ..planning.entry import ShapeSource
from ..planning.job import Job
from ..planning.layout_search import LayoutSearch
from ..planning.machine import Machine
from ..planning.plan import PlannedCell
from ..planning.setting_search import SettingSearch
from ..protocol.probe import Probe
from ..records import notes
from ..records.record import Record
from ..records.results_folder import ResultsFolder
from . import forming_teams, next_step, orders, outdated, time_left
from .forming_teams import Abandon, Assist, Wait
from .next_step import Failure, Finish, Measure, Member, Progress
from .orders import JobOrder
from .outdated import Remeasuring
from .sweep_state import SweepState

NOT_STARTED = "Not started, since the plan and the other layouts' runs show that it cannot win."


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
        planned = cls(
            described, path, study.load(path), shape_of, frozenset(variables.get(variable_names.ALL_HOSTS, ()))
        )
        machines = [described, *planned._colleagues(variables.get(variable_names.OTHERS, {}))]
        machines = [one.described_by(planned.study) for one in machines]
        return replace(planned, machine=machines[0]).among(machines)

    def _colleagues(self, others: Mapping[str, Mapping[str, Any]]) -> list[Machine]:
        """Return the other hosts that work on this study and folder.

        A host whose variables are wrong is told so itself.
        """
        found = []
        for host, variables in others.items():
            with contextlib.suppress(InputError):
                other = replace(self, machine=machine.from_inventory(host, variables))
                if (study.find(other.machine.variables.study), other.results) == (self.study_path, self.results):
                    found.append(other.machine)
        return [one for one in found if one.host != self.machine.host]

    def among(self, machines: Sequence[Machine]) -> "HostPlan":
        """Return the same plan, with these descriptions of the roster's hosts."""
        known = {one.host: one for one in (*self.roster, *machines)}
        roster = tuple(known[host] for host in sorted(known))
        return self if roster == self.roster else replace(self, roster=roster)

    def of_host(self, host: str) -> "HostPlan":
        """Return the plan of a host of the roster, for the GPUs that it was last found to have."""
        (other,) = (one for one in self.roster if one.host == host)
        return replace(self, machine=other).as_last_probed()

    def as_last_probed(self) -> "HostPlan":
        """Return the plan that the results folder's runs belong to, with the GPUs that they were made on."""
        found = wanted.as_last_probed(self.machine, wanted.read(self.results.folder), self.records())
        return self if found == self.machine else replace(self, machine=found)

    def records(self) -> list[Record]:
        return [run.record for run in self.results.measured().values()]

    def probed(self, probe: Probe) -> "HostPlan":
        """Return the plan for the GPUs that the host really has."""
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

    @property
    def _planner(self) -> wanted.Planner:
        return partial(plan.plan, folder=self.study_path.parent)

    @property
    def results(self) -> ResultsFolder:
        return ResultsFolder.of(self.machine.variables.results, self.study_path)

    @property
    def state(self) -> SweepState:
        return SweepState(self.results.folder)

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
        return max(job.layout.gpus // job.layout.nodes if job.helpers else job.setup.gpus for job in own)

    @property
    def on_finish(self) -> str:
        return self.machine.variables.on_finish or self.study.on_finish

    def begin(self, pid: int, known_id: str = "") -> str:
        """Take the results folder for a process. Returns the sweep's id."""
        plan.refuse_unworkable(self.served)
        notes.skipped(self.results.folder)  # a damaged file is refused before any rent is spent
        sweep_id = self.state.acquire(pid, known_id)
        if self.price:
            self.state.price_in_force(self.machine.priced_as(self.study), self.price)
        self.state.quote(self.study.other_offers(self.machine.gpu, self.machine.offer))
        self.enlist()
        return sweep_id

    def enlist(self) -> None:
        """Tell the other hosts that this one is coming, and which of them it needs."""
        fitting = [cell for cell in self.cells if cell.fits]
        wants = {}
        if any(cell.helpers for cell in fitting):
            cells = (self if self.is_probed else self.of_host(self.machine.host)).cells
            wants = forming_teams.wants(cells, Progress(self.progress().trials))
        self.state.join(self.machine.host, Member([cell.claim for cell in fitting], wants=wants))

    @property
    def known_shapes(self) -> dict[str, dict[str, Any] | None]:
        """The shapes of its models as plain data, so that a later plan need not ask the Hub again."""
        downloads = [cell.job.download for cell in self.cells]
        return {shapes.name_of(one.model, one.revision): asdict(one.shape) if one.shape else None for one in downloads}

    def publish(self, cells: Sequence[PlannedCell] = ()) -> None:
        """Tell the report what is about to be measured: these cells, or else all. This can supersede earlier runs."""
        cells = cells or self.cells
        edition = wanted.edition_of(self.study, (cell.job.setup for cell in self.cells))
        planned = [wanted.of(cell, self.study_path.stem, edition, probed=self.is_probed) for cell in cells]
        wanted.change(self.results, lambda old: wanted.updated(old, planned, self.study, self.inventory, self._planner))
        for cell in cells:
            if cell.reason:
                self.results.note_skipped([job.setup for job in cell.jobs], cell.reason)

    def progress(self) -> Progress:
        return self.state.progress(self.machine.host)

    def remaining(self) -> list[PlannedCell]:
        return next_step.remaining(self.cells, self.progress())

    def remeasuring(self) -> Remeasuring | None:
        """Work out which cells are left only because their runs are of an older method, and what they will cost."""
        resumed = self if self.is_probed else self.as_last_probed()
        stored = list(self.results.measured().values())
        # A search is made again, even in a setup whose older runs have today's keys.
        kept = [job.setup.setup for cell in resumed.cells for job in cell.jobs if not job.schedule.is_search]
        cells, runs = [], []
        for cell in resumed.remaining():
            if older := outdated.to_replace(stored, cell.job.setup, kept):
                cells.append(cell)
                runs += older
        if not cells:
            return None
        time = None
        if estimate.is_possible(cells[0].job):
            on_each_machine = [cell for cell in cells for _ in range(self.places_in(cell))]
            time = time_left.on_host(resumed.cells, on_each_machine, self.progress().trials)
        return Remeasuring([cell.job.label for cell in cells], runs, time, self.usd_per_hour)

    def to_serve(self) -> list[PlannedCell]:
        """Return the cells with runs left that may need this host, in the order to expect them."""
        return next_step.remaining(self.served, self.progress())

    def open_cells(self) -> list[PlannedCell]:
        """Return the cells to serve, without those that another host is measuring alone."""
        now = self.progress()
        return [cell for cell in next_step.remaining(self.served, now) if cell.helpers or cell.claim not in now.taken]

    def places_in(self, cell: PlannedCell) -> int:
        """Return how many machines like this one a cell keeps busy."""
        job = cell.job
        return 1 + job.helpers if all(one.is_like(self.machine) for one in (job.machine, *job.mates)) else 1

    def numbered_job(self) -> Measure:
        """Return the job that rentbench_job_number names, whether or not it has runs left."""
        plan.refuse_unworkable(self.served)
        fitting, number = [cell for cell in self.cells if cell.fits], self.machine.variables.job_number
        if number > len(fitting):
            choices = "".join(f"\n  {place}: {cell.job.label}" for place, cell in enumerate(fitting, start=1))
            remedy = "Lower --cell or rentbench_job_number."
            raise InputError(f"There is no cell {number} among the {len(fitting)} that fit. {remedy}{choices}")
        cell = fitting[number - 1]
        if cell.job.helpers:
            raise InputError(f"{cell.job.label} needs several hosts. Measure it with site.yml or `rentbench run`.")
        return Measure(cell.job, cell)

    def is_stranded(self) -> bool:
        return forming_teams.is_stranded(self.machine.host, self.cells, self.progress())

    def next(self) -> Measure | Assist | Wait | Finish:
        """Decide on the next step, and claim its cell. One host decides at a time, as each relies on the others."""
        host = self.machine.host
        booked = forming_teams.as_booked(host, self.state.bookings())
        if isinstance(booked, Wait):
            return booked  # without reading every run again
        with locked(self.results.folder / ".next.lock"):
            self.state.book(host, None)
            step, now = self._decide()
            self._note_unstarted(now)
            working, wants = not isinstance(step, Finish), forming_teams.wants(self.cells, now)
            me = replace(now.me, working=working, wants=wants, state="busy" if isinstance(step, Measure) else "free")
            self.state.note_member(host, me)
            if isinstance(step, Measure):
                self.take(step)
                self.state.book(host, step.booking)
            elif isinstance(step, Assist):
                self.state.reach(step.booking.id, host, forming_teams.BEGUN)
            return step

    def _decide(self) -> tuple[Measure | Assist | Wait | Finish, Progress]:
        """Return the next step and the progress that led to it, after giving up the cells that lack a team."""
        while True:
            now = self._settled()
            step = forming_teams.decide(self.machine.host, self.cells, now, uuid.uuid4().hex)
            if not isinstance(step, Abandon):
                return step, now
            self.take(step.step)
            self.note_failure(step.step.id, Failure(step.reason))

    def finish(self) -> Finish:
        """Take no further cell."""
        progress = self._settled()
        self._note_unstarted(progress)
        self.state.note_member(self.machine.host, progress.me)
        self.state.leave(self.machine.host)
        return next_step.finish(self.cells, progress)

    def _note_unstarted(self, progress: Progress) -> None:
        """Tell the report which layouts and settings of the ended cells were not worth starting."""
        for cell in self.cells:
            is_searched = cell.fits and not any(next_step.layout_steps(cell, progress.trials))
            if progress.me.outcomes.get(cell.claim) or is_searched:
                search = LayoutSearch(cell.jobs, progress.trials)
                if hopeless := [job.setup for job in cell.jobs if search.cannot_win(job)]:
                    self.results.note_skipped(hopeless, NOT_STARTED)
                for job, reason in SettingSearch(cell.jobs, progress.trials).withheld:
                    self.results.note_skipped([job.setup], reason)

    def _settled(self) -> Progress:
        progress = self.progress()
        return replace(progress, me=replace(progress.me, outcomes=next_step.outcomes(self.cells, progress)))

    def take(self, step: Measure) -> bool:
        if taken := self.state.take(step.cell.claim, self.machine.host, by_team=bool(step.cell.helpers)):
            self.state.note_tried(self.machine.host, step.id)
            self.results.note_skipped([step.job.setup], None)
        return taken

    def order(self, step: Measure | Assist, sweep_id: str) -> JobOrder:
        """Return the roles' inputs for a step.

        Every member of a team works out its own part from the head's plan, so no setting is written to a file.
        """
        team = {host: self._teammate(host) for host in step.booking.hosts} if step.booking else {}
        led = self._led_by_other(step) if isinstance(step, Assist) else step
        order = orders.measuring(led, self.records(), self.progress().trials, sweep_id)
        return orders.for_member(order, led, team, self.machine.host) if team else order

    def order_or_note_failure(self, step: Measure | Assist, sweep_id: str) -> JobOrder | None:
        """Return a step's order, or None for a team that cannot work. That costs only its job.

        An example is a team whose hosts share no network.
        """
        try:
            return self.order(step, sweep_id)
        except InputError as error:
            booking = step.booking
            if booking is None:
                raise
            self.note_job_failure(booking.step, booking.id, Failure(str(error)), leads=isinstance(step, Measure))
            return None

    def _teammate(self, host: str) -> tuple[Machine, Probe]:
        (described,) = (one for one in self.roster if one.host == host)
        return described, read_json(self.results.host_folder(host) / "probe.json")

    def _led_by_other(self, step: Assist) -> Measure:
        head, trials = self.of_host(step.booking.hosts[0]), self.progress().trials
        for cell in head.cells:
            for job in next_step.jobs_of(cell, trials):
                if next_step.is_step_of(job, step.booking.step):
                    return Measure(job, cell, booking=step.booking)
        raise InputError(f"The study of {head.machine.host} has changed during the sweep. Run again to resume.")

    def note_failure(self, step_id: str, failure: Failure) -> None:
        self.state.note_tried(self.machine.host, step_id, failure)
        trials = self.progress().trials
        jobs = (job for cell in self.cells for job in next_step.jobs_of(cell, trials))
        setups = [job.setup for job in jobs if next_step.is_step_of(job, step_id)]
        self.results.note_skipped(setups[:1], failure.reason)

    def note_job_failure(self, step_id: str, booking_id: str, failure: Failure, *, leads: bool) -> None:
        """Note the failure of a job that may have a team. Its head records it, once the others have told it."""
        self.state.break_team(booking_id, f"On host {self.machine.host}: {failure.reason}")
        if leads:
            self.note_failure(step_id, failure)

    def note_lost(self, reason: str) -> None:
        """Tell the report why this host did not get to its remaining cells. A job's own failure says more."""
        self.state.leave(self.machine.host)
        progress = self.progress()
        own = (cell for cell in next_step.remaining(self.cells, progress) if cell.claim not in progress.taken)
        jobs = (job for cell in own for job in _jobs_left(cell, progress))
        setups = [job.setup for job in jobs if not any(next_step.endings(job, progress.tried))]
        self.results.note_skipped(setups, f"Host {self.machine.host} was lost or refused: {reason}")


def _jobs_left(cell: PlannedCell, progress: Progress) -> Sequence[Job]:
    """Return a cell's layouts while their search goes on, and afterwards the settings that are left to try."""
    if any(next_step.layout_steps(cell, progress.trials)):
        return cell.jobs
    return [step.job for step in next_step.steps(cell, progress.trials)]
