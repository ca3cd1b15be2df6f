"""The search within one layout that load probes steer, and the runs that confirm it.

Each choice follows from the probes and runs so far, so hosts and the controller decide alike, and a search resumes.
"""

import math
from bisect import bisect
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from ..records import keys
from ..records.trial import Trial
from ..records.workload import Workload
from . import load_probe, probe_curve, search
from .load_probe import PlannedProbe
from .probe_curve import NEAR, Sustained
from .schedule import (
    BRIEF_WAVES,
    KEEP_AFTER_ONE_RUN,
    MAX_CONCURRENCY,
    MAX_INVALID,
    MAX_INVALID_AT_ANY_LOAD,
    RETREAT_SHARE,
    SAFE_SHARE,
    PlannedRun,
    Schedule,
    breaking_point,
)

Goal = Literal["peak", "objective"]  # the most throughput, and the most within the latency objective
Next = PlannedProbe | PlannedRun

STEP = 1.4  # between the concurrencies that are probed below the best
# Probes at the best point, at points that are too close to it to call, and at the best of a layout that has rivals.
REPEATS, CLOSE_REPEATS, RIVALLED_REPEATS = 2, 3, 6
MAX_PROBES = 32
MAX_CONFIRMATIONS = 6  # concurrencies at which an objective is tried with a run
LEAST_WINDOW_SHARE, LEAST_WINDOW_S = 0.2, 0.5  # of min_duration_s


@dataclass(frozen=True)
class Tuning:
    """What the search of a cell's layouts asks of one of them."""

    confirm: tuple[Goal, ...]  # the goals that get a run; none while other layouts are still to be probed
    leader: Sustained | None = None  # the best of the layouts before it


@dataclass(frozen=True)
class Capacity:
    """How many requests the replicas hold together."""

    staggered: int = 1
    in_step: int = MAX_CONCURRENCY  # where all reach their full length at once, as in a run

    @classmethod
    def of(cls, kv_tokens: int | None, workload: Workload, batch_limit: int, replicas: int) -> "Capacity":
        """From the figures of one replica."""
        held = load_probe.filling(kv_tokens or 0, workload), (kv_tokens or 0) // workload.sequence_len
        return cls(*(replicas * min(sequences or batch_limit, batch_limit) for sequences in held))


UNKNOWN = Capacity()  # to the controller, which asks only whether anything is left


def goals(schedule: Schedule) -> tuple[Goal, ...]:
    return ("peak", "objective") if schedule.objective else ("peak",)


def least_window_s(schedule: Schedule) -> float:
    return max(LEAST_WINDOW_S, LEAST_WINDOW_SHARE * schedule.min_duration_s)


def may_be_brief(schedule: Schedule) -> bool:
    """A run's first wave arrives at once, so its latencies depend on how many waves follow.

    A study that asks for more than the usual waves gets them.
    """
    return BRIEF_WAVES < schedule.waves <= Schedule.waves and not (schedule.objective or schedule.num_prompts)


def probes_of(schedule: Schedule, trials: Iterable[Trial]) -> list[Trial]:
    key = keys.load_probe(schedule.setup)
    return [trial for trial in trials if trial.key == key]


def attempts(schedule: Schedule, trials: Sequence[Trial]) -> list[Trial]:
    """At a schedule's runs and its load probes."""
    return [*schedule.own(trials), *probes_of(schedule, trials)]


def is_possible(schedule: Schedule, trials: Iterable[Trial]) -> bool:
    """False once a host's client could not send a probe. Whole runs then steer the search."""
    return schedule.probed and not any(trial.unsendable for trial in probes_of(schedule, trials))


