"""Faults strike a sweep over SSH, one in each attempt. No finished run is lost or done twice, and the last attempt
completes the report."""

import contextlib
import subprocess
import time

import psutil
import pytest

from support import engine, hosts, image
from support.faults import (
    ENDING,
    THREE_RUNS,
    assert_accounted,
    assert_complete,
    ended,
    files_with,
    forget_endings,
    kill_all,
    on_disk,
    records_on,
    start_until_run,
    status,
)
from support.nspawn import wait_until
from support.project import install_prefix

pytestmark = pytest.mark.slow


def playbooks_in(project):
    found = psutil.process_iter(["cmdline", "cwd"])
    ours = (one for one in found if one.info["cwd"] == str(project.folder))
    return [one for one in ours if any("ansible-playbook" in word for word in one.info["cmdline"] or ())]


def wait_for_touch(running, path):
    before = path.stat().st_mtime_ns
    running.wait_until(lambda: path.stat().st_mtime_ns > before, f"a touch of {path.name}")


def test_the_runner_is_killed_while_installing_measuring_and_copying(project, machine):
    host, prefix = machine.host, machine.host.path(machine.prefix)
    project.study(**THREE_RUNS, **ENDING)
    host.run(f"rm -r {machine.prefix}/vllm")
    installing = project.start_run()
    installing.wait_until((prefix / "vllm").exists, "the installation of vLLM")
    installing.process.kill()
    installing.process.wait()

    # The host is armed with on_idle. While the playbook is frozen, only the runner's heartbeat puts that off.
    on_idle = "ls $RENTBENCH_RECORDS/* > idled # planted-key"
    project.inventory("rtx5090", host, rentbench_on_idle=on_idle, rentbench_idle_timeout_s=10)
    idled, heartbeat = host.path(host.home / "idled"), prefix / "run/heartbeat"
    measuring = start_until_run(project, machine, 8)
    measuring.wait_until(project.records, "the copy of the first run")
    frozen = playbooks_in(project)
    for playbook in frozen:
        playbook.suspend()
    for _ in range(3):
        wait_for_touch(measuring, heartbeat)
    for playbook in frozen:
        playbook.resume()
    saved = prefix / "secrets/on_idle/order.json"
    assert files_with("planted-key", project.results, *map(host.path, ("/home", "/etc", "/var/log"))) == [str(saved)]
    assert saved.stat().st_mode & 0o777 == 0o600

    # Its playbook ends with the runner. The host finishes its runs alone, and only then runs on_idle.
    measuring.process.kill()
    measuring.process.wait()
    wait_until(lambda: not playbooks_in(project), "the playbook's end")
    (told,) = (killed := status(project))["hosts"]
    assert (killed["running"], told["billing"], told["on_idle_armed"], idled.exists()) == (False, True, True, False)
    engine.steer(host)
    wait_until(lambda: idled.exists() and idled.read_text(), "on_idle")
    assert len(idled.read_text().split()) == 3
    assert "2 runs not copied back yet" in project.rentbench("status")
    idled.unlink()

    project.inventory("rtx5090", host, rentbench_on_idle=on_idle)  # with the usual timeout, which is long
    earlier = on_disk(project)
    there = {path.name: (path / "client.json").read_bytes() for path in records_on(machine)}
    copying = project.start_run()
    while len(list(project.results.glob("runs/*"))) == 1:
        assert copying.process.poll() is None, copying.output
        time.sleep(0.002)  # short enough to catch a copy that is half made
    kill_all(copying)

    next(path for path in earlier if path.name == "client.json").write_text("{")  # it must be copied again
    assert_accounted(project, project.run(), host)
    assert_complete(project, earlier)
    assert {name: (project.results / "runs" / name / "client.json").read_bytes() for name in there} == there
    assert len(engine.calls(host, "serve")) == 2
    assert machine.programs() == []
    wait_until(lambda: str(machine.prefix) not in host.run("readlink /proc/*/cwd", check=False), "the watcher's end")
    assert (heartbeat.exists(), idled.exists(), saved.exists()) == (False, False, False)


