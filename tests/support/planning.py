"""Plans for one model, given by its config, without files or the Hub."""

import json

from rentbench.plugins.plugin_utils.capacity.model_config import from_config
from rentbench.plugins.plugin_utils.config.study import Study
from rentbench.plugins.plugin_utils.planning import machine, plan

# The configs in the shared data, with each checkpoint's size in GB, as its weights add up, and a TP that suits it.
REAL_CONFIGS = {
    "MiniMaxAI--MiniMax-M2.5": (230.1, 4),
    "Qwen--Qwen3-235B-A22B-FP8": (236.4, 4),
    "Qwen--Qwen3.5-27B": (55.6, 1),
    "deepseek-ai--DeepSeek-R1": (688.6, 8),
    "moonshotai--Kimi-K2-Instruct": (1029.2, 8),
    "nvidia--Gemma-4-31B-IT-NVFP4": (32.6, 1),
    "nvidia--Llama-3.1-70B-Instruct-FP8": (72.7, 2),
    "nvidia--Llama-3_3-Nemotron-Super-49B-v1": (99.7, 2),
    "nvidia--NVIDIA-Nemotron-3-Nano-30B-A3B-BF16": (63.2, 1),
    "openai--gpt-oss-120b": (65.2, 2),
    "openai--gpt-oss-20b": (13.76, 1),
}
LLAMA_8B = {"num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8, "hidden_size": 4096}
LLAMA_8B |= {"intermediate_size": 14336, "vocab_size": 128256}  # 8.03 billion weights, with 1.05 in the two tables
LLAMA_70B = LLAMA_8B | {"num_hidden_layers": 80, "num_attention_heads": 64, "hidden_size": 8192}
LLAMA_70B |= {"intermediate_size": 28672}


def shape(config, size_gb):
    return from_config(config, {"model.safetensors": int(size_gb * 1e9)})


def write_sparse(path, size):
    with path.open("wb") as file:
        file.truncate(int(size))


def real_config(shared_data, name):
    return json.loads((shared_data / f"planner/configs/{name}.json").read_text())


def real_shape(shared_data, name):
    return shape(real_config(shared_data, name), REAL_CONFIGS[name][0])


def cell(model_shape, gpu="h100", **settings):
    study = Study.model_validate({"models": ["acme/model"], **settings})
    (only,) = plan.plan(study, machine.from_inventory("box", {"rentbench_gpu": gpu}), lambda *_: model_shape)
    return only


def sequence_bytes(fit, length):
    """Return what one sequence takes while it generates, over all the GPUs of its engine."""
    return fit.paging.blocks(length) * sum(fit.paging.block_bytes) * fit.layout.tp