@dataclass(frozen=True)
class Search:
    schedule: Schedule
    workload: Workload
    earlier: Sequence[Trial]
    just_made: Collection[Trial] = ()  # since the engines were first started for this job

    def next(self, tuning: Tuning, capacity: Capacity = UNKNOWN, *, hurry: bool = False) -> Next | None:
        """In a `hurry`, the probes so far have to do."""
        failed = [trial for trial in self.just_made if not trial.valid]
        if len(failed) >= MAX_INVALID or sum(not trial.overloaded for trial in failed) >= MAX_INVALID_AT_ANY_LOAD:
            return None
        wanted = self._wanted(tuning, capacity, hurry=hurry)
        return next((step for step in wanted if step and not (hurry and isinstance(step, PlannedProbe))), None)

    def best(self, goal: Goal) -> Sustained | None:
        return probe_curve.best(self.points if goal == "peak" else [p for p in self.points if self._meets(p)])

    def is_confirmed(self, goal: Goal) -> bool:
        """Whether a valid run stands behind the goal."""
        return any(goal == "peak" or self.schedule.meets_objective(run) for run in self._runs if run.valid)

    @cached_property
    def points(self) -> list[Sustained]:
        valid = ((trial.concurrency, trial.reading) for trial in self._probes if trial.valid and trial.reading)
        return [point for point in probe_curve.curve(valid) if point.concurrency <= self._ceiling]

    @cached_property
    def _probes(self) -> list[Trial]:
        return probes_of(self.schedule, (*self.earlier, *self.just_made))

    @cached_property
    def _runs(self) -> list[Trial]:
        return self.schedule.own((*self.earlier, *self.just_made))

    def _failed_here(self, trials: Iterable[Trial]) -> list[Trial]:
        return [trial for trial in trials if not trial.valid and trial.machine == self.schedule.machine]

    @cached_property
    def _overloads(self) -> list[Trial]:
        """The attempts at the lowest load that was too much. A run in step can be too much where a probe was not."""
        found = []
        for trials in (self._probes, self._runs):
            overloads = [trial for trial in self._failed_here(trials) if trial.overloaded]
            found += [trial for trial in overloads if trial.concurrency == breaking_point(trials, overloads)]
        return [trial for trial in found if trial.concurrency == min(other.concurrency for other in found)]

    @cached_property
    def _ceiling(self) -> float:
        """After two runs that were too much, an answer matters more than a small step."""
        is_lost = not self.is_confirmed("peak") and sum(run.overloaded for run in self._failed_here(self._runs)) > 1
        safe = ((RETREAT_SHARE if is_lost else SAFE_SHARE) * trial.concurrency for trial in self._overloads)
        return min(self.schedule.max_concurrency, self.schedule.num_prompts or MAX_CONCURRENCY, *safe)

    @cached_property
    def _allowed(self) -> range:
        return range(self.schedule.replicas, int(self._ceiling) + 1, self.schedule.replicas)

    def _at_most(self, load: float) -> int | None:
        return self._allowed[max(0, bisect(self._allowed, load) - 1)] if self._allowed else None

    def _wanted(self, tuning: Tuning, capacity: Capacity, *, hurry: bool) -> Iterator[Next | None]:
        """The peak's run comes before the objective's probes, since it shows how far their forecasts are off."""
        if not self.points:
            retreat = min((RETREAT_SHARE * trial.concurrency for trial in self._overloads), default=math.inf)
            yield self._probe(self._at_most(min(capacity.staggered, retreat)), tuning.leader)
            if hurry and tuning.confirm and (load := self._at_most(min(capacity.in_step, retreat))):
                yield None if self.is_confirmed("peak") else self._run(self.schedule, load, 0, 0)
        elif peak := self.best("peak"):
            yield self._for_peak(peak, tuning)
            if "peak" in tuning.confirm:
                yield self._confirmation(peak)
            if self.schedule.objective:
                yield self._for_objective()
                if "objective" in tuning.confirm and (point := self._to_confirm_objective()):
                    yield self._confirmation(point)
        if tuning.confirm or not self.points:
            yield self._retry()

    def _probe(self, load: int | None, rival: Sustained | None = None) -> PlannedProbe | None:
        unexplained = [trial for trial in self._failed_here(self._probes) if trial not in self._overloads]
        if load is None or len(self._probes) >= MAX_PROBES or len(unexplained) >= 2 * self.schedule.max_attempts:
            return None
        key = keys.load_probe(self.schedule.setup)
        return PlannedProbe(key, load, least_window_s(self.schedule), rival.rate if rival else 0)

    def _new(self, load: float) -> int | None:
        """The allowed concurrency for a load, unless one near it has been probed."""
        nearest = self._at_most(load)
        known = (point.concurrency for point in self.points)
        return nearest if nearest and all(max(nearest / one, one / nearest) > NEAR for one in known) else None

    def _for_peak(self, peak: Sustained, tuning: Tuning) -> PlannedProbe | None:
        """Go to where the engines are just full, look below that, and then repeat what is too close to call."""
        highest, leader = self.points[-1], tuning.leader
        rival = leader if leader and peak.is_behind(leader) else peak
        if not highest.is_behind(peak) and (load := self._new(min(highest.fills_at, 2 * highest.concurrency))):
            return self._probe(load, rival)
        if leader and peak.rate < KEEP_AFTER_ONE_RUN * leader.rate:
            return None
        neighbours = [peak.concurrency / STEP, *([peak.concurrency * STEP] if peak is not highest else [])]
        for place in neighbours:
            is_open = all(max(place / one.concurrency, one.concurrency / place) > STEP**0.5 for one in self.points)
            if is_open and (load := self._new(place)):
                return self._probe(load, rival)
        if rival is leader:
            return None
        close = [point for point in self.points if not (point.is_behind(peak) or point.backlog or point is peak)]
        wanted = [(point, CLOSE_REPEATS) for point in (peak, *close) if close]
        wanted.append((peak, REPEATS if tuning.confirm else RIVALLED_REPEATS))
        lacking = [point for point, count in wanted if len(point.readings) < count]
        return self._probe(min(lacking, key=lambda point: len(point.readings)).concurrency) if lacking else None

    def _for_objective(self) -> PlannedProbe | None:
        rates = {point.concurrency: point.rate for point in self.points}
        met = {point.concurrency for point in self.points if self._meets(point)}
        return self._probe(search.next_for_objective(rates, met, self._allowed))

    def _to_confirm_objective(self) -> Sustained | None:
        """Where no point is expected to meet it, a run at the lowest shows whether the forecast is right."""
        tried = {run.concurrency: self.schedule.meets_objective(run) for run in self._runs if run.valid}
        point = self.best("objective") or self.points[0]
        proven = probe_curve.best([one for one in self.points if tried.get(one.concurrency)])
        is_enough = len(tried) >= MAX_CONFIRMATIONS or (proven and point.rate <= proven.rate * (1 + search.NOISE))
        return proven if is_enough and point.concurrency not in tried else point

    def _meets(self, point: Sustained) -> bool:
        """By the runs, where they say. Otherwise by its probes' forecast, scaled to fit the nearest run."""
        runs = [run for run in self._runs if run.valid and run.repeat == 0]
        missed = min((run.concurrency for run in runs if not self.schedule.meets_objective(run)), default=math.inf)
        if own := [run for run in runs if run.concurrency == point.concurrency]:
            return any(map(self.schedule.meets_objective, own))
        if point.concurrency > missed:
            return False
        alike = [one for one in self.points if one.in_step_usage <= 1 or point.in_step_usage > 1]
        pairs = [(run, one) for run in runs for one in alike if one.concurrency == run.concurrency]
        nearest = min(pairs, key=lambda pair: abs(math.log(pair[0].concurrency / point.concurrency)), default=None)

        def expected(name: str) -> float:
            scale = nearest[0].latencies.get(name, math.inf) / self._forecast(name, nearest[1]) if nearest else 1
            return scale * self._forecast(name, point)

        return all(expected(name) <= limit for name, limit in self.schedule.objective.items())

    def _forecast(self, name: str, point: Sustained) -> float:
        load = point.concurrency
        waves = self.schedule.size(load, point.rate / self.workload.output_len) / load
        each = [load_probe.run_latency_ms(name, one, load, self.workload, waves) for one in point.readings]
        return sum(each) / len(each)

    def _confirmation(self, point: Sustained) -> PlannedRun | None:
        """A brief run, and one of the study's full size if that does not agree with the probes."""
        load, pace, full = point.concurrency, point.rate / self.workload.output_len, self.schedule
        brief = replace(full, waves=BRIEF_WAVES)
        first = next((run for run in self._runs if run.valid and run.key == brief.key(load, 0)), None)
        disagrees = first and not point.agrees_with(first.rate)
        is_full = disagrees or not may_be_brief(full) or any(run.key == full.key(load, 0) for run in self._runs)
        sized = full if is_full else brief
        runs = (self._run(sized, load, repeat, pace) for repeat in range(full.repeats))
        return next((run for run in runs if run), None)

    def _run(self, sized: Schedule, load: int, repeat: int, prompts_per_s: float) -> PlannedRun | None:
        """None if it is made, has just been too much, or has had its attempts on this machine."""
        key = sized.key(load, repeat)
        attempts = [run for run in self._runs if run.key == key]
        is_settled = any(run.valid or (run.overloaded and run in self.just_made) for run in attempts)
        if is_settled or len(self._failed_here(attempts)) >= sized.max_attempts:
            return None
        return PlannedRun(key, load, repeat, sized.size(load, prompts_per_s))

    def _retry(self) -> Next | None:
        """An overload may have been chance. It gets further attempts where it kept the search from going higher."""
        attempts, peak = Counter(trial.key for trial in self._overloads), self.best("peak")
        if not attempts or any(trial.overloaded for trial in self.just_made) or (peak and peak is not self.points[-1]):
            return None
        failed = self._overloads[0]
        if attempts[failed.key] >= self.schedule.max_attempts or (peak and peak.is_full):
            return None
        if failed in self._probes:
            return self._probe(failed.concurrency)
        return self._run(self.schedule, failed.concurrency, 0, peak.rate / self.workload.output_len if peak else 0)
