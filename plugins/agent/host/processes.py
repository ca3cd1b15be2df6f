"""Questions about processes that may end at any moment."""

import contextlib

import psutil


def alive(process: psutil.Process) -> bool:
    """Zombies do not count: a container's first process may never reap them."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def family(pid: int) -> list[psutil.Process]:
    """Return a process and its descendants, or nothing if it has ended."""
    with contextlib.suppress(psutil.Error):
        first = psutil.Process(pid)
        return [first, *first.children(recursive=True)]
    return []
