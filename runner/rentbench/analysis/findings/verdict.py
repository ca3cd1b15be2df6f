"""What a check looks at, and what it can say."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

from ...plugins.plugin_utils.records.run_folder import StoredRun
from ...plugins.plugin_utils.records.validity import Finding, Status
from .trace import Trace

Verdict = Literal["valid", "warning", "invalid"]


@dataclass(frozen=True)
class Observed(StoredRun):
    """A run with its samples as arrays."""

    changed_files: Sequence[str] = ()  # since it was written

    @cached_property
    def trace(self) -> Trace | None:
        return Trace(self.samples, self.window.tokens if self.window else None) if self.samples else None


@dataclass(frozen=True)
class Assessment:
    findings: dict[str, Finding]  # by name
    not_checked: tuple[str, ...]

    @classmethod
    def of(cls, outcomes: Mapping[str, Finding | Status]) -> Self:
        return cls(
            {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, Finding)},
            tuple(name for name, outcome in outcomes.items() if outcome is Status.NOT_CHECKED),
        )

    @classmethod
    def merge(cls, parts: Iterable["Assessment"]) -> Self:
        """Return every finding of every part, each at its most severe."""
        findings: dict[str, Finding] = {}
        not_checked: dict[str, None] = {}
        for part in parts:
            not_checked |= dict.fromkeys(part.not_checked)
            for name, finding in part.findings.items():
                if name not in findings or finding.severity == "invalid":
                    findings[name] = finding
        return cls(findings, tuple(name for name in not_checked if name not in findings))

    @property
    def verdict(self) -> Verdict:
        if any(finding.severity == "invalid" for finding in self.findings.values()):
            return "invalid"
        return "warning" if self.findings else "valid"
