"""The runs that a study asks of one setup."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from ..records import keys
from ..records.load import Rate, Rates, load_label
from ..records.record import Stop
from ..records.trial import Trial

MAX_ATTEMPTS = 3
MAX_CONCURRENCY = 16_384  # one client has about 28,000 ports
LEAST_LIMIT, LIMIT_EACH = 4096, 2048  # of the concurrency, in all and for each engine
LEAST_SENDING_RATE = 500  # requests a second. Those that fall due in one millisecond race for the client's slots.

Load = int | Rate  # a whole number is a concurrency
Start = Literal["together", "apart", "mid-stream"]  # how a run's first requests begin. Together, they are a batch.


def concurrency_limit(engines: int) -> int:
    return min(MAX_CONCURRENCY, max(LEAST_LIMIT, LIMIT_EACH * engines))


@dataclass(frozen=True)
class PlannedRun:
    key: str
    concurrency: int
    repeat: int
    num_prompts: int = 0
    rate: Rate | None = None  # with one, the concurrency is only a limit
    is_search: bool = False  # it steers the search, and is not ranked
    stop: Stop | None = None  # why the search chose its load
    peak_requests_s: float | None = None  # at a rate: the most that the replicas were found to serve
    ramp: int = 0  # of its requests, those that come before the window; none in a batch
    under_way: int = 0  # of those, the ones that begin as if they were partly answered
    lead_s: float = 0  # at a rate: the time to read those, before the first arrival
    cuts: bool = True  # its last requests are shortened to end together
    latency_s: float = 0  # of a request, as expected
    seconds: float = 0  # of the whole run, as expected; 0 if nothing is known yet

    @property
    def load(self) -> str:
        return load_label(self.concurrency, self.rate)

    @property
    def sending_rate(self) -> float:
        """How fast requests fall due at a concurrency. That keeps them in order, and must not be the limit."""
        return round(max(LEAST_SENDING_RATE, self.concurrency, 4 * self.num_prompts / (self.seconds or math.inf)))


@dataclass(frozen=True)
class Schedule:
    setup: str
    replicas: int
    concurrency: list[int]  # empty: search
    num_prompts: int | None = None  # of a batch. None: whole waves, for at least min_duration_s.
    waves: int = 4
    min_duration_s: float = 0
    multiple_of: int = 1  # the workload's prefixes, over which the prompts are split evenly
    repeats: int = 1
    objective: dict[str, float] = field(default_factory=dict)
    waves_apart: bool = False  # each wave is a run of its own, and a repeat of the others
    machine: str = ""  # that the runs are for
    max_attempts: int = MAX_ATTEMPTS  # at one run on one machine
    rate: Rates | None = None  # in place of concurrencies
    max_concurrency: int = LEAST_LIMIT
    start: Start = "together"
    output_len: int = 1
    varies: bool = False  # its requests differ in length
    tail_waves: float = 0  # that its longest answers take to fill the KV cache
    is_shared: bool = False  # others use the server, so it gets no load that the study does not ask for

    @property
    def is_steady(self) -> bool:
        return self.start != "together"

    @property
    def is_search(self) -> bool:
        return not self.concurrency and self.rate in (None, "auto")

    @property
    def finds_peak(self) -> bool:
        """Whether it looks for the most throughput. Listed rates need that too, since none above it can last."""
        return self.is_search or (bool(self.rate) and self.is_steady and not self.is_shared)

    @property
    def most_open(self) -> int:
        """Requests in flight at a rate. The client would hold any more back, and hide their wait."""
        return max(LEAST_LIMIT, self.max_concurrency)

    def key(self, concurrency: int, repeat: int, rate: Rate | None = None, *, is_search: bool = False) -> str:
        size = concurrency if self.waves_apart else self.num_prompts or (self.waves, float(self.min_duration_s))
        load = f"rate {rate}" if rate else concurrency
        return keys.run(self.setup, f"search {load}" if is_search else load, size, repeat)

    def runs_at(self, load: Load) -> int:
        """Count the ranked runs that a load gets."""
        if not (self.waves_apart and isinstance(load, int)):
            return self.repeats
        return self.repeats * (math.ceil(self.num_prompts / load) if self.num_prompts else self.waves)

    def own(self, trials: Iterable[Trial]) -> list[Trial]:
        """Return the attempts at this schedule's runs."""
        kind = self.rate is None, self.rate == "recorded"
        alike = (t for t in trials if (t.is_search and not t.rate) or (t.rate is None, t.rate == "recorded") == kind)
        return [t for t in alike if t.key == self.key(t.concurrency, t.repeat, t.rate, is_search=t.is_search)]

    def ranked(self, trials: Iterable[Trial]) -> list[Trial]:
        return [trial for trial in self.own(trials) if trial.valid and not trial.is_search]
