"""One sweep by site.yml, without the runner: TP2 with a search, PP2, and two builds of a model from the Hub.

SGLang competes with vLLM in the search, and serves one of the builds too.
"""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from huggingface_hub import snapshot_download

from support import image, real_sglang, real_vllm
from support.project import ROOT, Project
from support.real_vllm import BRIEF, TINY

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("site")]

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Compiling would take a third of this sweep, and is vLLM's own affair. PP on a CPU cannot run in eager mode.
WITHOUT_COMPILER = {"env": {"TORCHDYNAMO_DISABLE": 1}}
PIPELINE = {"pp": 2, "server_args": {"--compilation-config": json.dumps({"mode": 2, "backend": "eager"})}}


def degraded(original, folder):
    """Make a copy whose bfloat16 weights keep two bits of their seven-bit mantissa."""
    shutil.copytree(original, folder)
    stored = (folder / "model.safetensors").read_bytes()
    header = 8 + int.from_bytes(stored[:8], "little")
    rounded = (np.frombuffer(stored, "<u2", offset=header) + 0x10) & 0xFFE0
    (folder / "model.safetensors").write_bytes(stored[:header] + rounded.tobytes())
    return str(folder)


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("site"))
    original = snapshot_download(SMOL, allow_patterns=["*.json", "model.safetensors"], cache_dir=image.CACHE / "hub")
    copy = degraded(original, project.folder / "degraded")
    both = {"engine": ["vllm", "sglang"], "engine_python": str(real_sglang.python())}
    limits = {"vllm": {"server_args": "--max-num-seqs 4"}, "sglang": {"server_args": "--max-running-requests 4"}}
    searched = both | {"workload": {"output_len": 64}, "concurrency": "auto", "per_engine": limits}
    one_request = {"family": "SmolLM2", "gpus": 1, "concurrency": 1, "num_prompts": 1}
    models = [{"id": TINY, "tp": 2} | searched, {"id": TINY} | PIPELINE]
    models += [{"id": SMOL} | both | one_request, {"id": copy} | one_request]
    study = project.write("study.yml", BRIEF | WITHOUT_COMPILER | {"models": models})
    with real_vllm.host(project) as host:
        places = {"study": study, "results": project.results, "prefix": host.prefix}
        variables = {f"rentbench_{name}": str(path) for name, path in places.items()}
        output = project.playbook("site.yml", ROOT / "inventory/local", rentbench_port=host.port, **variables)
        left = host.programs()
        plan = json.loads(project.rentbench("plan", "--json", "-i", "hosts.yml"))
    report = project.rentbench("report", project.results)
    ranked = (one for one in project.records().values() if not one["is_search"])
    records = {(one["model"], one["engine"], one["layout"]["tp"], one["layout"]["pp"]): one for one in ranked}
    return SimpleNamespace(
        project=project, output=output, left=left, plan=plan, records=records, copy=copy, report=report
    )


def test_each_layout_and_build_has_a_usable_run(sweep):
    rows = sweep.project.rows("summary")
    assert sorted((row["model"], row["engine"], row["tp"], row["pp"]) for row in rows) == [
        (sweep.copy, "vllm", "1", "1"),
        (SMOL, "sglang", "1", "1"),
        (SMOL, "vllm", "1", "1"),
        (TINY, "sglang", "2", "1"),
        (TINY, "vllm", "1", "2"),
        (TINY, "vllm", "2", "1"),
    ]
    assert {(row["failed"], row["verdict"] != "invalid") for row in rows} == {("0", True)}


def test_every_socket_is_on_loopback_and_nothing_is_left_running(sweep):
    assert "also listens" not in sweep.output
    assert sweep.left == []


