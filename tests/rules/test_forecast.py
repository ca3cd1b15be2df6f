"""What a job is expected to serve. benchmarks/shortlist_accuracy.py sets these estimates against measured runs."""

import itertools
import math
import random
import re
from statistics import fmean, quantiles

import pytest

from rentbench.plugins.plugin_utils.capacity import speed
from rentbench.plugins.plugin_utils.planning.expected_engine import HOST_TOKEN_S, ExpectedEngine
from rentbench.plugins.plugin_utils.planning.forecast import SPEEDS, forecast, unmet
from support import planning
from support.simulated_engine import SimulatedEngine, StepCosts

SMALL, LARGE = planning.shape(planning.LLAMA_8B, 16), planning.shape(planning.LLAMA_70B, 141)
LATENCIES = [
    f"{statistic}_{latency}_ms"
    for statistic in ("mean", "median", "p90", "p95", "p99")
    for latency in ("ttft", "tpot", "itl", "e2el")
]


def job(shape=LARGE, gpu="h100", **settings):
    return planning.cell(shape, gpu, **{"gpus": 4, "tp": 4} | settings).job


def likely(*args, **settings):
    return forecast(job(*args, **settings)).requests_s


def lone_ms(name, **settings):
    one = job(**settings)
    return 1000 * ExpectedEngine(one, one.fit, 0).latency_s(name, 0)


def log(project, lengths):
    rows = "".join(f"{prompt},{answer}\n" for prompt, answer in lengths)
    return {"kind": "file", "path": str(project.write(f"{len(set(lengths))}.csv", "input_len,output_len\n" + rows))}


@pytest.mark.parametrize("layout", [{}, {"tp": 2, "pp": 2}, {"gpus": 8}, {"concurrency": [16]}])
def test_the_peak_is_the_plans_cautious_throughput_at_each_speed(layout):
    one = job(**layout)
    found, planned = forecast(one), one.load.cautious_tok_s / 1000
    assert (found.low, found.requests_s, found.high) == pytest.approx([share * planned for share in SPEEDS])
    assert not found.may_miss
    assert unmet(one) is None


def test_there_is_no_estimate_without_a_fit_or_a_speed():
    objective = {"mean_tpot_ms": 1}
    for one in (job(tp=1, objective=objective), job(gpu="unheard-of", objective=objective), job(None)):
        assert (forecast(one), unmet(one)) == (None, None)


@pytest.mark.parametrize("name", LATENCIES)
def test_a_tighter_limit_lowers_the_rate_until_it_is_out_of_reach(name):
    jobs = [job(objective={name: multiple * lone_ms(name)}) for multiple in (1000, 1.6, 0.8, 0.5, 0)]
    found = list(map(forecast, jobs))
    assert all(0 < one.low <= one.requests_s <= one.high < math.inf for one in found)
    assert likely() > found[0].requests_s > found[1].requests_s >= found[2].requests_s
    assert [one.may_miss for one in found] == [False, True, True, True, True]
    assert [bool(unmet(one)) for one in jobs] == [False, False, False, True, True]


def test_the_reason_names_the_latency_that_is_out_of_reach():
    reason = unmet(job(objective={"p99_ttft_ms": 5000, "mean_tpot_ms": 2}))
    shown = re.fullmatch(r"even .* mean_tpot_ms is estimated at ([\d.]+) or more, over the limit of 2", reason)
    assert float(shown[1]) == pytest.approx(lone_ms("mean_tpot_ms") / SPEEDS[-1], rel=0.001)


@pytest.mark.parametrize(("name", "limit"), [("mean_tpot_ms", 30), ("p95_ttft_ms", 700)])
def test_a_simulated_engine_meets_the_objective_a_little_below_the_rate_and_misses_it_above(name, limit, monkeypatch):
    monkeypatch.setattr("rentbench.plugins.plugin_utils.planning.forecast.SPEEDS", (1, 1, 1))
    one = job(workload={"input_len": 2000, "output_len": 100}, objective={name: limit})

    def latency_ms(rate):
        chance = random.Random(0)
        requests = [(2000, 100, at_s) for at_s in itertools.accumulate(chance.expovariate(rate) for _ in range(1000))]
        limits = one.fit.kv_tokens, one.fit.batch_limit, one.fit.options.step_tokens
        ended = SimulatedEngine(StepCosts(one.fit), *limits, len(requests), requests).run().ended
        if name == "mean_tpot_ms":
            return 1000 * fmean((request.ended_s - request.first_token_s) / 99 for request in ended)
        return 1000 * quantiles((request.first_token_s - request.sent_s for request in ended), n=20)[-1]

    rate = forecast(one).requests_s
    assert latency_ms(rate / 1.3) < limit < latency_ms(rate * 1.3)


