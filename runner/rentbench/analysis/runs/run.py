"""A stored run, with its figures and its verdict."""

from dataclasses import dataclass, field
from pathlib import Path

from ...plugins.plugin_utils.records.client_result import ClientResult
from ...plugins.plugin_utils.records.record import Record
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

    @classmethod
    def of(cls, name: str, seen: Observed) -> "Run":
        found = measure(seen), assess(seen), pacing(seen)
        return cls(name, seen.record, seen.client, seen.failed, *found, sides=sides(seen))

    @property
    def verdict(self) -> Verdict:
        return self.assessment.verdict

    @property
    def is_reading(self) -> bool:
        """Whether it is a valid load probe."""
        return self.record.evidence.reading is not None and self.verdict != "invalid"

    @property
    def findings(self) -> list[str]:
        return list(self.assessment.findings)
