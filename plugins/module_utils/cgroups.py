"""The limits on CPU time and processes that a container is given. It still sees all of the machine's cores."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from .commands import read

if TYPE_CHECKING:
    from ..plugin_utils.protocol.probe import CgroupFacts

ROOT = Path("/sys/fs/cgroup")
OWN = Path("/proc/self/cgroup")


@dataclass(frozen=True)
class CpuQuota:
    cores: float
    folder: Path

    def periods(self) -> tuple[int, int] | None:
        """The scheduler's periods so far, and those among them in which the quota ran out."""
        stat = dict(line.split() for line in read(self.folder / "cpu.stat").splitlines())
        return (int(stat["nr_periods"]), int(stat["nr_throttled"])) if "nr_throttled" in stat else None


def _folders(controller: str, root: Path, own: Path) -> Iterator[Path]:
    """This process's cgroup and those above it, in version 1 and version 2. A container may see only the top one."""
    for line in read(own).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            inner = Path(path.lstrip("/"))
            yield from (root / (controllers and controller) / part for part in (inner, *inner.parents))


def cpu_quota(root: Path = ROOT, own: Path = OWN) -> CpuQuota | None:
    """The tightest quota that applies."""
    quotas = []
    for folder in _folders("cpu", root, own):
        text = read(folder / "cpu.max") or read(folder / "cpu.cfs_quota_us") + read(folder / "cpu.cfs_period_us")
        fields = text.split()
        if len(fields) == 2 and fields[0].isdigit():  # no quota is `max`, or -1
            quotas.append(CpuQuota(int(fields[0]) / int(fields[1]), folder))
    return min(quotas, key=lambda quota: quota.cores, default=None)


def survey(root: Path = ROOT, own: Path = OWN) -> CgroupFacts:
    limits = (read(folder / "pids.max").strip() for folder in _folders("pids", root, own))
    quota = cpu_quota(root, own)
    return {
        "cpu_quota": round(quota.cores, 2) if quota else None,
        "max_processes": min((int(limit) for limit in limits if limit.isdigit()), default=None),  # threads count
    }
