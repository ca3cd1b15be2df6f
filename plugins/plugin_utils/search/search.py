"""The next run of one layout. Short runs find its best load, and fresh ones at that load are ranked."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

from ..records.record import Stop
from ..records.trial import Trial
from . import limit, peak, queueing, sizes
from .attempts import MAX_RESTARTS, RETREAT_SHARE, Attempts
from .limit import Bracket
from .noise import NOISE, Estimate
from .peak import Point
from .schedule import Load, PlannedRun, Schedule

MAX_RUNS = 12  # of a search for the peak, and again of one for the objective
RIVALLED_REPEATS = 2  # at the best point of a layout, while it is level with the leader
FAR_BEHIND = 0.7  # of the leader's throughput, at which no other load is expected to save a layout


@dataclass(frozen=True)
class Stage:
    """What the search of a cell's layouts asks of one of them."""

    ranks: bool = True  # if not, it only finds out how the layout compares
    leader: Estimate | None = None  # the best `standing` of the layouts before it
    delays_answer: bool = False  # the best layout so far, or for a setting another cell, still lacks its ranked run


@dataclass(frozen=True)
class Search:
    schedule: Schedule
    earlier: Sequence[Trial]
    just_made: Sequence[Trial] = ()  # since the engines were first started for this job
    capacity: int = 1  # sequences that the replicas hold. The controller asks only whether anything is left.
    stage: Stage = Stage()
    hurry: bool = False  # the budget allows no more searching
    too_short: Sequence[Trial] = ()  # tries at the next run that left no record, and only show its pace

    def next(self) -> PlannedRun | None:
        wanted = () if self._attempts.are_spent else self._wanted()
        run = next((run for run in wanted if self._attempts.is_open(run.key)), None)
        return run and sizes.sized(run, self.schedule, [*self.trials, *self.too_short], self.capacity)

    def after(self, trial: Trial) -> "Search":
        if not trial.name:
            return replace(self, too_short=[*self.too_short, trial])
        return replace(self, just_made=[*self.just_made, trial], too_short=())

    @cached_property
    def standing(self) -> Estimate | None:
        """What layouts are compared by: the highest rate within the objective, or else the best throughput."""
        if self.schedule.rate:
            return Estimate(self._bracket.met) if self.schedule.is_search and self._bracket.met else None
        within = [one for one in self.points if all(limit.is_met(run, self.schedule.objective) for run in one.runs)]
        return peak.best(within).tok_s if within else None

    @cached_property
    def points(self) -> list[Point]:
        """The runs at a concurrency that steer it: those of its search, or else the listed ones."""
        runs = (run for run in self.trials if run.is_search != bool(self.schedule.concurrency))
        return peak.curve([run for run in runs if run.tok_s and 0 < run.concurrency < self._attempts.too_much])

    @cached_property
    def trials(self) -> list[Trial]:
        """The attempts at the schedule's runs so far."""
        return self.schedule.own((*self.earlier, *self.just_made))

    @cached_property
    def _attempts(self) -> Attempts:
        return Attempts(self.schedule, self.trials, self.just_made)

    def _wanted(self) -> Iterator[PlannedRun]:
        """Yield runs by falling worth, so that a budget that ends early has bought the ones that matter."""
        schedule, searching = self.schedule, self._searching()
        # Without a first run there is no rate to rank.
        if searching and not (self.hurry and (self.points or not schedule.rate)):
            yield self._search_at(searching)
            if schedule.is_search:
                return
        if not self.stage.ranks:
            return
        stops = self._chosen(searching) if schedule.is_search else {}
        loads = stops if schedule.is_search else self._listed()
        runs = (self._at(load, repeat, stops.get(load)) for load in loads for repeat in range(schedule.runs_at(load)))
        yield from sorted(runs, key=lambda run: run.repeat)
        # An overload may have been chance. A later command tries it again, if it kept the search from going higher.
        overload, is_fresh = self._attempts.overload, any(trial.overloaded for trial in self.just_made)
        if overload and schedule.is_search and self._peak_stop == "failure" and not (is_fresh or self.hurry):
            yield self._search_at(overload.concurrency) if overload.is_search else self._at(overload.concurrency)

    def _at(self, load: Load, repeat: int = 0, stop: Stop | None = None, *, is_search: bool = False) -> PlannedRun:
        concurrency, rate = (load, None) if isinstance(load, int) else (self.schedule.most_open, load)
        key = self.schedule.key(concurrency, repeat, rate, is_search=is_search)
        has_peak = rate and self.schedule.is_steady and self._peak_stop != "limit"
        most = self._peak_requests_s if has_peak and self.points else None
        return PlannedRun(key, concurrency, repeat, rate=rate, is_search=is_search, stop=stop, peak_requests_s=most)

    def _search_at(self, load: float) -> PlannedRun:
        made = sum(run.is_search and run.valid and run.load == load for run in self.trials)
        return self._at(load, made, is_search=True)

    def _listed(self) -> Sequence[Load]:
        """After a crash the lowest load comes first, as rates always do."""
        schedule, leader = self.schedule, self.stage.leader
        if leader and self.standing and not schedule.objective and self.standing.value < FAR_BEHIND * leader.value:
            return []
        if schedule.rate == "recorded":
            return ["recorded"]
        loads = map(float, schedule.rate) if isinstance(schedule.rate, list) else schedule.concurrency
        highest_first = not (schedule.rate or any(trial.crashed for trial in self.trials))
        return [load for load in sorted(set(loads), reverse=highest_first) if load < self._attempts.crashed_at]

    def _searching(self) -> float | None:
        """Return the load of the next search run."""
        attempts = self._attempts
        if not (self.schedule.finds_peak and attempts.may_search):
            return None
        if not self.points:
            return peak.at_most(min(self.capacity, RETREAT_SHARE * attempts.too_much), attempts.allowed)
        return (self._for_peak() or self._for_limit()) if attempts.crashes < MAX_RESTARTS else None

    def _for_peak(self) -> int | None:
        """Find where the replicas are just full. Only the layout that is ranked at its peak gets other loads."""
        if sum(len(point.runs) for point in self.points) >= MAX_RUNS:
            return None
        load = peak.towards_full(self.points, self._attempts.allowed)
        if load or self.schedule.rate:
            return load
        if self.stage.ranks:
            return peak.beside_best(self.points, self._attempts.allowed)
        best, leader = peak.best(self.points), self.stage.leader
        is_rivalled = leader and not self.schedule.objective and best.tok_s.is_level_with(leader)
        return best.concurrency if is_rivalled and len(best.runs) < RIVALLED_REPEATS else None

    def _for_limit(self) -> float | None:
        """Narrow down the highest load that is served. At a concurrency, the runs for the peak are among its own."""
        schedule, bracket, leader = self.schedule, self._bracket, self.stage.leader
        made = sum(run.is_search for run in bracket.runs)
        if schedule.rate == "auto" and made < MAX_RUNS and not bracket.is_hopeless(schedule.replicas):
            return bracket.next_rate(self._top_rate, (1 + NOISE) * leader.value if leader else 0)
        if schedule.objective and not schedule.rate and made < 2 * MAX_RUNS and (load := bracket.middle):
            nearest = peak.at_most(load, self._attempts.allowed)
            return nearest if nearest and bracket.met < nearest < bracket.missed else None
        return None

    def _chosen(self, searching: float | None) -> dict[Load, Stop]:
        """Return the loads to rank, each with why the search went no higher. `searching` is what it would try next."""
        if not self.points:
            return {searching: "budget"} if searching else {}
        bracket, at_peak = self._bracket, peak.best(self.points).concurrency
        stop: Stop = "budget" if searching else "objective" if bracket.met else "unreachable"
        if not self.schedule.rate:
            is_held_back = self.schedule.objective and bracket.met not in (0, at_peak)
            lower: dict[Load, Stop] = {int(bracket.met): stop} if is_held_back else {}
            return {at_peak: "budget" if searching else self._peak_stop, **lower}
        if not bracket.met:
            rate = min(self._for_limit() or 0, self._unqueued_rate) if searching else bracket.nearest_miss
            return {limit.rounded(rate): stop} if rate else {}
        if not searching and bracket.missed == self._top_rate:
            ceiling: Stop = "queue" if self._top_rate < self._peak_requests_s else "peak"
            stop = ceiling if self._peak_stop in ("full", "level") else self._peak_stop
        rate = limit.rounded(bracket.met * (limit.RANKED_SHARE if self.schedule.objective else 1))
        is_ranked = any(run.rate == rate for run in self.schedule.ranked(self.trials))  # for an earlier objective
        return {rate if is_ranked else min(rate, limit.rounded(self._unqueued_rate)): stop}

    @cached_property
    def _bracket(self) -> Bracket:
        if not self.schedule.rate:
            top: float = peak.best(self.points).concurrency + 1
        else:  # a batch also has its start and its end, so it reads below the peak
            top = self._top_rate if self.schedule.is_steady else math.inf
        runs = [run for run in self.trials if bool(run.rate) == bool(self.schedule.rate)]
        return Bracket.of(runs, self.schedule.objective, top)

    @cached_property
    def _peak_requests_s(self) -> float:
        return max((fmean(run.requests_s for run in point.runs) for point in self.points), default=0)

    @cached_property
    def _unqueued_rate(self) -> float:
        slots = self.points[-1].fills_at if self.points and self.schedule.is_steady else None
        return queueing.highest_rate(self.schedule.objective, self._peak_requests_s, slots)

    @property
    def _top_rate(self) -> float:
        return limit.top_rate(self._peak_requests_s, self._unqueued_rate)

    @cached_property
    def _peak_stop(self) -> Stop:
        if self.points and not peak.is_rising(self.points):
            return "level"
        if self.points and self.points[-1].is_full:
            return "full"
        return "failure" if self._attempts.overload else "limit"
