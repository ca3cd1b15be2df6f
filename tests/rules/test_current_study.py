"""The shipped study `current`, and its models in the catalogue."""

from dataclasses import replace

import pytest

from rentbench.plugins.plugin_utils.config import catalogue
from support import planning

QWEN, QWEN_FP4, GPT_OSS = "Qwen/Qwen3.6-27B-FP8", "nvidia/Qwen3.6-27B-NVFP4", "openai/gpt-oss-120b"
MINIMAX, MINIMAX_FP4 = "MiniMaxAI/MiniMax-M2.7", "nvidia/MiniMax-M2.7-NVFP4"
FOUR_BITS, EIGHT_BITS = {"weights": {"num_bits": 4, "group_size": 16}}, {"weights": {"num_bits": 8}}


def modelopt(algorithm, groups, **others):
    stated = {"quant_method": "modelopt", "quant_algo": algorithm, "kv_cache_scheme": {"num_bits": 8}}
    return {"quantization_config": stated | {"config_groups": dict(enumerate(groups)), **others}}


# Qwen3.6 and MiniMax-M2.7 have the layers of the releases before them, whose configs are in the shared data.
@pytest.mark.parametrize(
    ("model", "config", "differences"),
    [
        (QWEN, "Qwen--Qwen3.5-27B", {"quantization_config": {"quant_method": "fp8"}}),
        (QWEN_FP4, "Qwen--Qwen3.5-27B", modelopt("MIXED_PRECISION", [EIGHT_BITS, FOUR_BITS])),
        (GPT_OSS, "openai--gpt-oss-120b", {}),
        (MINIMAX, "MiniMaxAI--MiniMax-M2.5", {"max_position_embeddings": 204800}),
        (MINIMAX_FP4, "MiniMaxAI--MiniMax-M2.5", modelopt("NVFP4", [FOUR_BITS], ignore=["self_attn*"])),
    ],
)
def test_the_catalogue_has_the_shapes_of_the_real_configs(shared_data, model, config, differences):
    listed = catalogue.model_shape(model)
    read = planning.shape(planning.real_config(shared_data, config) | differences, listed.size_gb)
    assert listed == (replace(read, group_size=128) if model == MINIMAX else read)


@pytest.mark.parametrize("gpu", ["h100", "h200", "b200", "pro6000", "a10080gb"])
def test_every_model_fits_eight_large_gpus_and_no_layout_cuts_minimaxs_blocks(sweep, gpu):
    cells = {cell.job.model.id: cell for cell in sweep("current", gpu, gpu_count=8, layout="search").cells}
    fitting = [model for model, cell in cells.items() if cell.fits and not cell.job.fit.unchecked]
    assert fitting == [QWEN, QWEN_FP4, GPT_OSS, MINIMAX, MINIMAX_FP4]
    assert all(job.layout.expert_parallel or job.layout.tp <= 4 for job in cells[MINIMAX].jobs)


def test_each_fp4_build_is_scored_against_its_fp8_build(sweep):
    jobs = {cell.job.model.id: cell.job for cell in sweep("current").cells}
    for fp8, fp4 in ((QWEN, QWEN_FP4), (MINIMAX, MINIMAX_FP4)):
        assert jobs[fp8].model.family == jobs[fp4].model.family
        assert jobs[fp8].passages and jobs[fp8].passages == jobs[fp4].passages
