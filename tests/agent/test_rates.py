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
from rentbench.plugins.plugin_utils.records.timings import arrivals_s, queue_growth, queued_share
from rentbench.plugins.plugin_utils.records.trial import Trial
from rentbench.plugins.plugin_utils.records.window import meets
from rentbench.plugins.plugin_utils.search.noise import Estimate
from rentbench.plugins.plugin_utils.search.search import Stage
from support.jobs import bench_job


def simulated(rate, requests, slots, service_s, seed=0):
    draw, free = random.Random(seed), [0.0] * slots
    arrivals = list(accumulate(draw.expovariate(1) for _ in range(requests)))
    timings = {"start_ms": [], "held_ms": [0] * requests, "ttft_ms": [], "e2el_ms": []}
    for arrival in (at / arrivals[-1] * requests / rate for at in arrivals):
        begun = max(arrival, heapq.heappop(free))
        heapq.heappush(free, ended := begun + service_s * draw.uniform(0.5, 1.5))
        for name, seconds in (("start_ms", arrival), ("ttft_ms", begun - arrival + 0.01), ("e2el_ms", ended - arrival)):
            timings[name].append(1000 * seconds)
    return timings


def growth(timings):
    return queue_growth(timings, arrivals_s(timings) / 3, arrivals_s(timings))


@dataclass
class SlottedBench:
    slots: int = 200
    service_s: float = 10  # so it serves 20 requests a second
    peak_share: float = 1  # of its capacity, as a run at a concurrency shows it
    faults: object = lambda run: ()
    budget: Deadlines | None = None
    trials: list = field(default_factory=list)
    seconds: float = 0

    def capacity(self):
        return self.slots

    def run(self, run, keep):
        trial = Trial("", run.key, run.concurrency, run.repeat, is_search=run.is_search, machine="")
        if run.rate:
            trial = self._at_rate(run, trial)
        else:
            pace = self.peak_share * min(run.concurrency, self.slots) / self.service_s
            trial = replace(trial, tok_s=pace, requests_s=pace, latency_s=self.service_s, fills_at=self.slots)
        if keep(trial):
            self.trials.append(trial := replace(trial, name=run.key))
        return trial, None

    def _at_rate(self, run, trial):
        timings = simulated(run.rate, run.num_prompts, self.slots, self.service_s)
        duration = max(map(sum, zip(timings["start_ms"], timings["e2el_ms"], strict=True))) / 1000
        latencies = {
            "mean_ttft_ms": fmean(timings["ttft_ms"]),
            "mean_e2el_ms": fmean(timings["e2el_ms"]),
            "p95_ttft_ms": quantiles(timings["ttft_ms"], n=20)[-1],
        }
        self.seconds += duration
        lasts = not growth(timings) and run.rate <= (run.peak_requests_s or math.inf)
        served = min(run.rate, self.slots / self.service_s)
        trial = replace(trial, concurrency=0, rate=run.rate, tok_s=served, requests_s=served, lasts=lasts)
        return replace(trial, latencies=latencies, latency_s=latencies["mean_e2el_ms"] / 1000, faults=self.faults(run))

    def deadlines(self):
        return self.budget

    def say(self, progress):
        pass

    def measure(self, earlier=(), leader=None, **schedule):
        """Return the highest rate that a ranked run served within the objective."""
        job = bench_job([], **{"rate": "auto", "min_duration_s": 20, "start": "apart"} | schedule)
        stage = Stage(ranks=False, leader=Estimate(leader)) if leader else Stage()
        self.status = loop.measure_all(replace(job, stage=stage), earlier, self)
        ranked = (trial for trial in (*earlier, *self.trials) if trial.valid and trial.lasts and not trial.is_search)
        return max((trial.rate for trial in ranked if meets(trial.latencies, job.schedule.objective)), default=0)

    @property
    def rates(self):
        return [trial.rate for trial in self.trials if trial.rate]


@pytest.mark.parametrize(("load", "growing"), [(0.3, False), (0.85, False), (1.15, True), (3, True)])
def test_a_queue_grows_only_above_capacity(load, growing):
    assert {bool(growth(simulated(20 * load, 1600, 200, 10, seed))) for seed in range(20)} == {growing}


