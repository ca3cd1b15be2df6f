"""Other people's measured runs, each as a study that the planner can be given. For `shortlist_accuracy.py`."""

import csv
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from rentbench.plugins.plugin_utils.capacity.model_config import from_config
from rentbench.plugins.plugin_utils.config import catalogue
from rentbench.plugins.plugin_utils.config.model_shape import ModelShape
from rentbench.results import load

CORE = "aic-core/src/aiconfigurator_core"
# For a model and its precision, the config of such a checkpoint. InferenceX's DeepSeek-R1 appears under two names.
CONFIGS = {
    ("Qwen/Qwen3-32B", ""): "Qwen--Qwen3-32B",
    ("Qwen/Qwen3-32B", "fp8"): "Qwen--Qwen3-32B-FP8",
    ("Qwen/Qwen3.5-397B-A17B", "bf16"): "Qwen--Qwen3.5-397B-A17B",
    ("Qwen/Qwen3.5-397B-A17B", "fp8"): "Qwen--Qwen3.5-397B-A17B-FP8",
    ("Qwen/Qwen3.5-397B-A17B", "fp4"): "nvidia--Qwen3.5-397B-A17B-NVFP4",
    ("deepseek-ai/DeepSeek-R1", "fp8"): "deepseek-ai--DeepSeek-R1",
    ("deepseek-ai/DeepSeek-V3", "fp8"): "deepseek-ai--DeepSeek-R1",
    ("deepseek-ai/DeepSeek-R1", "fp4"): "nvidia--DeepSeek-V3.1-NVFP4",
    ("deepseek-ai/DeepSeek-V3", "fp4"): "nvidia--DeepSeek-V3.1-NVFP4",
    ("meta-llama/Llama-3.1-8B-Instruct", "fp8"): "meta-llama--Meta-Llama-3.1-8B-FP8",
    ("nvidia/Llama-3.1-8B-Instruct-FP8", "fp8"): "meta-llama--Meta-Llama-3.1-8B-FP8",
    ("moonshotai/Kimi-K2.5", "int4"): "moonshotai--Kimi-K2.5",
    ("moonshotai/Kimi-K2.5", "fp4"): "nvidia--Kimi-K2.5-NVFP4",
    ("zhipuai/GLM-5", "fp8"): "zai-org--GLM-5-FP8",
    ("zhipuai/GLM-5", "fp4"): "nvidia--GLM-5-NVFP4",
}
FP8 = {"quantization_config": {"quant_method": "fp8"}}
# The configs that the collection lacks, as another one with the keys that differ.
DERIVED = {
    "Qwen--Qwen3.5-397B-A17B-FP8": ("Qwen--Qwen3.5-397B-A17B", FP8),
    "meta-llama--Meta-Llama-3.1-8B-FP8": ("meta-llama--Meta-Llama-3.1-8B", FP8),
    "Qwen--Qwen3-14B": (
        "Qwen--Qwen3-32B",
        {"num_hidden_layers": 40, "num_attention_heads": 40, "intermediate_size": 17408},
    ),
}
# GPUStack's pages whose model has a config and whose baseline is a plain `vllm serve`: the config, the GPU and TP.
PAGES = {
    "qwen3-14b/a100": ("Qwen--Qwen3-14B", "a10080gb", 1),
    "qwen3-14b/h100": ("Qwen--Qwen3-14B", "h100", 1),
    "qwen3-32b/a100": ("Qwen--Qwen3-32B", "a10080gb", 1),
    "qwen3-32b/h100": ("Qwen--Qwen3-32B", "h100", 1),
    "gpt-oss-20b/a100": ("openai--gpt-oss-20b", "a10080gb", 1),
    "gpt-oss-20b/h100": ("openai--gpt-oss-20b", "h100", 1),
    "deepseek-r1/h200": ("deepseek-ai--DeepSeek-R1", "h200", 8),
    "deepseek-v3.2/h200": ("deepseek-ai--DeepSeek-V3.2", "h200", 8),
    "glm-5.2/h200": ("zai-org--GLM-5.2-FP8", "h200", 8),
    "qwen3.5-35b-a3b/h200": ("Qwen--Qwen3.5-35B-A3B", "h200", 1),
}
KEPT_FLAGS = ("kv-cache-dtype", "max-num-seqs", "gpu-memory-utilization")


@dataclass(frozen=True)
class Published:
    source: str
    study: str  # runs are compared only within one
    model: str
    shape: ModelShape
    gpu: str
    gpus: int
    lengths: tuple[int, int]  # the mean input and output
    concurrency: int
    output_tok_s: float
    settings: dict[str, Any]  # the engine, its flags and the layout
    latency_ms: dict[str, float] = field(default_factory=dict)


