"""Which imported runs are averaged, which are ranked together, and which are stored only once."""

import shutil
from pathlib import Path

import pytest

from rentbench.analysis.cells.grouping import build_cells
from rentbench.analysis.rankings import build_rankings
from rentbench.analysis.runs import load
from rentbench.commands.import_results import import_results
from rentbench.plugins.plugin_utils.errors import InputError
from rentbench.report.sheets.rows import summary_row
from support.printed import COMMAND, client_json, cloudrift, sglang_json, sglang_table, table, timed_json

PREFIXED = "generated-shared-prefix"  # a result leaves out the lengths of this dataset
RELEASED = Path(__file__).parents[1] / "released/0.1.0/imported/results"


def repeats(runs):
    """The number of runs in each point."""
    return sorted(len(point.runs) for cell in build_cells(runs, False) for point in cell.points)


def rankings(runs):
    return sorted(len(ranking.cells) for ranking in build_rankings(build_cells(runs, False)))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("vllm", "sglang"),
        ("trtllm/run", "sglang/run"),
        ("TP8_DP1", "TP4_DP2"),
        ("tp8_ep", "tp8"),
        ("tp8_ep2", "tp8_ep8"),
        ("tp8-dpatrue", "tp8-dpafalse"),
        ("vllm-0.10.1/run", "vllm-0.11.0/run"),
        ("chunk2048", "chunk8192"),
        ("max_num_seqs_128", "max_num_seqs_256"),
        ("mnbt2048", "mnbt8192"),
        ("kv_fp8", "baseline"),
        ("prefix-caching-on", "prefix-caching-off"),
        ("SERVE--block_size=16/run=0", "SERVE--block_size=32/run=0"),
    ],
)
def test_runs_whose_names_state_another_setup_are_not_averaged(import_files, one, other):
    runs = import_files({f"8xH100/{one}.json": timed_json(40), f"8xH100/{other}.json": timed_json(41)})
    assert repeats(runs) == [1, 1]


@pytest.mark.parametrize(
    "change",
    [
        {"max_num_seqs": 64},
        {"gpu_memory_utilization": 0.8},
        {"enable_prefix_caching": False},
        {"burstiness": 2},
        {"cudagraph_capture_sizes": [1, 8]},
        {"ep_size": 4},
        {"hardware": "rack 7"},
    ],
)
def test_runs_of_a_sweep_are_not_averaged_and_the_row_has_the_settings_of_the_best(import_files, change):
    runs = import_files(
        {"h100x1/a.json": timed_json(40, **change), "h100x1/b.json": timed_json(41, date="20270101-000000")}
    )
    [cell] = build_cells(runs, False)
    assert repeats(runs) == [1, 1]
    assert next(iter(change)).replace("_", "-") in summary_row(cell, {})["settings"]


@pytest.mark.parametrize(
    "files",
    [
        {f"run={n}.json": timed_json(40 + n, run_number=n, seed=n, max_output_tokens_per_s=n) for n in range(3)},
        {f"{n}.json": timed_json(40 + n, 60011, 20100 + 300 * n) for n in range(3)},
        {f"{n}.json": timed_json(40 + n, output_lens=[100 + n] * 200) for n in range(3)},
        {f"{n}.jsonl": sglang_json(40 + n) for n in range(3)},
    ],
)
def test_true_repeats_are_averaged(import_files, files):
    assert repeats(import_files(files, gpu="h100", gpus=4)) == [3]


@pytest.mark.parametrize(
    "other",
    [
        sglang_json(41, server_info=sglang_json()["server_info"] | {"chunked_prefill_size": 512}),
        sglang_json(20, 15000, 5001, completed=100),
    ],
)
def test_sglang_runs_with_another_server_or_size_are_not_averaged(import_files, other):
    assert repeats(import_files({"h100_a.jsonl": sglang_json(), "h100_b.jsonl": other})) == [1, 1]


def test_sglang_runs_with_experts_on_more_gpus_are_not_averaged(import_files):
    servers = {size: {"model_path": "org/model", "tp_size": 8, "ep_size": size} for size in (2, 8)}
    files = {f"h100_{size}.jsonl": sglang_json(40 + size / 8, server_info=server) for size, server in servers.items()}
    assert repeats(import_files(files)) == [1, 1]


