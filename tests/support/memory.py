"""A limit on the memory of a test host."""

import contextlib
import re
import uuid
from pathlib import Path

import psutil


def _own_cgroup():
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    return Path("/sys/fs/cgroup/memory", own["memory"].lstrip("/"))


def _move(pids, cgroup):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            (cgroup / "cgroup.procs").write_text(str(pid))


@contextlib.contextmanager
def limited(processes: list[psutil.Process], size: str):
    """Let these processes and their children take only so much more, in a child of our own cgroup of version 1.

    Yields a function that says how many of them the kernel has killed.
    """
    cgroup = _own_cgroup() / f"rentbench-{uuid.uuid4().hex[:8]}"
    cgroup.mkdir()
    try:
        (cgroup / "memory.limit_in_bytes").write_text(size)
        _move([process.pid for process in processes], cgroup)
        yield lambda: int(re.search(r"oom_kill (\d+)", (cgroup / "memory.oom_control").read_text())[1])
    finally:
        while pids := (cgroup / "cgroup.procs").read_text().split():
            _move(pids, cgroup.parent)
        cgroup.rmdir()
