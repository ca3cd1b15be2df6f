"""Renting with the real SkyPilot, a mock of Lambda's API and real SSH hosts, all on an island."""

import json
import os
import shutil
import signal
import subprocess

import psutil
import pytest
import yaml

from rentbench.plugins.plugin_utils.files import is_locked
from rentbench.renting.leases import INVENTORY, Lease, enter
from rentbench.sweep import ledger
from support import engine, island, provider, rentable
from support.faults import THREE_RUNS, assert_complete, files_with, kill_all, on_disk, status
from support.nspawn import wait_until
from support.project import LIMIT_S

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("skypilot")]
OTHER_KEY = "rpa_ANOTHERPROVIDERSKEY0123456789"
FIRST, SECOND = provider.REGIONS
RTX5090 = "gpu_4x_rtx5090"


def start(project, *machines, more=()):
    wanted = [word for machine in machines for word in ("--rent", machine)]
    flags = ["--budget", 50, "--yes", "--out", project.results, *more]
    return project.start("rentbench", "run", "study.yml", *wanted, *flags)


def leases(project):
    return json.loads(project.rentbench("status", "--json"))["leases"]


def assert_none_left(project, cloud, home):
    """Neither at the provider, nor in the ledger, nor a process of SkyPilot.

    Its ssh ends by itself, and so does the detached daemon that outlives each of its commands by 30 seconds.
    """
    assert (cloud.listed(), leases(project)) == ([], [])
    found = (one.info for one in psutil.process_iter(["environ", "cmdline", "name"]))
    own = (one for one in found if (one["environ"] or {}).get("HOME", "").startswith(f"{home}/.local/state"))
    commands = [" ".join(one["cmdline"]) for one in own if one["name"] != "ssh"]
    assert [command for command in commands if "sky/skylet/subprocess_daemon.py" not in command] == []


def remove_uv(instance):
    """SkyPilot cannot download it on the island, so its set-up fails."""
    shutil.rmtree(instance.gpus.host.path(f"{rentable.HOME}/.local/bin"))


