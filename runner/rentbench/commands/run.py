"""The sweep as a whole: plan it, set the hosts to work, keep track of the money, and report."""

import contextlib
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from ..control import inventory
from ..control.inventory import Host
from ..control.session import Session
from ..plugins.plugin_utils.config.money import parse_number
from ..plugins.plugin_utils.errors import InputError
from ..plugins.plugin_utils.files import locked
from ..plugins.plugin_utils.records import notes, run_folder
from ..plugins.plugin_utils.scheduling.host_plan import HostPlan
from ..plugins.plugin_utils.scheduling.sweep_state import SweepState
from ..renting import leases
from ..renting.rental import Rental
from ..sweep import detach, inputs, ledger
from ..sweep.handle import HostHandle
from ..sweep.invocation import Invocation
from ..sweep.meter import Meter
from ..sweep.rented_worker import RentedWorker
from ..sweep.screen import Screen
from ..sweep.spending import Spending
from ..sweep.worker import Worker
from . import plan, rent

INTERRUPTED = 130
LEDGER_INTERVAL_S = 2


def run_sweep(
    hosts: Sequence[Host],
    command: Sequence[str],
    budget: str | None,
    verbosity: int,
    leave_terminal: Callable[[Path], None] | None = None,
    to_rent: Sequence[Rental] = (),
    *,
    yes: bool = False,
) -> int:
    inventory.require_addresses(hosts)
    results = (hosts[0] if hosts else to_rent[0].host).sweep().results
    hosts = [replace(host, overrides=host.overrides | {"rentbench_results": str(results.folder)}) for host in hosts]
    hosts, to_rent = rent.together(hosts, to_rent)
    sweeps = {host.name: host.sweep() for host in (*hosts, *(rental.host for rental in to_rent))}
    budget_usd = None if budget is None else _budget(budget, list(sweeps.values()))
    detach.outlive_terminal(results.folder)
    plan.show(list(sweeps.values()))
    if to_rent and budget_usd:
        if not rent.release_leftovers(results.folder):
            return 1
        to_rent = rent.needed(to_rent)
        if to_rent and not rent.agree(to_rent, budget_usd, yes=yes):
            return 1
    earlier = ledger.read(results.folder)
    for host in hosts:
        sweeps[host.name].begin(os.getpid(), earlier.sweep)
    for host in hosts:
        sweeps[host.name].publish()
    notes.skipped(results.folder)  # a damaged file is refused before anything is rented
    invocation = Invocation(SweepState(results.folder).acquire(os.getpid(), earlier.sweep), budget_usd)
    for study in {sweep.study_path for sweep in sweeps.values()}:
        inputs.keep(results.folder, study, command)
    for planned in to_rent:
        sweeps[planned.host.name].enlist()
        invocation.expected[planned.host.name] = planned.expected

    members = [*((host, None) for host in hosts), *((rental.host, rental) for rental in to_rent)]
    meters = [
        Meter(host.name, None, first_step=ledger.RENTING)
        if rental
        else Meter(host.name, sweeps[host.name].usd_per_hour)
        for host, rental in members
    ]
    screen, workers = Screen(meters), list[Worker]()
    for (host, rental), meter in zip(members, meters, strict=True):
        playbooks = Session(host.inventories, host.name, verbosity, invocation.over)
        invocation.handles[host.name] = HostHandle(
            host, sweeps[host.name], playbooks, meter, screen, invocation.interrupted
        )
        parts = sweeps[host.name], invocation.handles[host.name], invocation
        workers.append(RentedWorker(*parts, rental=rental) if rental else Worker(*parts))
    spending = Spending(results.folder, invocation, workers, earlier)
    with locked(results.folder / ledger.LOCK), _interrupting(invocation):
        screen.announce(spending.open() + leases.reminders() + _damaged(results.runs))
        screen.console.print()
        for handle in invocation.handles.values():
            if handle.host.login.local:
                handle.note_results_on_host()
        if leave_terminal:
            leave_terminal(results.folder)
        try:
            _work(workers, screen, spending)
            return INTERRUPTED if invocation.interrupted.is_set() else conclude(workers, results.folder)
        finally:
            invocation.over.set()
            screen.announce(spending.closing() + leases.reminders())


@contextlib.contextmanager
def _interrupting(invocation: Invocation) -> Iterator[None]:
    """`kill` is to a detached sweep what Ctrl-C is to one in a terminal."""
    before = {
        number: signal.signal(number, lambda *_: invocation.interrupt()) for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _damaged(runs: Path) -> list[str]:
    remedy = "The sweep copies it again if a host has it, and otherwise measures it again."
    return [f"{problem} {remedy}" for problem in run_folder.read_all(runs)[1]]


def _work(workers: Sequence[Worker], screen: Screen, spending: Spending) -> None:
    with screen.live(), ThreadPoolExecutor(len(workers) or 1) as pool:
        working = [pool.submit(worker.work) for worker in workers]
        while wait(working, LEDGER_INTERVAL_S).not_done:
            spending.save()
            if any(worker.handle.meter.step in ("start", "measure") for worker in workers):
                _import_report()
        for work in working:
            work.result()
    screen.show_spending()


def _import_report() -> None:
    """Do the report's slow imports while the runner only waits for an engine."""
    with contextlib.suppress(Exception):  # the report imports it again, and then says what is wrong
        import_module("..report.command", __package__)


def conclude(workers: Sequence[Worker], results: Path) -> int:
    """Write the report, and then end a host that holds the results, however the report went."""
    is_complete = _report(results)
    for worker in workers:
        if worker.handle.state.holds_results and not worker.is_rented:
            worker.end()
    return 0 if is_complete and not any(worker.failed for worker in workers) else 1


def _report(results: Path) -> bool:
    """Write the report, and return whether every cell has a usable run in it."""
    if not run_folder.names(results / "runs"):
        return False
    try:
        from ..report.command import Outcome, report

        return report([results]) == Outcome(unusable_cells=0, unreadable=0)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
    except Exception:  # noqa: BLE001 - not even a bug may leave a machine billing
        traceback.print_exc()
        print(f"error: The report failed. The runs are safe in {results}.", file=sys.stderr)
    return False


def _budget(text: str, sweeps: Sequence[HostPlan]) -> float:
    for sweep in sweeps:
        if not sweep.price:
            raise InputError(f"--budget needs a price for {sweep.machine.gpu}. Add --price {sweep.machine.gpu}=USD.")
    usd = parse_number(text)
    if usd <= 0:
        raise InputError(f"--budget {text} allows nothing. Give dollars above zero.")
    return usd
