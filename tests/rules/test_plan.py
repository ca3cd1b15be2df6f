import os
import re

import pytest
from typer.testing import CliRunner

from rentbench.cli import app
from rentbench.plugins.plugin_utils.capacity import speed
from rentbench.plugins.plugin_utils.capacity.model_config import from_config
from rentbench.plugins.plugin_utils.capacity.shapes import look_up
from rentbench.plugins.plugin_utils.errors import InputError
from rentbench.plugins.plugin_utils.planning import estimate
from rentbench.plugins.plugin_utils.planning.plan import refuse_unworkable
from rentbench.results import load
from support import hardware, planning, probes

AIR = "cpatonn/GLM-4.5-Air-AWQ-4bit"
CODER = "QuantTrio/Qwen3-Coder-480B-A35B-Instruct-AWQ"
GLM = "zai-org/GLM-4.6-FP8"
SMALL = "QuantTrio/Qwen3-Coder-30B-A3B-Instruct-AWQ"
LLAMA = "ibnzterrell/Meta-Llama-3.3-70B-Instruct-AWQ-INT4"
LONG = {"input_len": 8000, "output_len": 8000}


@pytest.mark.parametrize("workload", [{}, LONG])
@pytest.mark.parametrize("gpu", ["b200", "h200", "h100", "pro6000"])
def test_the_datacenter_study_has_the_published_layouts(sweep, gpu, workload):
    cells = sweep("datacenter", gpu, workload=workload).cells
    assert [(cell.job.model.id, cell.fits, str(cell.job.layout)) for cell in cells] == [
        (AIR, True, "8 × TP1"),
        (CODER, True, "2 × TP4"),
        (GLM, True, "1 × TP8"),
    ]
    assert cells[0].job.server.args["--max-model-len"] == ["16384" if workload else "2048"]


def test_the_consumer_study_has_15_fits_and_6_misfits(sweep):
    cells = [cell for gpu in ("rtx4090", "rtx5090", "pro6000") for cell in sweep("consumer", gpu).cells]
    misfits = {(cell.job.machine.gpu, cell.job.layout.gpus, cell.job.model.id) for cell in cells if not cell.fits}
    assert len(cells) == 21
    assert misfits == {(gpu, *cell) for gpu in ("rtx4090", "rtx5090") for cell in ((1, LLAMA), (1, AIR), (2, AIR))}
    assert sweep("consumer", "pro6000").price == 1.29


@pytest.mark.parametrize(
    ("model", "gpu", "gpus", "fits"),
    [
        (CODER, "b200", 2, True),
        (CODER, "h100", 2, False),
        (GLM, "h200", 4, True),
        (GLM, "h100", 4, False),
        (LLAMA, "rtx5090", 1, False),
    ],
)
def test_fit_follows_from_memory(sweep, model, gpu, gpus, fits):
    (cell,) = sweep({"models": [model], "gpus": gpus, "tp": gpus}, gpu).cells
    assert cell.fits is fits
    assert fits or re.match(r"the weights take [\d.]+ GB, and .* has room for \d+ GB", cell.reason)


def test_a_starved_layout_is_named_with_a_better_one(sweep):
    starved = sweep("datacenter", "h100", workload=LONG).cells[0]
    assert starved.job.fit.sequences == 8 * 6
    assert re.match(r"Starved: the KV caches hold 48 sequences in all. \d × (TP|DP)[248]", starved.warnings[0])
    assert sweep("datacenter", "b200", workload=LONG).cells[0].warnings == []


def test_auto_leaves_a_starved_layout_and_search_keeps_the_stated_one(sweep):
    assert sweep("datacenter", "h100", workload=LONG, layout="auto").cells[0].job.layout.size > 1
    layouts = [str(job.layout) for job in sweep("datacenter", "h100", workload=LONG, layout="search").cells[0].jobs]
    assert "8 × TP1" in layouts
    assert 2 <= len(layouts) <= 5


def test_idle_gpus_are_reported_and_paid_for(sweep):
    (cell,) = sweep({"models": [SMALL], "pp": 3}).cells
    assert cell.warnings[0] == "2 of the 8 GPUs stay idle, and count in the cost."
    assert cell.job.setup.gpus == 8


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"tp": 3}, "96 heads and 8 KV heads cannot be split at TP3"),
        ({"tp": 8, "expert_parallel": False}, "cut the quantised experts"),
        ({"tp": 16}, "one replica needs 16 GPUs"),
        ({"server_args": "--max-model-len 1k"}, "2,000 tokens exceed the context of 1,000"),
        ({"concurrency": 64, "num_prompts": 10}, "can never reach a concurrency of 64"),
        ({"workload": {"kind": "multi-turn"}, "client": "python"}, "no multi-turn mode"),
    ],
)
def test_what_cannot_work_is_refused(sweep, settings, cause):
    with pytest.raises(InputError, match=cause):
        refuse_unworkable(sweep({"models": [AIR], **settings}).cells)


