"""The measuring loop: all the runs of one layout, whichever entry point asked for them."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from ...plugin_utils.protocol.messages import BenchJob, Deadlines
from ...plugin_utils.records.trial import Trial
from ...plugin_utils.search import sizes
from ...plugin_utils.search.schedule import LEAST_LIMIT, PlannedRun
from ...plugin_utils.search.search import Search, Stage
from ..host import launching
from ..host.home import AgentError

RESERVE = 1.25  # times the expected time of the ranked run, which a search run must leave
MAX_RESIZINGS = 2  # of one run


class Bench(Protocol):
    """The test bench: the engines and the client that the loop works with, on a host or at a URL."""

    def capacity(self) -> int: ...
    def run(self, run: PlannedRun, keep: Callable[[Trial], bool]) -> tuple[Trial, str | None]: ...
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


def measure_all(job: BenchJob, earlier: list[Trial], bench: Bench) -> BenchStatus:
    """After a crash the engines are started again, if there is anything left to measure. A team's are not."""
    search = Search(job.schedule, earlier, (), bench.capacity(), job.stage)
    crashes: list[str] = []
    over_budget, crashed = False, None
    while run := search.next():
        if not (search.too_short or _affordable(job, run, search, bench, bench.start_s() if crashed else 0)):
            over_budget = True
            if search.hurry or not run.is_search:
                break
            search = replace(search, hurry=True)  # what is left goes to the ranked run
            continue
        if crashed:
            bench.say(f"starting the replicas again, after a crash at {crashed.load}")
            if not (bench.start_engines() and _affordable(job, run, search, bench)):
                over_budget = True
                break
        launching.require_files(min(LEAST_LIMIT if run.rate else run.concurrency, run.num_prompts))
        bench.say(_announcement(run, search))
        trial, error = bench.run(run, partial(_is_kept, job, run, search, bench))
        search, crashed = search.after(trial), run if trial.crashed else None
        if crashed:
            crashes.append(f"At {run.load}: {error}")
            bench.stop_engines()  # a hung engine must not be taken for a ready one
            if job.setup.helpers:
                raise AgentError(crashes[-1])
        elif error:
            raise AgentError("\n".join([*crashes, error]))
    # A search looks for the limit, so a crash is part of its answer. A listed load was asked for.
    listed_crash = not job.schedule.is_search and any(one.crashed and not one.is_search for one in search.just_made)
    if listed_crash or (crashes and not any(trial.valid for trial in (*earlier, *search.just_made))):
        raise AgentError("\n".join(crashes))
    progress = "the budget allows no further run of this layout" if over_budget else ""
    return BenchStatus(progress, done=True, over_budget=over_budget)


def _announcement(run: PlannedRun, search: Search) -> str:
    number = sum(one.is_search == run.is_search for one in search.trials) + 1
    repeat = f", repeat {run.repeat + 1}" if run.repeat else ""
    return f"{'search run' if run.is_search else 'run'} {number}: {run.load}, {run.num_prompts} prompts{repeat}"


def _is_kept(job: BenchJob, run: PlannedRun, search: Search, bench: Bench, trial: Trial) -> bool:
    """A run that turns out far too short leaves no record, if it can be made again."""
    again = search.after(trial).next()
    if not again or len(search.too_short) >= MAX_RESIZINGS or not sizes.is_too_short(run, trial, again):
        return True
    return not _affordable(job, again, search, bench)


def _affordable(job: BenchJob, run: PlannedRun, search: Search, bench: Bench, start_s: float = 0) -> bool:
    """A layout's first ranked run may use all that is left. Later ones must leave enough for the other cells.

    The same holds for the runs of a search, which must also leave enough for the ranked one.
    """
    if not (deadlines := bench.deadlines()):
        return True
    expected_s = run.seconds or job.first_run_s
    if run.is_search and not search.hurry:
        ranked = replace(search, stage=Stage(), hurry=True).next()
        expected_s += RESERVE * (ranked.seconds or job.first_run_s) if ranked else 0
    is_first = not any(trial.valid and trial.is_search == run.is_search for trial in search.trials)
    return time.time() + start_s + expected_s <= (deadlines.first_run if is_first else deadlines.later_runs)
