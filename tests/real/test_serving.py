"""Real vLLM in each way that rentbench serves it."""

import json
import re
import shutil
import tempfile

import numpy as np
import pytest
from huggingface_hub import snapshot_download

from support import hosts, hub
from support.project import LOCAL_HOME, LOCAL_PREFIX, ROOT, findings, left_running, on_this_computer

pytestmark = pytest.mark.slow

TINY = "rentbench/tiny-2-layers"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BRIEF = {"workload": {"input_len": 32, "output_len": 16}, "concurrency": 4, "min_duration_s": 0}


def test_site_measures_tp2_pp2_and_two_builds_of_a_hub_model_without_the_runner(project):
    probed = {"workload": {"output_len": 128}, "concurrency": "auto", "waves": 2, "server_args": {"--max-num-seqs": 4}}
    models = [{"id": TINY, "tp": 2} | probed, {"id": TINY, "pp": 2}]
    original = snapshot_download(SMOL, allow_patterns=["*.json", "model.safetensors"], cache_dir=LOCAL_HOME / "hub")
    copy = degraded(original, project.folder / "degraded")
    models += [{"id": build, "family": "SmolLM2", "gpus": 1, "concurrency": 2} for build in (SMOL, copy)]
    variables = {"rentbench_study": str(project.write("study.yml", BRIEF | {"models": models}))}
    with on_this_computer(project) as port:
        project.env["HOME"] = str(LOCAL_HOME)
        variables |= {"rentbench_results": str(project.results), "rentbench_port": port}
        output = project.playbook("site.yml", ROOT / "inventory/local", **variables)
        assert left_running(LOCAL_PREFIX) == []
        assert "also listens" not in output  # every one of its sockets is on loopback
        planned = json.loads(project.rentbench("plan", "--json", "-i", "hosts.yml"))["cells"]

    project.rentbench("report", project.results)
    assert "1 × CPU core (degraded) (lower quality)" in (project.results / "report.md").read_text()
    builds = {row["model"]: row for row in project.rows("summary") if row["family"] == "SmolLM2"}
    assert [builds[build]["lower_quality"] for build in (SMOL, copy)] == ["False", "True"]
    assert 5 < float(builds[SMOL]["perplexity"]) < 25
    assert sorted(
        (row["model"], row["tp"], row["pp"], row["failed"], row["verdict"] != "invalid") for row in project.rows()
    ) == [
        (copy, "1", "1", "0", True),
        (SMOL, "1", "1", "0", True),
        (TINY, "1", "2", "0", True),
        (TINY, "2", "1", "0", True),
    ]
    assert ("4", "4") in {(row["concurrency"], row["fills_at"]) for row in project.rows("probes")}
    records = {(one["model"], one["layout"]["tp"], one["layout"]["pp"]): one for one in project.records().values()}
    assert len(records[SMOL, 1, 1]["provenance"]["revision"]) == 40
    assert sum(answer["correct"] for answer in records[SMOL, 1, 1]["evidence"]["answers"]) >= 3
    for cell in planned:
        assert (
            cell["kv_cache_tokens"] == records[cell["model"], cell["tp"], cell["pp"]]["provenance"]["kv_cache_tokens"]
        )


def degraded(original, folder):
    """A copy whose bfloat16 weights keep two bits of their seven-bit mantissa."""
    shutil.copytree(original, folder)
    stored = (folder / "model.safetensors").read_bytes()
    header = 8 + int.from_bytes(stored[:8], "little")
    rounded = (np.frombuffer(stored, "<u2", offset=header) + 0x10) & 0xFFE0
    (folder / "model.safetensors").write_bytes(stored[:header] + rounded.tobytes())
    return str(folder)


