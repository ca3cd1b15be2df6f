"""The measuring loop: all the runs of one layout, whichever entry point asked for them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from ...plugin_utils.protocol.messages import BenchJob, Deadlines
from ...plugin_utils.records.load import load_label
from ...plugin_utils.records.trial import Trial, pace
from ...plugin_utils.search import rate_search, tuning
from ...plugin_utils.search.load_probe import PlannedProbe
from ...plugin_utils.search.schedule import MAX_CONCURRENCY, PlannedRun
from ...plugin_utils.search.tuning import Capacity, Next, Search, Tuning
from ..host import launching
from ..host.home import AgentError

MAX_RESTARTS = 3
LONG_ENOUGH = 4  # times the least duration; a first run that is expected to take this long needs no trial wave


class Bench(Protocol):
    """The test bench: the engines and the client that the loop works with, on a host or at a URL."""

    def capacity(self) -> Capacity: ...
    def pace(self, run: PlannedRun) -> float: ...
    def run(self, run: PlannedRun) -> tuple[Trial, str | None]: ...
    def probe(self, probe: PlannedProbe) -> tuple[Trial, str | None]: ...
    def stop_engines(self) -> None: ...
    def start_engines(self) -> bool: ...  # False if the budget ran out first
    def start_s(self) -> float: ...
    def deadlines(self) -> Deadlines | None: ...
    def say(self, progress: str) -> None: ...


@dataclass(frozen=True)
class BenchStatus:
    """The state file `bench-status`."""

    progress: str = ""
    done: bool = False
    over_budget: bool = False
    error: str | None = None


def measure_all(job: BenchJob, earlier: Sequence[Trial], bench: Bench) -> BenchStatus:
    """After a crash the engines are started again, if there is anything left to measure. A team's are not."""
    schedule, capacity = job.schedule, bench.capacity()
    made: list[Trial] = []
    crashes: list[str] = []
    over_budget = hurry = False
    while len(crashes) <= MAX_RESTARTS and (step := _next(job, earlier, made, capacity, hurry=hurry)):
        known, engines_down = [*earlier, *made], bool(made and made[-1].crashed)
        fits = partial(_affordable, job, step, known, capacity)
        if not fits(bench.deadlines(), bench.start_s() if engines_down else 0):
            if isinstance(step, PlannedProbe):  # what is left goes to the run
                over_budget = hurry = True
                continue
            over_budget = True
            break
        launching.require_files(step.concurrency)
        if engines_down:
            crashed_at = load_label(made[-1].concurrency, made[-1].offered)
            bench.say(f"starting the replicas again, after a crash at {crashed_at}")
            if not (bench.start_engines() and fits(bench.deadlines(), 0)):
                over_budget = True
                break
        if isinstance(step, PlannedProbe):
            bench.say(f"load probe {len(tuning.probes_of(schedule, known)) + 1}: {step.load}")
            trial, error = bench.probe(step)
        else:
            trial, error = bench.run(_announced(job, step, earlier, made, capacity.in_step, bench))
        made.append(trial)
        if trial.crashed:
            crashes.append(f"At {step.load}: {error}")
            bench.stop_engines()  # a hung engine must not be taken for a ready one
            if job.setup.helpers:
                raise AgentError(crashes[-1])
        elif error and not trial.unsendable:
            raise AgentError("\n".join([*crashes, error]))
    # A search looks for the limit, so a crash is part of its answer. A listed load was asked for.
    if crashes and (not schedule.is_search or not any(trial.valid for trial in (*earlier, *made))):
        raise AgentError("\n".join(crashes))
    progress = "the budget allows no further run of this layout" if over_budget else ""
    return BenchStatus(progress, done=True, over_budget=over_budget)


def _next(
    job: BenchJob, earlier: Sequence[Trial], made: Sequence[Trial], capacity: Capacity, *, hurry: bool
) -> Next | None:
    if job.tuning and tuning.is_possible(job.schedule, [*earlier, *made]):
        return Search(job.schedule, job.setup.workload, earlier, made).next(job.tuning, capacity, hurry=hurry)
    return job.schedule.next(earlier, capacity.in_step, just_made=made)


def _announced(
    job: BenchJob, run: PlannedRun, earlier: Sequence[Trial], made: Sequence[Trial], capacity: int, bench: Bench
) -> PlannedRun:
    """The run at its final size, which may take a trial wave to find."""
    schedule, known = job.schedule, [*earlier, *made]
    if _needs_trial_wave(job, run, known):
        wave = replace(run, rate=None, concurrency=min(capacity, MAX_CONCURRENCY)) if run.rate else run
        run = schedule.next(earlier, capacity, bench.pace(wave), made) or run
    repeat = f", repeat {run.repeat + 1}" if run.repeat else ""
    bench.say(f"run {len(schedule.own(known)) + 1}: {run.load}, {run.num_prompts} prompts{repeat}")
    return run


def _needs_trial_wave(job: BenchJob, run: PlannedRun, known: Sequence[Trial]) -> bool:
    """Whether a run might end too soon, with nothing yet to size it by. A search for a rate also starts from it."""
    if run.rate:
        is_open = job.schedule.rate == "auto" or not job.schedule.num_prompts
        return is_open and not any(trial.valid for trial in known)
    least_s = 0 if job.schedule.num_prompts else job.schedule.min_duration_s
    return bool(least_s) and job.first_run_s <= LONG_ENOUGH * least_s and not pace(known, run.concurrency)


def _affordable(
    job: BenchJob, step: Next, known: Sequence[Trial], capacity: Capacity, deadlines: Deadlines | None, start_s: float
) -> bool:
    """A layout's first valid run may use all that is left. Later ones must leave enough for the other cells.

    The same holds for load probes, which must also leave enough for the run that gives the answer.
    """
    if deadlines is None:
        return True
    if isinstance(step, PlannedProbe):
        alike = tuning.probes_of(job.schedule, known)
        taken = (trial.reading.ramp_s + trial.reading.window_s for trial in alike if trial.reading)
        answer = Search(job.schedule, job.setup.workload, known).next(Tuning(("peak",)), capacity, hurry=True)
        answer_s = _run_s(job, answer, known) if isinstance(answer, PlannedRun) else 0
        expected_s = max(taken, default=job.first_probe_s) + answer_s
    else:
        alike, expected_s = job.schedule.own(known), _run_s(job, step, known)
    is_first = not any(trial.valid for trial in alike)
    return time.time() + start_s + expected_s <= (deadlines.first_run if is_first else deadlines.later_runs)


def _run_s(job: BenchJob, run: PlannedRun, known: Sequence[Trial]) -> float:
    prompts_per_s = rate_search.pace(known, run.rate) if run.rate else pace(known, run.concurrency)
    return run.num_prompts / prompts_per_s if prompts_per_s else job.first_run_s
