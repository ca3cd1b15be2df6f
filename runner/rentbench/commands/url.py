"""`rentbench run --url` and `rentbench plan --url`: say what will be sent, measure, and report."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..control import scratch
from ..control.inventory import Overrides
from ..endpoint import access, address, allowance, downloads
from ..endpoint.allowance import Allowance
from ..endpoint.bench import Contact, UrlBench
from ..endpoint.connection import Connection
from ..endpoint.plan import NO_GPU, UrlPlan
from ..plugins.agent.host import launching
from ..plugins.agent.host.home import AgentError
from ..plugins.agent.measuring.target import EngineError
from ..plugins.plugin_utils.config import catalogue, study, variable_names
from ..plugins.plugin_utils.config.price_list import read_price_flags
from ..plugins.plugin_utils.errors import InputError
from ..plugins.plugin_utils.files import locked
from ..plugins.plugin_utils.planning import machine
from ..plugins.plugin_utils.protocol.messages import BenchJob
from ..plugins.plugin_utils.records import notes, run_folder
from ..plugins.plugin_utils.text import counted
from ..sweep import inputs, ledger
from .run import INTERRUPTED

_SENSELESS = {
    "--inventory": "Give either hosts or a URL.",
    "--rent": "Give either machines to rent or a URL.",
    "--limit": "There are no hosts to choose from.",
    "--verbose": "Ansible does not run.",
    "--json": "Leave it out.",
    "--tune": "A running server's layout cannot be changed. To search, --set concurrency=auto or rate=auto.",
    "--budget": "It counts rent, and nothing is rented. To send fewer tokens, list fewer or lower loads.",
}


def plan_for(
    url: str, gpu: str | None, gpus: int | None, overrides: Overrides, others: Mapping[str, object]
) -> UrlPlan:
    """Check the command's flags, and plan the study for the URL.

    `others` has the command's flags for hosts, by name.
    """
    if given := [flag for flag, value in others.items() if value]:
        raise InputError(f"{given[0]} cannot be used with --url. {_SENSELESS[given[0]]}")
    name = overrides.variables.get(variable_names.PREFIX + "study")
    if not name:
        raise InputError("--url needs a study, for the model and the workload: rentbench run STUDY --url URL.")
    if bool(gpu) != bool(gpus):
        raise InputError("--gpu and --gpus together say what the server costs. Give both, or neither.")
    kind, variables = catalogue.gpu_id(gpu) if gpu else NO_GPU, overrides.variables
    if price := read_price_flags(overrides.prices, {kind}, "--gpu names").get(kind):
        variables = variables | {variable_names.PREFIX + "price": price}
    server = address.parse(url)
    plan = UrlPlan(
        server, Path(name), study.load(Path(name)), machine.own_variables(str(server), variables), kind, gpus or 1
    )
    plan.refuse_ways_of_serving(overrides.settings)
    return plan


def _say(line: str) -> None:
    print(line, flush=True)


def _work(bench: BenchJob) -> str:
    schedule, runs = bench.schedule, allowance.runs_ahead(bench)
    if not runs:
        return "nothing is left to measure"
    if schedule.rate == "auto":
        return f"a search for the rate, in runs of at most {runs[-1].num_prompts:,} requests"
    if schedule.rate:
        return f"{counted(len(runs), 'run')} at {', '.join(dict.fromkeys(run.load for run in runs))}"
    if schedule.is_search:
        return f"a search up to concurrency {schedule.max_concurrency}"
    return (
        f"{counted(len(runs), 'run')} at concurrency {', '.join(map(str, sorted({run.concurrency for run in runs})))}"
    )


def announce(plan: UrlPlan) -> None:
    jobs, price = plan.jobs, plan.price
    paid = f"at ${price:.3g} per GPU-hour" if price else "without a price, so there will be no cost per token"
    if price and plan.priced_as == plan.gpu:
        paid += f", {catalogue.gpu_type(plan.gpu).source_of(price) or 'from the catalogue'}"
    _say(f"{plan.address}: {'GPUs not stated' if plan.gpu == NO_GPU else f'{plan.gpus} × {plan.gpu}'}, {paid}")
    for job in jobs:
        _say(f"  {job.name}, {job.bench.setup.workload.label}: {_work(job.bench)}")
    for warning in dict.fromkeys(warning for job in jobs for warning in job.warnings):
        _say(f"! {warning}")
    if plan.unused:
        _say(f"! With --url, the study's {', '.join(plan.unused)} cannot apply.")
    if again := plan.remeasuring():
        _say(f"! {again.notice}")
    total = allowance.total(map(allowance.needed, jobs))
    _say(f"It will send at most {total}, with all warm-ups and checks.")


def run_url(
    plan: UrlPlan, key_env: str | None, command: Sequence[str], leave_terminal: Callable[[Path], None] | None = None
) -> int:
    downloads.require_linux()
    key, stopping = access.key_for(plan.address, key_env, os.environ), threading.Event()
    announce(plan)
    notes.skipped(plan.results.folder)  # a damaged file is refused before any token is sent
    if key.value:
        _say(f"The key in {key.variable} is sent{'' if plan.address.is_encrypted else ', unencrypted'}.")
    jobs = [job for job in plan.jobs if job.next_run]
    connections = [
        Connection(plan.address, key, job.client_args, Allowance(allowance.needed(job)), stopping) for job in jobs
    ]
    try:
        with _interrupting(stopping):
            complete = _measure(plan, list(map(Contact.make, jobs, connections)), command, leave_terminal)
    except KeyboardInterrupt:
        _say("\nInterrupted. Finished runs are kept, and the same command resumes.")
        return INTERRUPTED
    except (AgentError, EngineError) as error:
        print(f"error: The server cannot be measured: {error}\nCheck it and the URL, and run again.", file=sys.stderr)
        return 1
    finally:
        _say(f"Sent up to {allowance.total(connection.allowance.sent for connection in connections)}.")
    return 0 if _report(plan.results.folder) and complete else 1


@contextlib.contextmanager
def _interrupting(stopping: threading.Event) -> Iterator[None]:
    """Turn every signal to end into a KeyboardInterrupt, so that the load ends with rentbench.

    Under nohup, a closed terminal sends none.
    """

    def interrupt(*_: object) -> None:
        stopping.set()
        raise KeyboardInterrupt

    hangup = () if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else (signal.SIGHUP,)
    before = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM, *hangup)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _measure(
    plan: UrlPlan, contacts: Sequence[Contact], command: Sequence[str], leave_terminal: Callable[[Path], None] | None
) -> bool:
    """Measure each job, and return whether all came to their end."""
    results, earlier = plan.results, ledger.read(plan.results.folder)
    program = downloads.client(_say, contacts[0].deployment.connection.key) if contacts else Path()
    plan.state.acquire(os.getpid(), earlier.sweep)
    if price := plan.price:
        plan.state.price_in_force(plan.priced_as, price)
    plan.state.quote(plan.study.other_offers(plan.gpu))
    plan.publish()
    inputs.keep(results.folder, plan.study_path, command)
    launching.raise_file_limit()
    with locked(results.folder / ledger.LOCK):
        ledger.write(results.folder, replace(earlier, pid=os.getpid()))
        if leave_terminal:
            leave_terminal(results.folder)
        ended = [_measure_job(plan, contact, program) for contact in contacts]
    return all(ended)


def _measure_job(plan: UrlPlan, contact: Contact, program: Path) -> bool:
    job, results = contact.job, plan.results
    _say(f"\n{job.name}: {contact.summary}")
    results.note_skipped([job.bench.setup], None)
    try:
        with scratch.folder() as folder:
            UrlBench(contact, program, results.runs, folder, lambda line: _say(f"  {line}")).measure()
    except (AgentError, EngineError) as error:
        _say(f"  {error}")
        results.note_skipped([job.bench.setup], str(error))
        return False
    return True


def _report(results: Path) -> bool:
    """Write the report, and return whether every cell has a usable run."""
    from ..report.command import Outcome, report

    return bool(run_folder.names(results / "runs")) and report([results]) == Outcome(0, 0)
