"""`--tune` on the 12 datacenter cells, beside the search of the release. Every figure here is SIMULATED.

tuning_simulated.py [SEEDS [PLAN_ERROR]]
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache
from statistics import fmean

from bench_kit import RELEASE, released_schedule

from rentbench.plugins.plugin_utils.planning import estimate, layout_choice
from rentbench.plugins.plugin_utils.planning.job import Job
from rentbench.plugins.plugin_utils.planning.method import FIRST
from rentbench.plugins.plugin_utils.planning.plan import PlannedCell
from rentbench.plugins.plugin_utils.scheduling import time_left
from support.simulated_sweep import NoiseFree, SimulatedHost, datacenter_cells, noise_free

GPUS, LENGTHS = ("pro6000", "h100", "h200", "b200"), (8000, 1000)
CLOSE = 0.97
CLOUDRIFT_HOURS = 13
SHARES = (0.25, 0.5, 0.7, 0.85, 0.92, 0.96, 1, 1.02, 1.04, 1.06, 1.1, 1.25, 1.5, 2)  # of a layout's capacity


@dataclass
class Tally:
    """Of one search, over all cells and seeds."""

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
    loads = {max(1, round(share * job.highest_concurrency / job.layout.engines)) for share in SHARES}
    return max(engines.sustained(each * job.layout.engines) for each in loads)


def released_search(host: SimulatedHost, jobs: Sequence[Job]) -> tuple[float, Job, int]:
    """The throughput of its best run, and that run's layout and concurrency."""
    old, best = released_schedule(), []
    for job in jobs:
        leader = max((rate for rate, _, _ in best), default=0)
        settings = {one.name: getattr(job.schedule, one.name) for one in fields(old.Schedule)}
        schedule, points = replace(old.Schedule(**settings), leader=leader), []
        host.load(job)
        while run := schedule.next(points, host.capacity().in_step):
            trial, _ = host.run(run)
            points.append(old.Point(**{one.name: getattr(trial, one.name) for one in fields(old.Point)}))
        best += [(point.rate, job, point.concurrency) for point in points]
    return max(best, key=lambda found: found[0])


def compare(length: int, seeds: int, plan_error: float) -> None:
    cells = [cell for gpu in GPUS for cell in datacenter_cells(gpu, length)]
    old_cells = [cell for gpu in GPUS for cell in datacenter_cells(gpu, length, FIRST)]
    new, old, reported = Tally(), Tally(), []
    for cell, old_cell in zip(cells, old_cells, strict=True):
        name, layouts = f"{cell.job.model.id} on {cell.job.machine.gpu}", layout_choice.fitting_layouts(cell.job)
        for seed in range(seeds):
            host, old_host = (SimulatedHost(seed, plan_error=plan_error) for _ in range(2))
            job, run = host.tune(cell).answer(cell)
            chosen = host.sustained(job, run.concurrency)
            old_rate, *old_point = released_search(old_host, old_cell.jobs)
            old_chosen = old_host.sustained(*old_point)
            reported.append((run.rate / chosen, old_rate / old_chosen, run.rate / old_rate))
            best = max(chosen, old_chosen, *(host.true_speed(one) * peak(noise_free(one)) for one in layouts))
            new.add(name, host, chosen / best)
            old.add(name, old_host, old_chosen / best)
    print(f"SIMULATED, {length} / {length}, {len(cells)} cells, {seeds} seeds, plan error {plan_error:.0%}")
    print(f"  {RELEASE}: {old.line(seeds)}\n  now: {new.line(seeds)}")
    print(f"  measuring time: {new.measuring_s / old.measuring_s:.3f} of the old. {planned(cells)}")
    names = "ranked run ÷ sustained, now", f"the same for {RELEASE}", f"ranked run, now ÷ {RELEASE}"
    for name, ratios in zip(names, zip(*reported, strict=True), strict=True):
        by_cell = [fmean(ratios[first : first + seeds]) for first in range(0, len(ratios), seeds)]
        print(f"  {name}: {fmean(by_cell):.3f}, and {min(by_cell):.3f} to {max(by_cell):.3f} by cell")


def planned(cells: Sequence[PlannedCell]) -> str:
    span = estimate.together(time_left.of_cells(cells, (), estimate.NO_EXPERIENCE))
    return f"The plan, with starts: {span.low / 3600:.1f} to {span.high / 3600:.1f} h, likely {span.likely / 3600:.1f}."


if __name__ == "__main__":
    for tokens in LENGTHS:
        compare(tokens, int([*sys.argv, 20][1]), float([*sys.argv, 0.05, 0.05][2]))
    print(f"CloudRift measured for {CLOUDRIFT_HOURS} h at 8000 / 8000, in one layout for each cell.")