@pytest.mark.parametrize("gpu", ["rtx4090", "rtx5090"])
def test_the_kv_cache_study_outgrows_the_gpus_cache(sweep, gpu):
    cells = sweep("kv-cache", gpu).cells
    assert [(cell.job.variant, cell.job.baseline) for cell in cells[:3]] == [
        ("no-cache", True),
        ("host-memory", False),
        ("shared-folder", False),
    ]
    skipped = [cell.reason for cell in cells if not cell.fits]
    assert skipped == ["cache-aware routing has only one replica to choose from"] * (gpu == "rtx4090")
    for cell in (cell for cell in cells if cell.fits):
        assert "exceeds the GPUs' KV cache" in cell.warnings[-1]
        assert cell.job.fit.sequences >= 16 and not cell.job.fit.thin_margin
    assert "little to gain" in sweep("kv-cache", "b200").cells[0].warnings[-1]


def test_a_key_follows_what_moves_the_result_and_never_a_price(sweep):
    def setup(**settings):
        return sweep({"models": [SMALL], **settings}).cells[0].job.setup.setup

    assert setup() == setup(prices={"h100": 9}, concurrency=[1], repeats=3, stall_timeout_s=1, on_finish="true")
    moving = [
        {"tp": 2},
        {"gpus": 4},
        {"workload": {"input_len": 999}},
        {"server_args": "--no-enable-prefix-caching"},
        {"env": {"A": 1}},
        {"vllm_version": "0.34.0"},
        {"client": "python"},
        {"client_args": "--top-k 2"},
        {"kv_cache": "host"},
    ]
    assert len({setup(), *(setup(**settings) for settings in moving)}) == len(moving) + 1


def test_the_estimates_cover_four_in_five_published_cells(sweep, project, shared_data):
    shares = []
    for study, folder, workload in (("datacenter", "datacenter", LONG), ("consumer", "consumer", {})):
        published, results = shared_data / "studies" / folder / "published", project.folder / study
        assert CliRunner().invoke(app, ["import", str(published), "--out", str(results)]).exit_code == 0
        runs = load([results]).runs
        assert len(runs) >= 12
        for run in runs:
            record = run.record
            (cell,) = sweep(study, record.gpu, workload=workload, gpus=record.gpus, only=record.model).cells
            shares.append(run.metrics.output_tok_s / speed.rate(cell.job.fit, record.concurrency))
    best, worst = estimate.SPREAD
    assert sum(worst <= share <= best for share in shares) >= 0.8 * len(shares)
    assert 1 / 3 < min(shares) < max(shares) < 1.5


def test_a_shape_is_read_from_a_folder_without_second_copies_of_the_weights(project):
    config = '{"num_hidden_layers": 4, "num_attention_heads": 8, "num_key_value_heads": 2, "hidden_size": 512}'
    folder = project.write("model/config.json", config).parent
    for name in ("model.safetensors", "pytorch_model.bin", "consolidated.safetensors", "model.onnx"):
        planning.write_sparse(folder / name, 338_000_000)
    shape = look_up(str(folder))
    assert (shape.layers, shape.heads, shape.kv_heads, shape.head_dim, shape.size_gb) == (4, 8, 2, 64, 0.338)


def test_a_shape_has_experts_and_quantisation_groups():
    text = {"num_hidden_layers": 2, "num_attention_heads": 8, "hidden_size": 64, "n_routed_experts": 16}
    text |= {"num_experts_per_tok": 2, "moe_intermediate_size": 96}
    groups = {"config_groups": {"group_0": {"weights": {"group_size": 32}}}}
    shape = from_config({"text_config": text, "quantization_config": groups}, {})
    assert (shape.experts, shape.expert_width, shape.active_share, shape.group_size) == (16, 96, 0.125, 32)


def test_a_resumed_host_goes_back_to_the_cell_it_was_measuring(sweep):
    planned = sweep("datacenter")
    planned.begin(os.getpid())
    air, coder, glm = planned.cells
    for cell, host in ((air, "other"), (coder, "box"), (glm, "box")):
        planned.state.take(cell.claim, host)
    assert planned.remaining() == [glm, coder, air]


def test_every_gpu_that_the_probe_finds_is_paid_for(sweep):
    planned = sweep("datacenter", "b200", gpu_count=4)
    assert planned.probed(probes.sound(hardware.HGX_B200)).usd_per_hour == 8 * 2.68


def test_no_step_is_faster_than_the_engines_own_work_so_a_tiny_model_keeps_its_layouts(sweep):
    study = {"models": ["rentbench/tiny-2-layers"], "gpus": 2, "layout": "search", "server_args": "--max-num-seqs 16"}
    (cell,) = sweep(study, "rtx5090").cells
    assert speed.token_s(cell.job.fit, 1) == speed.SCHEDULING_S
    assert [str(job.layout) for job in cell.jobs] == ["2 × TP1", "1 × TP2", "1 × PP2"]