def test_below_a_measured_peak_a_cluster_of_arrivals_is_no_queue_and_real_waits_still_are():
    """After 1.5 s they come a third faster, and each takes longer in the larger batch, as real vLLM's do."""
    starts = [*range(0, 1500, 30), *range(1500, 3000, 22)]
    ttft_ms = [15 if start < 1500 else 21 for start in starts]
    e2el_ms = [15 * ms for ms in ttft_ms]
    clustered = {"start_ms": starts, "held_ms": [0] * len(starts), "ttft_ms": ttft_ms, "e2el_ms": e2el_ms}
    assert [bool(queue_growth(clustered, 0, 3, has_peak=known)) for known in (False, True)] == [True, False]
    assert queue_growth(simulated(23, 1600, 200, 10), 20, 69, has_peak=True) > 0


def test_the_ramp_up_of_a_short_run_is_no_growing_queue():
    assert growth(simulated(10, 100, 200, 10)) == 0


def test_requests_that_the_client_held_back_are_a_queue_too():
    timings = simulated(40, 1600, 200, 10)
    held = timings["ttft_ms"]
    starts = [start + ms for start, ms in zip(timings["start_ms"], held, strict=True)]
    served = [total - ms for total, ms in zip(timings["e2el_ms"], held, strict=True)]
    timings = {"start_ms": starts, "held_ms": held, "ttft_ms": [10] * len(held), "e2el_ms": served}
    assert growth(timings) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(("start", "peak_share"), [("apart", 1), ("together", 0.1), ("together", 0.7), ("together", 4)])
@pytest.mark.parametrize("objective", [{}, {"p95_ttft_ms": 500}])
def test_the_search_ends_near_capacity_in_few_runs(start, peak_share, objective):
    bench = SlottedBench(peak_share=peak_share)
    assert 15.5 <= bench.measure(objective=objective, start=start) <= 21.5
    assert len(bench.rates) <= (3 if peak_share == 1 else 10)


def test_no_rate_above_the_peak_lasts_even_where_no_queue_is_seen():
    assert [SlottedBench(peak_share=share).measure(rate=[5, 15]) for share in (1, 0.7)] == [15, 5]


def test_an_objective_is_ranked_below_the_highest_rate_that_met_it_by_a_fresh_run():
    bench = SlottedBench(slots=8, service_s=1)
    found = bench.measure(objective={"p95_ttft_ms": 300})
    met = [one.rate for one in bench.trials if one.is_search and one.rate and one.latencies["p95_ttft_ms"] <= 300]
    assert any(found == pytest.approx(0.94 * rate, rel=0.005) for rate in met)
    assert (bench.trials[-1].rate, bench.trials[-1].is_search) == (found, False)


def test_a_ranked_run_that_misses_sends_the_search_lower():
    bench = SlottedBench(faults=lambda run: ("failed-requests",) if run.rate > 15 and not run.is_search else ())
    assert 12 < bench.measure() <= 15


def test_a_search_resumes_without_repeating_a_run_and_then_repeats_its_answer():
    whole, resumed, objective = SlottedBench(8, 1), SlottedBench(8, 1), {"p95_ttft_ms": 300}
    found = whole.measure(objective=objective)
    assert resumed.measure(whole.trials[:3], objective=objective, repeats=2) == found
    assert resumed.rates == [*whole.rates[2:], found]


def test_an_objective_that_no_rate_meets_ends_the_search_once_the_latency_stops_falling():
    bench = SlottedBench(slots=4, service_s=1)
    assert (bench.measure(objective={"mean_e2el_ms": 100}), bench.rates) == (0, [3.6, 2.4, 3.6])
    assert not bench.trials[-1].is_search


def test_a_layout_that_cannot_beat_the_leader_is_dropped_after_its_peak_or_two_rates():
    slower, missing = SlottedBench(), SlottedBench()
    slower.measure(leader=19)
    missing.measure(leader=10, objective={"mean_e2el_ms": 100})
    assert (len(slower.trials), missing.rates) == (1, [18, 10.3])


def test_a_fault_is_no_missed_rate_and_two_end_the_search():
    once = SlottedBench(faults=lambda run: () if once.rates else ("gpu-fault",))
    always = SlottedBench(faults=lambda run: ("gpu-fault",))
    assert (once.measure(), once.rates, always.measure(), always.rates) == (18, [18] * 3, 0, [18] * 2)


def test_listed_rates_go_from_the_lowest_and_one_far_too_high_is_kept_short():
    bench = SlottedBench()
    assert (bench.measure(rate=[5000, 5, 40]), bench.rates) == (5, [5, 40, 5000])
    assert bench.seconds < 3 * 12 * bench.service_s


def test_a_budget_gives_up_the_search_for_a_rate_before_its_ranked_run():
    bench = SlottedBench(budget=Deadlines(time.time() + 1000, time.time() + 30))
    assert (bench.measure(objective={"p95_ttft_ms": 5000}), bench.rates, bench.status.over_budget) == (18, [18], True)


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