def test_an_engine_with_room_for_few_requests_stays_further_below_its_peak():
    def share_of_peak(batch_limit):
        flags = {"server_args": {"max-num-seqs": batch_limit}}
        return likely(objective={"p95_ttft_ms": 2000}, **flags) / likely(**flags)

    assert share_of_peak(8) < 0.6 < 0.8 < share_of_peak(256)


def test_a_percentile_takes_the_long_prompts_of_a_log_or_a_range(project):
    for workload in (log(project, [(500, 100)] * 90 + [(7000, 100)] * 10), {"input_len": {"min": 1, "max": 7000}}):
        objective = {"median_ttft_ms": 200}
        assert unmet(job(workload=workload, objective=objective)) is None
        assert "p95_ttft_ms" in unmet(job(workload=workload, objective=objective | {"p95_ttft_ms": 200}))


def test_a_few_long_answers_cost_more_than_even_ones_of_the_same_mean(project):
    even, uneven = [(100, 1000)] * 100, [(100, 100)] * 90 + [(100, 9100)] * 10
    assert likely(workload=log(project, uneven)) < 0.5 * likely(workload=log(project, even))


def test_a_shared_prefix_helps_only_while_it_is_cached():
    whole = likely(workload={"input_len": 4200, "output_len": 100})
    shared = {"kind": "repeated-prefix", "prefix_len": 4000, "input_len": 200, "output_len": 100}
    assert likely(workload=shared) > 3 * whole
    assert likely(workload=shared | {"prefixes": 1000}) == pytest.approx(whole)
    assert likely(workload=shared, server_args="--no-enable-prefix-caching") == pytest.approx(whole)


def test_a_conversations_history_widens_the_range_and_thinking_lowers_a_stated_concurrency():
    turns = {"kind": "multi-turn", "turns": 5, "input_len": 500, "output_len": 100}
    found = forecast(job(workload=turns))
    assert found.high / found.low > 1.5 * SPEEDS[-1] / SPEEDS[0]
    assert likely(workload=turns | {"think_time_s": 10}) == found.requests_s
    assert likely(workload=turns | {"think_time_s": 10}, concurrency=[8]) < 1 < likely(workload=turns, concurrency=[8])


def test_the_host_bounds_each_replica_of_a_small_model():
    workload = {"input_len": 20, "output_len": 100}
    one, four = (likely(SMALL, "b200", tp=tp, workload=workload) for tp in (4, 1))
    assert one == pytest.approx(SPEEDS[1] / HOST_TOKEN_S / 100)
    assert four == pytest.approx(4 * one)


@pytest.mark.parametrize(
    ("quantisation", "gains"),
    [
        ({"quant_method": "fp8"}, {"a10080gb": 1, "rtxa6000": 1, "RTX 3090": 1, "rtx6000ada": 2, "h100": 2, "b200": 2}),
        ({"quant_algo": "NVFP4"}, {"h100": 1, "gh200": 1, "RTX 5000 Ada": 1, "b200": 4, "pro6000": 4, "rtx5090": 4}),
        ({"quant_method": "awq", "bits": 4}, {"h100": 1, "b200": 1}),
    ],
)
def test_narrow_weights_speed_up_the_arithmetic_only_on_gpus_that_multiply_them(quantisation, gains):
    narrow = planning.shape(planning.LLAMA_8B | {"quantization_config": quantisation}, 8)

    def arithmetic_s(shape, gpu):
        return speed.step_work(job(shape, gpu, gpus=1, tp=1).fit, 0, 0, 1000, place=0).arithmetic_s

    assert {gpu: round(arithmetic_s(SMALL, gpu) / arithmetic_s(narrow, gpu)) for gpu in gains} == gains
