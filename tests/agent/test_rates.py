"""The search for a rate, on a simulated server with a fixed number of slots. No figure here is a measurement."""

import heapq
import math
import random
import time
from dataclasses import dataclass, field, replace
from itertools import accumulate
from statistics import fmean, quantiles

import pytest

from rentbench.plugins.agent.measuring import loop
from rentbench.plugins.plugin_utils.config.traffic import table
from rentbench.plugins.plugin_utils.protocol.messages import Deadlines
from rentbench.plugins.plugin_utils.records.timings import queue_growth, queued_share
from rentbench.plugins.plugin_utils.records.trial import Trial
from rentbench.plugins.plugin_utils.search.tuning import Capacity
from support.jobs import bench_job


def simulated(rate, requests, slots, service_s, seed=0):
    draw, free = random.Random(seed), [0.0] * slots
    arrivals = list(accumulate(draw.expovariate(1) for _ in range(requests)))
    timings = {"start_ms": [], "held_ms": [0] * requests, "ttft_ms": [], "e2el_ms": []}
    for arrival in (at / arrivals[-1] * requests / rate for at in arrivals):
        begun = max(arrival, heapq.heappop(free))
        heapq.heappush(free, ended := begun + service_s * draw.uniform(0.5, 1.5))
        for name, seconds in (("start_ms", arrival), ("ttft_ms", begun - arrival), ("e2el_ms", ended - arrival)):
            timings[name].append(1000 * seconds)
    return timings


@dataclass
class SlottedBench:
    slots: int = 200
    service_s: float = 10  # so it serves 20 requests a second
    wave_share: float = 0.7  # of its capacity, as a wave shows it
    faults: object = lambda run: ()
    budget: Deadlines | None = None
    trials: list = field(default_factory=list)
    seconds: float = 0

    def capacity(self):
        return Capacity(self.slots, self.slots)

    def pace(self, run):
        assert (run.rate, run.concurrency) == (None, self.slots)
        return self.wave_share * self.slots / self.service_s

    def run(self, run):
        timings = simulated(run.rate, run.num_prompts, self.slots, self.service_s)
        duration = max(map(sum, zip(timings["start_ms"], timings["e2el_ms"], strict=True))) / 1000
        latencies = {"mean_e2el_ms": fmean(timings["e2el_ms"]), "p95_ttft_ms": quantiles(timings["ttft_ms"], n=20)[-1]}
        trial = Trial("", run.key, 0, run.repeat, 1, run.num_prompts / duration, latencies, faults=self.faults(run))
        self.trials.append(replace(trial, machine="", offered=run.rate, fell_behind=bool(queue_growth(timings))))
        self.seconds += duration
        return self.trials[-1], None

    def deadlines(self):
        return self.budget

    def say(self, progress):
        pass

    def measure(self, earlier=(), **schedule):
        job = bench_job([], **{"rate": "auto", "min_duration_s": 20} | schedule)
        self.status = loop.measure_all(job, earlier, self)
        return job.schedule.highest_rate([*earlier, *self.trials])

    @property
    def rates(self):
        return [trial.offered for trial in self.trials]


@pytest.mark.parametrize(("load", "growing"), [(0.3, False), (0.85, False), (1.15, True), (3, True)])
def test_a_queue_grows_only_above_capacity(load, growing):
    assert {bool(queue_growth(simulated(20 * load, 1600, 200, 10, seed))) for seed in range(20)} == {growing}


def test_the_ramp_up_of_a_short_run_is_no_growing_queue():
    assert queue_growth(simulated(10, 100, 200, 10)) == 0


def test_requests_that_the_client_held_back_are_a_queue_too():
    timings = simulated(40, 1600, 200, 10)
    held = timings["ttft_ms"]
    starts = [start + ms for start, ms in zip(timings["start_ms"], held, strict=True)]
    served = [total - ms for total, ms in zip(timings["e2el_ms"], held, strict=True)]
    assert queue_growth({"start_ms": starts, "held_ms": held, "e2el_ms": served}) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("wave_share", [0.1, 0.7, 1, 4])
@pytest.mark.parametrize("objective", [{}, {"p95_ttft_ms": 500}])
def test_the_search_ends_near_capacity_in_few_runs_from_any_start(wave_share, objective):
    bench = SlottedBench(wave_share=wave_share)
    assert 16 <= bench.measure(objective=objective) <= 21.5
    assert len(bench.trials) <= (5 if 0.5 < wave_share <= 1 else 9)


def test_a_search_resumes_without_repeating_a_run_and_then_repeats_its_answer():
    whole, resumed = SlottedBench(), SlottedBench()
    found = whole.measure()
    assert resumed.measure(whole.trials[:2], repeats=2) == found
    assert resumed.rates == [*whole.rates[2:], found]


def test_an_objective_that_no_rate_meets_ends_the_search_once_requests_stop_overlapping():
    bench = SlottedBench(slots=4, service_s=1)
    assert (bench.measure(objective={"mean_e2el_ms": 100}), len(bench.trials)) == (0, 5)


def test_a_layout_that_cannot_beat_the_leader_takes_one_run():
    loser, winner = SlottedBench(), SlottedBench()
    assert (loser.measure(leader=30), loser.rates) == (0, [31.5])
    assert (winner.measure(leader=10) > 16, winner.rates[0]) == (True, 10.5)


def test_a_fault_is_no_missed_rate_and_two_end_the_search():
    once = SlottedBench(faults=lambda run: ("gpu-fault",) if run.rate == 16.8 else ())
    always = SlottedBench(faults=lambda run: ("gpu-fault",))
    assert (once.measure() > 17, 16.8 in once.rates, always.measure(), len(always.trials)) == (True, True, 0, 2)


def test_listed_rates_go_from_the_lowest_and_one_far_too_high_is_kept_short():
    bench = SlottedBench()
    assert (bench.measure(rate=[5000, 5, 40]), bench.rates) == (5, [5, 40, 5000])
    assert bench.seconds < 3 * 12 * bench.service_s


def test_a_rate_that_would_pass_the_budget_is_not_started():
    bench = SlottedBench(budget=Deadlines(time.time() + 1000, time.time() + 30))
    bench.measure()
    assert (len(bench.trials), bench.status.over_budget) == (1, True)


def replayed(requests, served_each_s):
    """One prompt is read at a time, and none waits if `served_each_s` is infinite."""
    free, timings = 0, {"start_ms": [], "held_ms": [0] * len(requests), "ttft_ms": [], "input_len": []}
    for at, tokens in zip(requests["time"] - requests["time"].min(), requests["input"], strict=True):
        free = max(free, at) + 1 / served_each_s
        for name, value in (("start_ms", 1000 * at), ("ttft_ms", 1000 * (free - at) + 50 + tokens / 10)):
            timings[name].append(value)
        timings["input_len"].append(tokens)
    return timings


@pytest.mark.parametrize("name", ["azure-code.csv", "mooncake-conversation-first-2000.jsonl"])
def test_a_real_trace_falls_behind_by_its_waits_and_not_by_its_bursts(shared_data, name):
    requests = table.read(shared_data / "traces" / name).requests
    for size in (50, 200, 2000, len(requests)):
        for stretch in (requests[first : first + size] for first in range(0, len(requests) - size + 1, size)):
            rate = size / (stretch["time"].max() - stretch["time"].min())
            assert queued_share(replayed(stretch, math.inf)) == 0
            assert queued_share(replayed(stretch, 0.5 * rate)) > 0 or size / rate < 10
    assert queued_share(replayed(requests, 0.9 * rate)) > 0
