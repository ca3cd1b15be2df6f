"""The highest load that is served within an objective: an arrival rate, or in a batch a concurrency."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..records.trial import Trial
from ..records.window import PERCENTILES, meets, share_above
from .noise import MARGIN

GAP = 1 + 2 * MARGIN  # between a load that is met and one that is missed, at which noise hides the rest
FIRST_SHARE = 0.9  # of the peak. Random arrivals any nearer to it make a queue.
RANKED_SHARE = 1 - MARGIN  # of the rate that met an objective, since the machine may be slower than it just was
FIRST_STEP, LATER_STEP = 1.5, 2.5
HOPEFUL_STEPS = 6  # for which a latency is expected to keep falling as it did in the last one


@dataclass(frozen=True)
class Bracket:
    runs: Sequence[Trial]  # that say whether a load is served. A fault that no load explains says nothing.
    objective: Mapping[str, float]
    met: float  # 0 if none is
    missed: float  # the lowest load that is known to be too high
    tried: int
    is_near: bool  # a load above the missed one was met, so the limit is within the noise of it

    @classmethod
    def of(cls, trials: Sequence[Trial], objective: Mapping[str, float], peak: float) -> "Bracket":
        """A load that was missed even once rules out all those above it, and so does the peak."""
        runs = [run for run in trials if run.valid or (run.overloaded and run.rate)]
        met = [run.load for run in runs if run.is_search and is_met(run, objective)]
        missed = [run.load for run in runs if not (run.valid and run.lasts) or _excess(run, objective) > 1]
        lowest = min((*missed, peak))
        below = max((load for load in met if load < lowest), default=0)
        return cls(runs, objective, below, lowest, len({*met, *missed}), is_near=max(met, default=0) >= lowest)

    @property
    def middle(self) -> float | None:
        """The load that narrows it most, or None once it is narrow enough."""
        step = FIRST_STEP if self.tried == 1 else LATER_STEP
        if self.missed <= GAP * self.met:
            return None
        if self.is_near or not self.met:
            return self.missed / (1 + MARGIN if self.is_near else step)
        return self.met * step if self.missed == math.inf else math.sqrt(self.met * self.missed)

    @property
    def nearest_miss(self) -> float:
        """The highest rate that lasted, at which a run is quickest to show by how much it misses the objective."""
        lasting = (run.load for run in self.runs if run.valid and run.lasts)
        return max(lasting, default=self.missed if self.tried else 0)

    def next_rate(self, peak: float, to_beat: float) -> float | None:
        """Begin near the peak. After a miss, a layout must serve the rate `to_beat`, or it is dropped."""
        if to_beat and not (self.met or self.is_near):
            if FIRST_SHARE * peak < to_beat or rounded(to_beat) >= self.missed:
                return None
            return rounded(to_beat if self.tried else FIRST_SHARE * peak)
        rate = self.middle if self.tried else FIRST_SHARE * peak
        return rate and rounded(rate)

    def is_hopeless(self, replicas: int) -> bool:
        """Return whether no lower rate can help: requests no longer overlap, or a latency hardly falls any more."""
        by_rate = {run.load: run for run in self.runs if run.valid and run.is_search}
        if self.met or self.is_near or not by_rate:
            return False
        lowest, *higher = (by_rate[rate] for rate in sorted(by_rate))
        if lowest.requests_s * lowest.latency_s < replicas and _excess(lowest, self.objective) > 1:
            return True
        if not (higher and lowest.lasts and higher[0].lasts):
            return False
        for name, most in self.objective.items():
            now, before = (run.latencies.get(f"mean_{name.partition('_')[2]}", math.nan) for run in (lowest, higher[0]))
            if _excess(lowest, {name: most}) * min(1, now / before) ** HOPEFUL_STEPS > 1:
                return True
        return False


def top_rate(peak: float, unqueued: float) -> float:
    """Return the rate that a search takes for the peak. If its first try is met, it ranks `unqueued` at most."""
    return min(peak, unqueued / (FIRST_SHARE * RANKED_SHARE))


def is_met(run: Trial, objective: Mapping[str, float]) -> bool:
    return run.valid and run.lasts and meets(run.latencies, objective)


def _excess(run: Trial, objective: Mapping[str, float]) -> float:
    """Return the worst latency as a multiple of its limit, at least. A percentile is no less than a lower one."""
    found = [0.0]
    for name, most in objective.items():
        statistic, _, latency = name.partition("_")
        lower = (one for one in PERCENTILES if share_above(one) > share_above(statistic))
        found += (run.latencies.get(f"{one}_{latency}", 0) / (most or math.ulp(1)) for one in (statistic, *lower))
    return max(found)


def rounded(rate: float) -> float:
    return float(f"{rate:.3g}")
