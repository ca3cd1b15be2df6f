"""The measuring loop's decisions, on a made-up engine. No figure here is a measurement."""

import math
import time
from dataclasses import dataclass, field, replace

import pytest

from rentbench.plugins.agent.host.home import AgentError
from rentbench.plugins.agent.measuring import loop
from rentbench.plugins.plugin_utils.protocol.messages import Deadlines
from rentbench.plugins.plugin_utils.records.trial import Trial
from rentbench.plugins.plugin_utils.records.workload import Workload
from rentbench.plugins.plugin_utils.search.attempts import MAX_RESTARTS
from support.jobs import bench_job


@dataclass
class MadeBench:
    """Throughput rises with the concurrency up to 64."""

    crashes: object = lambda run: False
    faults: object = lambda run: ()
    error: str | None = None
    budget: Deadlines | None = None
    held: int = 64
    speed: float = 1
    log: list = field(default_factory=list)
    sizes: list = field(default_factory=list)
    trials: list = field(default_factory=list)
    up: bool = True

    def capacity(self):
        return self.held

    def run(self, run, keep):
        assert self.up
        crashed = self.crashes(run)
        faults = ("run-failed",) if crashed or self.error else self.faults(run)
        tok_s = 0 if faults else self.speed * min(run.concurrency, 64)
        self.log.append(run.concurrency)
        self.sizes.append(run.num_prompts)
        trial = Trial("", run.key, run.concurrency, run.repeat, tok_s, tok_s, is_search=run.is_search, faults=faults)
        trial = replace(trial, crashed=crashed, machine="")
        if keep(trial):
            self.trials.append(trial := replace(trial, name=run.key))
        return trial, "out of memory" if crashed else self.error

    def stop_engines(self):
        self.up = False

    def start_engines(self):
        self.log.append("restart")
        self.up = True
        return True

    def start_s(self):
        return 600

    def deadlines(self):
        return self.budget

    def say(self, progress):
        pass


def dies_above(limit):
    return lambda run: run.concurrency > limit


def test_after_a_crash_the_engines_start_again_the_rest_is_measured_and_the_crash_is_told():
    bench, job = MadeBench(dies_above(4)), bench_job([2, 4, 64])
    with pytest.raises(AgentError, match="At concurrency 64: out of memory"):
        loop.measure_all(job, [], bench)
    assert bench.log == [64, "restart", 2, 4]

    resumed = MadeBench()
    assert loop.measure_all(job, bench.trials, resumed).done
    assert resumed.log == [64]


@pytest.mark.parametrize(
    ("limit", "expected"), [(4, [256, "restart", 2, 4, 64]), (0, [256, "restart", 2])], ids=["too high", "any load"]
)
def test_no_start_is_spent_on_a_load_above_one_that_crashed(limit, expected):
    bench = MadeBench(dies_above(limit))
    with pytest.raises(AgentError):
        loop.measure_all(bench_job([2, 4, 64, 128, 256]), [], bench)
    assert (bench.log, bench.up) == (expected, False)


def test_restarts_are_bounded():
    bench = MadeBench(lambda run: run.repeat > 0)
    with pytest.raises(AgentError):
        loop.measure_all(bench_job([8], repeats=100), [], bench)
    assert bench.log.count("restart") == MAX_RESTARTS


@pytest.mark.parametrize("limit", [5, 20, 50, 100, 300])
@pytest.mark.parametrize("held", [32, 64, 256])
def test_a_search_ends_with_an_answer_near_what_the_engine_survives(limit, held):
    bench = MadeBench(dies_above(limit), held=held)
    assert loop.measure_all(bench_job([]), [], bench).done
    assert max(trial.tok_s for trial in bench.trials if not trial.is_search) >= 0.6 * min(limit, 64)
    assert bench.log.count("restart") <= MAX_RESTARTS


