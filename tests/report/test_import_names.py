"""GPUs, layouts and settings in the names of files and folders, and in metadata."""

import json
from pathlib import Path

import pytest

from rentbench.analysis.runs import load
from rentbench.commands.import_results import import_results
from rentbench.importing.gpu_names import named_gpu
from rentbench.importing.hardware import stated_gpus
from rentbench.plugins.plugin_utils.config.catalogue import gpu_types
from support.printed import client_json


@pytest.mark.parametrize(
    ("path", "gpu", "gpus"),
    [
        ("1xH100-80GB-SXM/run", "h100", 1),
        ("8x_NVIDIA_H100_80GB_HBM3/model/run", "h100", 8),
        ("H100-SXM5-80GB-x8", "h100", 8),
        ("4×H100 PCIe 80GB", "h100pcie", 4),
        ("H100x8_NVL", "h100nvl", 8),
        ("A100x4_40GB", "a10040gb", 4),
        ("h100x8_640gb", "h100", 8),
        ("H100_8cards", "h100", 8),
        ("8xH20-3e", "h203e", 8),
        ("1xH100-MIG-3g.40gb", "h100mig3g40gb", 1),
        ("a6000ada_x2", "rtx6000ada", 2),
        ("2xRadeon_7900XTX", "rx7900xtx", 2),
        ("2*H100-NVL-94GB", "h100nvl", 2),
        ("H200_141GB_SXM_8gpu", "h200", 8),
        ("8gpus_h200", "h200", 8),
        ("h200_num_gpus=4", "h200", 4),
        ("H200:8", "h200", 8),
        ("H200_8x_run", "h200", 8),
        ("8H20", "h20", 8),
        ("2x8xH100", "h100", 16),
        ("2nodes_8xH100", "h100", None),
        ("b200-192gb-x4", "b200", 4),
        ("dual-4090", "rtx4090", 2),
        ("4x_RTX_4090_24GB", "rtx4090", 4),
        ("4xRTX4090-48GB", "rtx409048gb", 4),
        ("2x3090ti", "rtx3090ti", 2),
        ("RTX_6000_Pro_x2", "pro6000", 2),
        ("4xA100-PCIE-40GB", "a10040gbpcie", 4),
        ("4xA100-80G-PCIe", "a10080gbpcie", 4),
        ("8xA100-SXM-40GB", "a10040gb", 8),
        ("2xL40S-48GB-PCIe", "l40s", 2),
        ("l40_x_2", "l40", 2),
        ("a10g_x_4", "a10g", 4),
        ("mi350xx4_mc16", "mi350x", 4),
        ("8xMI300X", "mi300x", 8),
        ("MI300X8", "mi300x", 8),
        ("h100/4gpu/run", "h100", 4),
        ("h100/x4/run", "h100", 4),
        ("L4/1gpu/run", "l4", 1),
        ("8xH100/h100_pcie", "h100pcie", 8),
        ("H100-PCIe/h100_x_2", "h100pcie", 2),
        ("H100-PCIe/h100_sxm_x_2", "h100", 2),
        ("8xH100/h200", "h200", None),
        ("h100_vs_h200/8xH200/run", "h200", 8),
        ("8xH100/h100_vs_h200", None, None),
        ("8xH100/cpu-offload/run", "h100", 8),
        ("h100_gpu0", "h100", None),
        ("h100_gpu_0", "h100", None),
        ("h100_c_64_gpu_mem_90", "h100", None),
        ("h100_1024x128", "h100", None),
        ("h100_128x128", "h100", None),
        ("128x128_h100", "h100", None),
        ("mixtral_8x7_h100", "h100", None),
        ("4xh100_x_8", "h100", None),
        ("MiniMax-230B-A10B", None, None),
        ("results/4090/run", "rtx4090", None),
    ],
)
def test_a_path_gives_only_what_is_certain(path, gpu, gpus):
    stated = stated_gpus(None, None, path.split("/")[::-1])
    assert (stated.gpu, stated.gpus or None) == (gpu, gpus)


def test_every_name_in_the_catalogue_gives_its_own_type():
    for gpu, kind in gpu_types().items():
        for name in (gpu, kind.title, *kind.names, *kind.aliases):
            assert named_gpu(name).gpu == gpu, name
            assert gpu == "cpu" or stated_gpus(None, None, [f"run_2x{name}_c8"]).gpu == gpu, name


