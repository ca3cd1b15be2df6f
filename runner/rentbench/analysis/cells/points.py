"""The repeats of one setup at one load, averaged."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from ...plugins.plugin_utils.grouping import group
from ...plugins.plugin_utils.records import window
from ...plugins.plugin_utils.records.record import Record
from ...plugins.plugin_utils.records.validity import Finding
from ...plugins.plugin_utils.text import one_line
from ..findings import Assessment
from ..findings.curves import repeats_disagree, sweeps_disagree
from ..findings.teams import Sides
from ..noise import margin, too_close
from ..runs import Run
from ..runs.metrics import LATENCY_COLUMNS, Metrics, average


@dataclass(frozen=True, eq=False)
class Point:
    """Repeats of one setup at one load. Each of them made tokens."""

    runs: list[Run]

    @property
    def record(self) -> Record:
        return self.runs[0].record

    @cached_property
    def metrics(self) -> Metrics:
        if len(self.runs) == 1:
            return self.runs[0].metrics
        means = average([run.metrics for run in self.runs])
        return means._replace(**{name: self.latencies.get(name) for name in LATENCY_COLUMNS})

    @property
    def output_tok_s(self) -> float:
        return self.metrics.output_tok_s or 0

    @property
    def total_tok_s(self) -> float:
        return self.metrics.total_tok_s or 0

    @cached_property
    def requests_s(self) -> float:
        """The requests served each second.

        A batch that kept up served all that arrived, although its run also lasts until the last answer. A steady
        window that served more than its rate had begun with too many requests.
        """
        served, record = self.metrics.requests_s or 0, self.record
        if self.kept_up and record.arrived_s:
            return max(served, record.arrived_s)
        return min(served, record.rate) if isinstance(record.rate, float) else served

    @cached_property
    def latencies(self) -> dict[str, float]:
        """The mean latencies in milliseconds, by the client's names. One that any repeat lacks is not known."""
        reported = [run.latencies for run in self.runs]
        names = [name for name in reported[0] if all(name in latencies for latencies in reported)]
        return {name: fmean(latencies[name] for latencies in reported) for name in names}

    @property
    def sides(self) -> Sides:
        """The figures on the team and the prefill, from the repeat with the median throughput."""
        return sorted(self.runs, key=lambda run: run.metrics.output_tok_s or 0)[len(self.runs) // 2].sides

    @property
    def days(self) -> list[str]:
        """The dates of its runs, as far as they are known."""
        return sorted({one_line(run.record.started_at[:10]) for run in self.runs if run.record.started_at})

    @cached_property
    def margin(self) -> float | None:
        return margin([run.metrics.output_tok_s or 0 for run in self.runs])

    @cached_property
    def assessment(self) -> Assessment:
        agreement = self.drift or repeats_disagree([run.metrics.output_tok_s or 0 for run in self.runs])
        return Assessment.merge(
            [*(run.assessment for run in self.runs), Assessment.of({"repeats-disagree": agreement})]
        )

    @cached_property
    def by_folder(self) -> list["Point"]:
        return [Point(runs) for runs in group(self.runs, lambda run: run.folder).values()]

    @property
    def drift(self) -> Finding | None:
        return drift_between(self.by_folder) if len(self.runs) > 1 else None

    @property
    def load(self) -> float | None:
        """The concurrency or rate, where that is a number."""
        return self.record.concurrency or (self.record.rate if isinstance(self.record.rate, float) else None)

    @cached_property
    def kept_up(self) -> bool:
        """Whether every repeat shows that requests can be served as fast as they arrive."""
        return all(run.lasts for run in self.runs)

    @property
    def fell_behind(self) -> bool:
        """Whether a repeat was seen to fall behind. One that was too short to tell neither did that nor kept up."""
        return any(run.record.fell_behind for run in self.runs)

    def meets(self, objective: Mapping[str, float]) -> bool:
        """Return whether it kept up within every limit. A latency that was not reported does not meet its limit."""
        return window.meets(self.latencies, objective) and self.kept_up

    def excess(self, objective: Mapping[str, float]) -> float:
        """Return the worst latency as a multiple of its limit."""
        ratios = (
            self.latencies.get(name, math.inf) / limit if limit else math.inf for name, limit in objective.items()
        )
        return max(ratios, default=0)


def fastest(points: Iterable[Point]) -> Point | None:
    return max(points, key=lambda point: point.output_tok_s, default=None)


def drift_between(sweeps: Sequence[Point]) -> Finding | None:
    """Return a finding if the results of several sweeps differ by more than the noise within each."""
    low = min(sweeps, key=lambda point: point.output_tok_s)
    high = max(sweeps, key=lambda point: point.output_tok_s)
    if too_close(low.output_tok_s, low.margin, high.output_tok_s, high.margin):
        return None
    in_order = sorted((low, high), key=lambda point: point.record.started_at or "")
    return sweeps_disagree([(point.output_tok_s, point.days, point.record.host) for point in in_order])
