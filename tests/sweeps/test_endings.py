"""However a sweep ends, every finished run is kept, and each host is ended or named as still billing."""

import json
import os
import pty
import signal
import subprocess
import time

import psutil
import pytest

from support import engine, hardware
from support.faults import (
    ENDING,
    SECOND_RUN,
    SLOW,
    assert_accounted,
    assert_complete,
    ended,
    files_with,
    on_disk,
    status,
)
from support.nspawn import wait_until
from support.project import BIN, LIMIT_S, rented

slow = pytest.mark.slow


def playbooks_in(project):
    found = psutil.process_iter(["cmdline", "cwd"])
    ours = (one for one in found if one.info["cwd"] == str(project.folder))
    return [one for one in ours if any("ansible-playbook" in word for word in one.info["cmdline"] or ())]


def test_a_detached_sweep_answers_for_itself_and_ends_its_host(project, machine, study):
    study(concurrency=[8], env={"STANDIN_TOKEN_SECONDS": 0.03}, **ENDING)
    assert "above zero" in project.run("--detach", "--budget", "0", status=2)
    assert "The sweep goes on as process" in project.run("--detach")
    at_work = status(project)
    assert (at_work["running"], at_work["hosts"][0]["billing"], at_work["hosts"][0]["reachable"]) == (True,) * 3
    assert os.getsid(at_work["pid"]) == at_work["pid"]
    wait_until(lambda: (project.results / "report.html").exists() and not status(project)["running"], "the end", 120)
    assert_accounted(project, (project.results / "run.log").read_text(), machine.host)
    assert_complete(project, {}, runs=1)
    assert "No host is still billing" in project.rentbench("status", project.results)


@slow
@pytest.mark.parametrize("output", ["terminal", "pipe"])
def test_a_hang_up_or_a_closed_pipe_does_not_end_a_sweep(project, machine, study, output):
    study()
    reader, writer = pty.openpty() if output == "terminal" else os.pipe()
    command = ["setsid", *(["--ctty"] if output == "terminal" else []), BIN / "rentbench", "run", "-i", "hosts.yml"]
    streams = {"stdin": writer if output == "terminal" else subprocess.DEVNULL, "stdout": writer, "stderr": writer}
    project.started.append(subprocess.Popen(command, cwd=project.folder, env=os.environ | project.env, **streams))
    os.close(writer)
    with open(reader, "rb", buffering=0) as screen:  # noqa: PTH123 - a descriptor
        while not (project.results / "hosts").exists():
            assert screen.read(65536)
    assert project.started[0].wait(LIMIT_S) == 0
    assert_accounted(project, (project.results / "run.log").read_text(), machine.host, billing="no on_finish")
    assert_complete(project, {}, runs=1)
    assert machine.programs() == []


@slow
def test_a_host_whose_runner_was_killed_finishes_its_runs_and_then_runs_on_idle(project, machine, study):
    study(**SLOW, **ENDING)
    on_idle = "ls $RENTBENCH_RECORDS/$(ls -t $RENTBENCH_RECORDS | head -1) > idled # planted-key"
    project.inventory("rtx5090", machine.host, rentbench_on_idle=on_idle, rentbench_idle_timeout_s=3)
    idled = machine.host.path(machine.host.home / "idled")
    running = project.start_run()
    running.wait_for("provision: tools")
    (playbook, *_) = playbooks_in(project)
    playbook.suspend()  # only the heartbeat is left
    time.sleep(5)
    playbook.resume()
    running.wait_for("run 1: concurrency 16")
    assert not idled.exists()
    assert files_with("planted-key", project.results, *map(machine.host.path, ("/home", "/var/log"))) == []

    running.process.kill()
    wait_until(lambda: not playbooks_in(project), "the playbook's end", 5)
    (told,) = (killed := status(project))["hosts"]
    assert (killed["running"], told["billing"], told["on_idle_armed"]) == (False, True, True)
    wait_until(lambda: idled.exists() and idled.read_text(), "on_idle")
    assert len(idled.read_text().split()) == 3
    assert "3 runs not copied back yet" in project.rentbench("status")

    idled.unlink()
    assert_accounted(project, project.run(), machine.host)
    assert_complete(project, {})
    time.sleep(4)
    assert not idled.exists()


