"""The planner's caches and weights for real configs, against the models that the real vLLM builds from them."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from rentbench.plugins.plugin_utils.config import flags
from support import planning, servers

pytestmark = pytest.mark.cuda

CACHE_BYTES = 20 << 30
AMPLE_MIB = 1 << 20  # any weights fit, so only the size of the cache counts
CASES = [
    *((name, {"tp": tp}) for name, (_, tp) in planning.REAL_CONFIGS.items()),
    ("deepseek-ai--DeepSeek-R1", {"dp": 8}),
    ("deepseek-ai--DeepSeek-R1", {"tp": 8, "server_args": "-dcp 8 --kv-cache-dtype fp8"}),
    ("Qwen--Qwen3-235B-A22B-FP8", {"tp": 8, "expert_parallel": True, "server_args": "-dcp 2"}),
    ("Qwen--Qwen3.5-27B", {"tp": 2, "server_args": "--kv-cache-dtype fp8 --no-enable-prefix-caching"}),
    ("openai--gpt-oss-20b", {"server_args": "--disable-hybrid-kv-cache-manager"}),
]
# vLLM builds this one in 16 bits, since the settings of its quantisation are in a file that the data lacks.
UNQUANTISED_HERE = "nvidia--Llama-3.1-70B-Instruct-FP8"


def test_the_capacity_and_the_weights_of_real_configs_are_vllms(build, shared_data):
    fits, asked = [], []
    for name, settings in CASES:
        config, folder = planning.real_config(shared_data, name), build.prefix / "real" / name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "config.json").write_text(json.dumps({key: config[key] for key in config.keys() - {"auto_map"}}))
        sized = f"{settings.get('server_args', '')} --max-model-len 32768 --kv-cache-memory-bytes {CACHE_BYTES}"
        job = planning.cell(planning.real_shape(shared_data, name), "h200", **settings | {"server_args": sized}).job
        fits.append(replace(job.fit, gpus=replace(job.fit.gpus, memory_mib=AMPLE_MIB)))
        words = ["--model", str(folder), "--skip-tokenizer-init", "--language-model-only"]
        words += ["-tp", str(job.layout.tp), "-dp", str(job.layout.dp), *flags.words(job.server.args)]
        asked.append({"argv": words, "cache_bytes": CACHE_BYTES})

    request, answer = build.prefix / "request.json", build.prefix / "answer.json"
    request.write_text(json.dumps({"gpu": servers.described("h200"), "servers": asked}))
    answer.unlink(missing_ok=True)
    shutil.copy(Path(__file__).with_name("start_servers.py"), build.prefix)
    env = {"VLLM_DISABLED_KERNELS": "HummingNvFp4LinearKernel", "VLLM_LOGGING_LEVEL": "ERROR"}
    env["FLASHINFER_WORKSPACE_BASE"] = build.prefix / "cache/layouts"  # and not the home folder
    build.python(Path(__file__).with_name("cache_of.py"), request, answer, **env)

    for case, fit, real in zip(CASES, fits, json.loads(answer.read_text()), strict=True):
        assert "error" not in real, f"{case}: {real['error']}"
        assert fit.kv_tokens / fit.layout.dp == pytest.approx(real["tokens"], rel=0.001), case
        # The checkpoints of two of them also hold a vision tower, which is not built here.
        if case[0] != UNQUANTISED_HERE:
            assert fit.weights.by_stage[0] == pytest.approx(real["weight_bytes"], rel=0.04), case
