"""The machine apart from its GPUs and disks: login, system, cores and memory."""

from __future__ import annotations

import os
import platform
import pwd
import re
from pathlib import Path
from typing import TYPE_CHECKING

from . import cgroups
from .commands import find, read, run

if TYPE_CHECKING:
    from ..plugin_utils.protocol.probe import SystemFacts

_CONTAINER_MARKS = ("/.dockerenv", "/run/.containerenv", "/run/systemd/container")
_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_PROGRAMS = ("nginx", "gcc", "g++", "numactl", "mount.nfs", "nft")


def parse_cpu_list(text: str) -> list[int]:
    ranges = re.findall(r"(\d+)(?:-(\d+))?", text)
    return [cpu for first, last in ranges for cpu in range(int(first), int(last or first) + 1)]


def parse_distribution(os_release: str) -> str:
    """As NVIDIA's repository names it: `debian12`, `ubuntu2404`."""
    fields = dict(re.findall(r'^(\w+)="?(.*?)"?$', os_release, re.MULTILINE))
    return f"{fields.get('ID', 'unknown')}{fields.get('VERSION_ID', '').replace('.', '')}"


def _memory_mib(container: bool) -> int:
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    stated = [read(path).strip() for path in _MEMORY_LIMITS] if container else []
    limits = [int(limit) for limit in stated if limit.isdigit()]
    return min([total, *limits]) >> 20


def _shm_mib() -> int:
    if not Path("/dev/shm").is_dir():
        return 0
    stats = os.statvfs("/dev/shm")
    return stats.f_blocks * stats.f_frsize >> 20


def _user() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:  # a container can run under an id that has no name
        return str(os.geteuid())


def _serving(prefix: Path) -> bool:
    folder = (prefix / "run").resolve()
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "cwd").readlink().is_relative_to(folder):
                return True
        except OSError:  # it has ended, or is someone else's
            continue
    return False


def has_systemd() -> bool:
    return Path("/run/systemd/system").is_dir()


def is_container() -> bool:
    return not has_systemd() or any(Path(mark).exists() for mark in _CONTAINER_MARKS)


def survey(prefix: Path) -> SystemFacts:
    systemd, container = has_systemd(), is_container()
    nodes = sorted(Path("/sys/devices/system/node").glob("node[0-9]*"))
    return {
        "prefix": str(prefix),
        "user": _user(),
        "uid": os.geteuid(),
        "sudo": run("sudo", "-n", "true").ok,
        "arch": platform.machine(),
        "distribution": parse_distribution(read("/etc/os-release")),
        "container": container,
        "systemd": systemd,
        "cpus": sorted(os.sched_getaffinity(0)),
        **cgroups.survey(),
        "numa_cpus": {node.name.removeprefix("node"): parse_cpu_list(read(node / "cpulist")) for node in nodes},
        "memory_mib": _memory_mib(container),
        "shm_mib": _shm_mib(),
        "programs": {program: find(program) for program in _PROGRAMS},
        "serving": _serving(prefix),
        "vllm_versions": sorted(stamp.parent.name for stamp in prefix.glob("vllm/*/.finished")),
    }