@slow
def test_a_record_that_arrives_damaged_keeps_its_host_until_it_has_been_copied_whole(project, machine, study):
    study(**ENDING)
    ssh = project.write(
        "ssh", '#!/bin/bash\nset -o pipefail\nssh "$@" | sed -u s/output_throughput/output_thr0ughput/\n'
    )
    ssh.chmod(0o755)
    project.env["ANSIBLE_SSH_EXECUTABLE"] = str(ssh)
    output = project.run(status=1)
    assert "arrived damaged 3 times" in output
    assert assert_accounted(project, output, machine.host, billing="could not all be copied")["uncopied_runs"] == 1
    assert project.records() == {}

    del project.env["ANSIBLE_SSH_EXECUTABLE"]
    study()
    project.run()
    whole = on_disk(project)
    next(path for path in whole if path.name == "client.json").write_text("{")
    study(**ENDING)
    assert_accounted(project, project.run(), machine.host)
    assert on_disk(project) == whole
    assert len(engine.calls(machine.host, "serve")) == 2


@slow
def test_each_step_outlasts_an_outage(project, machine, study):
    study(**ENDING)
    running, log = project.start_run(), project.results / f"hosts/{machine.host.name}/ansible.log"
    for task in ("Probe the host", "Install the tools", "Configure NGINX", "Stop the replicas"):
        wait_until(lambda task=task: log.exists() and task in log.read_text(), task)
        machine.host.cut_ssh()
        time.sleep(15 if task == "Configure NGINX" else 2)
        machine.host.restore_ssh()
    assert_accounted(project, running.finish(), machine.host)
    assert_complete(project, {}, runs=1)
    assert machine.programs() == []


@slow
def test_a_failure_early_in_provisioning_ends_the_host_and_a_doctors_refusal_names_it(project, machine, study):
    study(**ENDING)
    machine.gpus.occupy(1, 20000)
    assert_accounted(project, project.run(status=1), machine.host, billing="the doctor refused it")

    machine.gpus.heal()
    project.inventory("rtx5090", machine.host, rentbench_prefix=str(machine.prefix / "new"))
    project.env |= {"PIP_INDEX_URL": "http://127.0.0.1:9/simple", "PIP_EXTRA_INDEX_URL": "", "PIP_FIND_LINKS": ""}
    output = project.run(status=1)
    assert "could not be installed" in output
    assert_accounted(project, output, machine.host)
    assert machine.host.run(f"cd {machine.prefix}/new; find secrets run -name '*.json'") == ""

    (project.folder / f"ended-{machine.host.name}").unlink()
    sweep = json.loads((project.results / "sweep.json").read_text())["id"]
    machine.host.write(machine.prefix / f"new/runs/{sweep}/left/record.json", "{}")  # as on a volume under a new image
    assert_accounted(project, project.run(status=1), machine.host, billing="could not all be copied")


@pytest.mark.extended
def test_a_second_sweep_changes_nothing_on_a_host_that_is_in_use(project, machine, study):
    study(**SLOW, **ENDING)
    project.playbook("playbooks/provision.yml", rentbench_results="provisioned")
    project.env["HF_TOKEN"] = "hf_first"
    first = project.start_run()
    first.wait_for("provision: tools")
    first.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: machine.host.path(machine.prefix / "secrets/environment.json").read_text().count("first"), "it")

    project.env["HF_TOKEN"] = "hf_second"
    output = project.run("--out", "second", status=1)
    assert f"{machine.host.name} was not ended: another sweep is using it" in output
    assert "hf_first" in machine.host.path(machine.prefix / "secrets/environment.json").read_text()
    assert ended(project) == set()
    first.process.send_signal(signal.SIGCONT)
    assert_accounted(project, first.finish(), machine.host)
    assert_complete(project, {})


@pytest.mark.extended
def test_a_spot_machine_is_replaced_by_a_fresh_one_at_the_same_address(project, hub, study):
    study(**SLOW, **ENDING)

    def replace(running, run, *, new_key):
        running.wait_for(run)
        machine.host.power_off()
        subprocess.run(["find", machine.host.path(machine.prefix), "-mindepth", "1", "-delete"], check=True)
        if new_key:
            machine.host.new_host_key()
        machine.host.power_on()
        return running.finish(1)

    with rented(hardware.RTX_5090, container=True) as machine:
        project.inventory("rtx5090", machine.host)
        output = replace(project.start_run(), SECOND_RUN, new_key=True)
        assert "HOST IDENTIFICATION HAS CHANGED" in output
        told = assert_accounted(project, output, machine.host, billing="could not be reached")
        assert "host key has changed" in told["doing"]
        earlier = on_disk(project)
        assert earlier

        machine.host.known_hosts.write_text("")
        output = replace(project.start_run(), "run 3: concurrency 4", new_key=False)
        assert "the provider has replaced the machine" in output
        assert_accounted(project, output, machine.host)
        project.run()
    assert_complete(project, earlier)
    assert len(project.records()) == 3