def test_after_the_runner_is_killed_the_machine_ends_itself_and_resuming_rents_again(project, cloud, home):
    project.study(**THREE_RUNS)
    settings = project.write("group_vars/all.yml", {"rentbench_idle_timeout_s": 45})
    cloud.stock, cloud.models.stalled = {RTX5090: [FIRST]}, {"acme/one"}
    running = start(project, "rtx5090:4")
    running.wait_for("provision: tools")
    (first,) = cloud.listed()
    expiry = first.gpus.host.path(f"{rentable.HOME}/.rentbench-lease")
    before = expiry.stat().st_mtime
    wait_until(lambda: expiry.stat().st_mtime > before, "a heartbeat to put the machine's end off")
    is_held = engine.hold(first.gpus.host, 8)
    cloud.models.stalled = set()
    running.wait_until(lambda: is_held() and project.records(), "the second run")
    kill_all(running)
    earlier = on_disk(project)
    assert earlier
    told = project.rentbench("status")
    assert "Still billing, at $3.20 an hour: rented-rtx5090x4. `rentbench release` ends" in told
    assert "Rented, and not confirmed as released" in told
    wait_until(lambda: first.ended_by, "the machine to end itself", LIMIT_S)
    assert first.ended_by == first.ip

    # Another provider's key, the user's own SSH settings, a full region, and a first release that fails.
    settings.unlink()
    (home / ".runpod").mkdir()
    (home / ".runpod/config.toml").write_text(f'[default]\napi_key = "{OTHER_KEY}"\n')
    (home / ".ssh").mkdir()
    (home / ".ssh/config").write_text("# mine\n")
    project.env["RUNPOD_API_KEY"] = OTHER_KEY
    cloud.stock, cloud.failing_terminations, cloud.models.stalled = {RTX5090: [SECOND]}, 1, {"acme/one"}
    running = start(project, "rtx5090:4")
    running.wait_for("provision: tools")
    (second,) = cloud.listed()
    (known_hosts,) = home.glob(".local/state/rentbench/leases/*/known_hosts")
    assert second.gpus.host.path("/etc/ssh/ssh_host_ed25519_key.pub").read_text().split()[1] in known_hosts.read_text()
    assert "is in use by a sweep" in project.rentbench("release", status=1)
    cloud.models.stalled = set()
    output = running.finish()

    assert output.count("Released: lambda lists no rentbench-") == 2
    assert "Still billing" not in output
    assert (second.region, second.ended_by, cloud.failing_terminations) == (SECOND, island.GATEWAY, 0)
    assert_none_left(project, cloud, home)
    assert_complete(project, earlier)
    assert output.count(": measure: run ") == 3 - len({path.parent for path in earlier})
    assert {(row["offer"], row["usd_per_hour"]) for row in project.rows()} == {("lambda-4x", "3.2")}  # all four GPUs
    assert "lambda-4x" in (project.results / "report.html").read_text()
    assert [(host["doing"], host["billing"]) for host in status(project)["hosts"]] == [("released", False)]

    written = second.gpus.host.changes
    assert files_with(OTHER_KEY, written, home / ".local") == []
    assert f"{written}{rentable.HOME}/.lambda_cloud/lambda_keys" in files_with(provider.KEY, written)
    assert files_with(provider.KEY, *(f"{written}{rentable.HOME}/{name}" for name in (".rentbench", "sky_logs"))) == []
    assert files_with(provider.KEY, home / ".local") == [
        f"{home}/.local/state/rentbench/skypilot/lambda/.lambda_cloud/lambda_keys"
    ]
    assert files_with(provider.KEY, project.folder) == files_with(OTHER_KEY, project.folder) == []
    assert [path.read_text() for path in (home / ".ssh").iterdir()] == ["# mine\n"]
    assert not (home / ".sky").exists()

    assert "is not rented, since no cell is left for it" in start(project, "rtx5090:4").finish()
    assert len(cloud.instances) == 2


def test_each_way_of_failing_releases_its_own_machine_and_ctrl_c_releases_the_rest(project, cloud, home):
    project.study("acme/one", "acme/stalled")
    cloud.models.stalled = {"acme/stalled"}
    cloud.defects = {
        "gpu_4x_rtx4090": lambda instance: instance.gpus.occupy(0, 20000),
        "gpu_8x_h200": remove_uv,
    }
    cloud.stock = {kind: [FIRST] for kind in (RTX5090, *cloud.defects)}
    running = start(project, "rtx5090:4", "rtx4090:4", "h200:8", "h100:8")
    for host in ("rtx4090x4", "h200x8"):
        running.wait_for(f"rented-{host}: Released")
    running.wait_for("No h100:8 could be rented")
    running.wait_for("acme/stalled on 2 × rtx5090")
    assert [instance.type for instance in cloud.listed()] == [RTX5090]
    running.process.send_signal(signal.SIGINT)
    output = running.finish(130)

    assert "gpu-busy" in output
    assert "rented-h200x8: SkyPilot could not start the machine" in output
    assert "Still billing" not in output and "replicas that were up stay up" not in output
    assert [instance.ended_by for instance in cloud.instances] == [island.GATEWAY] * 3
    assert [(record["gpu"], record["model"]) for record in project.records().values()] == [("rtx5090", "acme/one")]
    assert_none_left(project, cloud, home)


