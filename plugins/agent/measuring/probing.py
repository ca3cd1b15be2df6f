"""Sending a load probe, and reading it off the engines' metrics."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from ...plugin_utils.protocol.traffic import PLAIN_BLOCK_TOKENS, PooledRequest
from ...plugin_utils.records.record import ProbeReading
from ...plugin_utils.search import load_probe
from ...plugin_utils.search.load_probe import Counted, Window
from .feed import RunRequests
from .sampler import Sample
from .target import Engine, NoAnswerError

DRAIN_POLL_S = 0.1
SPACING_S, HEAD_START_S = 0.001, 0.25  # of the staggered requests: between them, and before the ordinary ones


@dataclass
class Probing:
    """One probe under way."""

    window: Window
    reading: ProbeReading | None = None

    @property
    def requests(self) -> RunRequests:
        """Requests that are due together race for the client's slots, so the ordinary ones are due later."""
        first = self.window.probe.concurrency
        lengths = enumerate(load_probe.requests(first, self.window.workload))
        timed = (PooledRequest(*pair, min(n, first) * SPACING_S + HEAD_START_S * (n >= first)) for n, pair in lengths)
        return RunRequests(list(timed), PLAIN_BLOCK_TOKENS)

    def is_enough(self, samples: Sequence[Sample]) -> bool:
        self.reading = self.reading or self.window.reading(counts(samples))
        return self.reading is not None


def counts(samples: Sequence[Sample]) -> list[Counted]:
    """Of the samples in which every replica answered."""
    whole = [(sample.t, [one or {} for one in sample.replicas]) for sample in samples if None not in sample.replicas]

    def risen(replicas: list[dict[str, float]], name: str) -> float:
        return sum(now.get(name, 0) - first.get(name, 0) for now, first in zip(replicas, whole[0][1], strict=True))

    return [
        Counted(
            t,
            tokens=risen(replicas, "generation_tokens"),
            begun=risen(replicas, "first_tokens"),
            finished=risen(replicas, "requests"),
            running=sum(one.get("running", 0) for one in replicas),
            queued=all(one.get("waiting") for one in replicas),
            kv_usage=fmean(one.get("kv_usage", 0) for one in replicas),
        )
        for t, replicas in whole
    ]


def wait_until_idle(engines: Sequence[Engine], patience_s: float) -> None:
    """The engines drop a stopped client's requests. Until they have, their tokens would count in the next run."""
    deadline = time.monotonic() + patience_s
    while any((metrics := engine.metrics() or {}).get("running") or metrics.get("waiting") for engine in engines):
        if time.monotonic() > deadline:
            raise NoAnswerError(f"it still had the requests of a load probe {patience_s:g} s after its end")
        time.sleep(DRAIN_POLL_S)
