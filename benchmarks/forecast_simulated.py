"""The shortlist's rate within an objective, against what the real search finds. Every figure here is SIMULATED.

The simulated engine takes its step times from the planner's own model, so the forecast is made at exactly that speed.
This tests how the forecast treats batches and queues, and says nothing about any GPU.
"""

from itertools import product
from statistics import median

import bench_kit  # noqa: F401  # it puts the tests' support on the path

from rentbench.plugins.plugin_utils.planning import forecast
from rentbench.plugins.plugin_utils.planning.expected_engine import ExpectedEngine
from support.simulated_sweep import SimulatedHost, datacenter_cells

# The GPU, the model's place in the study, and the GPUs of one engine.
ENGINES = (("pro6000", 0, 1), ("h100", 1, 4), ("b200", 0, 1))
LENGTHS = ((1000, 190), (6000, 190))  # the simulator times every token only in answers this short
LATENCIES = ("mean_ttft_ms", "p95_ttft_ms", "mean_tpot_ms", "p95_tpot_ms", "median_itl_ms", "p99_itl_ms", "p95_e2el_ms")
MULTIPLES = (2, 5)  # of a lone request's latency, which are the limits
FACTOR = 1.3


def simulate() -> None:
    forecast.SPEEDS = (1, 1, 1)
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


if __name__ == "__main__":
    simulate()
