"""Which sweep has this machine. A claim stands until the host is stopped, or restarts."""

from __future__ import annotations

import json
from pathlib import Path

from . import environment, idle
from .commands import read
from .locks import locked

FILE = "run/claim.json"


class InUseError(Exception):
    """Another sweep has the machine."""


def _boot() -> str:
    """A container restarts without its kernel, so the start of its first process counts too."""
    started = read("/proc/1/stat").rpartition(")")[2].split()[19:20]
    return ":".join([read("/proc/sys/kernel/random/boot_id").strip(), *started])


def holder(prefix: Path) -> dict[str, str] | None:
    """Return the claim that stands, if there is one."""
    held: dict[str, str] = json.loads(read(prefix / FILE) or "{}")
    return held if held.get("boot") == _boot() else None


def require_free(prefix: Path, sweep: str | None, host: str) -> None:
    held = holder(prefix)
    if held and (held["sweep"], held["host"]) != (sweep, host):
        raise InUseError(
            f"This machine is in use, as host {held['host']} of the sweep that writes to {held['results']}."
            " Resume that sweep, or end it with `rentbench stop`."
        )


def take(prefix: Path, sweep: str | None, host: str, results: str | None) -> None:
    """Of two sweeps that arrive together, one is refused."""
    for folder in (prefix, prefix / "run", prefix / "logs"):
        folder.mkdir(0o700, parents=True, exist_ok=True)
    with locked(prefix / "run/claim.lock"):
        require_free(prefix, sweep, host)
        mine = {"sweep": sweep, "host": host, "results": results, "boot": _boot()}
        if holder(prefix) != mine:
            draft = prefix / "run/.claim"
            draft.write_text(json.dumps(mine))
            draft.replace(prefix / FILE)


def release(prefix: Path) -> None:
    """With the claim go the sweep's secrets, and its command for an idle host."""
    idle.disarm(prefix)
    for name in (environment.FILE, FILE):
        (prefix / name).unlink(missing_ok=True)