@cache
def shape_of(aiconfigurator: Path, name: str) -> ModelShape:
    base, changes = DERIVED.get(name, (name, {}))
    folder = aiconfigurator / CORE / "model_configs"
    config = json.loads((folder / f"{base}_config.json").read_text()) | changes
    apart = folder / f"{base}_hf_quant_config.json"
    if apart.exists() and not config.get("quantization_config"):
        config["quantization_config"] = json.loads(apart.read_text())["quantization"] | {"group_size": None}
    return replace(from_config(config, {}), weights_missing=False)  # they are counted from the config


def cloudrift(deplodock: Path) -> Iterator[Published]:
    """Yield the runs that `rentbench import` reads and that lost no request, of the models in the catalogue."""
    with tempfile.TemporaryDirectory() as out:
        command = [Path(sys.executable).with_name("rentbench"), "import", deplodock / "results", "--out", out]
        subprocess.run(command, capture_output=True, check=False)  # two of its files do not say what they measured
        runs = load([Path(out)]).runs
    for run in runs:
        record, layout, shape = run.record, run.record.layout, catalogue.model_shape(run.record.model)
        if not (run.client.completed == record.num_prompts and shape and layout.tp):
            continue
        flags = {flag: record.settings[f"server {flag}"] for flag in KEPT_FLAGS if f"server {flag}" in record.settings}
        spread = bool(layout.expert_parallel and shape.experts) or "auto"
        settings = {"tp": layout.tp, "pp": layout.pp or 1, "expert_parallel": spread, "server_args": flags}
        study, lengths = record.provenance.source.split("/")[1], (record.workload.input_len, record.workload.output_len)
        measured = (record.concurrency, run.metrics.output_tok_s, settings, run.client.latency_ms)
        yield Published("CloudRift", study, record.model, shape, record.gpu, record.gpus, lengths, *measured)


def silicon(aiconfigurator: Path) -> Iterator[Published]:
    """Yield the rows of vLLM and SGLang on one machine. Their throughput follows from concurrency, TTFT and TPOT.

    Rows that state DP are left out, as in `time_estimate.py`. Where TP has been multiplied by EP, that is undone.
    """
    with (aiconfigurator / CORE / "systems/silicon_sample.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["mode"] == "agg" and row["backend"] in ("vllm", "sglang")]
    for row in rows:
        name = CONFIGS.get((row["model_path"], row["precision"]))
        if not (name and row["system"].endswith("_sxm")) or int(row["attention_dp_size"] or 1) > 1:
            continue
        tp, ep = int(row["tp_size"]), int(row["moe_ep_size"] or 1)
        tp = tp // ep if tp > 8 else tp
        shape, concurrency = shape_of(aiconfigurator, name), int(row["batch_size"])
        # NVIDIA's own runs are of the two dense models. InferenceX's lengths are 80 to 100% of those stated.
        source, share = ("InferenceX", 0.9) if shape.experts else ("NVIDIA", 1)
        lengths = round(share * int(row["isl"])), round(share * int(row["osl"]))
        ttft, tpot = float(row["silicon_ttft_ms"]), float(row["silicon_tpot_ms"])
        tok_s = 1000 * concurrency * lengths[1] / (ttft + (lengths[1] - 1) * tpot)
        settings = {"engine": row["backend"], "tp": tp, "expert_parallel": ep > 1 or "auto"}
        measured = (concurrency, tok_s, settings, {"mean_ttft_ms": ttft, "mean_tpot_ms": tpot})
        gpu = row["system"].removesuffix("_sxm")
        yield Published(source, row["backend"], name.replace("--", "/"), shape, gpu, tp, lengths, *measured)


def gpustack(repository: Path, aiconfigurator: Path) -> Iterator[Published]:
    """Yield each page's baseline runs, which mostly send all their requests at once."""
    for page, (name, gpu, tp) in PAGES.items():
        text = (repository / f"docs/performance-lab/{page}.md").read_text()
        baseline = "".join(part.split("??? info")[0] for part in text.split('info "Baseline benchmark')[1:])
        for result in baseline.split("Serving Benchmark Result")[1:]:
            found = {key: float(value) for key, value in re.findall(r"(\w[^:\n]+): +([\d.]+)", result)}
            requests, written = found["Successful requests"], found["Total generated tokens"]
            lengths = round(found["Total input tokens"] / requests), round(written / requests)
            concurrency = int(found.get("Maximum request concurrency", requests))
            measured = (concurrency, written / found["Benchmark duration (s)"], {"tp": tp})
            model, shape = name.replace("--", "/"), shape_of(aiconfigurator, name)
            yield Published("GPUStack", "", model, shape, gpu, tp, lengths, *measured)
