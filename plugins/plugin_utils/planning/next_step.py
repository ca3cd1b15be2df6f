"""What a host does next. `site.yml` and the runner both ask this, and neither decides anything itself."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from ..shared import tuning
from ..shared.schedule import Schedule
from ..shared.trial import Trial
from ..shared.tuning import Tuning
from . import layout_search
from .job import Job
from .layout_search import LayoutSearch
from .plan import Helpers, PlannedCell

ENOUGH_FAILURES = 2  # of cells in a row, to blame the host; of working hosts, to blame the cell


@dataclass(frozen=True)
class Setback:
    """Why a job ended early."""

    reason: str
    is_fault: bool = True  # a budget that ran out is none
    is_refusal: bool = False  # nothing was done, so the replicas of the step before are still up


@dataclass(frozen=True)
class Member:
    """One host's part in this invocation."""

    claims: Sequence[str] = ()  # of the cells that it can measure
    outcomes: Mapping[str, bool] = field(default_factory=dict)  # in order: whether it answered each cell that it ended
    working: bool = True  # it will ask for another cell
    wants: Mapping[str, Helpers] = field(default_factory=dict)  # by claim, for its cells that need a team
    state: Literal["new", "free", "busy"] = "new"  # a free host has no cell of its own under way

    @property
    def latest(self) -> bool | None:
        return next(reversed(list(self.outcomes.values())), None)


@dataclass(frozen=True)
class Booking:
    """A team, for one step of its head."""

    id: str
    step: str
    hosts: Sequence[str]  # by rank, so the head is first
    reached: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the hosts that have got to each stage
    problem: str | None = None  # why a member cannot go on


@dataclass(frozen=True)
class Standing:
    """Where a sweep stands, as one host sees it."""

    trials: Sequence[Trial] = ()  # every stored attempt
    tried: Mapping[str, Setback | None] = field(default_factory=dict)  # the steps begun in this invocation, by id
    taken: Mapping[str, str] = field(default_factory=dict)  # the claims that other hosts hold, and their names
    resumed: str | None = None  # the claim that it took last, which it may still be measuring
    resumed_elsewhere: frozenset[str] = frozenset()  # likewise, of the other hosts
    me: Member = field(default_factory=Member)
    peers: Mapping[str, Member] = field(default_factory=dict)
    bookings: Sequence[Booking] = ()


@dataclass(frozen=True)
class Measure:
    job: Job
    cell: PlannedCell
    later: Sequence[PlannedCell] = ()  # the cells that are expected to follow on this host
    tuning: Tuning | None = None  # where load probes steer the search
    is_loaded: bool = False  # the host's last step was the same job's, and left its replicas up
    booking: Booking | None = None  # where the job needs a team

    @classmethod
    def whole(cls, job: Job, cell: PlannedCell, later: Sequence[PlannedCell] = ()) -> "Measure":
        """All of one job, whatever the cell's other layouts do."""
        return cls(job, cell, later, Tuning(tuning.goals(job.schedule)) if job.is_probed else None)

    @property
    def id(self) -> str:
        return _step_id(self.job, self.tuning)

    def made(self, trials: Sequence[Trial]) -> list[Trial]:
        """The attempts at what it is for."""
        only_probes = self.tuning and not self.tuning.confirm
        return tuning.attempts(self.job.schedule, trials) if only_probes else self.job.schedule.own(trials)


@dataclass(frozen=True)
class Finish:
    failures: Mapping[str, str]  # from a job's label to the reason
    stepped_aside: bool = False  # it keeps failing, and leaves cells to other hosts
    busy_peers: Mapping[str, Member] = field(default_factory=dict)  # those at work on a cell that it could take over


def next_step(cells: Sequence[PlannedCell], standing: Standing) -> Measure | Finish:
    """Of the cells that a host serves alone. `muster` decides on those that need a team."""
    return next((step for step in queue(cells, standing) if not step.cell.helpers), None) or finish(cells, standing)


