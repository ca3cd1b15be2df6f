"""`rentbench release`: end the machines that no runner is looking after."""

import contextlib
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..control.playbooks import Playbooks
from ..plugins.plugin_utils.errors import InputError
from ..plugins.plugin_utils.files import is_locked
from ..plugins.plugin_utils.records import run_folder
from ..plugins.plugin_utils.text import counted, dollars
from ..renting import leases, releasing
from ..renting.leases import Lease
from ..sweep import ledger, logins

COPY_S = 60


def release(folder: Path | None) -> int:
    found, damaged = leases.read(folder)
    if folder and not found and not folder.is_dir():
        raise InputError(f"There is no folder {folder}, and nothing is rented for it. To release all, give no folder.")
    in_use = [lease for lease in found if lease.in_use]
    for lease in in_use:
        print(f"{lease} is in use by a sweep. To interrupt that, which releases the machine: kill {lease.pid}")
    confirmed = release_all([lease for lease in found if lease not in in_use])
    if not found:
        print(f"Nothing is rented{f' for {folder}' if folder else ''}.")
    for line in leases.reminders():
        print(line)
    return 0 if confirmed and not (in_use or damaged) else 1


def release_all(abandoned: Sequence[Lease]) -> bool:
    def one(lease: Lease) -> bool:
        print(f"Releasing {lease}.", flush=True)
        with contextlib.suppress(Exception):  # nothing holds the release back
            _copy_back(lease)
        if confirmed := releasing.release(lease, print, was_launching=not lease.came_up):
            print(f"Released: {lease.provider} lists no {lease.name}.", flush=True)
        return confirmed

    with ThreadPoolExecutor(len(abandoned) or 1) as pool:
        released = [lease for lease, done in zip(abandoned, pool.map(one, abandoned), strict=True) if done]
    for lease in released:
        with contextlib.suppress(InputError, OSError):  # the folder may be damaged, or gone
            _settle(lease)
    return len(released) == len(abandoned)


def _copy_back(lease: Lease) -> None:
    """Copy the runs that the machine has finished since its runner died. They are paid for, and would go with it."""
    results = Path(lease.results)
    sweep = ledger.read(results).sweep
    access = logins.recall(sweep, lease.host) if lease.came_up else None
    if not access:
        return
    variables = {
        "rentbench_plan": {"sweep": sweep, "results": lease.results},
        "rentbench_prefix": access.prefix,
        "rentbench_owner": os.getpid(),  # so that a machine that has ended itself is tried only once
    }
    before, deadline = len(run_folder.names(results / "runs")), time.monotonic() + COPY_S
    playbooks = Playbooks([lease.folder / leases.INVENTORY])
    outcome = playbooks.run("stop", variables, should_cancel=lambda: time.monotonic() > deadline)
    if not outcome.says(lease.host, "collected"):
        print(f"Nothing could be copied from {lease.host}, so any run that is only there is lost.", flush=True)
    elif copied := len(run_folder.names(results / "runs")) - before:
        print(f"Copied back to {results}: {counted(copied, 'run')}.", flush=True)


def _settle(lease: Lease) -> None:
    """Mark the host as released in its results folder, unless a runner is at work there and will notice by itself."""
    results = Path(lease.results)
    kept = ledger.read(results)
    entry = kept.hosts.get(lease.host)
    if entry and not is_locked(results / ledger.LOCK):
        ledger.write(results, kept.with_released(lease.host))
        if usd := entry.usd_since(time.time()):
            print(f"{lease.host} has billed up to {dollars(usd)} since its runner ended. That is not counted as spent.")
