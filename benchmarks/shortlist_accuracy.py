"""Score the shortlist's estimates on published runs of models that the time of a step was not fitted to.

    .venv/bin/python benchmarks/shortlist_accuracy.py DEPLODOCK AICONFIGURATOR GPUSTACK

The folders are checkouts of cloudrift-ai/deplodock (commit 9da9d040), ai-dynamo/aiconfigurator (095f58a5) and
gpustack/gpustack (47277d79) from GitHub. The second has InferenceX's runs and NVIDIA's own, and the models' configs.

A setup is a model, an engine, a workload, a machine and a layout. It counts once, with its highest throughput. Most
published runs stop below the peak, so a setup is estimated at the concurrency of that run.
"""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np
import published_runs
from published_runs import Published

from rentbench.plugins.plugin_utils.config import catalogue
from rentbench.plugins.plugin_utils.config.study import Study
from rentbench.plugins.plugin_utils.grouping import group
from rentbench.plugins.plugin_utils.planning import layout_choice, machine, plan
from rentbench.plugins.plugin_utils.planning.forecast import SPEEDS, Forecast, forecast, unmet
from rentbench.plugins.plugin_utils.planning.job import Job

PRICES = {gpu: listed.price for gpu, listed in catalogue.gpu_types().items()} | {"b300": 3.0}  # InferenceX's
FIRST = 3
QUANTILES = (0.05, 0.5, 0.95)  # a range that is to hold four in five of other runs takes nine in ten of its own


@dataclass(frozen=True, eq=False)
class Scored:
    run: Published
    expected: Forecast | None  # None where the plan says that the model does not fit

    @property
    def requests_s(self) -> float:
        return self.run.output_tok_s / self.run.lengths[1]

    @property
    def speed(self) -> float:
        """The measured speed over the estimate, as SPEEDS has it."""
        return SPEEDS[1] * self.requests_s / self.expected.requests_s if self.expected else np.inf

    @property
    def is_held(self) -> bool:
        return bool(self.expected and self.expected.low <= self.requests_s <= self.expected.high)

    @property
    def usd_per_hour(self) -> float:
        return PRICES[self.run.gpu] * self.run.gpus


def planned(run: Published, **settings: Any) -> Job:
    workload = dict(zip(("input_len", "output_len"), run.lengths, strict=True))
    study = {"models": [run.model], "gpus": run.gpus, "workload": workload} | run.settings | settings
    box = machine.from_inventory("box", {"rentbench_gpu": run.gpu, "rentbench_gpu_count": run.gpus})
    (cell,) = plan.plan(Study.model_validate(study), box, lambda *_: run.shape)
    return cell.job