@pytest.mark.parametrize(("limit", "retries"), [(200, 0), (40, 2)], ids=["past the peak", "short of it"])
def test_resuming_a_search_never_climbs_above_a_crash_and_retries_only_one_that_held_it_back(limit, retries):
    trials, logs = [], []
    for _ in range(5):
        loop.measure_all(bench_job([]), trials, bench := MadeBench(dies_above(limit), held=256 if limit > 64 else 64))
        trials, logs = trials + bench.trials, [*logs, bench.log]
    lowest_crash = min(trial.concurrency for trial in trials if trial.crashed)
    assert [step for log in logs[1:] for step in log] == [lowest_crash] * retries


def test_a_search_on_an_engine_that_always_dies_fails():
    bench = MadeBench(dies_above(0))
    with pytest.raises(AgentError, match="out of memory"):
        loop.measure_all(bench_job([]), [], bench)
    assert bench.log == [64, "restart", 16, "restart", 4, "restart", 1]


def test_one_fault_does_not_mislead_a_search_and_a_standing_one_ends_it():
    once = MadeBench(faults=lambda run: () if once.trials else ("gpu-fault",), held=32)
    always = MadeBench(faults=lambda run: ("short-output",))
    for bench in (once, always):
        loop.measure_all(bench_job([]), [], bench)
    assert (max(trial.tok_s for trial in once.trials), len(always.trials)) == (64, 2)


def test_a_failure_that_a_restart_would_not_fix_ends_the_layout():
    bench = MadeBench(error="The model answers nonsense.")
    with pytest.raises(AgentError, match="nonsense"):
        loop.measure_all(bench_job([2, 4]), [], bench)
    assert bench.log == [4]


def test_the_first_run_may_use_the_whole_budget_and_later_ones_only_their_share():
    bench = MadeBench(budget=Deadlines(first_run=math.inf, later_runs=0))
    assert loop.measure_all(bench_job([2, 4]), [], bench).over_budget
    assert bench.log == [4]


def test_a_restart_must_fit_the_budget():
    bench = MadeBench(dies_above(4), budget=Deadlines(*[time.time() + 300] * 2))
    with pytest.raises(AgentError):
        loop.measure_all(bench_job([2, 64]), [], bench)
    assert bench.log == [64]


def test_a_run_that_turns_out_far_too_short_leaves_no_record_and_sizes_the_next():
    bench = MadeBench()
    loop.measure_all(bench_job([10], min_duration_s=20), [], bench)
    loop.measure_all(bench_job([10, 5], min_duration_s=20), bench.trials, resumed := MadeBench())
    assert (bench.sizes, len(bench.trials), resumed.log) == ([40, 200], 1, [5])


def test_a_run_without_a_window_is_made_again_with_whole_waves_and_then_kept_as_invalid():
    job = bench_job([64], Workload(input_len=10, output_len=1000), start="mid-stream")
    cured = MadeBench(faults=lambda run: ("no-window",) if run.num_prompts < 128 else ())
    hopeless = MadeBench(faults=lambda run: ("no-window",))
    for bench, sizes, valid in ((cured, [69, 192], True), (hopeless, [69, 192, 192], False)):
        loop.measure_all(job, [], bench)
        assert (bench.sizes, [trial.valid for trial in bench.trials]) == (sizes, [valid])


def test_a_run_that_the_order_of_sending_may_have_held_back_is_made_again():
    bench = MadeBench(speed=7)  # 448 requests a second, where the first try sends 500 at most
    loop.measure_all(bench_job([64], start="apart"), [], bench)
    assert (bench.log, len(bench.trials)) == ([64, 64], 1)


def test_a_short_run_is_kept_where_the_budget_allows_no_longer_one():
    bench = MadeBench(budget=Deadlines(*[time.time() + 15] * 2))
    loop.measure_all(bench_job([10], min_duration_s=20), [], bench)
    assert (bench.sizes, len(bench.trials)) == ([40], 1)
