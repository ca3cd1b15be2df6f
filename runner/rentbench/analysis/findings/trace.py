"""A run's samples as arrays, with the time under load separated from the client's start-up and exit."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ...plugins.plugin_utils.records.bottlenecks import STEADY_SHARE
from ...plugins.plugin_utils.records.samples import ReplicaSeries, Samples, Series, in_flight, under_load, written

Array = NDArray[np.float64]


@dataclass(frozen=True)
class CpuSharing:
    """The rates of `CpuSharingSeries` under load, in cores."""

    own: float
    others: float
    displaced: float
    stolen: float


class Trace:
    """A run's samples, with a row for each replica or GPU and a column for each sample. A missed sample is NaN."""

    def __init__(self, samples: Samples, window_tokens: tuple[int, int] | None = None) -> None:
        """With the tokens of a steady run's window, only that counts as the time under load."""
        self._samples = samples
        self._t = np.array(samples["t"], dtype=float)
        self._loaded = under_load(samples, window_tokens)

    def _rows(self, series: Sequence[Series]) -> Array:
        return np.array(series, dtype=float).reshape(len(series), self._t.size)

    @cached_property
    def _waiting(self) -> Array:
        return self._rows([replica["waiting"] for replica in self._samples["replicas"]])

    def queued_share(self, kv_usage: float) -> float | None:
        """Return the share of samples in which the worst replica had a queue and a KV cache at least this full."""
        usage = self._rows([replica["kv_usage"] for replica in self._samples["replicas"]])[:, self._loaded]
        if np.isnan(usage).all():
            return None
        return float(((usage >= kv_usage) & (self._waiting[:, self._loaded] > 0)).mean(axis=1).max())

    def waiting_share(self, *, prefill: bool) -> float | None:
        """Return the share of samples in which requests waited for room, on average over one side's replicas."""
        side = self._samples.get("prefill", []) if prefill else self._samples["replicas"]
        waiting = self._rows([replica["waiting"] for replica in side]) - np.nan_to_num(self._deferred(side))
        return _mean(np.sign(waiting)[:, self._loaded])

    def deferred_share(self) -> float | None:
        """Return the share of the requests at the decoding replicas that waited for a KV cache to arrive."""
        replicas = self._samples["replicas"]
        deferred = _mean(self._deferred(replicas))
        present = _mean(self._rows([replica["running"] for replica in replicas]) + self._waiting)
        return deferred / present if deferred is not None and present else None

    def _deferred(self, replicas: Sequence[ReplicaSeries]) -> Array:
        unknown: Series = [None] * self._t.size
        return self._rows([replica.get("deferred", unknown) for replica in replicas])

    def link_bytes_s(self, transport: Literal["tcp", "rdma"]) -> float | None:
        moved = self._samples.get("link")
        return _rate(self._t[self._loaded], self._rows([moved[transport]])[0, self._loaded]) if moved else None

    def steady_output_tok_s(self, concurrency: int) -> float | None:
        """Return the rate between the first and the last sample that had nearly all of the concurrency in flight."""
        full = np.flatnonzero(self._rows([in_flight(self._samples)])[0] >= STEADY_SHARE * concurrency)
        made = self._rows([written(replica) for replica in self._samples["replicas"]]).sum(axis=0)
        return _rate(self._t[full], made[full])

    def replica_mean(self, gauge: Literal["running", "kv_usage"]) -> float | None:
        return _mean(self._rows([replica[gauge] for replica in self._samples["replicas"]])[:, self._loaded])

    def client_cores(self) -> float | None:
        return _rate(self._t[self._loaded], self._rows([self._samples["client_cpu_s"]])[0, self._loaded])

    def host_busy_share(self) -> float | None:
        return _mean(self._rows([self._samples["host_cpu"]])[0, self._loaded][1:])

    def quota_shortage(self) -> tuple[float, float] | None:
        """Return the CPU quota in cores, and the share of the scheduler's periods under load in which it ran out."""
        if "cpu_quota" not in self._samples:
            return None
        quota = self._samples["cpu_quota"]
        if quota is None:
            return math.inf, 0
        periods, throttled = self._rows([quota["periods"], quota["throttled"]])[:, self._loaded]
        share = _rate(periods, throttled)
        return None if share is None else (quota["cores"], share)

    def cpu_sharing(self) -> CpuSharing | None:
        series = self._samples.get("cpu_sharing")
        if not series:
            return None
        counters = self._rows([series["own_s"], series["others_s"], series["displaced_s"], series["stolen_s"]])
        rates = [_rate(self._t[self._loaded], counter[self._loaded]) for counter in counters]
        known = [rate for rate in rates if rate is not None]
        return CpuSharing(*known) if len(known) == len(rates) else None

    def throttled_shares(self, reasons: int) -> dict[int, float]:
        """Return, for each GPU that reports it, the share of samples with any of these bits set."""
        shares = {}
        for gpu in self._samples["gpus"]:
            seen = Counter(gpu["throttle"][self._loaded])
            if known := seen.total() - seen[None]:
                shares[gpu["index"]] = (
                    sum(count for bits, count in seen.items() if bits and int(bits) & reasons) / known
                )
        return shares

    def mean_power_w(self) -> float | None:
        """Return the mean total power of the GPUs in use."""
        hosts = self._samples, *self._samples.get("members", {}).values()
        power = self._rows([gpu["power_w"] for host in hosts for gpu in host["gpus"]])[:, self._loaded]
        return _mean(power.sum(axis=0)) or None


def _mean(values: Array) -> float | None:
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else None


def _rate(t: Array, counter: Array) -> float | None:
    known = ~np.isnan(counter)
    t, counter = t[known], counter[known]
    return float((counter[-1] - counter[0]) / (t[-1] - t[0])) if t.size and t[-1] > t[0] else None
