"""Two hosts of one type: who measures which cell, and what they may spend together."""

import json
import re

import pytest

from support import engine, hardware
from support.faults import ENDING, assert_accounted, assert_complete, files_with, status
from support.project import rented

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def _other():
    with rented(hardware.RTX_5090, container=True) as other:
        yield other


@pytest.fixture
def pair(project, machine, _other):
    """Both are provisioned, so that they begin to measure together."""
    project.inventory("rtx5090", machine.host, _other.host, rentbench_reconnect_timeout_s=20)
    project.write("study.yml", {"models": ["acme/one"], "gpus": 2})
    project.playbook("playbooks/provision.yml", rentbench_results="provisioned")
    yield machine, _other
    _other.host.reboot()
    _other.host.run(f": > {hardware.STATE}/calls.jsonl")


def test_cells_go_to_a_host_that_can_measure_them(project, pair, study):
    good, other = pair
    study("acme/one", "acme/two", "acme/three", "acme/four", **ENDING)
    engine.steer(good.host, token_seconds=0.03)
    engine.steer(other.host, die="CUDA error: uncorrectable ECC error encountered")
    output = project.run(status=1)
    assert len({call["argv"][1] for call in engine.calls(other.host, "serve")}) in (1, 2)
    assert_complete(project, {}, runs=4)
    assert "Not measured" not in output
    for machine in pair:
        assert_accounted(project, output, machine.host)

    study("acme/five", "acme/six", **ENDING)
    for path in project.folder.glob("ended-*"):
        path.unlink()
    engine.steer(other.host, token_seconds=1)
    engine.steer(good.host, token_seconds=0.2)  # so that it is still at work when the other is lost
    running = project.start_run()
    for machine in pair:
        running.wait_for(f"{machine.host.name}: measure: run 1")
    other.host.power_off()
    engine.steer(good.host)  # so that it is done before the other is given up
    output = running.finish(1)
    assert f"Standing by to take over the cell of {other.host.name}, which does not answer" in output
    assert {(row["model"], row["host"]) for row in project.rows() if row["superseded"] != "True"} >= {
        (model, good.host.name) for model in ("acme/five", "acme/six")
    }
    assert_accounted(project, output, good.host)
    assert_accounted(project, output, other.host, billing="could not be reached")


def test_both_hosts_get_the_same_requests_of_a_private_file_and_keep_none(project, pair, study):
    private = "w4001 w4002 w4003"
    prompts = ({"prompt": f"w{n} {private}" + " w9" * (n % 20), "output_tokens": 5 + n % 10} for n in range(200))
    project.write("prompts.jsonl", "\n".join(map(json.dumps, prompts)))
    traffic = {"workload": {"kind": "file", "path": "prompts.jsonl"}, "concurrency": "auto", "rate": 20}
    study("acme/one", "acme/two", num_prompts=60, **traffic)
    output = project.run()
    assert [len({row[column] for row in project.rows()}) for column in ("host", "workload")] == [2, 1]
    first, second = project.records("timings.json").values()
    assert (first["input_len"], first["output_len"]) == (second["input_len"], second["output_len"])
    on_hosts = (machine.host.path(machine.prefix / part) for machine in pair for part in ("run", "runs", "logs"))
    assert (private in output, files_with(private, project.results, *on_hosts)) == (False, [])


def test_the_budget_bounds_a_slow_download_a_hung_start_and_provisioning(project, pair, study, hub):
    """A start is expected to take minutes, so the clock is moved on once each host is waiting."""
    study("acme/slow", "acme/hung", prefetch="never", **ENDING)
    hub.stalled = {"acme/slow"}
    for machine in pair:
        engine.steer(machine.host, start_seconds=3600)
    clock = project.movable_clock()
    running = project.start_run("--price", "rtx5090=450", "--budget", "1000")  # $1 a second
    running.wait_for("downloading acme/slow")
    running.wait_for("0 of 2 replicas ready")
    clock.write_text(str(995 - status(project)["spent_usd"]))
    output = running.finish(1)
    assert sorted(re.findall(r"Giving up .*: the budget ran out during its (\w+)", output)) == ["download", "start"]
    for machine in pair:
        assert_accounted(project, output, machine.host)
        assert machine.programs() == []
    stopping = float(re.search(r"stop +\d+ s +\$([\d.]+)", output)[1])
    assert 1000 <= status(project)["spent_usd"] <= 1000 + stopping + 5

    for path in project.folder.glob("ended-*"):
        path.unlink()
    output = project.run("--price", "rtx5090=450", "--budget", "2", status=1)
    assert output.count(": The budget ran out during provisioning.") == 2
    assert re.search(r"Earlier commands on this folder spent \$1,0\d\d\. The budget counts from now", output)
    for machine in pair:
        assert_accounted(project, output, machine.host)
