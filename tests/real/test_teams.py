"""Real vLLM on two hosts, each in its own network namespace and reached over SSH."""

import re
import subprocess

import pytest

from support import hosts, island, real_vllm
from support.faults import ENDING, assert_complete, ended, on_disk
from support.project import LIMIT_S, Project, findings
from support.real_vllm import TINY, client_held

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("teams")]

# No test waits for as long as the stall timeout, so it cannot be what ends a run.
STUDY = {"workload": {"input_len": 100, "output_len": 16}, "min_duration_s": 0, "stall_timeout_s": 2 * LIMIT_S}
SPLIT = {"id": TINY, "prefill": {"gpus": 1}}


def write_inventory(project, pair):
    """Both hosts share this machine's two cores, and so does the link between them."""
    prefix = str(real_vllm.installation())
    project.inventory("cpu", *pair, rentbench_prefix=prefix, rentbench_gpu_count=1, rentbench_min_link_gbit_s=0)


@pytest.fixture(scope="module")
def _pair(tmp_path_factory):
    """Each has a copy of this computer's vLLM, and installs the rest before it leaves this computer's network."""
    project = Project(tmp_path_factory.mktemp("pair"))
    project.write("study.yml", STUDY | {"models": [SPLIT]})
    with (
        island.made() as network,
        hosts.container_host(copies=[real_vllm.installation()]) as first,
        hosts.container_host(copies=[real_vllm.installation()]) as second,
    ):
        write_inventory(project, (first, second))
        project.playbook("playbooks/provision.yml")
        for host in (first, second):
            host.move_to(network)
        yield sorted((first, second), key=lambda host: host.name)


@pytest.fixture
def pair(_pair, project):
    project.wrapper = ["nsenter", f"--net={_pair[0].network.namespace}"]
    write_inventory(project, _pair)
    yield _pair
    project.close()
    if any(map(left_on, _pair)):
        project.rentbench("stop", "-i", "hosts.yml")


def left_on(host):
    lines = host.run("ps -eo stat,args").splitlines()
    programs = [line for line in lines if line[0] != "Z" and re.search("rentbench|VLLM::|nginx", line)]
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
    project.write("study.yml", STUDY | ENDING | {"models": [TINY], "nodes": 2, "concurrency": [2, 4], "waves": 6})
    running = project.start_run("--budget", 5)
    running.wait_for("run 1: concurrency 4")
    with client_held(running, head.machine.processes, concurrency=2):
        assert head.base_port + 90 in listening(head)  # vLLM's store, which binds every interface
        assert listening(head).isdisjoint({head.base_port, head.base_port + 1})  # NGINX and the API
        assert_only_the_team_is_admitted(pair, least=4)
        (rank,) = worker.run(["pgrep", "-f", "^VLLM::Worker"]).split()
        worker.run(["kill", "-KILL", rank])
    output = running.finish(1)

    assert re.search(r"the team's link carries [\d.]+ Gbit/s by TCP on eth0", output)
    assert (left_on(head), left_on(worker), ended(project)) == ([], [], {head.name, worker.name})
    lost = [row for row in project.rows() if row["verdict"] == "invalid"]
    assert ["member-lost" in findings(row) for row in lost] == [True]
    assert "an engine crashed" in output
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
    project.write("study.yml", STUDY | {"models": [SPLIT], "concurrency": 4, "waves": 12})
    running = project.start_run()
    running.wait_for("1 of 1 replicas ready")
    with client_held(running, lambda: pair[0].machine.processes() + pair[1].machine.processes(), concurrency=4):
        assert_only_the_team_is_admitted(pair, least=3)
    running.finish()

    (row,), (samples,) = project.rows(), project.records("samples.json").values()
    (decoder,), (reader,), (client,) = samples["replicas"], samples["prefill"], project.records("client.json").values()
    assert decoder["computed_tokens"][-1] == 0
    assert decoder["external_hits"][-1] == reader["computed_tokens"][-1] == client["total_input_tokens"] > 0
    (record,) = project.records().values()
    transfer = record["evidence"]["kv_transfer"]
    assert transfer["gbit_s"] > 0
    moved = samples["link"]["tcp"][-1] / client["completed"]  # for each prompt, by the interface's own counter
    assert 0.5 * moved < transfer["size_bytes"] < moved
    assert "KV transfer Gbit/s" in (project.results / "report.md").read_text()
    assert float(row["total_tok_s"]) == pytest.approx(float(row["requests_s"]) * 116)
    assert (row["verdict"] != "invalid", row["failed"], row["gpus"], row["usd_per_hour"]) == (True, "0", "2", "0.1")
    assert 0 < float(row["prefill_time_share"]) < 1 and 0 <= float(row["transfer_share"]) <= 1
    assert "was the bottleneck" in (project.results / "report.md").read_text()
    assert list(map(left_on, pair)) == [[], []]
