"""The shortlist's rate within an objective, against what the real search finds. Every figure here is SIMULATED.

    forecast_simulated.py [TRACE...]

The simulated engine takes its step times from the planner's own model, so the forecast is made at exactly that speed.
This tests how the forecast treats batches and queues, and says nothing about any GPU. With traces, their lengths
arrive at random and share no text, and the highest rate within the objective is found by halving.
"""

import math
import random
import sys
from itertools import accumulate, product
from pathlib import Path
from statistics import median, quantiles

import bench_kit  # noqa: F401  # it puts the tests' support on the path

from rentbench.plugins.plugin_utils.config.traffic import table
from rentbench.plugins.plugin_utils.planning import forecast
from rentbench.plugins.plugin_utils.planning.expected_engine import ExpectedEngine
from rentbench.plugins.plugin_utils.planning.job import Job
from support import planning
from support.simulated_engine import SimulatedEngine, StepCosts
from support.simulated_sweep import SimulatedHost, datacenter_cells

# The GPU, the model's place in the study, and the GPUs of one engine.
ENGINES = (("pro6000", 0, 1), ("h100", 1, 4), ("b200", 0, 1))
LENGTHS = ((1000, 190), (6000, 190))  # the simulator times every token only in answers this short
LATENCIES = ("mean_ttft_ms", "p95_ttft_ms", "mean_tpot_ms", "p95_tpot_ms", "median_itl_ms", "p99_itl_ms", "p95_e2el_ms")
MULTIPLES = (2, 5)  # of a lone request's latency, which are the limits
FACTOR = 1.3
# For traces: the model with its size in GB, the GPU and TP; the objectives' P95 TTFTs in ms; the requests of a run
SERVERS = (
    (planning.LLAMA_8B, 16, "l40s", 1),
    (planning.LLAMA_70B, 141, "h100", 4),
    (planning.LLAMA_70B, 141, "b200", 2),
)
LIMITS_MS, REQUESTS = (1000, 2000, 10_000, 30_000), 3000


def simulate() -> None:
    for latency in LATENCIES:
        ratios = []
        for lengths, (gpu, model, gpus), multiple in product(LENGTHS, ENGINES, MULTIPLES):
            job = datacenter_cells(gpu, *lengths, layout="fixed", gpus=gpus)[model].job
            limit = 1000 * multiple * ExpectedEngine(job, job.fit, 0).latency_s(latency, 0)
            cell = datacenter_cells(gpu, *lengths, layout="fixed", gpus=gpus, objective={latency: limit})[model]
            _, found = SimulatedHost(noise=0, plan_error=0).tune(cell).answer(cell)
            if found.latencies[latency] <= limit:
                ratios.append(found.rate / forecast.forecast(cell.job).requests_s)
        near = sum(1 / FACTOR <= ratio <= FACTOR for ratio in ratios)
        print(
            f"SIMULATED {latency:14} found ÷ forecast: {min(ratios):.2f} to {max(ratios):.2f},"
            f" median {median(ratios):.2f}; {near} of {len(ratios)} within {FACTOR}."
            f" In {len(LENGTHS) * len(ENGINES) * len(MULTIPLES) - len(ratios)} more, the search found no rate.",
            flush=True,
        )


def p95_ttft_ms(job: Job, lengths: list[tuple[int, int]], rate: float) -> float:
    chance, fit = random.Random(0), job.fit
    times = accumulate(chance.expovariate(rate) for _ in range(REQUESTS))
    requests = [(*chance.choice(lengths), at_s) for at_s in times]
    engine = SimulatedEngine(
        StepCosts(fit), fit.kv_tokens, fit.batch_limit, fit.options.step_tokens, REQUESTS, requests
    )
    return 1000 * quantiles((one.first_token_s - one.sent_s for one in engine.run().ended), n=20)[-1]


def replay(trace: Path) -> None:
    rows = table.read(trace, None, None, ()).requests
    lengths, ratios = list(zip(rows["input"], rows["output"], strict=True)), []
    for (config, size_gb, gpu, tp), limit in product(SERVERS, LIMITS_MS):
        shape = planning.shape(config | {"max_position_embeddings": 131_072}, size_gb)
        settings = {"workload": {"kind": "file", "path": str(trace.absolute())}, "objective": {"p95_ttft_ms": limit}}
        job = planning.cell(shape, gpu, gpus=tp, tp=tp, **settings).job
        if forecast.unmet(job):
            continue
        expected = forecast.forecast(job).requests_s
        met, missed = expected / 4, expected * 4
        for _ in range(6):
            rate = math.sqrt(met * missed)
            met, missed = (rate, missed) if p95_ttft_ms(job, lengths, rate) <= limit else (met, rate)
        ratios.append(met / expected)
    print(f"SIMULATED {trace.name}, highest rate ÷ forecast: {', '.join(f'{ratio:.2f}' for ratio in ratios)}")


if __name__ == "__main__":
    forecast.SPEEDS, forecast.HITS = (1, 1, 1), (0, 0, 0)
    for path in sys.argv[1:]:
        replay(Path(path))
    if not sys.argv[1:]:
        simulate()
