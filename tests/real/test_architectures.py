"""The plan against what real vLLM reports, for caches of other kinds than full attention, and a replica with DP."""

import json

import pytest

from support import tiny
from support.project import LOCAL_PREFIX, ROOT, left_running, on_this_computer

BRIEF = {"workload": {"input_len": 32, "output_len": 16}, "concurrency": 4, "min_duration_s": 0}
# On a CPU with AVX512-BF16, vLLM keeps recurrent states in float32 unless told otherwise.
SAME_STATES = "--dtype bfloat16 --mamba-ssm-cache-dtype float32"


@pytest.mark.extended
def test_windows_recurrent_states_and_dp_are_served_as_planned(project):
    """The CPU build has no collectives for DP, so the test adds two. All else is vLLM's own.

    Its kernel for experts crashes unless it has a part of each, so the ranks share them in slices and not whole.
    """
    with_collectives = {
        "server_args": "--worker-extension-cls collectives.Extension",
        "env": {"PYTHONPATH": str(ROOT / "tests/standins/cpu_dp")},
    }
    models = [
        {"id": tiny.write(project.folder, "sliding"), "gpus": 1},
        {"id": tiny.write(project.folder, "hybrid"), "gpus": 1, "server_args": SAME_STATES},
        {"id": tiny.write(project.folder, "moe"), "dp": 2, "expert_parallel": False, **with_collectives},
    ]
    project.write("study.yml", BRIEF | {"models": models, "server_args": "--load-format dummy --max-model-len 8192"})
    with on_this_computer(project):
        planned = json.loads(project.rentbench("plan", "--json", "-i", "hosts.yml"))["cells"]
        output = project.run()
        assert left_running(LOCAL_PREFIX) == []
    assert "also listens" not in output.partition("as 1 × DP2")[0]  # the ranks of DP open a port, which is named

    records = {record["model"]: (name, record) for name, record in project.records().items()}
    reported = {model: record["provenance"]["kv_cache_tokens"] for model, (_, record) in records.items()}
    assert reported == {cell["model"]: cell["kv_cache_tokens"] for cell in planned}
    assert [(row["failed"], row["verdict"] != "invalid") for row in project.rows()] == [("0", True)] * 3

    name, record = records[models[2]["id"]]
    assert record["layout"] == {"tp": 1, "pp": 1, "dp": 2, "replicas": 1, "expert_parallel": False, "nodes": 1}
    (replica,) = project.records("samples.json")[name]["replicas"]
    assert replica["generation_tokens"][-1] == record["num_prompts"] * 16