def test_a_shared_folder_and_routing_by_prefix_are_compared_with_neither(project):
    """One prompt, one request at a time: the replica that does not get the first request never computes it.

    The prompt is longer than the 2,048 tokens that a CPU engine would compute in one step.
    """
    folder = project.write("store/theirs", "not rentbench's").parent
    workload = {"kind": "repeated-prefix", "prefix_len": 3000, "input_len": 0, "output_len": 4}
    variants = {"none": {}, "shared": {"kv_cache": "folder", "kv_folder": str(folder)}}
    variants["routed"] = {"routing": "cache-aware"}
    study = {"models": [TINY], "workload": workload, "concurrency": 1, "num_prompts": 8, "repeats": 2}
    project.write("study.yml", study | {"variants": variants})
    with on_this_computer(project):
        output = project.run()

    for name, record in project.records().items():
        replicas = project.records("samples.json")[name]["replicas"]
        computed = sorted(
            one["prompt_tokens"][-1] - one["prefix_hits"][-1] - one["external_hits"][-1] for one in replicas
        )
        from_store = sorted(one["external_hits"][-1] for one in replicas)
        assert all(one["requests"][-1] for one in replicas) == (record["variant"] != "routed")
        if record["variant"] == "shared":
            assert computed[0] < 3000 <= computed[1]  # in the second repeat too, so the store began empty
            assert from_store[0] == 0 < from_store[1]
        elif record["variant"] == "routed":
            assert (record["evidence"]["routed"]["hit"], record["evidence"]["routed"]["miss"]) == (7, 1)
        else:
            assert (computed[0] >= 3000, from_store) == (True, [0, 0])
    assert not any(findings(row) & {"cache-hits", "store-unused", "not-by-prefix"} for row in project.rows())
    hits = {row["variant"]: float(row["prefix_hit_rate"]) for row in project.rows("summary")}
    assert hits["routed"] > hits["none"] + 0.1
    assert re.search(rf"Engine cache hits +{hits['none']:.0%} +{hits['routed']:.0%} ", output)
    assert "the KV store writes" in output
    assert "Requests/s ÷ baseline" in output
    assert [path.name for path in folder.iterdir()] == ["theirs"]


@pytest.mark.extended
def test_hosts_with_and_without_systemd_are_provisioned_and_measured_over_ssh(project):
    project.write("study.yml", BRIEF | {"models": [TINY, "rentbench/tiny-4-layers"], "gpus": 1})
    with hosts.systemd_host() as virtual, hosts.container_host() as container:
        project.inventory(
            "cpu",
            (virtual.name, virtual.inventory_vars() | {"rentbench_only": "2-layers"}),
            (container.name, container.inventory_vars() | {"rentbench_only": "4-layers", "vllm_rust_client": False}),
        )
        project.run()
        for host in (virtual, container):
            assert ".rentbench" not in host.run("ps -eo args")
    measured = {record["host"]: record["provenance"]["client"] for record in project.records().values()}
    assert measured == {virtual.name: "rust", container.name: "python"}
    assert [row["failed"] for row in project.rows() if row["verdict"] != "invalid"] == ["0", "0"]


@pytest.mark.extended
def test_a_repository_in_mistrals_own_format_is_measured_with_an_apostrophe_in_tmpdir(project):
    """Its tokenizer is the one that Mistral's library ships, and its weights are random."""
    params = {"dim": 128, "n_layers": 2, "head_dim": 64, "hidden_dim": 256, "n_heads": 2, "n_kv_heads": 2}
    params |= {"vocab_size": 131072, "norm_eps": 1e-5, "rope_theta": 1e6, "max_position_embeddings": 4096}
    project.write("study.yml", BRIEF | {"models": ["acme/native"], "gpus": 1, "server_args": "--load-format dummy"})
    with on_this_computer(project), hub.serve() as models:
        project.playbook("playbooks/provision.yml", rentbench_study="local")
        tekken = max(LOCAL_PREFIX.glob("vllm/*/lib/*/site-packages/mistral_common/data/tekken_*.json"))
        files = {"params.json": json.dumps(params).encode(), "tekken.json": tekken.read_bytes()}
        # vLLM reads the dtype from the header, even when it makes up the weights.
        header = json.dumps({"norm.weight": {"dtype": "BF16", "shape": [128], "data_offsets": [0, 256]}}).encode()
        weights = len(header).to_bytes(8, "little") + header + bytes(256)
        models.repositories["acme/native"] = files | {"consolidated.safetensors": weights}
        project.env["HF_ENDPOINT"] = models.url
        # An awkward name, in a shorter path than pytest's: vLLM puts sockets there.
        with tempfile.TemporaryDirectory(prefix="Pat's files") as project.env["TMPDIR"]:
            assert "could not be read" not in project.run()
        del project.env["TMPDIR"]
    (row,) = project.rows()
    assert (row["completed"], row["failed"], row["verdict"] != "invalid") == ("16", "0", True)