@pytest.mark.parametrize(
    "metadata",
    [
        {"gpu": "4xH200"},
        {"gpu_type": "NVIDIA H200", "num_gpus": "4"},
        {"GPU": "h200-sxm-141gb", "gpuCount": 4},
        {"hardware": "4 x NVIDIA H200 (141GB)", "device": "cuda"},
        {"accelerator": "H200:4"},
        {"gpu": "H200 node with NVLink", "n_gpus": 4},
        {"metadata": {"gpu": {"name": "H200", "count": 4}}},
        {"label": "h200x4"},
        {"gpu_info": "4x H200 (Some Cloud)"},
        {"hardware": "HGX H200, 4 GPUs on loan"},
        {"gpu": "NVIDIA H200, NVIDIA H200", "gpus": "4x"},
        {"instance_type": "gpu_4x_h200"},
        {"gpu": "4xH200", "machine": "8x NVIDIA H200 SXM"},
        {"hw": "h200", "tp": 4, "dp": 1},
    ],
)
def test_metadata_names_the_gpus_in_any_spelling(import_files, metadata):
    [run] = import_files({"run.json": client_json(**metadata)})
    assert (run.record.gpu, run.record.gpus) == ("h200", 4)


def test_a_word_that_may_name_another_product_keeps_the_gpu_from_its_familys_price(import_files):
    [run] = import_files({"run.json": client_json(gpu="H100 CNX", gpus=2)})
    assert (run.record.gpu, run.record.gpus) == ("h100cnx", 2)


def test_editions_of_one_type_are_not_repeats(import_files):
    files = {
        "1xRTX-PRO-6000-Max-Q.json": client_json(),
        "1xPro6000_Server_Edition.json": client_json(failed=0, mean_ttft_ms=1),
    }
    runs = import_files(files)
    assert {run.record.gpu_name.split()[5] for run in runs} == {"Max-Q", "Server"}
    assert len({run.record.setup for run in runs}) == 2


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("TP4_DP2_in1024", "1 × TP4 DP2"),
        ("tp8dp1", "1 × TP8"),
        ("tp-4_pp-2", "1 × TP4 PP2"),
        ("tensor_parallel_size=8/run", "1 × TP8"),
        ("dp8_ep", "1 × DP8 EP"),
        ("tp8_no_ep", "1 × TP8"),
        ("sglang_tp4_dp2", "2 × TP4"),
        ("sglang_tp8_dp8_ep8", "1 × DP8 EP"),
        ("4xTP2", "4 × TP2"),
        ("2replicas_tp4", "2 × TP4"),
        ("tp2", "? × TP2"),
        ("tp4_vs_tp8", "not stated"),
        ("http2_mtp3_step4", "not stated"),
    ],
)
def test_a_name_gives_the_layout(import_files, name, layout):
    [run] = import_files({f"8xH100/{name}.json": client_json()})
    assert run.record.layout.label == layout


def test_a_layout_that_needs_more_gpus_than_the_name_has_is_refused(import_files, capsys):
    assert import_files({"1xH100/tp2.json": client_json()}, status=2) == []
    assert "used 2 GPUs" in capsys.readouterr().err


def test_a_flag_never_relabels_a_folder_of_another_gpu(import_files, capsys):
    runs = import_files({"h100/a.json": client_json(), "h200/a.json": client_json()}, status=1, gpu="h100", gpus=1)
    assert [run.record.gpu for run in runs] == ["h100"]
    assert "says h200" in capsys.readouterr().err


@pytest.mark.parametrize(("flags", "gpu"), [({}, "h100"), ({"gpu": "b200", "gpus": 8}, "b200")])
def test_the_working_folder_fills_a_gap_and_gives_way_to_flags(tmp_path, monkeypatch, flags, gpu):
    (folder := tmp_path / "4xH200/8xH100").mkdir(parents=True)
    (folder / "run.json").write_text(json.dumps(client_json()))
    monkeypatch.chdir(folder)
    assert import_results([Path("run.json")], tmp_path / "out", **flags) == 0
    assert [(run.record.gpu, run.record.gpus) for run in load([tmp_path / "out"]).runs] == [(gpu, 8)]


@pytest.mark.parametrize(
    ("name", "engine"), [("sglang_vllm_bench", "SGLang"), ("vllm_vs_sglang/run", None), ("sglang/vllm", None)]
)
def test_a_name_gives_the_engine_and_vllm_is_the_default(import_files, name, engine):
    [run] = import_files({f"8xH100/{name}.json": client_json()})
    assert run.record.settings.get("engine") == engine
