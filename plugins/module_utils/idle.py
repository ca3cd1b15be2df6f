"""Running the user's command when a host's controller has gone.

The watcher needs only the host's own Python, so it is there before anything is installed. The command may contain a
provider's key, so it is on no command line, and on the disk only where `idle_boot` has saved it.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import subprocess
import time
import uuid
from pathlib import Path

from .commands import read
from .locks import is_locked

FILE = "run/heartbeat"  # holds its watcher's id, and is touched by the controller
BENCH_LOCK, INSTALL_LOCK = "run/bench.lock", "install.lock"  # each is held by work that is worth waiting for
SAVED = "secrets/on_idle"  # a copy of the watcher, for after a reboot
ORDER = f"{SAVED}/order.json"
LOG = "logs/idle.log"
POLL_S = 0.5
RETRY_S = 60
COMMAND_TIMEOUT_S = 600


def beat(prefix: Path) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.utime(prefix / FILE)


def sync(path: Path) -> None:
    """Have a file, or a folder's list of files, outlast a power cut."""
    with contextlib.suppress(OSError):
        opened = os.open(path, os.O_RDONLY)
        try:
            os.fsync(opened)
        finally:
            os.close(opened)


def disarm(prefix: Path) -> None:
    (prefix / FILE).unlink(missing_ok=True)
    if (prefix / SAVED).exists():
        shutil.rmtree(prefix / SAVED, ignore_errors=True)
        sync((prefix / SAVED).parent)


def arm(prefix: Path, command: str, timeout_s: float) -> None:
    """Start a watcher, detached from this process. An earlier one ends. Without a command, none is left."""
    disarm(prefix)
    if not command:
        return
    watcher = uuid.uuid4().hex
    (prefix / FILE).write_text(watcher)
    (prefix / LOG).touch(0o600)
    (prefix / LOG).write_text("")
    if os.fork():
        return
    try:
        os.setsid()
        os.chdir(prefix)
        _redirect(prefix)
        watch(prefix, watcher, command, timeout_s)
    finally:
        os._exit(0)


def resume(prefix: Path) -> None:
    """Be the saved watcher, with the login's environment. Silence counts from now."""
    watcher, order = read(prefix / FILE), json.loads(read(prefix / ORDER) or "{}")
    if watcher and order:
        os.environ.update(order["env"])
        _redirect(prefix)
        watch(prefix, watcher, order["command"], order["timeout_s"])


def _redirect(prefix: Path) -> None:
    log = os.open(prefix / LOG, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    for source, stream in ((os.open(os.devnull, os.O_RDONLY), 0), (log, 1), (log, 2)):
        os.dup2(source, stream)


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
    env = {**os.environ, "RENTBENCH_RECORDS": str(prefix / "runs"), "RENTBENCH_ON_IDLE": command}
    shell = 'eval "unset RENTBENCH_ON_IDLE; $RENTBENCH_ON_IDLE"'
    try:
        subprocess.run(shell, shell=True, env=env, cwd=Path.home(), timeout=COMMAND_TIMEOUT_S, check=True)
    except (OSError, subprocess.SubprocessError):
        _log(f"on_idle failed. It runs again in {RETRY_S} s.")
        return False
    return True


def _log(line: str) -> None:
    with contextlib.suppress(OSError):  # a full disk must not keep the machine billing
        os.write(1, f"{time.strftime('%Y-%m-%d %H:%M:%S')} {line}\n".encode())


if __name__ == "__main__":
    resume(Path.cwd().parent)
