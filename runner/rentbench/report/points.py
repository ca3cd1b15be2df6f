"""The repeats of one setup at one load, averaged."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from ..analysis.findings import Assessment
from ..analysis.findings.shortfalls import repeats_disagree, sweeps_disagree
from ..analysis.findings.teams import Sides
from ..analysis.runs import Run
from ..analysis.runs.metrics import Metrics, average
from ..plugins.plugin_utils.grouping import group
from ..plugins.plugin_utils.records import keys
from ..plugins.plugin_utils.records.record import Record
from ..plugins.plugin_utils.records.validity import Finding
from ..plugins.plugin_utils.text import one_line
from .noise import margin, too_close


@dataclass(frozen=True, eq=False)
class Point:
    """Repeats of one setup at one load. Each of them made tokens."""

    runs: list[Run]
    tariff: str  # the key of its price

    @property
    def record(self) -> Record:
        return self.runs[0].record

    @cached_property
    def metrics(self) -> Metrics:
        return self.runs[0].metrics if len(self.runs) == 1 else average([run.metrics for run in self.runs])

    @property
    def output_tok_s(self) -> float:
        return self.metrics.output_tok_s or 0

    @property
    def total_tok_s(self) -> float:
        return self.metrics.total_tok_s or 0

    @property
    def requests_s(self) -> float:
        """A replay that kept up served its whole rate, though its run also lasts until the last answer."""
        return max(self.metrics.requests_s or 0, (self.kept_up and self.record.replayed_s) or 0)

    @cached_property
    def latencies(self) -> dict[str, float]:
        """In milliseconds, by the client's names. Each is the mean over the repeats that have it."""
        reported = (item for run in self.runs if run.client for item in run.client.latency_ms.items())
        return {name: fmean([ms for _, ms in items]) for name, items in group(reported, lambda item: item[0]).items()}

    @property
    def sides(self) -> Sides:
        """Of the repeat with the median throughput."""
        return sorted(self.runs, key=lambda run: run.metrics.output_tok_s or 0)[len(self.runs) // 2].sides

    @property
    def when(self) -> str:
        """Such as `on 2026-01-31`."""
        days = sorted({run.record.started_at[:10] for run in self.runs if run.record.started_at}) or ["an unknown date"]
        return one_line(f"on {days[0]}" if len(days) == 1 else f"from {days[0]} to {days[-1]}")

    @property
    def anchor(self) -> str:
        return anchor(self.runs[0])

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
        return [Point(runs, self.tariff) for runs in group(self.runs, lambda run: run.folder).values()]

    @property
    def drift(self) -> Finding | None:
        return drift_between(self.by_folder) if len(self.runs) > 1 else None

    @property
    def load(self) -> float | None:
        """The concurrency or rate, where that is a number."""
        return self.record.concurrency or (self.record.rate if isinstance(self.record.rate, float) else None)

    @property
    def kept_up(self) -> bool:
        return 2 * sum(bool(run.record.evidence.queue_growth) for run in self.runs) <= len(self.runs)

    def meets(self, objective: Mapping[str, float]) -> bool:
        """A latency that the client did not report does not meet its limit. Nor does a growing queue meet any."""
        return all(self.latencies.get(name, math.inf) <= limit for name, limit in objective.items()) and self.kept_up

    def excess(self, objective: Mapping[str, float]) -> float:
        """How many times its limit the worst latency is."""
        ratios = (
            self.latencies.get(name, math.inf) / limit if limit else math.inf for name, limit in objective.items()
        )
        return max(ratios, default=0)


def anchor(run: Run) -> str:
    """A run's id in the page. Two folders can have different runs of one name."""
    return f"run-{keys.digest(run.name, run.record.started_at, run.metrics.duration_s)}"


def fastest(points: Iterable[Point]) -> Point | None:
    return max(points, key=lambda point: point.output_tok_s, default=None)


def drift_between(sweeps: Sequence[Point]) -> Finding | None:
    """Whether what several sweeps found for one question differs beyond the noise within each."""
    low, high = (extreme(sweeps, key=lambda point: point.output_tok_s) for extreme in (min, max))
    if too_close(low.output_tok_s, low.margin, high.output_tok_s, high.margin):
        return None
    in_order = sorted((low, high), key=lambda point: point.record.started_at or "")
    return sweeps_disagree([(point.output_tok_s, point.when, point.record.host) for point in in_order])