def test_each_kv_cache_is_as_large_as_planned(sweep):
    cells = sweep.plan["cells"]
    planned = {(cell["model"], cell["engine"], cell["tp"], cell["pp"]): cell["kv_cache_tokens"] for cell in cells}
    assert planned == {layout: record["provenance"]["kv_cache_tokens"] for layout, record in sweep.records.items()}


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_a_search_ends_at_the_batch_limit_with_a_fresh_run_that_has_a_window(sweep, engine):
    searched = [one for one in sweep.project.records().values() if one["is_search"] and one["engine"] == engine]
    assert 4 in {one["concurrency"] for one in searched}
    ranked = sweep.records[TINY, engine, 2, 1]
    (row,) = (row for row in sweep.project.rows() if row["key"] == ranked["key"])
    assert (ranked["measure"], row["verdict"] != "invalid") == ("steady", True)
    assert ranked["stop"] in ("full", "level")
    assert 0 < ranked["evidence"]["window"]["seconds"] < sweep.project.records("client.json")[ranked["key"]]["duration"]


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_each_engine_behind_nginx_counts_the_tokens_that_the_client_does(sweep, engine):
    record = sweep.records[TINY, engine, 2, 1]
    client, samples = (sweep.project.records(file)[record["key"]] for file in ("client.json", "samples.json"))
    (counted,) = samples["replicas"]
    assert record["provenance"]["nginx"]
    assert counted["prompt_tokens"][-1] == client["total_input_tokens"]
    assert counted["generation_tokens"][-1] == client["total_output_tokens"]
    (row,) = (row for row in sweep.project.rows() if row["key"] == record["key"])
    assert {"counter-mismatch", "cache-hits"}.isdisjoint(row["not_checked"].split(";"))


def test_sglang_is_recorded_with_its_version_and_the_tokens_that_it_streamed(sweep):
    record = sweep.records[TINY, "sglang", 2, 1]
    (counted,) = sweep.project.records("samples.json")[record["key"]]["replicas"]
    assert counted["streamed_tokens"][-1] == counted["generation_tokens"][-1]
    assert (record["provenance"]["engine_version"], record["provenance"]["vllm"]) == (real_sglang.VERSION, None)


def test_the_engines_are_in_one_ranking_and_the_faster_is_recommended(sweep):
    ranking = sweep.report.partition(f"{TINY}, 32 / 64 tokens")[2].partition(" per million")[0]
    table, _, advice = ranking.partition("Cheapest")
    names = {"vllm": "(vLLM", "sglang": "(SGLang"}
    speeds = {engine: sweep.records[TINY, engine, 2, 1]["evidence"]["window"]["total_tok_s"] for engine in names}
    faster, slower = (names[engine] for engine in sorted(speeds, key=speeds.get, reverse=True))
    assert 0 < table.find(faster) < table.find(slower)
    assert faster in advice or faster in table.splitlines()[-1]  # which tells of a tie


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_a_model_from_the_hub_has_its_revision_and_answers_the_questions(sweep, engine):
    record = sweep.records[SMOL, engine, 1, 1]
    assert len(record["provenance"]["revision"]) == 40
    assert sum(answer["correct"] for answer in record["evidence"]["answers"]) >= 3


def test_a_degraded_build_is_told_from_the_original_by_its_perplexity(sweep):
    builds = {row["model"]: row for row in sweep.project.rows("summary") if row["family"] and row["engine"] == "vllm"}
    assert [builds[build]["lower_quality"] for build in (SMOL, sweep.copy)] == ["False", "True"]
    assert 5 < float(builds[SMOL]["perplexity"]) < 25
    assert "1 × CPU core (degraded, vLLM, batch) (lower quality)" in (sweep.project.results / "report.md").read_text()


def test_both_engines_give_one_build_the_same_perplexity(sweep):
    rows = {row["engine"]: row for row in sweep.project.rows("summary") if row["model"] == SMOL}
    assert float(rows["sglang"]["perplexity"]) == pytest.approx(float(rows["vllm"]["perplexity"]), rel=0.002)
    assert rows["sglang"]["lower_quality"] == "False"
