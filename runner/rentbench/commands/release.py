"""`rentbench release`: end the machines that no runner is looking after."""

import contextlib
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..plugins.plugin_utils.errors import InputError
from ..plugins.plugin_utils.files import is_locked
from ..plugins.plugin_utils.records import run_folder
from ..plugins.plugin_utils.text import counted, dollars
from ..renting import leases, releasing
from ..renting.leases import Lease
from ..sweep import last_copy, ledger, logins

FULL_DISK = (
    "{lease} is not released, since the disk of {folder} is full and its runs would be lost. Free some room, and run"
    " the command again before the machine ends itself."
)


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
        with contextlib.suppress(Exception):  # only a full disk holds the release back
            if full := _copy_back(lease):
                print(FULL_DISK.format(lease=lease, folder=full), flush=True)
                return False
        if confirmed := releasing.release(lease, print, was_launching=not lease.came_up):
            print(f"Released: {lease.provider} lists no {lease.name}.", flush=True)
        return confirmed

    with ThreadPoolExecutor(len(abandoned) or 1) as pool:
        released = [lease for lease, done in zip(abandoned, pool.map(one, abandoned), strict=True) if done]
    for lease in released:
        with contextlib.suppress(InputError, OSError):  # the folder may be damaged, or gone
            _settle(lease)
    return len(released) == len(abandoned)


def _copy_back(lease: Lease) -> Path | None:
    """Copy the runs that the machine has finished since its runner died.

    If a full disk prevents that, return a folder on it.
    """
    results = Path(lease.results)
    sweep = ledger.read(results).sweep
    access = logins.recall(sweep, lease.host) if lease.came_up else None
    if not access:
        return None
    before = len(run_folder.names(results / "runs"))
    is_whole = last_copy.copy([lease.folder / leases.INVENTORY], lease.host, sweep, results, access.prefix) == "copied"
    if copied := len(run_folder.names(results / "runs")) - before:
        print(f"Copied back to {results}: {counted(copied, 'run')}.", flush=True)
    full = None if is_whole else last_copy.full_disk(results)
    if not (is_whole or full):
        print(last_copy.FAILED.format(host=lease.host), flush=True)
    return full


def _settle(lease: Lease) -> None:
    """Mark the host as released in its results folder, unless a runner is at work there and will notice by itself."""
    results = Path(lease.results)
    kept = ledger.read(results)
    entry = kept.hosts.get(lease.host)
    if entry and not is_locked(results / ledger.LOCK):
        ledger.write(results, kept.with_released(lease.host))
        if usd := entry.usd_since(time.time()):
            print(f"{lease.host} has billed up to {dollars(usd)} since its runner ended. That is not counted as spent.")
