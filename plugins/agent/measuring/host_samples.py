"""Samples of one machine's GPUs and cores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import psutil

from ...module_utils import cgroups
from ...plugin_utils.records.samples import CpuSharingSeries, GpuSeries, HostSeries, QuotaSeries
from ..host import cpu_sharing, gpus


@dataclass(frozen=True)
class HostSample:
    used_gpus: list[int]
    gpus: gpus.Reading
    cores: int
    cpu_s: tuple[float, float]  # of all cores since the boot: busy, and in all
    cpu_quota: float | None = None  # in cores
    cpu_periods: tuple[int, int] | None = None  # all, and those in which the CPU quota ran out
    cpu_use: cpu_sharing.CpuUse | None = None  # since the first sample


class HostSampler:
    def __init__(self, used_gpus: Sequence[int]) -> None:
        self._gpus, self._quota = list(used_gpus), cgroups.cpu_quota()
        self._cpu_account = cpu_sharing.CpuAccount(cpu_sharing.own_root())

    def take(self, timeout_s: float) -> HostSample:
        cpu_use, quota, times = self._cpu_account.read(), self._quota, psutil.cpu_times()
        total_s = sum(times[:8])  # the guests' time is counted in the users'
        return HostSample(
            self._gpus,
            gpus.read(self._gpus, timeout_s),
            cores=len(psutil.Process().cpu_affinity() or ()),
            cpu_s=(total_s - times.idle - times.iowait, total_s),
            cpu_quota=quota.cores if quota else None,
            cpu_periods=quota.periods() if quota else None,
            cpu_use=cpu_use,
        )


def series(samples: Sequence[HostSample | None]) -> HostSeries | None:
    """None for a host that never answered."""
    if not (first := next(filter(None, samples), None)):
        return None
    return {
        "gpus": [_gpu(samples, index) for index in first.used_gpus],
        "host_cpu": [None, *map(_busy_share, samples, samples[1:])],
        "cores": first.cores,
        "cpu_quota": _cpu_quota(samples, first.cpu_quota) if first.cpu_quota else None,
        "cpu_sharing": _cpu_sharing([sample.cpu_use if sample else None for sample in samples]),
    }


def _busy_share(before: HostSample | None, after: HostSample | None) -> float | None:
    if not (before and after):
        return None
    busy_s, total_s = (new - old for old, new in zip(before.cpu_s, after.cpu_s, strict=True))
    return round(busy_s / total_s, 3) if total_s else 0


def _gpu(samples: Sequence[HostSample | None], index: int) -> GpuSeries:
    readings = [sample.gpus.values.get(index, {}) if sample else {} for sample in samples]
    found = {name: [one.get(field) for one in readings] for field, name in gpus.SERIES.items()}
    return cast(GpuSeries, {"index": index, **found})


def _cpu_quota(samples: Sequence[HostSample | None], cores: float) -> QuotaSeries:
    periods, throttled = zip(*((sample and sample.cpu_periods) or (None, None) for sample in samples), strict=True)
    return {"cores": cores, "periods": list(periods), "throttled": list(throttled)}


def _cpu_sharing(uses: Sequence[cpu_sharing.CpuUse | None]) -> CpuSharingSeries:
    names = CpuSharingSeries.__annotations__
    return cast(CpuSharingSeries, {name: [use and round(getattr(use, name), 2) for use in uses] for name in names})
