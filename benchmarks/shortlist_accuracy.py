"""Score the shortlist's estimates on published runs of models that the time of a step was not fitted to.

    .venv/bin/python benchmarks/shortlist_accuracy.py DEPLODOCK AICONFIGURATOR GPUSTACK

The folders are checkouts of cloudrift-ai/deplodock (commit 9da9d040), ai-dynamo/aiconfigurator (095f58a5) and
gpustack/gpustack (47277d79) from GitHub. The second has InferenceX's runs and NVIDIA's own, and the models' configs.

A setup is a model, an engine, a workload, a machine and a layout. It counts once, with its highest throughput. Most
published runs stop below the peak, so a setup's range is for the concurrency of that run. A comparison is one model,
precision and workload on several machines, at the built-in prices.
"""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np
import published_runs
from published_runs import Published

from rentbench.analysis.needs import Needs
from rentbench.plugins.plugin_utils.config import catalogue
from rentbench.plugins.plugin_utils.config.study import Study
from rentbench.plugins.plugin_utils.grouping import group
from rentbench.plugins.plugin_utils.planning import machine, plan
from rentbench.plugins.plugin_utils.planning.forecast import SPEEDS, Forecast, forecast, unmet
from rentbench.plugins.plugin_utils.planning.job import Job
from rentbench.shortlist import choices
from rentbench.shortlist.offers import Offer
from rentbench.shortlist.selection import Shortlist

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

    @property
    def cost(self) -> float:
        return self.usd_per_hour / self.requests_s


Ranking = Callable[[Sequence[Scored]], list[Scored]]


def workload(run: Published) -> dict[str, int]:
    return dict(zip(("input_len", "output_len"), run.lengths, strict=True))


def planned(run: Published, **settings: Any) -> Job:
    study = {"models": [run.model], "gpus": run.gpus, "workload": workload(run)} | run.settings | settings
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


def by_cost(rate: Callable[[Scored], float]) -> Ranking:
    """Rank by the cost at a rate. Of two machines that cost the same, the smaller comes first."""
    return lambda machines: sorted(
        machines, key=lambda one: (-round(rate(one) / one.usd_per_hour, 9), one.usd_per_hour)
    )


@cache
def shortlist_of(machines: tuple[Scored, ...]) -> Shortlist:
    """Run the command's own code on these machines. It is told neither the layouts, nor the flags, nor the loads."""
    run = machines[0].run
    study = {"models": [run.model], "workload": workload(run), "engine": run.settings.get("engine", "vllm")}
    offers = [Offer(one.run.gpu, one.run.gpus, "", PRICES[one.run.gpu]) for one in machines]
    return Shortlist(*choices.weigh(Study.model_validate(study), run.shape, offers, Needs()))


def as_shown(machines: Sequence[Scored]) -> list[Scored]:
    """Return the rows of the shortlist's table, which has one size of each GPU type."""
    return measured(shortlist_of(tuple(machines)).shown, machines)


def every_size(machines: Sequence[Scored]) -> list[Scored]:
    return measured(shortlist_of(tuple(machines)).choices, machines)


def measured(chosen: Sequence[choices.Choice], machines: Sequence[Scored]) -> list[Scored]:
    by_offer = {(one.run.gpu, one.run.gpus): one for one in machines}
    return [by_offer[choice.offer.gpu, choice.offer.gpus] for choice in chosen]


def comparisons(scored: Sequence[Scored]) -> list[list[Scored]]:
    """Return the machines of each comparison, each in its best layout, the cheapest by measurement first."""
    priced = [one for one in scored if PRICES[one.run.gpu]]
    tasks = (
        group(own, lambda one: (one.run.gpu, one.run.gpus)) for own in group(priced, lambda s: task(s.run)).values()
    )
    best = ([max(layouts, key=lambda one: one.requests_s) for layouts in machines.values()] for machines in tasks)
    return [sorted(own, key=lambda one: one.cost) for own in best if len(own) > 1]


def show_ranking(title: str, compared: Sequence[Sequence[Scored]]) -> None:
    rankings: dict[str, Ranking] = {
        "The whole shortlist, as in --json": every_size,
        "Its table, with one size of each type": as_shown,
        "Told the published layout and concurrency": by_cost(lambda one: likely(one.expected)),
        "By the price of an hour alone": by_cost(lambda _: 1),
    }
    print(f"{title}. The machine that measured cheapest:")
    for name, ranking in rankings.items():
        firsts = [(machines[0], ranking(machines)[:FIRST]) for machines in compared]
        loss = max(min(one.cost for one in named) / best.cost - 1 for best, named in firsts)
        print(
            f"  {name:42} first {share([best is named[0] for best, named in firsts])}, in the first {FIRST}"
            f" {share([best in named for best, named in firsts])}, whose best measured up to {loss:.0%} more;"
            f" its GPU type first {share([best.run.gpu == named[0].run.gpu for best, named in firsts])}"
        )
    first, among = (fmean(min(1, count / len(machines)) for machines in compared) for count in (1, FIRST))
    print(f"  {'By chance':42} first {first:.0%}, in the first {FIRST} {among:.0%}")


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
    for best, *others in (own for own in large if own[0] not in as_shown(own)[:FIRST]):
        named = ", ".join(f"{one.run.gpu}:{one.run.gpus}" for one in as_shown((best, *others))[:FIRST])
        print(f"Missed: {best.run.model} at {best.run.lengths}, {best.run.gpu}:{best.run.gpus}. Named were {named}.")
    show_objectives(setups)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
