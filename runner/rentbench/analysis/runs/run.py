"""A stored run, with its figures and its verdict."""

from dataclasses import dataclass, field
from pathlib import Path

from ...plugins.plugin_utils.planning.forecast import Forecast
from ...plugins.plugin_utils.records.client_result import ClientResult
from ...plugins.plugin_utils.records.record import Record
from ...plugins.plugin_utils.records.window import Window
from ..findings import Assessment, Observed, Verdict, assess
from ..findings.shortfalls import pacing
from ..findings.teams import Sides, sides
from .metrics import Metrics, measure


@dataclass(frozen=True)
class Run:
    name: str  # of its folder
    record: Record  # with the objective that its study has today
    client: ClientResult | None
    failed: int | None
    metrics: Metrics
    assessment: Assessment
    pacing: str = ""  # how the client held its requests back, if it did
    superseded: bool = False  # its study no longer asks for it
    folder: Path = Path()  # the results folder that has it
    sides: Sides = field(default_factory=Sides)
    window: Window | None = None
    lasts: bool = True  # at a rate, it shows that the machine can keep up
    forecast: Forecast | None = None  # what the plan expected of its machine

    @classmethod
    def of(cls, name: str, seen: Observed) -> "Run":
        found = measure(seen), assess(seen), pacing(seen)
        return cls(
            name, seen.record, seen.client, seen.failed, *found, sides=sides(seen), window=seen.window, lasts=seen.lasts
        )

    @property
    def verdict(self) -> Verdict:
        return self.assessment.verdict

    @property
    def is_steering(self) -> bool:
        """Whether it is a valid run of a search. One that failed is reported with its cell's other runs."""
        return self.record.is_search and self.verdict != "invalid"

    @property
    def is_overloaded(self) -> bool:
        """Whether it is invalid in a way that too high a load explains."""
        failed = self.assessment.findings.get("failed-requests")
        return self.record.crashed or bool(failed and failed.severity == "invalid")

    @property
    def latencies(self) -> dict[str, float]:
        """In milliseconds, by the client's names."""
        return self.window.latency_ms if self.window else {}

    @property
    def findings(self) -> list[str]:
        return list(self.assessment.findings)
