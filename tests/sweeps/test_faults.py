"""Each fault strikes a sweep over SSH. No finished run is lost or done twice, and resuming completes the report."""

import contextlib
import signal
import subprocess
from dataclasses import replace

import pytest

from support import engine, hosts
from support.faults import (
    ENDING,
    SECOND_RUN,
    SLOW,
    assert_accounted,
    assert_complete,
    ended,
    kill_all,
    on_disk,
    records_on,
    status,
)
from support.nspawn import wait_until
from support.project import findings

pytestmark = pytest.mark.slow


@pytest.mark.extended
def test_the_runner_is_killed_while_provisioning_measuring_and_fetching(project, machine, study):
    study(**SLOW)
    machine.host.run(f"rm -rf {machine.prefix}/vllm")
    provisioning = project.start_run()
    provisioning.wait_for("provision: vLLM")
    provisioning.process.kill()

    measuring = project.start_run()
    measuring.wait_for(SECOND_RUN)
    kill_all(measuring)
    earlier = on_disk(project)
    assert len(project.records()) == 1

    # The host goes on alone, and its records are copied back early in the next attempt.
    wait_until(lambda: len(records_on(machine, project)) == 3, "the other runs")
    there = {path.name: (path / "client.json").read_bytes() for path in records_on(machine, project)}
    fetching = project.start_run()
    while not list(project.results.glob("runs/.*")) and len(list(project.results.glob("runs/*"))) == 1:
        assert fetching.process.poll() is None, fetching.output
    kill_all(fetching)

    project.run()
    assert_complete(project, earlier)
    assert {name: (project.results / "runs" / name / "client.json").read_bytes() for name in there} == there
    assert len(engine.calls(machine.host, "serve")) == 2
    assert machine.programs() == []


def test_ctrl_c_says_how_to_go_on_and_the_same_command_attaches_to_the_run(project, machine, study):
    study(concurrency=[8], env={"STANDIN_TOKEN_SECONDS": 0.3}, **ENDING)
    interrupted = project.start_run()
    interrupted.wait_for("run 1: concurrency 8")
    assert "is writing to" in project.run(status=2)
    interrupted.process.send_signal(signal.SIGINT)
    output = interrupted.finish(130)
    assert "the runs of their layout go on" in output
    assert "rentbench stop -i hosts.yml" in output
    told = assert_accounted(project, output, machine.host, billing="interrupted")
    assert told["doing"].startswith("run 1: concurrency 8")

    output = project.run()
    assert f"Earlier commands on this folder spent ${told['spent_usd']:.3f}" in output
    assert assert_accounted(project, output, machine.host)["spent_usd"] > told["spent_usd"]
    assert_complete(project, {}, runs=1)
    assert len(project.records()) == 1
    assert len(engine.calls(machine.host, "serve")) == 2
    assert "counter-mismatch" not in findings(project.rows()[0])


def test_ssh_is_cut_in_the_middle_of_a_run(project, machine, study):
    study(**SLOW)
    running = project.start_run()
    running.wait_for(SECOND_RUN)
    machine.host.cut_ssh()
    try:
        running.wait_for("the connection is lost")
        earlier = on_disk(project)
        wait_until(lambda: len(records_on(machine, project)) == 3, "the other runs")
    finally:
        machine.host.restore_ssh()
    running.finish()
    assert_complete(project, earlier)


@pytest.mark.extended
def test_the_host_reboots(project, machine, study):
    study(**SLOW)
    running = project.start_run()
    running.wait_for(SECOND_RUN)
    machine.host.reboot()
    assert "Measuring was interrupted, as when the host restarts" in running.finish(1)
    earlier = on_disk(project)
    assert earlier
    assert "run 1:" not in project.run()
    assert_complete(project, earlier)


@pytest.mark.extended
def test_a_replica_is_killed_and_an_engine_hangs(project, machine, study):
    study("acme/killed", "acme/hung", **SLOW | {"concurrency": [8, 16], "stall_timeout_s": 4})
    engine.steer(machine.host, hang_after=20, only_model="acme/hung")
    running = project.start_run()
    running.wait_for(SECOND_RUN)
    machine.host.run(f"kill -9 {engine.calls(machine.host, 'serve')[0]['pid']}")
    output = running.finish(1)
    assert "went down during the run" in output
    assert "No token was made for 4 s" in output
    assert machine.programs() == []  # the killed replica's engine core included
    assert list(project.results.glob("hosts/*/logs/*/replica-0.log"))
    invalid = {row["model"]: findings(row) for row in project.rows() if row["verdict"] == "invalid"}
    assert "replica-down" in invalid["acme/killed"]
    assert "run-failed" in invalid["acme/hung"]

    earlier = on_disk(project)
    engine.steer(machine.host)
    project.run()
    assert_complete(project, earlier, runs=4)