def test_a_machine_that_is_still_starting_is_not_lost(project, cloud, home):
    in_ledger = []
    cloud.stock = {RTX5090: [FIRST]}
    cloud.defects = {RTX5090: lambda instance: setattr(instance, "status", "booting")}
    cloud.on_launch = lambda name: in_ledger.append(
        any(name.startswith(path.parent.name) for path in home.glob(".local/state/rentbench/leases/*/lease.json"))
    )

    def launching():
        running = start(project, "rtx5090:4")
        wait_until(lambda: cloud.listed() or running.process.poll() is not None, "the launch", LIMIT_S)
        assert cloud.listed(), running.output
        return running

    kill_all(launching())
    assert "rented-rtx5090x4: asked for, and not up yet" in project.rentbench("status")
    databases = list(home.glob(".local/state/rentbench/skypilot/lambda/.sky/state.db*"))
    assert databases
    for path in databases:
        path.unlink()  # SkyPilot's database is not relied on
    assert len(cloud.listed()) == 1
    assert "Released: lambda lists no rentbench-" in project.rentbench("release")
    assert_none_left(project, cloud, home)
    assert "No host is still billing" in project.rentbench("status")

    launching().process.kill()  # only the runner, so its launch can undo itself
    wait_until(lambda: not cloud.listed(), "the release", LIMIT_S)

    assert "Released: lambda lists no rentbench-" in start(project, "rtx5090:4", more=["--detach", "--tune"]).finish()
    runner = psutil.Process(status(project)["pid"])
    try:
        wait_until(cloud.listed, "the launch", LIMIT_S)
    finally:
        runner.terminate()
    wait_until(lambda: not is_locked(project.results / ledger.LOCK), "the end of the sweep", LIMIT_S)
    assert "Released: lambda lists no rentbench-" in (project.results / "run.log").read_text()
    assert_none_left(project, cloud, home)
    assert in_ledger == [True] * 3


def test_a_refused_key_and_no_stock_rent_nothing_and_cost_an_inventorys_host_nothing(project, cloud, home, monkeypatch):
    key = home / ".lambda_cloud/lambda_keys"
    key.write_text("api_key = another\n")
    assert "lambda refuses your key" in start(project, "h100:8").finish(1)
    assert_none_left(project, cloud, home)
    key.write_text(f"api_key = {provider.KEY}\n")

    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / "key"], check=True)
    cloud.ssh_keys["mine"] = (home / "key.pub").read_text()
    cloud.launch({"name": "mine", "instance_type_name": RTX5090, "region_name": FIRST, "ssh_key_names": ["mine"]})
    (mine,) = cloud.listed()
    with cloud.network.entered():
        wait_until(lambda: subprocess.run(["ssh-keyscan", mine.ip], capture_output=True, check=False).stdout, "sshd")
    login = {"ansible_host": mine.ip, "ansible_user": rentable.USER, "ansible_private_key_file": str(home / "key")}
    project.inventory("rtx5090", ("mine", login), ansible_ssh_common_args=f"-o UserKnownHostsFile={home}/known_hosts")
    output = start(project, "h100:8", more=["-i", "hosts.yml"]).finish(1)
    assert "lambda-8x is sold out in every region" in output
    assert ": mine. End them at your provider." in output
    assert [(row["gpu"], row["offer"]) for row in project.rows()] == [("rtx5090", "")]
    assert {host["host"]: host["spent_usd"] for host in status(project)["hosts"]}["rented-h100x8"] == 0
    assert (cloud.instances, cloud.listed(), leases(project)) == ([mine], [mine], [])

    project.env["XDG_CACHE_HOME"], asked = str(home / "empty"), len(cloud.requests)
    project.run()
    assert not (home / "empty/rentbench").exists(), "without --rent, SkyPilot is not installed"
    assert len(cloud.requests) == asked

    # To save a launch, that host now plays a machine whose runner died before its run was copied back.
    monkeypatch.setenv("XDG_STATE_HOME", str(home / ".local/state"))
    enter(lease := Lease.new("lambda", [FIRST], "mine", project.results, 3.2))
    (lease.folder / INVENTORY).write_text(json.dumps(yaml.safe_load((project.folder / "hosts.yml").read_text())))
    mine.name, earlier = f"{lease.name}-{os.getuid():08x}-head", on_disk(project)
    shutil.rmtree(project.results / "runs")
    project.env["XDG_CACHE_HOME"] = str(rentable.CACHE_HOME)
    assert f"Copied back to {project.results}: 1 run." in project.rentbench("release")
    assert on_disk(project) == earlier
    assert_none_left(project, cloud, home)
