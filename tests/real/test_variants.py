"""One sweep that compares a shared KV store, and routing by prefix, with neither.

There is one prompt, and one request at a time. It is longer than the 2,048 tokens that a CPU computes in one step.
"""

import re
from types import SimpleNamespace

import psutil
import pytest

from rentbench.analysis.runs import load
from rentbench.plugins.agent.host.processes import alive
from support import exported, hosts, real_vllm
from support.project import Project, findings

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("variants")]

PROMPT_LEN = 2200


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("variants"))
    store = project.write("store/theirs", "not rentbench's").parent
    workload = {"kind": "repeated-prefix", "prefix_len": PROMPT_LEN, "input_len": 0, "output_len": 4}
    variants = {
        "none": {},
        "shared": {"kv_cache": "folder", "kv_folder": str(store)},
        "routed": {"routing": "cache-aware"},
    }
    study = {"models": [real_vllm.TINY], "workload": workload, "concurrency": 1, "num_prompts": 8, "repeats": 2}
    project.write("study.yml", study | {"variants": variants})
    with real_vllm.host(project):
        output = project.run()
    return SimpleNamespace(project=project, output=output, store=store)


def repeats(sweep, variant):
    """Return both runs of a variant, with what each replica did in them, least first."""
    runs = []
    for name, record in sweep.project.records().items():
        if record["variant"] == variant:
            replicas = sweep.project.records("samples.json")[name]["replicas"]
            totals = [{series: values[-1] for series, values in replica.items()} for replica in replicas]
            run = SimpleNamespace(
                requests=sorted(one["requests"] for one in totals),
                computed=sorted(one["prompt_tokens"] - one["prefix_hits"] - one["external_hits"] for one in totals),
                from_store=sorted(one["external_hits"] for one in totals),
                routed=record["evidence"]["routed"],
            )
            runs.append(run)
    assert len(runs) == 2
    return runs


def test_with_neither_both_replicas_compute_the_prompt(sweep):
    for run in repeats(sweep, "none"):
        assert run.computed[0] >= PROMPT_LEN
        assert run.from_store == [0, 0]


def test_one_replica_reads_the_prompt_from_a_store_that_begins_each_run_empty(sweep):
    for run in repeats(sweep, "shared"):
        assert run.requests[0] > 0
        assert run.computed[0] < PROMPT_LEN <= run.computed[1]
        assert run.from_store[0] == 0 < run.from_store[1]


def test_the_store_is_removed_and_other_files_in_its_folder_stay(sweep):
    assert [path.name for path in sweep.store.iterdir()] == ["theirs"]


def test_routing_by_prefix_sends_every_request_to_one_replica(sweep):
    for run in repeats(sweep, "routed"):
        assert run.requests == [0, 8]
        assert (run.routed["hit"], run.routed["miss"]) == (7, 1)


def test_hits_that_were_asked_for_are_no_finding(sweep):
    assert not any(findings(row) & {"cache-hits", "store-unused", "not-by-prefix"} for row in sweep.project.rows())


def test_the_report_compares_the_variants(sweep):
    hits = {row["variant"]: float(row["prefix_hit_rate"]) for row in sweep.project.rows("summary")}
    assert hits["routed"] > hits["none"] + 0.1
    details = sweep.project.rentbench("report", sweep.project.results, "--details")
    assert re.search(rf"Engine cache hits +{hits['none']:.0%} +{hits['routed']:.0%} ", details)
    assert "the KV store writes" in sweep.output
    assert "Requests/s ÷ baseline" in details


def test_the_exported_script_serves_the_plain_variant_and_a_url_measures_it(sweep, project):
    project.write("study.yml", real_vllm.BRIEF | {"models": [real_vllm.TINY], "num_prompts": 16})
    with hosts.free_ports() as port:
        project.rentbench("export", sweep.project.results, "--row", "none", "--out", "deploy", "--port", port)
        with exported.script_on_real_vllm(project, project.folder / "deploy") as running:
            processes = psutil.Process(running.process.pid).children(recursive=True)
            exported.measure_url(project, port)
            sockets = [one for process in filter(alive, processes) for one in process.net_connections()]
    assert {one.laddr.ip for one in sockets if one.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    assert (running.process.returncode, [one for one in processes if alive(one)]) == (0, [])
    (run,) = load([project.folder / "at-url"]).runs
    assert (run.verdict != "invalid", run.client.completed, run.client.total_output_tokens) == (True, 16, 16 * 16)
    assert run.client.total_input_tokens == 16 * 32
    assert all(f"127.0.0.1:{port + 100 * replica}\n" in running.output for replica in (1, 2))  # in NGINX's log
