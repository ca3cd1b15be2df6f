"""Fit the planner's time per output token to measured vLLM runs, and test it on models that the fit has not seen.

    .venv/bin/python benchmarks/time_estimate.py ../shared/data/planner

The folder has `measured-latencies.csv` and `configs/`, both from ai-dynamo/aiconfigurator (commit 095f58a, Apache
License 2.0). The last fit is the one that `capacity/speed.py` ships.

The rows that state DP are left out. Each has a DP equal to its TP, which is how their source, InferenceX, miscounts TP
with expert parallelism. The last line shows how well they agree with that reading.
"""

import csv
import json
import sys
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np

from rentbench.plugins.plugin_utils.capacity import speed
from rentbench.plugins.plugin_utils.capacity.fit import Fit
from rentbench.plugins.plugin_utils.capacity.model_config import from_config
from rentbench.plugins.plugin_utils.config.study import Study
from rentbench.plugins.plugin_utils.planning import machine, plan

# Each model's config, and its checkpoint's size in GB as its weights add up.
MODELS = {
    "MiniMaxAI/MiniMax-M2.5": ("MiniMaxAI--MiniMax-M2.5", 230.1),
    "Qwen/Qwen3-235B-A22B-FP8": ("Qwen--Qwen3-235B-A22B-FP8", 236.4),
    "meta-llama/Llama-3.1-70B": ("nvidia--Llama-3.1-70B-Instruct-FP8", 72.7),
    "openai/gpt-oss-120b": ("openai--gpt-oss-120b", 65.2),
}
FACTOR = 1.5
NEAR = 4  # a job's concurrencies are usually within this factor of each other


@dataclass(frozen=True)
class Measured:
    row: dict[str, str]
    work: speed.Work
    token_s: float
    fit: Fit
    concurrency: int
    fits: bool  # some rows put a model on fewer GPUs than can hold it; those are tested, and never fitted to


def measured(folder: Path, rows: Sequence[dict[str, str]]) -> list[Measured]:
    """Plan each row on as many GPUs as its TP."""
    configs = {model: json.loads((folder / f"configs/{name}.json").read_text()) for model, (name, _) in MODELS.items()}
    shapes = {model: from_config(configs[model], {"a.safetensors": int(gb * 1e9)}) for model, (_, gb) in MODELS.items()}
    runs = []
    for row in rows:
        settings = {"tp": int(row["tp_size"]), "expert_parallel": row["moe_ep_size"] != "1"}
        workload = {"input_len": int(row["isl"]), "output_len": int(row["osl"])}
        study = Study.model_validate({"models": [row["model_path"]], "workload": workload, **settings})
        given = {"rentbench_gpu": row["system"].removesuffix("_sxm"), "rentbench_gpu_count": settings["tp"]}
        (cell,) = plan.plan(study, machine.from_inventory("box", given), lambda model, _: shapes[model])
        planned, concurrency = cell.job.fit, int(row["batch_size"]) * stated_dp(row)  # the file counts for each rank
        work = speed.work(planned, speed.batch_at(planned, concurrency))
        runs.append(Measured(row, work, float(row["silicon_tpot_ms"]) / 1000, planned, concurrency, cell.fits))
    return runs


def stated_dp(row: dict[str, str]) -> int:
    return int(row["attention_dp_size"] or 1)


def fit(runs: Sequence[Measured]) -> np.ndarray:
    """The costs with the least squared error in the logarithm of the time, by Gauss and Newton's method.

    Work at the hardware's nominal speed cannot cost less than its nominal time.
    """
    runs = [run for run in runs if run.fits]
    work, times = np.array([run.work for run in runs]), np.array([run.token_s for run in runs])
    floor = np.array([1.0 if name.endswith("_s") else 0.0 for name in speed.Work._fields])
    excess = np.log(times.mean() / np.maximum(work.mean(axis=0), 1e-9) / work.shape[1])
    for _ in range(500):
        estimated = work @ (floor + np.exp(excess))
        slopes = work * np.exp(excess) / estimated[:, None]
        excess += np.linalg.solve(slopes.T @ slopes + np.eye(len(excess)), slopes.T @ np.log(times / estimated))
    return floor + np.exp(excess)


def ratios(runs: Sequence[Measured], costs: Sequence[float]) -> np.ndarray:
    return np.array([speed.token_s(run.fit, run.concurrency, costs) / run.token_s for run in runs])


def errors(found: np.ndarray) -> str:
    factors = np.exp(np.abs(np.log(found)))
    share, most = np.mean(factors <= FACTOR), np.quantile(factors, 0.8)
    return f"{share:.1%} of {len(found)} within {FACTOR}, and 80% within {most:.2f}"


def corrected(runs: Sequence[Measured], found: np.ndarray, alike: Callable[[dict[str, str]], Hashable]) -> np.ndarray:
    """The errors that remain when one run corrects another that is `alike`, for every pair of near concurrencies."""
    groups = defaultdict(list)
    for run, ratio in zip(runs, found, strict=True):
        groups[alike(run.row)].append((int(run.row["batch_size"]), ratio))
    pairs = (pair for group in groups.values() for pair in combinations(sorted(group), 2))
    return np.array([low[1] / high[1] for low, high in pairs if low[0] < high[0] <= NEAR * low[0]])


def columns(*names: str) -> Callable[[dict[str, str]], Hashable]:
    return lambda row: tuple(row[name] for name in names)


def main(folder: Path) -> None:
    with (folder / "measured-latencies.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    runs = measured(folder, [row for row in rows if stated_dp(row) == 1])
    models = np.array([run.row["model_path"] for run in runs])
    unseen = np.zeros(len(runs))
    print("Each model, estimated by a fit to the other three:")
    for model in MODELS:
        costs = fit([run for run in runs if run.row["model_path"] != model])
        unseen[models == model] = own = ratios([run for run in runs if run.row["model_path"] == model], costs)
        print(f"  {model:26} {errors(own)}; median estimate ÷ measured {np.median(own):.2f}")
    print(f"  {'All':26} {errors(unseen)}")

    of_model = ("model_path", "system", "backend_version")
    of_setup = (*of_model, "isl", "osl", "tp_size", "moe_ep_size")
    print("Those estimates, corrected by one run")
    for name, alike in (("GPU", ("system",)), ("model and GPU", of_model), ("setup", of_setup)):
        print(f"  of the same {name:14} {errors(corrected(runs, unseen, columns(*alike)))}")
    for name, costs in (("Fitted to all", fit(runs)), ("As shipped", speed.COSTS)):
        print(f"{name:14} Work({', '.join(f'{cost:.3g}' for cost in costs)})")
    left_out = ratios(measured(folder, [row for row in rows if stated_dp(row) > 1]), speed.COSTS)
    print(f"The rows that state DP, read as TP with EP: {errors(left_out)}; median {np.median(left_out):.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
