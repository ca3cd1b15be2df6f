"""The rate that is found for a TTFT objective, in a run five times as long. Every figure here is SIMULATED.

rate_simulated.py [SEEDS]
"""

import sys
from itertools import product
from statistics import fmean

import bench_kit  # noqa: F401  # it puts the tests' support on the path

from support.simulated_sweep import SimulatedHost, datacenter_cells

# The GPU, the model's place in the study, and the GPUs of one engine. The simulator has no router.
ENGINES = (("pro6000", 0, 1), ("h100", 0, 1), ("h100", 1, 4), ("b200", 0, 1))
LENGTHS, OBJECTIVES = ((1000, 1000), (4000, 500)), (("p95_ttft_ms", 1000), ("p99_ttft_ms", 2000))
HIGHER = 1.15


def simulate(seeds: int = 10) -> None:
    met, met_higher = [], []
    for lengths, (gpu, model, gpus), (latency, limit) in product(LENGTHS, ENGINES, OBJECTIVES):
        cell = datacenter_cells(gpu, *lengths, layout="fixed", gpus=gpus, objective={latency: limit})[model]
        shares = []
        for seed in range(1, seeds + 1):
            host = SimulatedHost(f"{seed} {cell.job.setup.cell_key} {latency}", plan_error=0).tune(cell)
            _, found = host.answer(cell)
            shares.append(found.rate / host.trials[0].requests_s)
            for outcomes, rate in ((met, found.rate), (met_higher, HIGHER * found.rate)):
                outcomes.append(host.longer(rate, arrivals=seed).window.latency_ms[latency] <= limit)
        print(
            f"{cell.job.model.id} on {gpu}, {lengths[0]} / {lengths[1]}, holding {host.capacity()}, {latency} {limit}:"
            f" {fmean(shares):.0%} of the peak, met in {sum(met[-seeds:])} of {seeds}",
            flush=True,
        )
    print(
        f"SIMULATED: met in {sum(met)} of {len(met)} longer runs, and in {sum(met_higher)} at {HIGHER} times the rate"
    )


if __name__ == "__main__":
    simulate(*map(int, sys.argv[1:]))