@pytest.mark.extended
def test_the_disk_fills_on_the_host(project, machine, study):
    study(**SLOW)
    running = project.start_run()
    running.wait_for(SECOND_RUN)
    used = machine.host.run(f"df --output=used -k {machine.prefix}").split()[1]
    machine.host.resize_disk(machine.prefix, f"{int(used) + 512}k")
    machine.host.run(f"cat /dev/zero > {machine.prefix}/filler", check=False)
    assert "is full. Free some room there" in running.finish(1)
    assert machine.programs() == []

    earlier = on_disk(project)
    machine.host.run(f"rm {machine.prefix}/filler")
    machine.host.resize_disk(machine.prefix, "2T")
    project.run()
    assert_complete(project, earlier)


@pytest.mark.extended
def test_the_disk_fills_on_the_controller(project, machine, study):
    study(**SLOW, **ENDING)
    project.results.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=20M", "results", project.results], check=True)
    try:
        running = project.start_run()
        running.wait_for(SECOND_RUN)
        with contextlib.suppress(OSError):
            (project.results / "filler").write_bytes(bytes(30 * 2**20))
        output = running.finish(1)
        assert "No space left on device" in output
        assert "Traceback" not in output
        assert f"{machine.host.name} was not ended: its records could not all be copied back" in output
        assert (ended(project), status(project)["hosts"][0]["billing"]) == (set(), True)

        earlier = on_disk(project)
        (project.results / "filler").unlink()
        assert_accounted(project, project.run(), machine.host)
        assert_complete(project, earlier)
    finally:
        subprocess.run(["umount", "--lazy", project.results], check=True)


def test_a_download_is_interrupted(project, machine, study, hub):
    study()
    hub.cuts, hub.weights_bytes = 10**6, 30 * 2**20
    running = project.start_run()
    wait_until(lambda: hub.downloads("acme/one"), "the download")
    kill_all(running)
    machine.host.reboot()

    hub.cuts = 1
    project.run()
    assert_complete(project, {}, runs=1)
    folder = machine.host.path(machine.prefix / "models/acme--one")
    assert (folder / "model.safetensors").read_bytes() == hub.files("acme/one")["model.safetensors"]
    assert not list(folder.rglob("*.incomplete"))
    assert any(seen.range for seen in hub.downloads("acme/one"))
    assert next(iter(project.records().values()))["provenance"]["revision"] == hub.revision("acme/one")


def test_one_of_two_hosts_is_unreachable(project, machine, study):
    study(**ENDING)
    gone = replace(machine.host, name="gone", base_port=machine.host.base_port - 1)  # nothing listens on its port
    project.inventory("rtx5090", machine.host, gone)
    output = project.run(status=1)
    assert "Check that the machine is up" in output
    assert assert_accounted(project, output, gone, billing="could not be reached")["reachable"] is False
    assert_accounted(project, output, machine.host)
    assert_complete(project, {}, runs=1)

    machine.host.cut_ssh()  # as on_finish would have done
    try:
        output = project.run("--limit", machine.host.name, status=1)
    finally:
        machine.host.restore_ssh()
    assert_accounted(project, output, machine.host)
    assert_accounted(project, output, gone, billing="could not be reached")


def test_a_new_host_key_is_accepted_and_a_changed_one_refused(project):
    with hosts.container_host() as host:
        project.inventory("rtx5090", host)
        host.known_hosts.write_text("")
        project.rentbench("stop", "-i", "hosts.yml")
        assert host.known_hosts.read_text()

        host.change_host_key()
        assert "HOST IDENTIFICATION HAS CHANGED" in project.rentbench("stop", "-i", "hosts.yml", status=1)
        assert "HOST IDENTIFICATION HAS CHANGED" in project.playbook("playbooks/stop.yml", status=4)
