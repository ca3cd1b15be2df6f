"""What a run's samples show of its API servers and its KV cache. The findings and --tune both go by this."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, median
from typing import Literal

from .run_folder import StoredRun
from .samples import Series, in_flight, under_load
from .validity import KV_FULL

BUSY_SHARE = 0.9
STEADY_SHARE = 0.9  # of the stated concurrency, in flight


def full_kv_usage(run: StoredRun) -> float:
    """Return the share of a KV cache from which it counts as full. A small one is full once no sequence fits."""
    capacity = run.record.provenance.kv_cache_tokens
    return min(KV_FULL, 1 - run.record.workload.sequence_len / capacity) if capacity else KV_FULL


@dataclass(frozen=True)
class Bottlenecks:
    run: StoredRun

    @cached_property
    def _loaded(self) -> slice:
        run = self.run
        return under_load(run.samples, run.window.tokens if run.window else None) if run.samples else slice(0, 0)

    def _known(self, series: Series) -> list[float]:
        return [value for value in series[self._loaded] if value is not None]

    def process_cores(self, counter: Literal["api_server_cpu_s", "engine_core_cpu_s"]) -> list[float | None]:
        """Return the cores that one kind of process used under load, for each replica."""
        if not (samples := self.run.samples):
            return []
        times = samples["t"][self._loaded]
        return [_rate(times, replica.get(counter, [])[self._loaded]) for replica in samples["replicas"]]

    @cached_property
    def gpu_busy_share(self) -> float | None:
        """The share of the time under load in which this host's GPUs ran a kernel."""
        gpus = self.run.samples["gpus"] if self.run.samples else []
        known = [percent for gpu in gpus for percent in self._known(gpu["utilization"])]
        return fmean(known) / 100 if known else None

    @cached_property
    def usual_in_flight(self) -> float | None:
        """The median of the requests that the engines held under load, running or waiting."""
        known = self._known(in_flight(self.run.samples)) if self.run.samples else []
        return median(known) if known else None

    @property
    def gpus_were_idle(self) -> bool:
        return self.gpu_busy_share is not None and self.gpu_busy_share < BUSY_SHARE

    @property
    def engines_lacked_requests(self) -> bool:
        """A GPU counts as busy with a batch of any size, so this is a second sign that work was kept from it."""
        record, held = self.run.record, self.usual_in_flight
        if held is None or not record.concurrency or record.workload.think_time_s:
            return False
        return held < STEADY_SHARE * record.concurrency

    @property
    def is_api_server_bound(self) -> bool:
        """Whether an API server was both busy and keeping work from its engine."""
        is_busy = any((cores or 0) >= BUSY_SHARE for cores in self.process_cores("api_server_cpu_s"))
        return is_busy and (self.gpus_were_idle or self.engines_lacked_requests)

    @property
    def idle_cores(self) -> float:
        """The host's cores that further processes could have used under load; 0 if that is unknown."""
        samples = self.run.samples
        if not (samples and (busy := self._known(samples["host_cpu"]))):
            return 0
        idle = (1 - fmean(busy)) * samples["cores"]
        if quota := samples.get("cpu_quota"):
            sharing, times = samples.get("cpu_sharing"), samples["t"][self._loaded]
            own = _rate(times, sharing["own_s"][self._loaded]) if sharing else None
            return 0 if own is None else max(0, min(idle, quota["cores"] - own))
        return idle

    @property
    def is_cache_bound(self) -> bool:
        """Whether a replica's KV cache filled up while its batch limit would have allowed more requests."""
        full, limit = full_kv_usage(self.run), self.run.record.provenance.batch_limit
        for replica in self.run.samples["replicas"] if self.run.samples else ():
            usage, running = (self._known(replica[gauge]) for gauge in ("kv_usage", "running"))
            if usage and max(usage) >= full and not (limit and running and median(running) >= limit):
                return True
        return False


def _rate(times: Sequence[float], counter: Series) -> float | None:
    known = [(t, count) for t, count in zip(times, counter, strict=False) if count is not None]
    if not known or known[-1][0] <= known[0][0]:
        return None
    return (known[-1][1] - known[0][1]) / (known[-1][0] - known[0][0])