def test_runs_that_state_nothing_and_disagree_are_kept_apart_until_they_are_labelled(import_files):
    slow, fast = {"h100x1_a.json": timed_json(60), "h100x1_b.json": timed_json(61)}, {"h100x1_c.json": timed_json(40)}
    import_files(slow)
    [cell] = build_cells(runs := import_files(fast), False)
    assert (repeats(runs), cell.best.output_tok_s, cell.assessment.verdict) == ([1, 1, 1], 500, "warning")
    assert "--label" in cell.assessment.findings["repeats-disagree"].remedy

    runs = import_files(slow, label="eager")
    assert (repeats(runs), rankings(runs)) == ([1, 2], [2])
    assert [cell.label for cell in build_cells(runs, False)] == ["1 × H100", "1 × H100 (eager)"]
    assert repeats(import_files(slow)) == [1, 2]


def test_an_empty_label_is_refused(tmp_path):
    with pytest.raises(InputError, match="--label is empty"):
        import_results([tmp_path], tmp_path, label=" ")


@pytest.mark.parametrize(
    ("one", "other", "together"),
    [
        (timed_json(40, 43411, 40211), timed_json(30, 43411, 40411), True),
        (timed_json(40, 43411, 40211), timed_json(30, 43411, 44411), True),
        (timed_json(40, 43411, 40211), timed_json(30, 43411, 80411), False),
        (COMMAND + table(), timed_json(30, 59800, 19950), True),
        (timed_json(40, 60000, 100000), timed_json(30, 60000, 102400), False),
        (timed_json(40, 200000), timed_json(30, 204800), False),
        (sglang_json(), sglang_json(30, 33000, 9001), True),
        (sglang_json(), sglang_json(30, 30200, random_range_ratio=0.1), False),
        (sglang_json(dataset_name=PREFIXED), sglang_json(30, 30200, dataset_name=PREFIXED), True),
        (sglang_json(dataset_name=PREFIXED), sglang_json(30, 60200, dataset_name=PREFIXED), False),
    ],
)
def test_runs_of_one_dataset_are_ranked_together(import_files, one, other, together):
    runs = import_files({"h100x4.log": one, "h200x4.log": other})
    assert rankings(runs) == ([2] if together else [1, 1])


def test_a_released_folder_takes_its_files_again_unchanged_and_new_repeats_too(import_files):
    shutil.copytree(RELEASED, import_files.out)
    before = load([import_files.out]).runs
    files = {"h100_x_4_model.txt": cloudrift(table()), "rtx5090_x_2.json": client_json()}
    assert import_files(files) == before
    more = {"h100_x_4_model.txt": cloudrift(table(duration=41)), "rtx5090_x_2.json": timed_json(41)}
    assert repeats(import_files(more)) == [1, 2, 2]


def test_one_request_at_a_time_says_nothing_about_saturation(import_files):
    files = {"h100x1_c1.json": timed_json(800, max_concurrency=1), "h100x1_c20.json": timed_json(40)}
    [cell] = build_cells(import_files(files), False)
    assert "unsaturated" in cell.assessment.not_checked


@pytest.mark.parametrize(
    ("server", "values", "points"),
    [
        ("docker run --gpus all \\\n  vllm/vllm-openai:{} --model org/model", ("v0.10.0", "v0.11.0"), [1, 1]),
        ("docker run lmsysorg/sglang:{} python3 -m sglang.launch_server --model org/model", ("v1", "v2"), [1, 1]),
        ("docker run -e VLLM_USE_V1={} vllm/vllm-openai --model org/model", "01", [1, 1]),
        ("VLLM_ATTENTION_BACKEND={} vllm serve org/model", ("FLASHINFER", "TRITON_ATTN"), [1, 1]),
        ("export NCCL_P2P_DISABLE={}\nvllm serve org/model\nnon-default args: {{'model': 'org/model'}}", "01", [1, 1]),
        ("CUDA_VISIBLE_DEVICES={0} HF_TOKEN=hf_{0} vllm serve org/model", "01", [2]),
    ],
)
def test_a_logged_server_is_told_by_its_image_and_environment(import_files, server, values, points):
    logs = [f"{server.format(value)}\n{COMMAND}{table(duration=40 + n)}" for n, value in enumerate(values)]
    assert repeats(import_files({f"8xH100/run{n}.log": log for n, log in enumerate(logs)})) == points


def test_a_result_from_sglangs_own_endpoint_takes_no_command_of_vllm(import_files):
    log = f"vllm serve org/model -tp 8\n{COMMAND}{table()}{sglang_table()}"
    runs = import_files({"8xH100.log": log}, model="org/model")
    assert sorted(run.record.layout.tp or 0 for run in runs) == [0, 8]
