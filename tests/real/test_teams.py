"""Real vLLM on two hosts, each in its own network namespace and reached over SSH."""

import re
import subprocess
import time

import pytest

from support import hosts, island
from support.faults import ENDING, assert_complete, ended, on_disk
from support.nspawn import wait_until
from support.project import LOCAL_PREFIX, Project, findings, on_this_computer

pytestmark = pytest.mark.slow

TINY = "rentbench/tiny-2-layers"
STUDY = {"workload": {"input_len": 100, "output_len": 16}, "min_duration_s": 0, "models": [TINY]}
SPLIT = {"id": TINY, "prefill": {"gpus": 1}}
# Both hosts share this machine's two cores, and so does the link between them.
VARIABLES = {"rentbench_prefix": str(LOCAL_PREFIX), "rentbench_gpu_count": 1, "rentbench_min_link_gbit_s": 0}


@pytest.fixture(scope="module")
def _pair(tmp_path_factory):
    """Each has a copy of this computer's vLLM, and installs its firewall before it leaves this computer's network."""
    project = Project(tmp_path_factory.mktemp("pair"))
    project.write("study.yml", STUDY | {"models": [SPLIT]})
    with on_this_computer(project):
        project.playbook("playbooks/provision.yml")
    with (
        island.made() as network,
        hosts.container_host(copies=[LOCAL_PREFIX]) as first,
        hosts.container_host(copies=[LOCAL_PREFIX]) as second,
    ):
        project.inventory("cpu", first, second, **VARIABLES)
        project.playbook("playbooks/provision.yml")
        for host in (first, second):
            host.move_to(network)
        yield sorted((first, second), key=lambda host: host.name)


@pytest.fixture
def pair(_pair, project):
    project.wrapper = ["nsenter", f"--net={_pair[0].network.namespace}"]
    project.inventory("cpu", *_pair, **VARIABLES)
    yield _pair
    project.close()
    if any(map(left_on, _pair)):
        project.rentbench("stop", "-i", "hosts.yml")


def left_on(host):
    lines = host.run("ps -eo stat,args").splitlines()
    programs = [line for line in lines if line[0] != "Z" and re.search("rentbench|agent.pyz|VLLM::|nginx", line)]
    return programs + host.run("nft list tables").splitlines()


def listening(host):
    """The ports that are not only on loopback."""
    addresses = (line.split()[3].rpartition(":") for line in host.run("ss -Hltn").splitlines())
    return {int(port) for address, _, port in addresses if "127.0.0.1" not in address}


def reachable(namespace, host, ports):
    tries = [
        subprocess.Popen(
            ["nsenter", f"--net={namespace}", "timeout", "2", "bash", "-c", f": </dev/tcp/{host.address}/{port}"]
        )
        for port in ports
    ]
    return {port for port, attempt in zip(ports, tries, strict=True) if attempt.wait() == 0}


def assert_only_the_team_is_admitted(pair, least):
    _, stranger = pair[0].network.add_host()
    for host, other in (pair, pair[::-1]):
        ports, watchdog = listening(host), host.base_port + 91
        assert len(ports) >= least
        assert reachable(stranger, host, ports) == {host.port}  # only sshd
        assert reachable(f"/proc/{other.machine.processes()[0].pid}/ns/net", host, [watchdog]) == {watchdog}


def test_one_replica_spans_two_hosts_loses_its_worker_and_is_resumed(project, pair):
    head, worker = pair
    project.write("study.yml", STUDY | ENDING | {"nodes": 2, "concurrency": [2, 4], "min_duration_s": 12})
    running = project.start_run("--budget", 5)
    running.wait_for("run 1: concurrency")
    assert head.base_port + 90 in listening(head)  # vLLM's store, which binds every interface
    assert listening(head).isdisjoint({head.base_port, head.base_port + 1})  # NGINX and the API
    assert_only_the_team_is_admitted(pair, least=4)
    running.wait_for("run 2: concurrency")
    wait_until(lambda: "vllm-rs" in head.run("ps -eo args"), "the client")
    (rank,) = worker.run(["pgrep", "-f", "^VLLM::Worker"]).split()
    worker.run(["kill", "-KILL", rank])
    killed_at = time.monotonic()
    running.wait_for("an engine crashed")
    print(f"The run was failed {time.monotonic() - killed_at:.1f} s after the kill.")
    output = running.finish(1)

    assert re.search(r"the team's link carries [\d.]+ Gbit/s by TCP on eth0", output)
    assert (left_on(head), left_on(worker), ended(project)) == ([], [], {head.name, worker.name})
    lost = [row for row in project.rows() if row["verdict"] == "invalid"]
    assert ["member-lost" in findings(row) for row in lost] == [True]
    assert f"On host {worker.name}, replica-0 has ended" in output

    earlier = on_disk(project)
    output = project.playbook("site.yml")
    assert output.index("output tok/s") < output.index("TASK [Stop the replicas")  # the worker waits for the head
    project.rentbench("report", project.results)
    assert_complete(project, earlier, runs=2)
    assert (left_on(head), left_on(worker)) == ([], [])
    (row,) = project.rows("summary")
    shown = [row[name] for name in ("gpus", "nodes", "tp", "pp", "replicas", "usd_per_hour", "transport", "failed")]
    assert shown == ["2", "2", "1", "2", "1", "0.1", "tcp", "0"]
    assert "2 × CPU core (2 machines)" in (project.results / "report.md").read_text()
    for name, record in project.records().items():
        assert "--headless" in record["provenance"]["members"][worker.name]["server_command"]
        assert record["provenance"]["link"]["firewall"]
        samples = project.records("samples.json")[name]
        assert samples["members"][worker.name]["cpu_sharing"]["own_s"][0] is not None
        if not record["error"]:  # each token's activations cross once, as 128 numbers of four bytes
            assert samples["link"]["tcp"][-1] > 512 * samples["replicas"][0]["prompt_tokens"][-1]


def test_one_host_reads_the_prompts_and_the_other_computes_none(project, pair):
    project.write("study.yml", STUDY | {"models": [SPLIT], "concurrency": 4, "min_duration_s": 6})
    running = project.start_run()
    running.wait_for("run 1: concurrency")
    assert_only_the_team_is_admitted(pair, least=3)
    output = running.finish()

    (row,), (samples,) = project.rows(), project.records("samples.json").values()
    (decoder,), (reader,), (client,) = samples["replicas"], samples["prefill"], project.records("client.json").values()
    assert decoder["computed_tokens"][-1] == 0
    assert decoder["external_hits"][-1] == reader["computed_tokens"][-1] == client["total_input_tokens"] > 0
    assert float(row["total_tok_s"]) == pytest.approx(float(row["requests_s"]) * 116)
    assert (row["verdict"] != "invalid", row["failed"], row["gpus"], row["usd_per_hour"]) == (True, "0", "2", "0.1")
    assert 0 < float(row["prefill_time_share"]) < 1 and 0 <= float(row["transfer_share"]) <= 1
    assert "was the bottleneck" in output
    assert list(map(left_on, pair)) == [[], []]
