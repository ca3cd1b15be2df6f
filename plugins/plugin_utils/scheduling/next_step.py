"""What a host does next. `site.yml` and the runner both ask this, and neither decides anything itself."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from ..planning import setting_choice
from ..planning.job import Job
from ..planning.layout_search import LayoutSearch
from ..planning.plan import Helpers, PlannedCell
from ..planning.setting_search import SettingSearch
from ..records.trial import Trial
from ..records.tried import SETTINGS
from ..search.search import Stage

ENOUGH_FAILURES = 2  # of cells in a row, to blame the host; of working hosts, to blame the cell


@dataclass(frozen=True)
class Failure:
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
class Progress:
    """A sweep's progress, as one host sees it."""

    trials: Sequence[Trial] = ()  # every stored attempt
    tried: Mapping[str, Failure | None] = field(default_factory=dict)  # the steps begun in this invocation, by id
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
    stage: Stage = field(default_factory=Stage)
    is_loaded: bool = False  # the host's last step was the same job's, and left its replicas up
    booking: Booking | None = None  # where the job needs a team

    @property
    def id(self) -> str:
        return _step_id(self.job, self.stage)

    def made(self, trials: Sequence[Trial]) -> list[Trial]:
        """Return the attempts at this step's runs: the ranked ones, unless it only compares its layout."""
        return [trial for trial in self.job.schedule.own(trials) if not (trial.is_search and self.stage.ranks)]


@dataclass(frozen=True)
class Finish:
    failures: Mapping[str, str]  # from a job's label to the reason
    stepped_aside: bool = False  # it keeps failing, and leaves cells to other hosts
    busy_peers: Mapping[str, Member] = field(default_factory=dict)  # those at work on a cell that it could take over


def next_step(cells: Sequence[PlannedCell], progress: Progress) -> Measure | Finish:
    """Choose among the cells that a host serves alone. `forming_teams` decides on those that need a team."""
    return next((step for step in queue(cells, progress) if not step.cell.helpers), None) or finish(cells, progress)


def queue(cells: Sequence[PlannedCell], progress: Progress) -> list[Measure]:
    """Return the next step of each cell that is open to this host.

    Each step that has work left is begun once by a host in an invocation, and a cell's steps follow each other.
    Its settings are tried while the model is at hand, unless the budget puts them off for other cells' answers.
    """
    free = [cell for cell in remaining(cells, progress) if cell.claim not in progress.taken]
    wanted = [(cell, _next_layout(cell, progress)) for cell in free if not _is_declined(cell, progress)]
    stage = Stage(delays_answer=any(step for _, step in wanted))
    found = (step or next(_setting_steps(cell, progress.trials, progress.tried, stage), None) for cell, step in wanted)
    firsts = list(filter(None, found))
    return [replace(step, later=[other.cell for other in firsts if other is not step]) for step in firsts]


def finish(cells: Sequence[PlannedCell], progress: Progress) -> Finish:
    """End a host's work, and list its failures.

    A cell that this host has not tried is not its failure, unless it has no attempts left to try it with.
    """
    untried = [cell for cell in remaining(cells, progress) if not _is_begun(cell, progress)]
    others = {*progress.taken, *(cell.claim for cell in untried)}
    own = (cell for cell in cells if cell.fits and (_is_begun(cell, progress) or cell.claim not in others))
    failures = dict(filter(None, (_failure(cell, progress) for cell in own)))
    if _keeps_failing(progress):
        return Finish(failures, stepped_aside=any(cell.claim not in progress.taken for cell in untried))
    alone = (cell for cell in untried if not cell.helpers and any(layout_steps(cell, progress.trials)))
    held = {cell.claim for cell in alone} & progress.taken.keys()
    busy = {
        name: peer
        for name, peer in progress.peers.items()
        if peer.working and any(progress.taken[claim] == name and claim not in peer.outcomes for claim in held)
    }
    return Finish(failures, busy_peers=busy)


def outcomes(cells: Sequence[PlannedCell], progress: Progress) -> dict[str, bool]:
    """Return this host's outcomes, with that of the cell which it has just ended.

    Running out of budget is no failure.
    """
    found = dict(progress.me.outcomes)
    for cell in cells:
        if cell.claim not in found and _is_begun(cell, progress) and not _next_layout(cell, progress):
            ended = [failure for job in cell.jobs for failure in endings(job, progress.tried)]
            ran_out_of_budget = all(failure and not failure.is_fault for failure in ended)
            answered = is_answered(cell, progress.trials)
            if answered or not ran_out_of_budget:
                found[cell.claim] = answered
    return found


def steps(cell: PlannedCell, trials: Sequence[Trial], tried: Mapping[str, Failure | None] = {}) -> Iterator[Measure]:
    """Yield the steps that a cell has left, the next one first: those of its layouts, and then of its settings."""
    yield from layout_steps(cell, trials, tried)
    yield from _setting_steps(cell, trials, tried, Stage())


