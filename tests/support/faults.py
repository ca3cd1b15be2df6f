"""What the tests of faults have in common."""

import contextlib
import json
import re
import subprocess

import psutil

from . import engine

THREE_RUNS = {"concurrency": [16, 8, 4]}  # in this order; `engine.hold` lets a fault strike any of them
ENDING = {"on_finish": 'touch "ended-$RENTBENCH_HOST"'}


def on_disk(project):
    return {path: path.read_bytes() for path in project.results.glob("runs/[!.]*/*")}


def assert_complete(project, earlier, runs=3):
    assert earlier.items() <= on_disk(project).items()
    usable = [row for row in project.rows() if row["verdict"] != "invalid"]
    assert len(usable) == len({row["key"] for row in usable}) == runs
    assert all(row["verdict"] != "invalid" for row in project.rows("summary"))


def records_on(machine):
    return sorted(path.parent for path in machine.host.path(machine.prefix).glob("runs/*/[!.]*/record.json"))


def start_until_run(project, machine, concurrency, *flags):
    """Start a sweep, and return once its run at this concurrency is under way. It stays so until `engine.steer`."""
    is_held = engine.hold(machine.host, concurrency)
    running = project.start_run(*flags)
    running.wait_until(is_held, f"the run at concurrency {concurrency}")
    return running


def forget_endings(project):
    for path in project.folder.glob("ended-*"):
        path.unlink()


def kill_all(running):
    """As when the laptop loses power: the runner, and every playbook and ssh under it."""
    root = psutil.Process(running.process.pid)
    for process in (root, *root.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    running.process.wait()


def status(project):
    (sweep,) = json.loads(project.rentbench("status", "--json"))["sweeps"]
    return sweep


def ended(project):
    """The hosts that `ENDING` has run for."""
    return {path.name.removeprefix("ended-") for path in project.folder.glob("ended-*")}


def assert_accounted(project, output, host, *, billing=None):
    """The host was ended, or else the output and `rentbench status` say that it bills, for the reason given."""
    (told,) = (one for one in status(project)["hosts"] if one["host"] == host.name)
    assert (told["billing"], host.name in ended(project)) == (bool(billing), not billing), output
    assert (f"{host.name} was not ended" in output) == bool(billing), output
    if billing:
        assert billing in told["why_billing"]
        assert re.search(f"Still billing, at .* an hour: .*{host.name}.*(\n.*)*{billing}", output)
    return told


def files_with(secret, *folders):
    search = ["grep", "-rlF", "--devices=skip", "-f", "-", *folders]
    return subprocess.run(search, input=secret, capture_output=True, text=True, check=False).stdout.split()
