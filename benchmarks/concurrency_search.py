"""`concurrency: auto` against a full grid: the share of the best throughput, and of the measuring time.

concurrency_search.py              on real vLLM, on this computer's CPU
concurrency_search.py CURVES.csv   replayed on recorded curves (curve, concurrency, duration_s, output_tok_s)
"""

import csv
import math
import sys
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from bench_kit import MODEL, real_vllm

from rentbench.plugins.plugin_utils.search.search import next_for_peak

Curve = Mapping[int, tuple[float, float]]  # concurrency to tokens a second and seconds
GRID = list(range(16, 257, 16))
ROUNDS = 3


def compare(name: str, auto: Curve, grid: Curve) -> None:
    rate = max(rate for rate, _ in auto.values()) / max(rate for rate, _ in grid.values())
    time = sum(seconds for _, seconds in auto.values()) / sum(seconds for _, seconds in grid.values())
    print(f"{name}: {rate:.1%} of the best of {len(grid)} points in {time:.2f} of the time, trying {list(auto)}")


def replay(path: str) -> None:
    """With no KV capacity to start from, the search starts in the geometric middle of the grid."""
    curves: dict[str, dict[int, tuple[float, float]]] = defaultdict(dict)
    with Path(path).open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            curves[row["curve"]][int(row["concurrency"])] = float(row["output_tok_s"]), float(row["duration_s"])
    for name, grid in curves.items():
        tried: dict[int, float] = {}
        while step := next_for_peak(tried, round(math.sqrt(min(grid) * max(grid))), sorted(grid)):
            tried[step] = grid[step][0]
        compare(name, {step: grid[step] for step in tried}, grid)


def measure() -> None:
    """Each replica's KV cache holds 64 sequences, so that it sets the peak as it does on a GPU."""
    cache = {"--kv-cache-memory-bytes": 64 * 128 * 2048}
    workload = {"input_len": 96, "output_len": 32}
    study = {"models": [MODEL], "workload": workload, "server_args": cache, "min_duration_s": 0}
    with real_vllm(study) as (project, _):

        def curve(concurrency: object, least_s: float) -> Curve:
            """The least duration is too short to matter. It differs so that no curve reuses another's runs."""
            earlier = project.records()
            project.playbook("playbooks/bench.yml", rentbench_concurrency=concurrency, rentbench_min_duration_s=least_s)
            new = (client for name, client in project.records("client.json").items() if name not in earlier)
            in_order = sorted(new, key=lambda client: client["date"])
            return {one["max_concurrency"]: (one["output_throughput"], one["duration"]) for one in in_order}

        for number in range(1, ROUNDS + 1):
            grid, auto = curve(GRID, number / 1000), curve("auto", number / 1e6)
            print("grid:", {concurrency: round(rate) for concurrency, (rate, _) in sorted(grid.items())})
            compare(f"real vLLM on the CPU, round {number}", auto, grid)


if __name__ == "__main__":
    replay(sys.argv[1]) if sys.argv[1:] else measure()