def queue(cells: Sequence[PlannedCell], standing: Standing) -> list[Measure]:
    """The next step of each cell that is open to this host.

    Each step that has work left is begun once by a host in an invocation, and a cell's steps follow each other.
    """
    free = [cell for cell in remaining(cells, standing) if cell.claim not in standing.taken]
    wanted = (cell for cell in free if not _is_declined(cell, standing))
    firsts = {cell.claim: step for cell in wanted if (step := _next_in(cell, standing))}
    return [
        replace(step, later=[other.cell for other in firsts.values() if other is not step]) for step in firsts.values()
    ]


def finish(cells: Sequence[PlannedCell], standing: Standing) -> Finish:
    """A cell that this host has not tried is not its failure, unless it has no attempts left to try it with."""
    untried = [cell for cell in remaining(cells, standing) if not _is_begun(cell, standing)]
    others = {*standing.taken, *(cell.claim for cell in untried)}
    own = (cell for cell in cells if cell.fits and (_is_begun(cell, standing) or cell.claim not in others))
    failures = dict(filter(None, (_failure(cell, standing) for cell in own)))
    if _keeps_failing(standing):
        return Finish(failures, stepped_aside=any(cell.claim not in standing.taken for cell in untried))
    held = {cell.claim for cell in untried if not cell.helpers} & standing.taken.keys()
    busy = {
        name: peer
        for name, peer in standing.peers.items()
        if peer.working and any(standing.taken[claim] == name and claim not in peer.outcomes for claim in held)
    }
    return Finish(failures, busy_peers=busy)


def outcomes(cells: Sequence[PlannedCell], standing: Standing) -> dict[str, bool]:
    """This host's outcomes, with that of the cell which it has just ended. Running out of budget is no failure."""
    found = dict(standing.me.outcomes)
    for cell in cells:
        if cell.claim not in found and _is_begun(cell, standing) and not _next_in(cell, standing):
            setbacks = (setback for job in cell.jobs for setback in endings(job, standing.tried))
            if (answered := is_answered(cell, standing.trials)) or any(not one or one.is_fault for one in setbacks):
                found[cell.claim] = answered
    return found


def steps(cell: PlannedCell, trials: Sequence[Trial], tried: Mapping[str, Setback | None] = {}) -> Iterator[Measure]:
    """The steps that a cell has left, the next one first. A layout that had a fault gets no further step."""

    def may_begin(job: Job, asked: Tuning | None) -> bool:
        return _step_id(job, asked) not in tried and not any(one and one.is_fault for one in endings(job, tried))

    if not layout_search.is_probed(cell.jobs, trials):
        left = (job for job in cell.jobs if schedule_of(job, cell, trials).next(trials))
        return (Measure(job, cell) for job in left if may_begin(job, None))
    done = [(step_id, setback) for step_id, setback in tried.items() if not (setback and setback.is_refusal)]
    last = done[-1] if done else ("", None)
    loaded = next((job for job in cell.jobs if is_step_of(job, last[0]) and not last[1]), None)
    search = LayoutSearch(cell.jobs, trials, may_begin, loaded)
    return (Measure(job, cell, (), asked, job is loaded) for job, asked in search.steps())


def most_steps(cell: PlannedCell) -> int:
    """A layout is probed, and then confirmed for each goal. Whole runs may have to follow."""
    return sum(2 + len(tuning.goals(job.schedule)) if job.is_probed else 1 for job in cell.jobs)


def _step_id(job: Job, asked: Tuning | None) -> str:
    return f"{job.id}-{'-'.join(asked.confirm) or 'probes'}" if asked else job.id


def is_step_of(job: Job, step_id: str) -> bool:
    return step_id.startswith(job.id)


def endings(job: Job, tried: Mapping[str, Setback | None]) -> list[Setback | None]:
    """Of each step of a job that has been begun."""
    return [setback for step_id, setback in tried.items() if is_step_of(job, step_id)]