def curves(runs: Sequence[Published]) -> list[list[Published]]:
    """Return each setup's runs by rising concurrency. Repeats count once, with their median."""
    setups = group(runs, lambda run: (*task(run), run.gpu, run.gpus, str(run.settings))).values()
    loads = (sorted(group(own, lambda run: run.concurrency).items()) for own in setups)
    return [[sorted(same, key=lambda run: run.output_tok_s)[len(same) // 2] for _, same in own] for own in loads]


def task(run: Published) -> tuple[object, ...]:
    return run.source, run.study, run.model, run.lengths


def chosen_speeds(scored: Sequence[Scored]) -> np.ndarray:
    """Return what SPEEDS should be by these setups. Each model of a source has the same weight."""
    known = [one for one in scored if one.expected]
    counts = Counter((one.run.source, one.run.model) for one in known)
    weights = [1 / counts[one.run.source, one.run.model] for one in known]
    return np.quantile([one.speed for one in known], QUANTILES, weights=weights, method="inverted_cdf")


def share(hits: Sequence[bool]) -> str:
    return f"{sum(hits)} of {len(hits)} ({fmean(hits):.0%})"


def show_ranges(scored: Sequence[Scored]) -> None:
    print("Each source within a range that was chosen on the other sources:")
    held = []
    for source, own in group(scored, lambda one: one.run.source).items():
        low, _, high = chosen_speeds([one for one in scored if one.run.source != source])
        hits, models = [low <= one.speed <= high for one in own], len({one.run.model for one in own})
        held += hits
        print(
            f"  {source:11} {models} models, {low:.2f} to {high:.2f}: {share(hits)}; median speed"
            f" {median(one.speed for one in own):.2f}; within the shipped range {share([one.is_held for one in own])}"
        )
    print(f"  {'All':11} {share(held)}")
    print(f"Chosen on all: {chosen_speeds(scored).round(2)}. Shipped: {SPEEDS}.")
    print(f"Within the shipped range, which is no independent test: {share([one.is_held for one in scored])}")


def likely(expected: Forecast | None) -> float:
    return expected.requests_s if expected else 0


@cache
def at_its_peak(one: Scored) -> float:
    """Return the estimate as the shortlist makes it: at the peak of the best layout, with no flags."""
    job = planned(replace(one.run, settings={"engine": one.run.settings.get("engine", "vllm")}), layout="auto")
    return max((likely(forecast(layout)) for layout in layout_choice.fitting_layouts(job)), default=0)


def comparisons(scored: Sequence[Scored]) -> list[list[Scored]]:
    """Return the machines of each comparison, each in its best layout, the cheapest by measurement first."""
    priced = [one for one in scored if PRICES[one.run.gpu]]
    tasks = (group(own, lambda one: (one.run.gpu, one.run.gpus)) for own in group(priced, lambda s: task(s.run)).values())
    best = ([max(layouts, key=lambda one: one.requests_s) for layouts in machines.values()] for machines in tasks)
    return [sorted(own, key=lambda one: one.usd_per_hour / one.requests_s) for own in best if len(own) > 1]


def show_ranking(title: str, compared: Sequence[Sequence[Scored]]) -> None:
    served: dict[str, Callable[[Scored], float]] = {
        "At the peak of the best layout, as the shortlist ranks": at_its_peak,
        "At the peak of the published layout": lambda one: likely(forecast(planned(one.run))),
        "In the published layout, at the published concurrency": lambda one: likely(one.expected),
        "By the price of an hour alone": lambda _: 1,
    }
    print(f"{title}. The machine that measured cheapest:")
    for name, rate in served.items():
        places, losses = [], []
        for machines in compared:
            # More replicas on a larger machine cost the same for a token, and then the smaller machine comes first.
            order = sorted(machines, key=lambda one: (-round(rate(one) / one.usd_per_hour, 9), one.usd_per_hour))
            costs = [one.usd_per_hour / one.requests_s for one in order]
            places.append(order.index(machines[0]))
            losses.append(min(costs[:FIRST]) / min(costs) - 1)
        print(
            f"  {name:55} first {share([place == 0 for place in places])}, in the first {FIRST}"
            f" {share([place < FIRST for place in places])}; their best costs up to {max(losses):.0%} more"
        )
    first, among = (fmean(min(1, count / len(machines)) for machines in compared) for count in (1, FIRST))
    print(f"  {'By chance':55} first {first:.0%}, in the first {FIRST} {among:.0%}")


def show_objectives(setups: Sequence[Sequence[Published]]) -> None:
    """Take latencies that a setup was measured to have as its objective. They are from runs at a concurrency."""
    timed = [curve for curve in setups if curve[0].latency_ms]
    for name in ("mean_ttft_ms", "mean_tpot_ms"):
        least = [min(curve, key=lambda run: run.latency_ms[name]) for curve in timed]
        dropped = [bool(unmet(planned(run, objective={name: run.latency_ms[name]}))) for run in least]
        print(f"Wrongly dropped, with the setup's lowest {name} as the objective: {share(dropped)}")
    middle = [curve[len(curve) // 2] for curve in timed if len(curve) > 2]
    limits = ({"mean_tpot_ms": run.latency_ms["mean_tpot_ms"]} for run in middle)
    scored = [Scored(run, forecast(planned(run, objective=limit))) for run, limit in zip(middle, limits, strict=True)]
    width = median(one.expected.high / one.expected.low for one in scored if one.expected)
    print(
        "Within the shipped range, with the mean TPOT at its middle concurrency as the objective:"
        f" {share([one.is_held for one in scored])}. The median range spans a factor of {width:.0f}."
    )


def main(deplodock: Path, aiconfigurator: Path, gpustack: Path) -> None:
    runs = [
        *published_runs.cloudrift(deplodock),
        *published_runs.silicon(aiconfigurator),
        *published_runs.gpustack(gpustack, aiconfigurator),
    ]
    setups = curves(runs)
    best = [max(curve, key=lambda run: run.output_tok_s) for curve in setups]
    scored = [Scored(run, forecast(planned(run, concurrency=[run.concurrency]))) for run in best]
    print(f"{len(runs)} runs of {len(scored)} setups. The plan refuses {sum(not one.expected for one in scored)}.")
    show_ranges(scored)

    compared = comparisons(scored)
    pairs = (pair for own in compared for pair in combinations(own, 2) if all(one.expected for one in pair))
    apart = [max(a.speed / b.speed, b.speed / a.speed) for a, b in pairs if a.run.gpu != b.run.gpu]
    print(f"Of {len(apart)} ratios between two GPU types, 80% are right within {np.quantile(apart, 0.8):.2f}.")
    large = [machines for machines in compared if len(machines) > FIRST]
    show_ranking(f"Comparisons of over {FIRST} machines", large)
    show_ranking("Those with several GPU types", [own for own in large if len({one.run.gpu for one in own}) > 1])
    show_ranking(f"Comparisons of 2 or {FIRST} machines", [own for own in compared if len(own) <= FIRST])
    show_objectives(setups)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
