"""However a sweep ends, every finished run is kept, and each host is ended or named as still billing."""

import json
import os
import pty
import signal
import subprocess
from dataclasses import replace

import pytest

from support import engine
from support.faults import (
    ENDING,
    assert_accounted,
    assert_complete,
    ended,
    forget_endings,
    start_until_run,
    status,
)
from support.nspawn import wait_until
from support.project import BIN, LIMIT_S, findings

pytestmark = pytest.mark.slow


def run_and_hang_up(project, *, terminal, status):
    """Close a sweep's terminal or pipe once the sweep has begun, and return the output that went on in run.log."""
    reader, writer = pty.openpty() if terminal else os.pipe()
    command = ["setsid", *(["--ctty"] if terminal else []), BIN / "rentbench", "run", "-i", "hosts.yml"]
    streams = {"stdin": writer if terminal else subprocess.DEVNULL, "stdout": writer, "stderr": writer}
    process = subprocess.Popen(command, cwd=project.folder, env=os.environ | project.env, **streams)
    project.started.append(process)
    os.close(writer)
    with open(reader, "rb", buffering=0) as screen:  # noqa: PTH123 - a descriptor
        while not (project.results / "sweep.json").exists():
            assert screen.read(65536)
    assert process.wait(LIMIT_S) == status
    return (project.results / "run.log").read_text()


def test_a_detached_sweep_answers_for_itself_keeps_others_off_its_host_and_ends_it(project, machine):
    project.study(**ENDING)
    assert "above zero" in project.run("--detach", "--budget", "0", status=2)
    project.env["HF_TOKEN"] = "hf_first"
    is_held = engine.hold(machine.host, 8)
    assert "The sweep goes on as process" in project.run("--detach")
    wait_until(is_held, "the run", LIMIT_S)
    at_work = status(project)
    assert (at_work["running"], at_work["hosts"][0]["billing"], at_work["hosts"][0]["reachable"]) == (True,) * 3
    assert os.getsid(at_work["pid"]) == at_work["pid"]

    project.env["HF_TOKEN"] = "hf_second"
    output = project.run("--out", "second", status=1)
    assert f"{machine.host.name} was not ended: another sweep is using it" in output
    assert "hf_first" in machine.host.path(machine.prefix / "secrets/environment.json").read_text()
    assert ended(project) == set()

    engine.steer(machine.host)
    report = project.results / "report.html"
    wait_until(lambda: report.exists() and not status(project)["running"], "the end", LIMIT_S)
    assert_accounted(project, (project.results / "run.log").read_text(), machine.host)
    assert_complete(project, {}, runs=1)
    assert "No host is still billing" in project.rentbench("status", project.results)


def test_a_hang_up_does_not_end_a_sweep(project, machine):
    project.study()
    output = run_and_hang_up(project, terminal=True, status=0)
    assert_accounted(project, output, machine.host, billing="no on_finish")
    assert_complete(project, {}, runs=1)
    assert machine.programs() == []


def test_neither_a_closed_pipe_nor_an_unreachable_host_keeps_another_from_its_end(project, machine):
    project.study(**ENDING)
    gone = replace(machine.host, name="gone", base_port=machine.host.base_port - 1)  # nothing listens on its port
    project.inventory("rtx5090", machine.host, gone)
    output = run_and_hang_up(project, terminal=False, status=1)
    assert "Check that the machine is up" in output
    assert assert_accounted(project, output, gone, billing="could not be reached")["reachable"] is False
    assert_accounted(project, output, machine.host)
    assert_complete(project, {}, runs=1)
    assert machine.programs() == []

    machine.host.power_off()  # as on_finish would have done
    output = project.run("--limit", machine.host.name, status=1)
    assert_accounted(project, output, machine.host)
    assert_accounted(project, output, gone, billing="could not be reached")


def test_ctrl_c_says_how_to_go_on_and_the_same_command_attaches_to_the_run(project, machine):
    project.study(**ENDING)
    interrupted = start_until_run(project, machine, 8)
    assert "is writing to" in project.run(status=2)
    interrupted.process.send_signal(signal.SIGINT)
    output = interrupted.finish(130)
    assert "the runs of their layout go on" in output
    assert "rentbench stop -i hosts.yml" in output
    told = assert_accounted(project, output, machine.host, billing="interrupted")
    assert told["doing"].startswith("run 1: concurrency 8")

    resumed = project.start_run()
    resumed.wait_for("run 1: concurrency 8")
    engine.steer(machine.host)
    output = resumed.finish()
    assert f"Earlier commands on this folder spent ${told['spent_usd']:.3f}" in output
    assert assert_accounted(project, output, machine.host)["spent_usd"] > told["spent_usd"]
    assert_complete(project, {}, runs=1)
    assert len(project.records()) == 1
    assert len(engine.calls(machine.host, "serve")) == len(engine.calls(machine.host, "hold")) == 2
    assert "counter-mismatch" not in findings(project.rows()[0])


def test_a_runner_in_a_container_on_the_host_does_not_end_it(project, machine):
    """The runner has processes and files of its own. Every other sweep's runner only shares the host's kernel."""
    host = machine.host
    project.study(**ENDING)
    project.inventory("rtx5090", host, rentbench_on_idle="true")
    on_the_host = ["nsenter", f"--target={host.machine.processes()[0].pid}", "--pid"]
    project.wrapper = [*on_the_host, "unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    running = start_until_run(project, machine, 8)
    host.run(f"test ! -e {project.results}")
    assert not host.path(machine.prefix / "run/heartbeat").exists()
    engine.steer(host)
    output = running.finish()
    project.wrapper = []
    assert_accounted(project, output, host, billing="it holds the results folder")


def test_a_host_that_the_doctor_refuses_is_named_and_a_sweep_does_not_begin(project, machine):
    project.study(**ENDING)
    assert "fit to measure on" in project.rentbench("doctor", "-i", "hosts.yml")
    machine.gpus.occupy(1, 20000)
    (examined,) = json.loads(project.rentbench("doctor", "-i", "hosts.yml", "--json", status=1))["hosts"]
    (finding,) = (finding for finding in examined["findings"] if finding["severity"] == "error")
    assert (examined["fit"], "python3" in finding["message"]) == (False, True)
    output = project.run(status=1)
    assert finding["remedy"] in output
    assert_accounted(project, output, machine.host, billing="the doctor refused it")
    assert engine.calls(machine.host, "serve") == []


def test_a_failure_early_in_provisioning_ends_the_host_unless_it_holds_records(project, machine):
    project.study(**ENDING)
    project.inventory("rtx5090", machine.host, rentbench_prefix=str(machine.prefix / "new"))
    nowhere = f"http://127.0.0.1:{machine.host.base_port}/simple"
    project.env |= {"PIP_INDEX_URL": nowhere, "PIP_EXTRA_INDEX_URL": "", "PIP_FIND_LINKS": ""}
    output = project.run(status=1)
    assert "could not be installed" in output
    assert_accounted(project, output, machine.host)
    assert machine.host.run(f"cd {machine.prefix}/new; find secrets run -name '*.json'") == ""

    forget_endings(project)
    sweep = json.loads((project.results / "sweep.json").read_text())["id"]
    machine.host.write(machine.prefix / f"new/runs/{sweep}/left/record.json", "{}")  # as on a volume under a new image
    assert_accounted(project, project.run(status=1), machine.host, billing="could not all be copied")