def test_the_connection_is_cut_and_the_host_reboots(project, machine, hub):
    host = machine.host
    project.study(concurrency=[16, 8, 4, 2], **ENDING)

    # The download is cut off, and then both machines lose power. Only the host comes back, and runs on_idle.
    on_idle, idled = "{ id -un; ps -eo args; } > listed; mv listed idled # planted-key", host.path(host.home / "idled")
    project.inventory("rtx5090", host, rentbench_on_idle=on_idle, rentbench_idle_timeout_s=10)
    hub.cuts, hub.weights_bytes = 10**6, 30 * 2**20
    downloading = project.start_run()
    model = host.path(machine.prefix / "models/acme--one")
    downloading.wait_until(lambda: any(seen.range for seen in hub.downloads("acme/one")), "a second part")
    kill_all(downloading)
    host.power_off()
    assert not idled.exists()
    host.power_on()
    wait_until(idled.exists, "on_idle")
    assert (idled.read_text().split()[0], "planted-key" in idled.read_text()) == (host.user, False)
    project.inventory("rtx5090", host, rentbench_on_idle=on_idle)  # with the usual timeout, which is long
    hub.cuts = 1

    # SSH is cut during a run. The host goes on to the last run, and there it reboots.
    running = start_until_run(project, machine, 8)
    assert (model / "model.safetensors").read_bytes() == hub.files("acme/one")["model.safetensors"]
    assert not list(model.rglob("*.incomplete"))
    host.cut_ssh()
    running.wait_for("the connection is lost")
    running.wait_until(engine.hold(host, 2), "the last run")
    assert len(records_on(machine)) == 3
    host.restore_ssh()
    running.wait_until(lambda: len(project.records()) == 3, "the copies of those runs")
    host.reboot()
    engine.steer(host)
    assert "Measuring was interrupted, as when the host restarts" in running.finish(1)
    earlier = on_disk(project)
    forget_endings(project)

    # Every step outlasts an outage, and one outlasts more attempts than Ansible would make by itself.
    log = project.results / f"hosts/{host.name}/ansible.log"
    log.unlink()
    running = project.start_run()
    for task, attempts in ("Probe the host", 1), ("Install the tools", 1), ("Have NGINX check", 5), ("Stop the", 1):
        running.wait_until(lambda task=task: log.exists() and task in log.read_text(), task)
        host.turn_away(attempts, unless=lambda: running.process.poll() is not None)
    assert_accounted(project, running.finish(), host)
    assert_complete(project, earlier, runs=4)
    assert len(project.records()) == 4
    assert {record["provenance"]["revision"] for record in project.records().values()} == {hub.revision("acme/one")}
    assert machine.programs() == []

    # The host was stopped, so no watcher starts again.
    host.reboot()
    host.run("systemctl is-system-running --wait", check=False)
    (unit,) = host.path("/etc/systemd/system").glob("rentbench-*-idle.service")
    assert host.run(f"systemctl show --value -p UnitFileState,ConditionResult {unit.name}").split() == ["enabled", "no"]


def test_either_disk_fills_and_a_record_arrives_damaged(project, machine):
    host = machine.host
    project.study(**THREE_RUNS, **ENDING)
    with image.mounted(["mount", "-t", "tmpfs", "-o", "size=20M", "results"], project.results):
        running = start_until_run(project, machine, 8)
        used = host.run(f"df --output=used -k {machine.prefix}").split()[1]
        host.resize_disk(machine.prefix, f"{int(used) + 512}k")
        host.run(f"cat /dev/zero > {machine.prefix}/filler", check=False)
        engine.steer(host)
        assert "is full. Free some room there" in running.finish(1)
        assert machine.programs() == []
        host.resize_disk(machine.prefix, "2T")
        forget_endings(project)

        running = start_until_run(project, machine, 4)
        running.wait_until(lambda: len(project.records()) == 2, "the copy of the second run")
        earlier = on_disk(project)
        with contextlib.suppress(OSError):
            (project.results / "filler").write_bytes(bytes(30 * 2**20))
        engine.steer(host)
        output = running.finish(1)
        assert "No space left on device" in output
        assert "Traceback" not in output
        assert f"{host.name} was not ended: its records could not all be copied back" in output
        assert (ended(project), status(project)["hosts"][0]["billing"]) == (set(), True)
        (project.results / "filler").unlink()

        ssh = project.write(
            "ssh", '#!/bin/bash\nset -o pipefail\nssh "$@" | sed -u s/output_throughput/output_thr0ughput/\n'
        )
        ssh.chmod(0o755)
        project.env["ANSIBLE_SSH_EXECUTABLE"] = str(ssh)
        output = project.run(status=1)
        assert "arrived damaged 3 times" in output
        assert assert_accounted(project, output, host, billing="could not all be copied")["uncopied_runs"] == 1
        assert on_disk(project) == earlier
        del project.env["ANSIBLE_SSH_EXECUTABLE"]

        assert_accounted(project, project.run(), host)
        assert_complete(project, earlier)
        assert len(engine.calls(host, "serve")) == 4


def test_a_spot_machine_is_taken_away_and_then_replaced_by_a_fresh_one_at_the_same_address(project, machine):
    host = machine.host
    project.study(**THREE_RUNS, **ENDING)

    def take_away():
        host.power_off()
        subprocess.run(["find", host.path(machine.prefix), "-mindepth", "1", "-delete"], check=True)

    project.inventory("rtx5090", host, rentbench_reconnect_timeout_s=2)
    running = start_until_run(project, machine, 8)
    running.wait_until(project.records, "the copy of the first run")
    take_away()
    assert_accounted(project, running.finish(1), host, billing="could not be reached")
    earlier = on_disk(project)

    install_prefix(host, machine.prefix)
    host.power_on()
    project.inventory("rtx5090", host)
    running = start_until_run(project, machine, 4)
    running.wait_until(lambda: len(project.records()) == 2, "the copy of the second run")
    take_away()
    host.power_on()
    output = running.finish(1)
    assert "the provider has replaced the machine" in output
    assert_accounted(project, output, host)

    install_prefix(host, machine.prefix)
    engine.steer(host)
    project.run()
    assert_complete(project, earlier)
    assert len(project.records()) == 3


def test_a_new_host_key_is_accepted_and_a_changed_one_refused(project):
    with hosts.container_host() as host:
        project.inventory("rtx5090", host)
        host.known_hosts.write_text("")
        project.rentbench("stop", "-i", "hosts.yml")
        assert host.known_hosts.read_text()

        host.change_host_key()
        assert "HOST IDENTIFICATION HAS CHANGED" in project.rentbench("stop", "-i", "hosts.yml", status=1)
        assert "HOST IDENTIFICATION HAS CHANGED" in project.playbook("playbooks/stop.yml", status=4)
