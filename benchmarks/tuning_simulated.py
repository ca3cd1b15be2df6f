"""`--tune`'s search of layouts on the 12 datacenter cells. Every figure here is SIMULATED.

tuning_simulated.py [SEEDS [PLAN_ERROR]]
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from statistics import fmean

import bench_kit  # noqa: F401  # it puts the tests' support on the path

from rentbench.plugins.plugin_utils.planning import estimate, layout_choice
from rentbench.plugins.plugin_utils.planning.plan import PlannedCell
from rentbench.plugins.plugin_utils.scheduling import time_left
from support.simulated_sweep import NoiseFree, SimulatedHost, datacenter_cells, noise_free

GPUS, LENGTHS = ("pro6000", "h100", "h200", "b200"), ((8000, 8000), (1000, 1000), (4000, 500))
CLOSE = 0.97
CLOUDRIFT_HOURS = 13
SHARES = (0.25, 0.5, 0.7, 0.85, 0.92, 0.96, 1, 1.02, 1.04, 1.06, 1.1, 1.25, 1.5, 2)  # of a layout's capacity


@dataclass
class Tally:
    """Over all cells and seeds."""

    measuring_s: float = 0
    starting_s: float = 0
    starts: int = 0
    shares: dict[str, list[float]] = field(default_factory=dict)  # of the best, by cell

    def add(self, name: str, host: SimulatedHost, share: float) -> None:
        self.measuring_s, self.starting_s = self.measuring_s + host.measuring_s, self.starting_s + host.starting_s
        self.starts += len(host.started)
        self.shares.setdefault(name, []).append(share)

    def line(self, seeds: int) -> str:
        every = [share for shares in self.shares.values() for share in shares]
        close = {name: sum(share >= CLOSE for share in shares) for name, shares in self.shares.items()}
        hours = self.measuring_s / seeds / 3600, (self.measuring_s + self.starting_s) / seeds / 3600
        return (
            f"{hours[0]:.1f} h measuring, {hours[1]:.1f} h with {self.starts / seeds:.0f} starts;"
            f" within {1 - CLOSE:.0%} of the best in {sum(close.values()) / len(every):.1%} of cells and seeds, and in"
            f" {min(close.values())} of {seeds} seeds on the worst cell ({min(close, key=close.__getitem__)});"
            f" {fmean(every):.1%} of the best on average, {min(every):.1%} at least"
        )


@cache
def peak(engines: NoiseFree) -> float:
    job = engines.job
    loads = {max(1, round(share * job.load.highest_concurrency / job.layout.engines)) for share in SHARES}
    return max(engines.sustained(each * job.layout.engines) for each in loads)


def simulate(lengths: tuple[int, int], seeds: int, plan_error: float) -> None:
    cells = [cell for gpu in GPUS for cell in datacenter_cells(gpu, *lengths)]
    tally, ranked = Tally(), []
    for cell in cells:
        name = f"{cell.job.model.id} on {cell.job.machine.gpu}"
        layouts = [job for job in layout_choice.fitting_layouts(cell.job) if job.fit and job.fit.sequences]
        ratios = []
        for seed in range(seeds):
            host = SimulatedHost(f"{seed} {name}", plan_error=plan_error)
            job, run = host.tune(cell).answer(cell)
            chosen = host.sustained(job, run.concurrency)
            best = max(chosen, *(host.true_speed(one) * peak(noise_free(one)) for one in layouts))
            tally.add(name, host, chosen / best)
            ratios.append(run.tok_s / chosen)
        ranked.append(fmean(ratios))
    print(f"SIMULATED, {lengths[0]} / {lengths[1]}, {len(cells)} cells, {seeds} seeds, plan error {plan_error:.0%}")
    print(f"  {tally.line(seeds)}\n  {planned(cells)}")
    print(f"  ranked run ÷ sustained: {fmean(ranked):.3f}, and {min(ranked):.3f} to {max(ranked):.3f} by cell")


def planned(cells: Sequence[PlannedCell]) -> str:
    times = [time_left.of_layouts(cell, (), estimate.NO_EXPERIENCE) for cell in cells]
    span = estimate.together([sum(parts, estimate.Span()) for parts in zip(*times, strict=True)])
    return f"The plan, with starts: {span.low / 3600:.1f} to {span.high / 3600:.1f} h, likely {span.likely / 3600:.1f}."


if __name__ == "__main__":
    for tokens in LENGTHS:
        simulate(tokens, int([*sys.argv, 20][1]), float([*sys.argv, 0.05, 0.05][2]))
    print(f"CloudRift measured for {CLOUDRIFT_HOURS} h at 8000 / 8000, in one layout for each cell.")
