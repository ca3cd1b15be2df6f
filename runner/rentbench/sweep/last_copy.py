"""The last copy of a rented machine's runs. They are paid for, and would go with its disk."""

import os
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

from ..control.full_disk import ERRORS
from ..control.playbooks import Playbooks
from ..plugins.plugin_utils.protocol.reconnecting import ssh_retries

COPY_S = 120
ROOM_BYTES = 16 * 2**20  # for a few runs
FAILED = "Nothing could be copied from {host}, so any run that is only there is lost."

Outcome = Literal["copied", "unreachable", "failed"]


def copy(
    inventories: Sequence[Path],
    host: str,
    sweep: str,
    results: Path,
    prefix: str,
    given_up: Callable[[], bool] = bool,
    reconnect_timeout_s: int = 0,
) -> Outcome:
    """Copy the runs back. "copied" means that every run of the machine is now in the results folder."""
    variables = {
        "rentbench_plan": {"sweep": sweep, "results": str(results)},
        "rentbench_prefix": prefix,
        "rentbench_reconnect_timeout_s": reconnect_timeout_s,
        "ansible_ssh_retries": ssh_retries(reconnect_timeout_s),
    }
    deadline = time.monotonic() + COPY_S
    try:
        outcome = Playbooks(inventories).run(
            "collect", variables, should_cancel=lambda: given_up() or time.monotonic() > deadline
        )
    except OSError:
        return "failed"
    if outcome.says(host, "collected"):
        return "copied"
    return "unreachable" if host in outcome.unreachable or outcome.cancelled else "failed"


def full_disk(results: Path) -> Path | None:
    """Return a folder that a copy needs and that has no room. It tries to write, since free space ignores quotas."""
    nearest = next(folder for folder in (results, *results.absolute().parents) if folder.is_dir())
    filler = os.urandom(ROOM_BYTES)  # zeros would take no room on a disk that compresses
    for folder in (nearest, Path(tempfile.gettempdir()), Path.home()):
        try:
            with tempfile.TemporaryFile(dir=folder) as file:
                file.write(filler)
                file.flush()
        except OSError as error:
            if error.errno in ERRORS:
                return folder
    return None