def layout_steps(
    cell: PlannedCell, trials: Sequence[Trial], tried: Mapping[str, Failure | None] = {}
) -> Iterator[Measure]:
    """Return the steps that give a cell its answer. A layout that had a fault gets no further step.

    A layout that the budget put off, for the sake of the cell's answer, comes up again once there is one.
    """

    def may_begin(job: Job, stage: Stage) -> bool:
        begun = [ending for ending in endings(job, tried) if not (ending and ending.is_refusal)]
        has_had_its_turn = any(ending and ending.is_fault for ending in begun) if stage.ranks else bool(begun)
        return _step_id(job, stage) not in tried and not has_had_its_turn

    done = [(step_id, failure) for step_id, failure in tried.items() if not (failure and failure.is_refusal)]
    last = done[-1] if done else ("", None)
    loaded = next((job for job in cell.jobs if is_step_of(job, last[0]) and not last[1]), None)
    search = LayoutSearch(cell.jobs, trials, may_begin)
    return (Measure(job, cell, (), stage, job is loaded) for job, stage in search.steps())


def _setting_steps(
    cell: PlannedCell, trials: Sequence[Trial], tried: Mapping[str, Failure | None], stage: Stage
) -> Iterator[Measure]:
    """Yield one step for each setting. They keep their order, so one that the budget refuses holds back the rest."""
    for job in SettingSearch(cell.jobs, trials).left():
        if all(ending and ending.is_refusal for ending in endings(job, tried)):
            if _step_id(job, stage) in tried:
                return
            yield Measure(job, cell, stage=stage)


def jobs_of(cell: PlannedCell, trials: Sequence[Trial]) -> list[Job]:
    """Return every job that a step of a cell can have, given these runs."""
    return [*cell.jobs, *SettingSearch(cell.jobs, trials).jobs]


def most_steps(cell: PlannedCell) -> int:
    """Count the steps that a cell can take at most. Each of several layouts may be compared, and then ranked."""
    of_layouts = 2 * len(cell.jobs) if len(cell.jobs) > 1 else 1
    return of_layouts + len(SETTINGS) if setting_choice.is_tuned(cell.job) else of_layouts


def _step_id(job: Job, stage: Stage) -> str:
    if stage.ranks:
        return f"{job.id}-early" if stage.delays_answer else job.id
    return f"{job.id}-early-search" if stage.delays_answer else f"{job.id}-search"


def is_step_of(job: Job, step_id: str) -> bool:
    return step_id.startswith(job.id)


def endings(job: Job, tried: Mapping[str, Failure | None]) -> list[Failure | None]:
    """List how each begun step of a job ended: with a failure, or with None."""
    return [failure for step_id, failure in tried.items() if is_step_of(job, step_id)]


def _is_begun(cell: PlannedCell, progress: Progress) -> bool:
    return any(endings(job, progress.tried) for job in cell.jobs)


def _next_layout(cell: PlannedCell, progress: Progress) -> Measure | None:
    return next(layout_steps(cell, progress.trials, progress.tried), None)


def _is_declined(cell: PlannedCell, progress: Progress) -> bool:
    """Return whether the cell has failed often enough, or this host has and another one can take the cell."""
    if _is_begun(cell, progress):
        return False
    able = (peer for peer in progress.peers.values() if peer.working and peer.latest is not False)
    has_taker = any(cell.claim in peer.claims and cell.claim not in peer.outcomes for peer in able)
    return _failures_elsewhere(cell.claim, progress) >= ENOUGH_FAILURES or (has_taker and _keeps_failing(progress))


def _failures_elsewhere(claim: str, progress: Progress) -> int:
    """Count a cell's failures on other hosts that have shown that they can measure something."""
    return sum(peer.outcomes.get(claim) is False for peer in progress.peers.values() if any(peer.outcomes.values()))


def _keeps_failing(progress: Progress) -> bool:
    own = [answered for claim, answered in progress.me.outcomes.items() if not _failures_elsewhere(claim, progress)]
    return own[-ENOUGH_FAILURES:] == [False] * ENOUGH_FAILURES


def remaining(cells: Sequence[PlannedCell], progress: Progress) -> list[PlannedCell]:
    """Return the cells with runs left. Those that need a team are first, while all hosts are free for one.

    Then comes the one that this host took last. Those that others did are last.
    """
    fitting = (cell for cell in cells if cell.fits)
    unfinished = (cell for cell in fitting if any(steps(cell, progress.trials)))
    return sorted(
        unfinished, key=lambda c: (not c.helpers, c.claim != progress.resumed, c.claim in progress.resumed_elsewhere)
    )


def is_answered(cell: PlannedCell, trials: Sequence[Trial]) -> bool:
    return any(job.schedule.ranked(trials) for job in cell.jobs)


def _failure(cell: PlannedCell, progress: Progress) -> tuple[str, str] | None:
    """Return the label and the reason of a cell that has failed, or None.

    A cell fails if it has no valid run, or its only layout had a fault. A search can lose a layout or a setting.
    """
    failures = [(job, failure) for job in cell.jobs for failure in endings(job, progress.tried) if failure]
    if progress.me.outcomes.get(cell.claim, is_answered(cell, progress.trials)):
        failures = [(job, failure) for job, failure in failures if failure.is_fault and len(cell.jobs) == 1]
    elif not failures:
        return cell.job.label, _why_invalid(cell, progress)
    return next(((job.label, failure.reason) for job, failure in failures), None)


def _why_invalid(cell: PlannedCell, progress: Progress) -> str:
    made = (trial for job in cell.jobs for trial in job.schedule.own(progress.trials))
    faults = {fault for trial in made for fault in trial.faults}
    if any(layout_steps(cell, progress.trials)):
        remedy = "Fix the cause, and run again to retry."
    else:
        remedy = "This machine has had its attempts. Use another, or raise max_attempts."
    return f"No run is valid ({', '.join(sorted(faults))}). {remedy}"
