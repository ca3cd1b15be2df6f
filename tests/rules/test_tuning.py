"""The search that load probes steer, on simulated engines. No figure here is a measurement."""

import math
from dataclasses import dataclass, replace

import pytest

from rentbench.plugins.plugin_utils.planning import estimate
from rentbench.plugins.plugin_utils.records.trial import Trial
from rentbench.plugins.plugin_utils.records.workload import Workload
from rentbench.plugins.plugin_utils.scheduling import next_step, time_left
from rentbench.plugins.plugin_utils.search import load_probe
from rentbench.plugins.plugin_utils.search.load_probe import Counted, PlannedProbe, Window
from support.simulated_sweep import SimulatedHost, datacenter_cells, noise_free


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
    return [trial for trial in host.trials if not trial.key.startswith("probe-")]


@pytest.mark.parametrize("seed", range(5))
def test_probes_find_the_peak_of_a_layout_and_two_waves_confirm_it(one_layout, seed):
    host, job = SimulatedHost(seed).tune(one_layout), one_layout.job
    (run,) = runs(host)
    best = max(host.sustained(job, load) for load in range(job.load.capacity // 2, 2 * job.load.capacity, 20))
    assert host.sustained(job, run.concurrency) >= 0.97 * best
    assert run.key == replace(job.schedule, waves=2).key(run.concurrency, 0)


def test_an_expected_winner_that_wins_is_loaded_once_and_a_layout_that_cannot_win_never():
    cell, host = datacenter_cells("h100", 2000)[1], SimulatedHost()
    host.true_speed = lambda job: 1.3 if job is cell.job else 1
    host.tune(cell)
    assert host.started.count(cell.job) == 1
    assert host.started[-1] is cell.job
    assert 1 < len(host.started) < len(cell.jobs)
    assert runs(host) == cell.job.schedule.own(host.trials)


def test_a_rival_that_wins_gets_the_run_and_the_expected_winner_none(cell):
    host, rival = SimulatedHost(), cell.jobs[2]
    host.true_speed = lambda job: 1.4 if job is rival else 1
    assert host.tune(cell).answer(cell)[0] is rival
    assert len(runs(host)) == 1


def test_a_runner_up_that_is_too_close_to_call_gets_a_run_too(cell):
    host = SimulatedHost(noise=0, plan_error=0).tune(cell)
    assert [len(job.schedule.own(host.trials)) for job in cell.jobs[:3]] == [1, 1, 0]


@pytest.mark.parametrize("seed", range(4))
def test_a_search_resumes_from_any_point_and_a_finished_one_starts_nothing(cell, seed):
    whole = SimulatedHost(seed).tune(cell)
    assert SimulatedHost(seed, trials=list(whole.trials)).tune(cell).started == []
    for kept in range(1, len(whole.trials), 5):
        resumed = SimulatedHost(seed, trials=whole.trials[:kept]).tune(cell)
        assert 1 <= len(runs(resumed)) == len({run.key for run in runs(resumed)}) <= 3
        assert len(resumed.trials) <= len(whole.trials) + 10
        assert not any(next_step.steps(cell, resumed.trials))


@dataclass
class SlowRuns(SimulatedHost):
    def run(self, run):
        trial, error = super().run(run)
        self.trials[-1] = replace(trial, rate=0.6 * trial.rate)
        return self.trials[-1], error


def test_a_run_that_disagrees_with_the_probes_is_made_again_at_full_size_once(one_layout):
    brief, full = runs(SlowRuns().tune(one_layout).tune(one_layout))
    assert full.key == one_layout.job.schedule.key(brief.concurrency, 0) != brief.key


@pytest.mark.parametrize("objective", [{"mean_tpot_ms": 25}, {"p99_ttft_ms": 4000}, {"mean_ttft_ms": 1500}])
def test_an_objective_is_searched_with_probes_and_met_by_a_run(objective):
    cell = cell_of(layout="fixed", objective=objective)
    host, schedule, engines = SimulatedHost(plan_error=0).tune(cell), cell.job.schedule, noise_free(cell.job)
    ((name, limit),) = objective.items()
    possible = (engines.whole_run(load, 4) for load in range(4, cell.job.load.capacity, 6))
    best = max(rate for rate, latencies, _ in possible if latencies[name] <= limit)
    assert max(run.rate for run in runs(host) if schedule.meets_objective(run)) >= 0.85 * best
    assert len(runs(host)) <= 5  # with the one at the peak
    assert not any(next_step.steps(cell, host.trials))


def test_an_objective_that_nothing_meets_ends_the_search():
    cell = cell_of(objective={"mean_tpot_ms": 0.1})
    host = SimulatedHost().tune(cell)
    assert 2 <= len(runs(host)) <= 4
    assert not any(next_step.steps(cell, host.trials))


def test_after_a_crash_the_answer_is_a_run_below_it(one_layout):
    host = SimulatedHost(crashes_above=150).tune(one_layout)
    assert 75 <= host.answer(one_layout)[1].concurrency <= 150
    assert sum(trial.crashed for trial in host.trials) <= 3


def test_a_budget_gives_up_probes_before_the_run():
    one_layout = cell_of(layout="fixed", min_duration_s=150)
    free = SimulatedHost().tune(one_layout)
    tight = SimulatedHost(budget_s=0.93 * (free.starting_s + free.measuring_s)).tune(one_layout)
    assert len(runs(tight)) == 1 < len(tight.trials) < len(free.trials)
    assert SimulatedHost(budget_s=60).tune(one_layout).started == []


@pytest.mark.parametrize("minutes", range(16, 56, 3))
def test_whatever_the_budget_leaves_for_rivals_the_cell_gets_its_run(cell, minutes):
    for seed in range(4):
        host = SimulatedHost(seed, budget_s=60 * minutes).tune(cell)
        assert runs(host)
        assert host.starting_s + host.measuring_s < 1.1 * host.budget_s


def test_an_objective_that_is_added_later_is_searched_in_every_layout():
    plain, limited = (datacenter_cells("h100", 2000, **more)[1] for more in ({}, {"objective": {"mean_tpot_ms": 10}}))
    hosts = SimulatedHost().tune(limited), SimulatedHost().tune(plain).tune(limited)
    fresh, later = (max(run.rate for run in runs(h) if limited.job.schedule.meets_objective(run)) for h in hosts)
    assert later > 0.9 * fresh


@dataclass
class CrashesInStep(SimulatedHost):
    def run(self, run):
        self.crashes_above = 100
        made, self.crashes_above = super().run(run), math.inf
        return made


def test_runs_that_crash_where_probes_do_not_retreat_to_an_answer(one_layout):
    assert 50 <= CrashesInStep().tune(one_layout).answer(one_layout)[1].concurrency <= 100


@dataclass
class Spoiled(SimulatedHost):
    is_spoiled: object = None

    def _keep(self, step, seconds, **found):
        spoiled = {"rate": 0, "faults": ("counter-mismatch",)} if self.is_spoiled(self, step) else {}
        return super()._keep(step, seconds, **found | spoiled)


def test_an_invalid_run_is_made_again_while_its_layout_is_loaded(one_layout):
    host = Spoiled(is_spoiled=lambda host, step: not (isinstance(step, PlannedProbe) or runs(host))).tune(one_layout)
    assert ([run.valid for run in runs(host)], len(host.started)) == ([False, True], 1)


def test_a_layout_whose_probes_are_all_invalid_is_not_loaded_again(cell):
    host = Spoiled(is_spoiled=lambda host, step: True).tune(cell)
    assert len(host.started) == len(cell.jobs)


def test_a_study_that_asks_for_more_waves_gets_them():
    cell = cell_of(layout="fixed", waves=6)
    (run,) = runs(SimulatedHost().tune(cell))
    assert run.key == cell.job.schedule.key(run.concurrency, 0)


def test_whole_runs_steer_the_search_once_a_client_cannot_send_a_probe(cell):
    host = SimulatedHost()

    def unsendable(probe):
        host.trials.append(Trial("", probe.key, probe.concurrency, 0, 0, 0, faults=("run-failed",), unsendable=True))
        return host.trials[-1], "no Rust client"

    host.probe = unsendable
    host.tune(cell)
    assert len(runs(host)) == len(host.trials) - 1
    assert len({run.concurrency for run in cell.job.schedule.own(host.trials)}) >= 3
    assert len(host.started) == len(cell.jobs)


@pytest.mark.parametrize(
    "settings",
    [
        {"concurrency": [64]},
        {"rate": 2},
        {"client": "python"},
        {"client_args": "--request-rate 3"},
        {"server_args": {"--speculative-config": '{"method": "ngram"}'}},
        {"workload": {"input_len": 1000, "output_len": 16}},
        {"workload": {"input_len": {"min": 10, "max": 900}}},
        {"workload": {"kind": "repeated-prefix", "prefix_len": 500}},
        {"workload": {"kind": "multi-turn", "turns": 2}},
        {"env": {"NCCL_P2P_DISABLE": "1"}},
    ],
    ids=str,
)
def test_whatever_probes_cannot_imitate_is_measured_with_whole_runs(settings, cell):
    assert cell.job.load.is_probed
    assert next(next_step.steps(cell_of(**settings), [])).tuning is None


def test_the_plan_prices_the_search_that_is_made(cell):
    planned, host = estimate.together(time_left.of_cell(cell, (), estimate.NO_EXPERIENCE)), SimulatedHost().tune(cell)
    assert planned.low < host.starting_s + host.measuring_s < planned.high
    assert 0.6 < planned.likely / (host.starting_s + host.measuring_s) < 1.7


WORKLOAD = Workload(input_len=100, output_len=1000)


def test_the_first_requests_are_evenly_far_along_and_all_end_at_full_length():
    sent = load_probe.requests(4, WORKLOAD)
    assert sent[:5] == [(225, 875), (475, 625), (725, 375), (975, 125), (100, 1000)]
    assert set(sent[4:]) == {(100, 1000)}


def window_of(rates, rival=0):
    """The reading of engines that take three seconds to begin, and then make so many tokens in each second."""
    window, counts = Window(PlannedProbe("key", 100, 4, rival), WORKLOAD, 1, 256), []
    for t, rate in enumerate([0, 9000, 9000, 9000, *rates]):
        tokens = rate + (counts[-1].tokens if counts else 0)
        counts.append(Counted(t, tokens, min(100, 34 * t), t, running=min(100, 100 * t), queued=False, kv_usage=0.5))
        if reading := window.reading(counts):
            return reading
    return None


def test_a_probe_leaves_out_its_ramp_and_goes_on_until_it_can_decide():
    steady, noisy = window_of([1000] * 60), [900, 1100] * 30
    assert (steady.rate, steady.ramp_s, steady.window_s, steady.fills_at) == (1000, 3, 4, 190)
    assert window_of(noisy).window_s == window_of(noisy, rival=1020).window_s > 20
    assert window_of(noisy, rival=2000).window_s == 4
