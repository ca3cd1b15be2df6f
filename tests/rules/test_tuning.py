"""`--tune` on simulated engines. No figure here is a measurement."""

import math
from dataclasses import dataclass, replace

import pytest

from rentbench.plugins.plugin_utils.planning import estimate
from rentbench.plugins.plugin_utils.scheduling import next_step, time_left
from rentbench.plugins.plugin_utils.search.noise import MARGIN
from rentbench.plugins.plugin_utils.search.search import Search
from support.simulated_sweep import SimulatedHost, datacenter_cells


def cell_of(**settings):
    """GLM-4.6 on H100s, where the KV cache sets the peak."""
    return datacenter_cells("h100", 2000, **settings)[2]


@pytest.fixture(scope="module")
def cell():
    return cell_of()


@pytest.fixture(scope="module")
def one_layout():
    return cell_of(layout="fixed")


def runs(host):
    return [trial for trial in host.trials if not trial.is_search]


@pytest.mark.parametrize("seed", range(5))
def test_the_peak_of_a_layout_is_found_and_a_fresh_run_reads_its_sustained_rate(one_layout, seed):
    host, job = SimulatedHost(seed, noise=0.003).tune(one_layout), one_layout.job
    (run,) = runs(host)
    best = max(host.sustained(job, load) for load in range(job.load.capacity // 2, 2 * job.load.capacity, 20))
    assert host.sustained(job, run.concurrency) >= 0.97 * best
    assert (run.tok_s, run) == (pytest.approx(host.sustained(job, run.concurrency), rel=0.03), host.trials[-1])


@pytest.mark.parametrize("lengths", [(8000, 8000), (4000, 500), (2000, 200), (8000, 20)], ids=str)
@pytest.mark.parametrize("load", [0.25, 1, 2])
@pytest.mark.parametrize("start", ["mid-stream", "apart"])
def test_a_window_reads_the_sustained_rate_whatever_the_lengths_and_the_load(lengths, load, start):
    plain = datacenter_cells("h100", *lengths, layout="fixed")[2].job
    concurrency = max(1, round(load * plain.load.capacity))
    flags = {"--burstiness": 1} if start == "apart" else {}
    cell = datacenter_cells("h100", *lengths, layout="fixed", concurrency=concurrency, client_args=flags)[2]
    assert cell.job.schedule.start == start
    host = SimulatedHost(noise=0, plan_error=0).tune(cell)
    tolerance = 0.06 if start == "apart" else 0.03  # requests that start apart can stay in groups
    assert [run.tok_s for run in runs(host)] == [pytest.approx(host.sustained(cell.job, concurrency), rel=tolerance)]


def test_a_short_window_in_which_no_request_is_whole_costs_only_its_ramp_and_itself():
    cell = datacenter_cells("pro6000", 8000, layout="fixed")[2]
    host = SimulatedHost().tune(cell)
    assert host.measuring_s < sum(trial.ramp_s for trial in host.trials) + 0.4 * runs(host)[0].latency_s
    assert "mean_e2el_ms" not in runs(host)[0].latencies


def test_a_batch_reads_low_where_the_cache_is_full():
    cell = cell_of(layout="fixed", measure="batch")
    steady, batch = (runs(SimulatedHost(noise=0, plan_error=0).tune(one))[0] for one in (cell_of(layout="fixed"), cell))
    assert batch.tok_s < 0.95 * steady.tok_s
    assert batch.latencies["mean_ttft_ms"] > 5 * steady.latencies["mean_ttft_ms"]


def test_an_expected_winner_that_wins_is_loaded_once_and_a_layout_that_cannot_win_never():
    cell, host = datacenter_cells("h100", 2000)[1], SimulatedHost()
    host.true_speed = lambda job: 1.3 if job is cell.job else 1
    host.tune(cell)
    assert host.started.count(cell.job) == 1
    assert host.started[-1] is cell.job
    assert 1 < len(host.started) < len(cell.jobs)
    assert cell.job.schedule.own(runs(host)) == runs(host)


def test_a_rival_that_wins_gets_the_run_and_the_expected_winner_none(cell):
    host, rival = SimulatedHost(), cell.jobs[1]
    host.true_speed = lambda job: 1.25 if job is rival else 1
    assert host.tune(cell).answer(cell)[0] is rival
    assert len(runs(host)) == 1


@pytest.mark.parametrize("seed", range(4))
def test_a_search_resumes_from_any_point_and_a_finished_one_starts_nothing(cell, seed):
    whole = SimulatedHost(seed).tune(cell)
    assert SimulatedHost(seed, trials=list(whole.trials)).tune(cell).started == []
    for kept in range(1, len(whole.trials)):
        resumed = SimulatedHost(seed, trials=whole.trials[:kept]).tune(cell)
        assert len(runs(resumed)) == 1
        assert len(resumed.trials) <= len(whole.trials) + 3
        assert not any(next_step.steps(cell, resumed.trials))


@pytest.mark.parametrize("objective", [{"mean_tpot_ms": 25}, {"p99_ttft_ms": 400}, {"p95_e2el_ms": 60_000}])
def test_an_objective_is_met_at_a_rate_that_also_meets_it_in_a_run_five_times_as_long(objective):
    cell = cell_of(layout="fixed", objective=objective)
    host, ((name, limit),) = SimulatedHost(noise=0.01, plan_error=0).tune(cell), objective.items()
    _, found = host.answer(cell)

    def longer(rate):
        outcome = host.longer(rate)
        return math.inf if outcome.queue_growth else outcome.window.latency_ms[name]

    noise = 0 if "ttft" in name else MARGIN  # these follow the number of requests in flight, which changes slowly
    assert max(found.latencies[name], longer(found.rate) / (1 + noise)) <= limit < longer(1.3 * found.rate)
    assert found.requests_s == pytest.approx(found.rate, rel=0.05)
    assert not any(next_step.steps(cell, host.trials))


def small_cell(**objective):
    """One engine that holds 20 requests."""
    return datacenter_cells("h100", 4000, 500, layout="fixed", gpus=1, objective=objective or {"p95_ttft_ms": 1000})[0]


def test_engines_that_hold_few_requests_are_ranked_at_a_rate_that_other_arrivals_do_not_overfill():
    cell = small_cell()
    host = SimulatedHost(noise=0, plan_error=0).tune(cell)
    _, found = host.answer(cell)

    def misses(rate):
        return sum(host.longer(rate, arrivals=seed).window.latency_ms["p95_ttft_ms"] > 1000 for seed in range(1, 7))

    assert (host.capacity(), misses(found.rate)) == (20, 0)
    assert Search(cell.job.schedule, host.trials[:-1]).next().stop == "queue"
    assert misses(1.25 * found.rate) >= 3


def test_neither_a_short_budget_nor_the_runs_for_another_objective_lead_to_a_rate_that_queues():
    cell, other = small_cell(), small_cell(p95_tpot_ms=100)
    whole, earlier = (SimulatedHost(noise=0, plan_error=0).tune(one).trials for one in (cell, other))
    hurried = Search(cell.job.schedule, whole[:1], hurry=True).next()
    resumed = SimulatedHost(noise=0, plan_error=0, trials=[one for one in earlier if one.is_search]).tune(cell)
    assert hurried.rate == runs(resumed)[0].rate == pytest.approx(whole[-1].rate, rel=0.005)


def test_no_lower_rate_is_measured_beside_a_ranked_one_that_meets_a_tighter_objective_too():
    earlier = SimulatedHost(noise=0, plan_error=0).tune(small_cell(p95_ttft_ms=3000)).trials
    assert not any(next_step.steps(small_cell(), earlier))


def test_a_crash_that_lowered_the_peak_is_the_reason_given_for_a_lower_rate():
    cell = small_cell()
    host = SimulatedHost(noise=0, plan_error=0, crashes_above=15).tune(cell)
    assert Search(cell.job.schedule_here, host.trials[:-1], host.trials[:1]).next().stop == "failure"


def test_an_objective_that_nothing_meets_ends_the_search_with_one_ranked_run():
    cell = cell_of(objective={"p99_ttft_ms": 5})
    host = SimulatedHost().tune(cell)
    assert len(runs(host)) == 1
    assert host.measuring_s < time_left.of_layouts(cell, (), estimate.NO_EXPERIENCE)[1].high
    assert not any(next_step.steps(cell, host.trials))


def test_a_run_that_lacks_the_percentile_of_a_new_objective_has_not_missed_it():
    lax, new = (cell_of(layout="fixed", objective={name: 60_000}) for name in ("median_ttft_ms", "p99_ttft_ms"))
    resumed, fresh = SimulatedHost(noise=0).tune(lax), SimulatedHost(noise=0).tune(new)
    resumed.trials = [replace(one, latencies={"median_ttft_ms": 1}) for one in resumed.trials if one.is_search]
    assert resumed.tune(new).answer(new)[1].rate == fresh.answer(new)[1].rate


@pytest.mark.parametrize("seed", range(3))
def test_a_cell_that_has_met_its_objective_is_not_opened_again(seed):
    cell = cell_of(objective={"mean_tpot_ms": 25})
    assert not any(next_step.steps(cell, SimulatedHost(seed).tune(cell).trials))


def test_after_a_crash_the_answer_is_a_run_below_it(one_layout):
    host = SimulatedHost(crashes_above=150).tune(one_layout)
    assert 75 <= host.answer(one_layout)[1].concurrency <= 150
    assert sum(trial.crashed for trial in host.trials) <= 3


def test_a_budget_gives_up_search_runs_before_the_ranked_one():
    one_layout = cell_of(layout="fixed", min_duration_s=150)
    free = SimulatedHost().tune(one_layout)
    tight = SimulatedHost(budget_s=0.93 * (free.starting_s + free.measuring_s)).tune(one_layout)
    assert len(runs(tight)) == 1
    assert len(tight.trials) < len(free.trials)
    assert SimulatedHost(budget_s=60).tune(one_layout).started == []


@pytest.mark.parametrize("minutes", range(16, 56, 3))
def test_whatever_the_budget_leaves_for_rivals_the_cell_gets_its_run(cell, minutes):
    for seed in range(4):
        host = SimulatedHost(seed, budget_s=60 * minutes).tune(cell)
        assert runs(host)
        assert host.starting_s + host.measuring_s < 1.1 * host.budget_s


@pytest.mark.parametrize("minutes", range(24, 72, 4))
def test_slow_starts_of_rivals_do_not_cost_the_best_layout_so_far_its_ranked_run(cell, minutes):
    host = SimulatedHost(minutes, plan_error=0.15, budget_s=60 * minutes, starts="high").tune(cell)
    assert host.answer(cell)[1].tok_s >= (1 - 2 * MARGIN) * max(trial.tok_s for trial in host.trials)


def test_a_layout_that_was_put_off_for_the_answer_is_tried_after_it(cell):
    host = SimulatedHost(budget_s=60 * 30).tune(cell)
    first_ranked = next(place for place, trial in enumerate(host.trials) if not trial.is_search)
    assert any(trial.is_search for trial in host.trials[first_ranked:])


def test_an_objective_that_is_added_later_is_searched_in_every_layout():
    plain, limited = (datacenter_cells("h100", 2000, **more)[1] for more in ({}, {"objective": {"mean_tpot_ms": 10}}))
    hosts = SimulatedHost(noise=0).tune(limited), SimulatedHost(noise=0).tune(plain).tune(limited)
    fresh, later = (host.answer(limited)[1].rate for host in hosts)
    assert later > 0.9 * fresh


@dataclass
class CrashesWhenRanked(SimulatedHost):
    def run(self, run, keep):
        self.crashes_above = math.inf if run.is_search else 100
        return super().run(run, keep)


def test_ranked_runs_that_crash_where_short_ones_do_not_retreat_to_an_answer(one_layout):
    assert 40 <= CrashesWhenRanked().tune(one_layout).answer(one_layout)[1].concurrency <= 100


@dataclass
class Spoiled(SimulatedHost):
    is_spoiled: object = None

    def run(self, run, keep):
        trial, _ = super().run(run, keep)
        if trial.name and self.is_spoiled(self, run):
            trial = self.trials[-1] = replace(trial, tok_s=0, faults=("counter-mismatch",))
        return trial, None


def test_an_invalid_run_is_made_again_while_its_layout_is_loaded(one_layout):
    host = Spoiled(is_spoiled=lambda host, run: not run.is_search and len(runs(host)) == 1).tune(one_layout)
    assert ([run.valid for run in runs(host)], len(host.started)) == ([False, True], 1)


def test_a_layout_whose_runs_are_all_invalid_is_not_loaded_again(cell):
    host = Spoiled(is_spoiled=lambda host, run: True).tune(cell)
    assert len(host.started) == len(cell.jobs)


def test_the_runner_up_is_ranked_where_the_winner_cannot_be(cell):
    host = Spoiled(is_spoiled=lambda host, run: not run.is_search and host.job is cell.job)
    host.true_speed = lambda job: 1.2 if job is cell.job else 1
    assert host.tune(cell).answer(cell)[0] is not cell.job


def test_the_plan_prices_the_search_that_is_made(cell):
    planned, host = (
        estimate.together(time_left.of_layouts(cell, (), estimate.NO_EXPERIENCE)),
        SimulatedHost().tune(cell),
    )
    assert planned.low < host.starting_s + host.measuring_s < planned.high
    assert 0.6 < planned.likely / (host.starting_s + host.measuring_s) < 1.7
