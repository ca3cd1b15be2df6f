"""Running the user's command when a host's controller has gone.

The watcher needs only the host's own Python, so it is there before anything is installed. It holds the command in
memory, since that may contain a provider's key.
"""

from __future__ import annotations

import contextlib
import os
import subprocess
import time
import uuid
from pathlib import Path

from .commands import read
from .locks import is_locked

FILE = "run/heartbeat"  # holds its watcher's id, and is touched by the controller
BENCH_LOCK, INSTALL_LOCK = "run/bench.lock", "install.lock"  # each is held by work that is worth waiting for
POLL_S = 0.5
RETRY_S = 60
COMMAND_TIMEOUT_S = 600


def beat(prefix: Path) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.utime(prefix / FILE)


def disarm(prefix: Path) -> None:
    (prefix / FILE).unlink(missing_ok=True)


def arm(prefix: Path, command: str, timeout_s: float) -> None:
    """Start a watcher, detached from this process. An earlier one ends. Without a command, none is left."""
    if not command:
        disarm(prefix)
        return
    watcher = uuid.uuid4().hex
    (prefix / FILE).write_text(watcher)
    log = os.open(prefix / "logs/idle.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o600)
    if os.fork():
        os.close(log)
        return
    try:
        os.setsid()
        os.chdir(prefix)
        for source, stream in ((os.open(os.devnull, os.O_RDONLY), 0), (log, 1), (log, 2)):
            os.dup2(source, stream)
        watch(prefix, watcher, command, timeout_s)
    finally:
        os._exit(0)


def watch(prefix: Path, watcher: str, command: str, timeout_s: float) -> None:
    """Silence is timed here, so that setting the host's clock cannot end it. A command that fails is tried again."""
    last_beat, due = None, 0.0
    while read(prefix / FILE) == watcher:
        latest = (prefix / FILE).stat().st_mtime_ns
        if latest != last_beat:
            last_beat, due = latest, time.monotonic() + timeout_s
        elif time.monotonic() > due and not any(is_locked(prefix / lock) for lock in (BENCH_LOCK, INSTALL_LOCK)):
            if _succeeds(prefix, command):
                disarm(prefix)
            due = time.monotonic() + RETRY_S
        time.sleep(POLL_S)


def _succeeds(prefix: Path, command: str) -> bool:
    _log("The controller has gone, so on_idle runs.")
    env = {**os.environ, "RENTBENCH_RECORDS": str(prefix / "runs")}
    try:
        subprocess.run(command, shell=True, env=env, cwd=Path.home(), timeout=COMMAND_TIMEOUT_S, check=True)
    except (OSError, subprocess.SubprocessError):
        _log(f"on_idle failed. It runs again in {RETRY_S} s.")
        return False
    return True


def _log(line: str) -> None:
    with contextlib.suppress(OSError):  # a full disk must not keep the machine billing
        os.write(1, f"{time.strftime('%Y-%m-%d %H:%M:%S')} {line}\n".encode())
