"""A load probe: a short look at engines that were put straight into the state which a long run would reach.

Its first requests begin as if they were partly answered, each by another share, so the contexts are as long from the
first second as they are on average. The rate is read from the engines' own counters.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, stdev

from ..records.load import load_label
from ..records.record import ProbeReading
from ..records.workload import Workload

FILL = 0.95  # of the KV cache. Any fuller, and the engines begin to preempt.
TIGHT = 0.015  # the standard error, as a share of the rate, at which a probe has nothing left to learn
FAR = 0.12  # a rate that is this far from its rival's, beyond its own error, has answered the question
LEAST_OUTPUT = 128  # tokens. Shorter answers end within seconds, so a run takes no longer than a probe.
LEAST_INTERVALS = 4
LEAST_FINISHED = 4  # requests of each replica, so that the window has its share of prompts
WAVE_SHARE, LONGEST_S = 0.25, 60  # of the time that one request takes, a window lasts no longer
BACKLOG_SHARE = 0.9  # of the readings
SPARE_TOKENS, MOST_SPARE = 2_000_000, 20_000  # bound the ordinary requests that are prepared


@dataclass(frozen=True)
class PlannedProbe:
    key: str
    concurrency: int
    least_s: float  # of its window
    rival: float = 0  # the rate that it must be told from, if one is all that matters

    @property
    def load(self) -> str:
        return load_label(self.concurrency, None)

    @property
    def interval_s(self) -> float:
        return min(1, self.least_s / LEAST_INTERVALS)


@dataclass(frozen=True)
class Counted:
    """What all the engines have done since a probe began, and what they hold."""

    t: float
    tokens: float  # generated
    begun: float  # requests that have had their first token
    finished: float
    running: float
    queued: bool  # at every replica
    kv_usage: float  # the replicas' mean


def can_imitate(workload: Workload) -> bool:
    return workload.kind == "random" and not workload.varies and workload.output_len >= LEAST_OUTPUT


def requests(concurrency: int, workload: Workload) -> list[tuple[int, int]]:
    """The prompt and output length of each request to send. Those nearest their end start last, so none ends early."""
    ordinary = _ordinary_requests(concurrency, workload)
    written = [int((place + 0.5) / concurrency * workload.output_len) for place in range(concurrency)]
    return [(workload.input_len + done, workload.output_len - done) for done in (*written, *[0] * ordinary)]


def _ordinary_requests(concurrency: int, workload: Workload) -> int:
    return max(2 * concurrency, min(MOST_SPARE, SPARE_TOKENS // workload.sequence_len))


def filling(kv_tokens: float, workload: Workload) -> int:
    """How many staggered requests fill a KV cache."""
    return int(FILL * kv_tokens / workload.mean_context)


def longest_s(least_s: float, wave_s: float) -> float:
    return max(2 * least_s, min(LONGEST_S, WAVE_SHARE * wave_s))


@dataclass(frozen=True)
class Window:
    """Says when a probe has gone on for long enough, and what it found."""

    probe: PlannedProbe
    workload: Workload
    replicas: int
    batch_limit: int  # of one replica

    def reading(self, counts: Sequence[Counted]) -> ProbeReading | None:
        """None while the probe should go on."""
        concurrency = self.probe.concurrency
        ramp = [count for count in counts if count.begun < concurrency]
        # Once the client has no request left to send, the load falls.
        seen = [one for one in counts[len(ramp) :] if one.finished <= _ordinary_requests(concurrency, self.workload)]
        if len(seen) <= LEAST_INTERVALS or seen[-1].tokens == seen[0].tokens:
            return None
        seconds = seen[-1].t - seen[0].t
        rate = (seen[-1].tokens - seen[0].tokens) / seconds
        rates = [(after.tokens - before.tokens) / (after.t - before.t) for before, after in pairwise(seen)]
        error = stdev(rates) / math.sqrt(len(rates)) / rate
        rival = self.probe.rival
        decided = error <= TIGHT or (rival and abs(rate - rival) > FAR * rival + 2 * error * rate)
        is_fair = seconds >= self.probe.least_s and seen[-1].finished - seen[0].finished >= self._least_finished
        wave_s = concurrency * self.workload.output_len / rate
        must_end = seconds >= longest_s(self.probe.least_s, wave_s) or seen[-1] is not counts[-1]
        if not (must_end or (decided and is_fair)):
            return None
        running, usage = fmean(count.running for count in seen), fmean(count.kv_usage for count in seen)
        backlog = fmean(count.queued for count in seen) >= BACKLOG_SHARE
        room = min(self.batch_limit * self.replicas, FILL * running / usage if usage else math.inf)
        idle = [count for count in ramp if not (count.running or count.begun)]
        return ProbeReading(
            rate=rate,
            error=error,
            ramp_s=seen[0].t - (idle[-1].t if idle else 0),
            window_s=seconds,
            running=running,
            backlog=backlog,
            fills_at=max(1, round(min(room, running) if backlog else room)),
            in_step_usage=usage * self.workload.sequence_len / self.workload.mean_context,
        )

    @property
    def _least_finished(self) -> int:
        return min(LEAST_FINISHED * self.replicas, self.probe.concurrency)


def run_latency_ms(name: str, reading: ProbeReading, concurrency: int, workload: Workload, waves: float) -> float:
    """A rough forecast of a run's figure, such as p99_ttft_ms. Runs correct its level, so only its trend matters.

    A run's first wave arrives at once, and its last request waits until all the others' prompts have been read.
    """
    statistic, latency, _ = name.split("_")
    token_s = max(1, reading.running) / reading.rate
    if latency in ("tpot", "itl"):
        return 1000 * token_s
    first_wave_s = reading.ramp_s * workload.input_len / workload.mean_context
    above = {"mean": 0, "median": 0.5}.get(statistic) if statistic[0] != "p" else 1 - int(statistic[1:]) / 100
    share = max(0, 1 - waves * above) if above else 1 / (2 * waves)
    queued_s = max(0, concurrency - reading.running) * workload.output_len / reading.rate if reading.backlog else 0
    first_token_s = share * first_wave_s + queued_s + token_s
    return 1000 * (first_token_s + (workload.output_len - 1) * token_s * (latency == "e2el"))
