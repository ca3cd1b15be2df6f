"""Load probes on real vLLM, on this computer's CPU. Nothing else should be running.

tuning_real.py search [ROUNDS]   the search with probes beside the search with whole runs, in alternating rounds
tuning_real.py bias [ROUNDS]     a probe's reading over the rate of a whole run at the same concurrency
"""

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from bench_kit import MODEL, real_vllm

from rentbench.analysis.noise import margin
from rentbench.plugins.agent.host import state
from rentbench.plugins.agent.host.home import Home
from rentbench.plugins.agent.measuring.loop import measure_all
from rentbench.plugins.agent.programs.bench import HostBench
from rentbench.plugins.plugin_utils.protocol.messages import BenchJob, BenchRequest
from rentbench.plugins.plugin_utils.records import keys, run_folder
from rentbench.plugins.plugin_utils.records.trial import Trial
from rentbench.plugins.plugin_utils.search import tuning
from rentbench.plugins.plugin_utils.search.load_probe import PlannedProbe
from rentbench.plugins.plugin_utils.search.schedule import PlannedRun
from support.project import LOCAL_PREFIX, Project

SEQUENCES, TOKEN_BYTES = 32, 2048  # the KV cache holds so many whole sequences, and so sets the peak
STUDY = {
    "models": [MODEL],
    "gpus": 1,
    "workload": {"input_len": 1000, "output_len": 1000},
    "server_args": {"--kv-cache-memory-bytes": SEQUENCES * 2048 * TOKEN_BYTES},
    "concurrency": "auto",
    "min_duration_s": 10,
}


@dataclass
class Bench:
    """The agent's own test bench, in this process, so that neither search pays for Ansible."""

    job: BenchJob
    host: HostBench
    runs: Path

    @classmethod
    def of(cls, project: Project) -> "Bench":
        project.playbook("playbooks/bench.yml")  # leaves the job on the host, and warms the engine up
        home = Home(LOCAL_PREFIX)
        request = state.require(home, "bench", BenchRequest)
        return cls(request.job, HostBench(home, request), home.runs(str(request.sweep)))

    def probed_search(self) -> int:
        before = set(run_folder.names(self.runs))
        measure_all(self.job, [], self.host)
        made = [run.record for name, run in run_folder.read_measured(self.runs).items() if name not in before]
        return max(made, key=lambda record: record.started_at or "").concurrency or 0

    def unprobed_search(self) -> int:
        schedule, trials = replace(self.job.schedule, probed=False), list[Trial]()
        while run := schedule.next(trials, self.host.capacity().in_step):
            trials.append(self.run(run))
        return max(trials, key=lambda trial: trial.rate).concurrency

    def run(self, run: PlannedRun) -> Trial:
        trial, error = self.host.run(run)
        assert trial.valid, error or trial.faults
        return trial

    def probe(self, concurrency: int) -> float:
        schedule = self.job.schedule
        planned = PlannedProbe(keys.load_probe(schedule.setup), concurrency, tuning.least_window_s(schedule))
        trial, error = self.host.probe(planned)
        assert trial.reading, error
        return trial.reading.rate


def interval(ratios: Sequence[float]) -> str:
    return f"{fmean(ratios):.3f} ± {fmean(ratios) * (margin(ratios) or 0):.3f} (95%, {len(ratios)} rounds)"


def timed(search: Callable[[], int]) -> tuple[int, float]:
    started = time.perf_counter()
    return search(), time.perf_counter() - started


def search(bench: Bench, rounds: int) -> None:
    """The chosen points are compared by further probes, in the order A B B A, which cancels a drift in speed."""
    times, rates = [], []
    for number in range(rounds):
        order = [bench.unprobed_search, bench.probed_search][:: -1 if number % 2 else 1]
        found = {one.__name__: timed(one) for one in order}
        (by_runs, by_runs_s), (by_probes, by_probes_s) = found["unprobed_search"], found["probed_search"]
        first, *inner, last = (bench.probe(load) for load in (by_runs, by_probes, by_probes, by_runs))
        times.append(by_probes_s / by_runs_s)
        rates.append(sum(inner) / (first + last))
        print(f"whole runs chose {by_runs} in {by_runs_s:.0f} s")
        print(f"probes chose {by_probes} in {by_probes_s:.0f} s, at {rates[-1]:.3f} of that rate")
    print(f"Time: {interval(times)}. Sustained throughput of the chosen point: {interval(rates)}.")


def bias(bench: Bench, rounds: int) -> None:
    """Each long run has a probe before it and one after. Its requests fit the KV cache even in step."""
    load, ratios = bench.host.capacity().in_step, []
    whole = replace(bench.job.schedule, min_duration_s=0)
    after = bench.probe(load)
    for _ in range(rounds):
        before, run = after, bench.run(PlannedRun(whole.key(load, 0), load, 0, whole.size(load)))
        after = bench.probe(load)
        ratios.append((before + after) / 2 / run.rate)
        print(f"probes {before:,.0f} and {after:,.0f}; {whole.waves} waves {run.rate:,.0f} output tok/s")
    print(f"Probe ÷ long run: {interval(ratios)}.")


if __name__ == "__main__":
    with real_vllm(STUDY) as (served, _):
        {"search": search, "bias": bias}[sys.argv[1]](Bench.of(served), int([*sys.argv, 5][2]))
