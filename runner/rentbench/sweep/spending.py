"""What the user is told of money: in the ledger while a sweep runs, and in words at its start and its end."""

import contextlib
import os
import shlex
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..plugins.plugin_utils import secrets
from ..plugins.plugin_utils.text import dollars
from . import ledger, logins
from .invocation import Invocation
from .ledger import Entry, Ledger
from .worker import Worker


@dataclass(frozen=True)
class Spending:
    results: Path
    invocation: Invocation
    workers: Sequence[Worker]
    earlier: Ledger

    def save(self) -> Ledger:
        for worker in self.workers:
            worker.notice_release()
        entries = {worker.name: _entry(worker) for worker in self.workers}
        total = self.earlier.plus(Ledger(self.invocation.sweep_id, os.getpid(), entries))
        with contextlib.suppress(OSError):  # on a full disk, the file goes on saying that the hosts bill
            ledger.write(self.results, total)
        return total

    def open(self) -> list[str]:
        """Enter the hosts, and say what earlier commands spent."""
        for worker in self.workers:
            if worker.is_rented:
                continue
            access = logins.Access(worker.handle.host.login, worker.plan.machine.variables.home_prefix)
            earlier, before = self.earlier.hosts.get(worker.name), logins.recall(self.invocation.sweep_id, worker.name)
            worker.handle.state.was_ended = bool(earlier and earlier.ended and before == access)
            logins.remember(self.invocation.sweep_id, worker.name, access)
        self.save()
        if not self.earlier.usd:
            return []
        line = f"Earlier commands on this folder spent {dollars(self.earlier.usd)}."
        if since := sum(entry.usd_since(time.time()) for entry in self.earlier.hosts.values()):
            line += f" Hosts that were left up have billed up to {dollars(since)} more."
        return [line + (" The budget counts from now." if self.invocation.budget_usd else "")]

    def closing(self) -> list[str]:
        total = self.save()
        lines = ["Interrupted. Finished runs are kept."] if self.invocation.interrupted.is_set() else []
        if running := [worker for worker in self.workers if worker.handle.state.claimed]:
            lines += _left_running(running)
        if self.earlier.usd:
            lines.append(f"With earlier commands, this folder has cost {dollars(total.usd)}.")
        return lines + ledger.still_billing(total.hosts)


def _entry(worker: Worker) -> Entry:
    meter, machine = worker.handle.meter, worker.plan.machine
    is_own_computer = worker.handle.host.login.local and machine.type.device == "cpu" and not worker.plan.on_finish
    return Entry(
        usd_per_hour=meter.usd_per_hour,
        billing=meter.billing and not is_own_computer,
        ended=not meter.billing,
        step=": ".join(filter(None, (meter.step, meter.detail))),
        why_billing=worker.why_billing,
        counted_until=time.time(),
        usd=meter.usd,
        rented=worker.is_rented,
    )


def _left_running(workers: list[Worker]) -> list[str]:
    names = ", ".join(worker.name for worker in workers)
    inventories = [word for path in workers[0].handle.host.inventories for word in ("-i", str(path))]
    return [
        f"On {names}, replicas that were up stay up, and the runs of their layout go on.",
        *(
            f"  {worker.name} runs on_idle when they are done and it has heard nothing for"
            f" {worker.plan.machine.variables.idle_timeout_s} s."
            for worker in workers
            if worker.handle.state.armed
        ),
        f"  To resume, and copy those runs back: {shlex.join(secrets.hide_in(sys.argv))}",
        f"  To stop, and leave them on the host: {shlex.join([sys.argv[0], 'stop', *inventories])}",
    ]
