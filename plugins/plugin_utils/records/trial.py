"""One attempt at a run, reduced to what the next decision needs."""

from dataclasses import dataclass, field
from typing import Any

from . import validity
from .bottlenecks import Bottlenecks
from .load import Rate
from .record import Stop
from .run_folder import StoredRun


@dataclass(frozen=True)
class Trial:
    name: str  # of its folder; empty if it left no record
    key: str
    concurrency: int  # 0 at a rate
    repeat: int
    tok_s: float = 0  # of output; 0 in an invalid run
    requests_s: float = 0  # as it was sent: a conversation counts once
    rate: Rate | None = None
    is_search: bool = False
    ramp_s: float = 0
    latency_s: float = 0  # of a mean request
    latencies: dict[str, float] = field(default_factory=dict)
    lasts: bool = True  # at a rate, it showed that the replicas can keep up
    backlog: bool | None = None  # every replica kept a queue
    fills_at: int | None = None  # the concurrency at which the replicas would be just full
    slots: int | None = None  # the sum of their batch limits: a steady load of that size fills them at the latest
    faults: tuple[str, ...] = ()  # the names of the findings that make it invalid
    crashed: bool = False
    machine: str | None = None
    is_api_server_bound: bool = False
    idle_cores: float = 0  # of the host
    is_cache_bound: bool = False
    stop: Stop | None = None  # why a search chose its load
    objective: dict[str, float] = field(default_factory=dict)  # that the study had at the time
    is_scored: bool = False  # its perplexity was measured

    @classmethod
    def of(cls, name: str, run: StoredRun) -> "Trial":
        record, window, faults = run.record, run.window, tuple(validity.faults(run))
        timed = window if not record.error else None
        has_slots = record.measure == "steady" and not record.prefill  # a separate prefill holds a part of the load
        slots = (record.provenance.batch_limit or 0) * (record.layout.replicas or 0) if has_slots else 0
        return cls(
            name,
            record.key,
            record.concurrency or 0,
            record.repeat,
            tok_s=window.output_tok_s if window and not faults else 0,
            requests_s=timed.requests_s / record.workload.turns if timed else 0,
            rate=record.rate,
            is_search=record.is_search,
            ramp_s=timed.ramp_s if timed else 0,
            latency_s=(timed and timed.latency_s) or 0,
            latencies=window.latency_ms if window else {},
            lasts=run.lasts,
            backlog=record.evidence.backlog,
            fills_at=record.evidence.fills_at,
            slots=slots or None,
            faults=faults,
            crashed=record.crashed,
            machine=record.machine,
            stop=record.stop,
            objective=record.objective,
            is_scored=bool(record.evidence.text_score),
            **limits_of(run),
        )

    @property
    def valid(self) -> bool:
        return not self.faults

    @property
    def load(self) -> float:
        """The concurrency, or the rate where that is a number."""
        return self.rate if isinstance(self.rate, float) else self.concurrency

    @property
    def overloaded(self) -> bool:
        """Whether it failed in a way that too high a load explains."""
        return self.crashed or "failed-requests" in self.faults


def limits_of(run: StoredRun) -> dict[str, Any]:
    """Return the fields of a `Trial` that say what limited it. Damaged samples are left to the report to name."""
    seen = Bottlenecks(run)
    try:
        return {
            "is_api_server_bound": seen.is_api_server_bound,
            "idle_cores": seen.idle_cores,
            "is_cache_bound": seen.is_cache_bound,
        }
    except (LookupError, TypeError, ValueError):
        return {}
