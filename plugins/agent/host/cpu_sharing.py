"""How much CPU time rentbench's processes lose to other programs and to the hypervisor.

Busy cores alone prove nothing: a container sees the whole machine's, and a large host has cores to spare. Waiting alone
proves nothing either, since rentbench's threads also wait for each other. Time counts as lost only where a thread
waited, the cores that it may use were crowded, and other programs ran on them.
"""

import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from ...module_utils.commands import read
from .processes import family

CROWDED_SHARE = 0.75  # with more idle time than this leaves, the scheduler had a free core to offer


@dataclass(frozen=True)
class CoreTimes:
    programs_s: float  # without interrupts, many of which serve rentbench's own traffic
    idle_s: float
    steal_s: float
    total_s: float


@dataclass(frozen=True)
class ThreadTimes:
    cores: frozenset[int]  # those that it may run on
    ran_s: float
    waited_s: float  # ready to run, but without a core


@dataclass(frozen=True)
class CpuSnapshot:
    """The kernel's counters at one moment."""

    cores: dict[int, CoreTimes]  # those that rentbench may use
    threads: dict[int, ThreadTimes]  # rentbench's, by id
    own_s: float  # the CPU time of rentbench's processes, including those that have ended
    commands_s: dict[int, float] = field(default_factory=dict)  # that of the agent's live commands, by process id


@dataclass(frozen=True)
class CpuUse:
    """Seconds of CPU time. `CpuSharingSeries` in the record's format describes each."""

    own_s: float = 0
    others_s: float = 0
    displaced_s: float = 0
    stolen_s: float = 0

    def __add__(self, later: "CpuUse") -> "CpuUse":
        return CpuUse(
            self.own_s + later.own_s,
            self.others_s + later.others_s,
            self.displaced_s + later.displaced_s,
            self.stolen_s + later.stolen_s,
        )


def parse_cores(proc_stat: str, ticks_per_s: int) -> dict[int, CoreTimes]:
    cores = {}
    for number, fields in re.findall(r"^cpu(\d+)((?: \d+){8})", proc_stat, re.MULTILINE):
        user, nice, system, idle, iowait, _, _, steal = times = [int(ticks) / ticks_per_s for ticks in fields.split()]
        cores[int(number)] = CoreTimes(user + nice + system, idle + iowait, steal, sum(times))
    return cores


def _spent(before: CpuSnapshot, after: CpuSnapshot, cores: Iterable[int]) -> CoreTimes:
    pairs = [(before.cores[core], after.cores[core]) for core in cores if core in before.cores and core in after.cores]
    return CoreTimes(
        sum(new.programs_s - old.programs_s for old, new in pairs),
        sum(new.idle_s - old.idle_s for old, new in pairs),
        sum(new.steal_s - old.steal_s for old, new in pairs),
        sum(new.total_s - old.total_s for old, new in pairs),
    )


def between(before: CpuSnapshot, after: CpuSnapshot) -> CpuUse:
    ran: dict[frozenset[int], float] = defaultdict(float)
    waited: dict[frozenset[int], float] = defaultdict(float)
    for thread_id, new in after.threads.items():
        if old := before.threads.get(thread_id):
            ran[new.cores] += new.ran_s - old.ran_s
            waited[new.cores] += new.waited_s - old.waited_s

    commands = sum(seconds - before.commands_s.get(pid, 0) for pid, seconds in after.commands_s.items())
    own, displaced = max(0, after.own_s - before.own_s + commands), 0.0
    for cores, waited_s in waited.items():
        spent = _spent(before, after, cores)
        if spent.idle_s <= (1 - CROWDED_SHARE) * spent.total_s:
            # All of rentbench's time is taken to be on these cores, except that of threads which may not use them.
            own_here = own - sum(ran_s for elsewhere, ran_s in ran.items() if elsewhere.isdisjoint(cores))
            displaced += max(0, min(waited_s, spent.programs_s - own_here))

    spent = _spent(before, after, after.cores)
    others = max(0, spent.programs_s - own)
    own_steal = spent.steal_s * own / (own + others) if own else 0
    return CpuUse(own, others, min(displaced, others), own_steal)


def own_root() -> psutil.Process:
    """The supervisord that started this process, and so the replicas and NGINX too. Without one, this process."""
    return psutil.Process(os.getppid() if "SUPERVISOR_PROCESS_NAME" in os.environ else os.getpid())


def _threads(pid: int) -> Iterator[tuple[int, ThreadTimes]]:
    for folder in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError, ValueError):  # the thread has ended, or the kernel has no such file
            ran_ns, waited_ns, _ = map(int, (folder / "schedstat").read_bytes().split())
            cores = frozenset(os.sched_getaffinity(int(folder.name)))
            yield int(folder.name), ThreadTimes(cores, ran_ns / 1e9, waited_ns / 1e9)


def _is_agent_command(process: psutil.Process) -> bool:
    """These answer the controller during a run. Ansible starts them, so they are not under supervisord."""
    argv = process.cmdline()
    return len(argv) == 3 and Path(argv[1]).name == "agent.pyz"


def snapshot(root: psutil.Process, commands_s: dict[int, float], pids: Iterable[int] = ()) -> CpuSnapshot | None:
    """Of a process, the others in `pids`, and their descendants.

    None where a sandbox hides the counters, or gives the cores other numbers.
    """
    try:
        processes, priority, usable = [root, *root.children(recursive=True)], root.nice(), root.cpu_affinity() or []
    except psutil.Error:
        return None
    elsewhere = set(pids) - {process.pid for process in processes}  # each costs a walk through all processes
    processes = list(dict.fromkeys([*processes, *(process for pid in elsewhere for process in family(pid))]))
    cores, own_s = parse_cores(read("/proc/stat"), os.sysconf("SC_CLK_TCK")), 0.0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            own_s += sum(process.cpu_times()[:4])  # with the children that it has reaped
    threads: dict[int, ThreadTimes] = {}
    for process in processes:
        with contextlib.suppress(psutil.Error, OSError):
            if process.nice() <= priority:  # a download has a lower priority, and is meant to wait
                threads.update(_threads(process.pid))
    if not cores.keys() >= set(usable) or not any(thread.ran_s for thread in threads.values()):
        return None
    return CpuSnapshot({core: cores[core] for core in usable}, threads, own_s, commands_s)


class CpuAccount:
    """Adds up the use of the CPU from its first reading on."""

    def __init__(self, root: psutil.Process, pids: Iterable[int] = ()) -> None:
        self._root, self._pids, self._total = root, list(pids), CpuUse()
        self._last: CpuSnapshot | None = None
        self._ruled_out: set[int] = set()  # processes that are known not to be the agent's commands

    def _commands_s(self) -> dict[int, float]:
        pids, found = set(psutil.pids()), {}
        for pid in pids - self._ruled_out:
            with contextlib.suppress(psutil.Error):
                if _is_agent_command(process := psutil.Process(pid)):
                    found[pid] = sum(process.cpu_times()[:2])
        self._ruled_out = pids - found.keys()
        return found

    def read(self) -> CpuUse | None:
        now = snapshot(self._root, self._commands_s(), self._pids)
        if now is None:
            return None
        if self._last:
            self._total += between(self._last, now)
        self._last = now
        return self._total
