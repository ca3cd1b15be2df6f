"""One attempt at a run or a load probe, reduced to what the next decision needs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from . import validity
from .load import Rate
from .record import ProbeReading
from .run_folder import StoredRun


@dataclass(frozen=True)
class Trial:
    name: str  # of its folder
    key: str
    concurrency: int
    repeat: int
    rate: float = 0  # output tokens a second; 0 in an invalid run
    prompts_per_s: float = 0
    latencies: dict[str, float] = field(default_factory=dict)
    backlog: bool = False  # every replica kept a queue
    faults: tuple[str, ...] = ()  # the names of the findings that make it invalid
    crashed: bool = False
    machine: str | None = None
    reading: ProbeReading | None = None  # of a load probe
    unsendable: bool = False  # likewise
    offered: Rate | None = None  # in place of a concurrency
    fell_behind: bool = False

    @classmethod
    def of(cls, name: str, run: StoredRun) -> "Trial":
        record, client, faults = run.record, run.client, tuple(validity.faults(run))
        reading = record.evidence.reading
        probed_pace = reading.rate / record.workload.output_len if reading else 0
        return cls(
            name,
            record.key,
            record.concurrency or 0,
            record.repeat,
            rate=client.output_throughput if client and not faults else 0,
            prompts_per_s=(record.num_prompts or 0) / client.duration if client and not record.error else probed_pace,
            latencies=client.latency_ms if client else {},
            backlog=bool(record.evidence.backlog),
            faults=faults,
            crashed=record.crashed,
            machine=record.machine,
            reading=reading,
            unsendable=bool(record.evidence.unsendable),
            offered=record.rate,
            fell_behind=bool(record.evidence.queue_growth),
        )

    @property
    def valid(self) -> bool:
        return not self.faults

    @property
    def latency_s(self) -> float:
        return self.latencies.get("mean_e2el_ms", 0) / 1000

    @property
    def overloaded(self) -> bool:
        """Whether it failed in a way that too high a load explains."""
        return self.crashed or "failed-requests" in self.faults


def pace(trials: Sequence[Trial], concurrency: int, *, likely: bool = False) -> float:
    """Return the prompts a second to expect at a concurrency, from the nearest run that ended; 0 without one.

    Throughput scales with concurrency somewhere between not at all and in full. This takes the slower of the two, as a
    budget needs, or if `likely` their geometric mean.
    """
    timed = (trial for trial in trials if trial.prompts_per_s)
    nearest = min(timed, key=lambda trial: abs(math.log(trial.concurrency / concurrency)), default=None)
    if nearest is None:
        return 0
    ratio = concurrency / nearest.concurrency
    return nearest.prompts_per_s * (math.sqrt(ratio) if likely else min(1, ratio))
