"""The shipped study `current`, and its models in the catalogue."""

from dataclasses import replace

import pytest

from rentbench.plugins.plugin_utils.config import catalogue
from support import planning

FP8, FP4 = "Qwen/Qwen3.6-27B-FP8", "nvidia/Qwen3.6-27B-NVFP4"
GPT_OSS, MINIMAX = "openai/gpt-oss-120b", "MiniMaxAI/MiniMax-M2.7"
_FP8_BLOCKS = {"quant_method": "fp8", "weight_block_size": [128, 128]}
_MIXED = {"quant_method": "modelopt", "quant_algo": "MIXED_PRECISION", "kv_cache_scheme": {"num_bits": 8}}
_MIXED["config_groups"] = {"a": {"weights": {"num_bits": 8}}, "b": {"weights": {"num_bits": 4, "group_size": 16}}}


# Qwen3.6 and MiniMax-M2.7 have the layers of the releases before them, whose configs are in the shared data.
@pytest.mark.parametrize(
    ("model", "config", "differences", "size_gb"),
    [
        (FP8, "Qwen--Qwen3.5-27B", {"quantization_config": _FP8_BLOCKS}, 30.9),
        (FP4, "Qwen--Qwen3.5-27B", {"quantization_config": _MIXED}, 21.9),
        (GPT_OSS, "openai--gpt-oss-120b", {}, 65.2),
        (MINIMAX, "MiniMaxAI--MiniMax-M2.5", {"max_position_embeddings": 204800}, 230.1),
    ],
)
def test_the_catalogue_has_the_shapes_of_the_real_configs(shared_data, model, config, differences, size_gb):
    read = planning.shape(planning.real_config(shared_data, config) | differences, size_gb)
    assert catalogue.model_shape(model) == (replace(read, group_size=128) if model == MINIMAX else read)


@pytest.mark.parametrize("gpu", ["h100", "h200", "b200", "pro6000", "a10080gb"])
def test_every_model_fits_eight_large_gpus_and_no_layout_cuts_minimaxs_blocks(sweep, gpu):
    cells = sweep("current", gpu, gpu_count=8, layout="search").cells
    fitting = [cell.job.model.id for cell in cells if cell.fits and not cell.job.fit.unchecked]
    assert fitting == [FP8, FP4, GPT_OSS, MINIMAX]
    assert all(job.layout.expert_parallel or job.layout.tp <= 4 for job in cells[-1].jobs)


def test_both_builds_of_the_hybrid_are_scored_on_the_same_text(sweep):
    fp8, fp4, *others = (cell.job for cell in sweep("current").cells)
    assert fp8.model.family == fp4.model.family
    assert fp8.passages and fp8.passages == fp4.passages
    assert not any(other.passages for other in others)