def _is_begun(cell: PlannedCell, standing: Standing) -> bool:
    return any(endings(job, standing.tried) for job in cell.jobs)


def _next_in(cell: PlannedCell, standing: Standing) -> Measure | None:
    return next(steps(cell, standing.trials, standing.tried), None)


def _is_declined(cell: PlannedCell, standing: Standing) -> bool:
    """Whether the cell has failed often enough, or this host has and another one can take the cell."""
    if _is_begun(cell, standing):
        return False
    able = (peer for peer in standing.peers.values() if peer.working and peer.latest is not False)
    has_taker = any(cell.claim in peer.claims and cell.claim not in peer.outcomes for peer in able)
    return _failures_elsewhere(cell.claim, standing) >= ENOUGH_FAILURES or (has_taker and _keeps_failing(standing))


def _failures_elsewhere(claim: str, standing: Standing) -> int:
    """On hosts that have shown that they can measure something."""
    return sum(peer.outcomes.get(claim) is False for peer in standing.peers.values() if any(peer.outcomes.values()))


def _keeps_failing(standing: Standing) -> bool:
    own = [answered for claim, answered in standing.me.outcomes.items() if not _failures_elsewhere(claim, standing)]
    return own[-ENOUGH_FAILURES:] == [False] * ENOUGH_FAILURES


def remaining(cells: Sequence[PlannedCell], standing: Standing) -> list[PlannedCell]:
    """The cells with runs left. Those that need a team are first, while all hosts are free for one.

    Then comes the one that this host took last. Those that others did are last.
    """
    fitting = (cell for cell in cells if cell.fits)
    unfinished = (cell for cell in fitting if any(steps(cell, standing.trials)))
    return sorted(
        unfinished, key=lambda c: (not c.helpers, c.claim != standing.resumed, c.claim in standing.resumed_elsewhere)
    )


def schedule_of(job: Job, cell: PlannedCell, trials: Sequence[Trial]) -> Schedule:
    """To stay in a search, a layout must come near the best of those before it, unless there is an objective."""
    earlier = () if job.schedule.objective else cell.jobs[: cell.jobs.index(job)]
    leader = max((trial.rate for other in earlier for trial in other.schedule.own(trials)), default=0)
    if job.schedule.rate:
        leader = max((other.schedule.highest_rate(trials) for other in cell.jobs[: cell.jobs.index(job)]), default=0)
    return replace(job.schedule_here, leader=leader)


def has_runs_left(job: Job, cell: PlannedCell, trials: Sequence[Trial]) -> bool:
    return any(step.job is job for step in steps(cell, trials))


def is_answered(cell: PlannedCell, trials: Sequence[Trial]) -> bool:
    return any(trial.valid for job in cell.jobs for trial in job.schedule.own(trials))


def _failure(cell: PlannedCell, standing: Standing) -> tuple[str, str] | None:
    """A cell fails if it has no valid run, or its only layout had a fault. A search can lose a layout."""
    setbacks = [(job, setback) for job in cell.jobs for setback in endings(job, standing.tried) if setback]
    if standing.me.outcomes.get(cell.claim, is_answered(cell, standing.trials)):
        setbacks = [(job, setback) for job, setback in setbacks if setback.is_fault and len(cell.jobs) == 1]
    elif not setbacks:
        return cell.job.label, _why_invalid(cell, standing)
    return next(((job.label, setback.reason) for job, setback in setbacks), None)


def _why_invalid(cell: PlannedCell, standing: Standing) -> str:
    made = (trial for job in cell.jobs for trial in tuning.attempts(job.schedule, standing.trials))
    faults = {fault for trial in made for fault in trial.faults}
    if any(steps(cell, standing.trials)):
        remedy = "Fix the cause, and run again to retry."
    else:
        remedy = "This machine has had its attempts. Use another, or raise max_attempts."
    return f"No run is valid ({', '.join(sorted(faults))}). {remedy}"
