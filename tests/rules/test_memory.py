"""What the planner makes of a model's config, and of vLLM's use of memory."""

import json
from dataclasses import asdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rentbench.plugins.plugin_utils.capacity import overhead, paging, speed
from rentbench.plugins.plugin_utils.capacity.shapes import look_up
from rentbench.plugins.plugin_utils.config.model_shape import ModelShape
from rentbench.plugins.plugin_utils.planning import estimate
from rentbench.plugins.plugin_utils.search.schedule import PlannedRun
from support import planning, tiny
from support.planning import LLAMA_8B as DENSE
from support.planning import LLAMA_70B as LARGE
from support.planning import cell, sequence_bytes, shape

GIB = 2**30
LAYER_TOKEN_BYTES = 2 * 8 * 128 * 2
LATENT = DENSE | {"kv_lora_rank": 512, "qk_rope_head_dim": 64}
SIZED = "--kv-cache-memory-bytes 8G"
# Some rows give only a month. These versions were current then.
VERSIONS = {"July 2025": "0.9.2", "November 2025": "0.11.0", "August 2026": "0.27.0"}


def fit(config, size_gb=16.06, gpu="h100", **settings):
    return cell(shape(config, size_gb), gpu, **settings).job.fit


def test_published_capacities_are_met_within_5_percent_or_a_gibibyte(shared_data):
    rows = json.loads((shared_data / "planner/kv-capacity.json").read_text())
    rows = [row for row in rows if row["kind"] in ("dense", "moe", "mla")]
    assert len(rows) >= 7
    for row in rows:
        settings = {"tp": row["tp"], "pp": row["pp"], "server_args": row["flags"]}
        version = VERSIONS.get(row["vllm"], row["vllm"])
        planned = fit(row["config"], row["size_gb"], row["gpu"], vllm_version=version, **settings)
        share = row["reported_tokens"] / planned.kv_tokens
        assert abs(1 / share - 1) <= 0.05 or abs(1 - share) * planned.cache_bytes <= GIB, row["model"]


@pytest.mark.parametrize("gpu", ["h100", "h200", "b200"])
@pytest.mark.parametrize("name", planning.REAL_CONFIGS)
def test_every_real_config_is_planned_or_told_what_it_needs(shared_data, name, gpu):
    planned = cell(planning.real_shape(shared_data, name), gpu, layout="auto")
    assert planned.job.fit.unchecked is None
    too_large = name in ("deepseek-ai--DeepSeek-R1", "moonshotai--Kimi-K2-Instruct")
    if too_large and gpu == "h100":
        assert "on 2 machines of this size: set nodes: 2, tp: 8 and pp: 2" in planned.reason
    else:
        assert planned.fits
        assert planned.job.fit.sequences > 8


@pytest.mark.parametrize(
    ("total_mib", "seen_gib"),
    [
        (23034, 22.06),
        (24564, 23.53),
        (40960, 39.49),
        (46068, 44.42),
        (81559, 79.19),
        (143771, 139.81),
        (275040, 267.69),
    ],
)
def test_cuda_sees_less_than_nvidia_smi_as_in_published_logs(total_mib, seen_gib):
    assert overhead.cuda_bytes(total_mib) / GIB == pytest.approx(seen_gib, abs=0.12)


@pytest.mark.parametrize(("kind", "tokens"), [("sliding", 69_327), ("hybrid", 199_533), ("moe", 131_072)])
def test_tiny_models_have_the_capacity_that_vllm_reported_on_a_cpu(tmp_path, kind, tokens):
    planned = cell(look_up(tiny.write(tmp_path, kind)), "cpu", server_args="--max-model-len 8192")
    assert planned.job.fit.kv_tokens == tokens


def test_a_sequence_keeps_only_the_window_in_a_sliding_layer():
    half = DENSE | {"sliding_window": 128, "layer_types": ["sliding_attention", "full_attention"] * 16}
    assert sequence_bytes(fit(half), 6400) == 16 * (6400 + 128 + 64) * LAYER_TOKEN_BYTES
    assert (
        sequence_bytes(fit(half, server_args="--disable-hybrid-kv-cache-manager"), 6400)
        == 32 * 6400 * LAYER_TOKEN_BYTES
    )
    assert sequence_bytes(fit(DENSE | {"sliding_window": 128}), 6400) == 32 * 192 * LAYER_TOKEN_BYTES
    unused = DENSE | {"sliding_window": 128, "use_sliding_window": False}
    assert sequence_bytes(fit(unused), 6400) == sequence_bytes(fit(DENSE), 6400) == 32 * 6400 * LAYER_TOKEN_BYTES


def test_chunked_layers_keep_everything_unless_vllm_is_told_otherwise():
    chunked, allowed = DENSE | {"attention_chunk_size": 1024}, {"VLLM_ALLOW_CHUNKED_LOCAL_ATTN_WITH_HYBRID_KV_CACHE": 1}
    assert sequence_bytes(fit(chunked), 6400) == 32 * 6400 * LAYER_TOKEN_BYTES
    assert sequence_bytes(fit(chunked, env=allowed), 6400) == (8 * 6400 + 24 * 1024) * LAYER_TOKEN_BYTES


def test_each_way_to_write_a_hybrid_pattern_gives_the_same_layers():
    gated = {"linear_num_value_heads": 32, "linear_key_head_dim": 128, "linear_value_head_dim": 128}
    listed = DENSE | gated | {"layer_types": (["linear_attention"] * 3 + ["full_attention"]) * 8}
    assert shape(listed, 16).stack == shape(DENSE | gated | {"full_attention_interval": 4}, 16).stack
    assert [bool(layer.recurrence) for layer in shape(listed, 16).stack[:4]] == [True, True, True, False]

    mamba = {"mamba_num_heads": 64, "mamba_head_dim": 64, "ssm_state_size": 128, "conv_kernel": 4, "n_groups": 8}
    stack = shape(DENSE | mamba | {"hybrid_override_pattern": "M-M*" * 8}, 16).stack
    assert (sum(bool(one.attention) for one in stack), sum(bool(one.recurrence) for one in stack)) == (8, 16)


def test_latent_attention_is_copied_by_tp_and_shared_out_by_decode_context_parallelism():
    alone = fit(LATENT, server_args=SIZED).kv_tokens
    assert alone == 8 * GIB // (32 * 576 * 2) // 64 * 64
    assert fit(LATENT, tp=4, server_args=SIZED).kv_tokens == alone
    assert fit(LATENT, tp=4, server_args=f"{SIZED} -dcp 4").kv_tokens == 4 * alone
    assert sequence_bytes(fit(LATENT | {"index_head_dim": 128}), 64) == 64 * 32 * (576 * 2 + 132)


def test_decode_context_parallelism_needs_copies_of_kv_heads():
    refused = cell(shape(DENSE, 16), tp=8, server_args="-dcp 2")
    assert refused.impossible
    assert "cannot be divided into 2 shards" in refused.reason
    assert {job.layout.tp for job in cell(shape(LATENT, 16), layout="search", server_args="-dcp 4").jobs} <= {4, 8}


def test_weights_are_converted_as_they_load_but_for_the_tables():
    def loaded_gb(config, size_gb, flags):
        return fit(config, size_gb, server_args=flags).weights.by_stage[0] / 1e9

    assert loaded_gb(DENSE, 16.06, "") == pytest.approx(16.06)
    assert loaded_gb(DENSE, 16.06, "-q fp8") == pytest.approx(6.98 + 2.10, abs=0.01)
    assert loaded_gb(DENSE, 16.06, "--dtype float32") == pytest.approx(32.12)
    assert loaded_gb(DENSE | {"torch_dtype": "float32"}, 32.12, "") == pytest.approx(16.06)
    assert loaded_gb(DENSE | {"quantization_config": {"quant_method": "fp8"}}, 9.08, "-q fp8") == pytest.approx(9.08)


def test_a_checkpoint_can_ask_for_an_eight_bit_cache(project):
    folder = project.write("model/config.json", json.dumps(DENSE)).parent
    project.write("model/hf_quant_config.json", json.dumps({"quantization": {"kv_cache_quant_algo": "FP8"}}))
    beside = look_up(str(folder))
    assert sequence_bytes(cell(beside).job.fit, 64) == sequence_bytes(fit(DENSE), 64) / 2
    assert sequence_bytes(cell(beside, server_args="--kv-cache-dtype bfloat16").job.fit, 64) == sequence_bytes(
        fit(DENSE), 64
    )


def test_the_fullest_pipeline_stage_decides():
    assert [len(stage) for stage in paging.stages(32, 3)] == [11, 11, 10]
    assert [len(stage) for stage in paging.stages(61, 4)] == [15, 15, 16, 15]
    assert fit(DENSE, pp=3, server_args=SIZED).kv_tokens == 8 * GIB // (11 * LAYER_TOKEN_BYTES) // 64 * 64
    first, middle, last = fit(DENSE, pp=3).weights.by_stage
    assert (first - middle, first + middle + last) == pytest.approx((1.051e9, 16.06e9))


def test_tp_takes_buffers_and_more_of_them_on_nvlink():
    def lost_gib(gpu):
        alone, split = (fit(DENSE, gpu=gpu, tp=tp) for tp in (1, 2))
        return (alone.cache_bytes + 16.06e9 / 2 - split.cache_bytes) / GIB

    assert 0 < lost_gib("h100pcie") < 0.5 < 1.5 < lost_gib("h100") < 2.1


def test_a_thin_margin_is_warned_of_and_not_chosen():
    (warning,) = cell(shape(LARGE, 141.1), tp=2, gpus=2, server_args="--gpu-memory-utilization 0.93").warnings
    assert warning.startswith("Thin margin: each GPU has about 3.")
    assert cell(shape(LARGE, 141.1), "h200", tp=2, gpus=2).warnings == []
    assert not cell(shape(LARGE, 152), layout="auto", gpus=4).job.fit.in_doubt


@pytest.mark.parametrize(
    ("size_gb", "gpu", "settings", "advice"),
    [
        (100, "h100", {}, "The smallest layout that fits is TP2: set tp: 2"),
        (100, "h100", {"gpus": 1}, "The smallest layout that fits is TP2: set tp: 2, with gpus: 2"),
        (170, "h100", {"tp": 2}, "is TP4: set tp: 4"),
        (141, "gh200", {}, "is TP2: set tp: 2, on a machine of 2 GPUs"),
        (141, "rtx4090", {}, "which needs a machine of 8 GPUs"),
        (
            689,
            "l4",
            {},
            "No layout of up to 16 of them fits: choose a larger GPU, a quantised model or a shorter context",
        ),
    ],
)
def test_a_cell_that_does_not_fit_names_the_smallest_layout_that_does(size_gb, gpu, settings, advice):
    assert cell(shape(LARGE, size_gb), gpu, **settings).reason.endswith(advice)


@pytest.mark.parametrize(
    ("changes", "flags", "cause"),
    [
        ({"layer_types": ["full_attention", "psychic_attention"] * 16}, "", "the layer type psychic_attention"),
        ({"layer_types": ["full_attention"] * 3}, "", "3 layer types for 32 layers"),
        ({"layer_types": ["sliding_attention"] * 32}, "", "no sliding_window"),
        ({"full_attention_interval": 4}, "", "recurrent layers of an unknown kind"),
        ({"vocab_size": -1}, "", "vocab_size is -1"),
        ({"block_configs": [{"attention": {"no_op": True}}] * 32}, "", "no attention layer"),
        ({"mamba_d_state": 16}, "", "mamba_d_state"),
        ({"compress_ratios": [4, 128]}, "", "compress_ratios"),
        ({}, "--kv-cache-dtype turboquant_k8v4", "a KV cache of turboquant_k8v4"),
        ({}, "-sc.method mtp", "--speculative-config"),
    ],
)
def test_what_is_not_understood_is_not_checked(changes, flags, cause):
    planned = cell(shape(DENSE | changes, 16), server_args=flags)
    assert planned.fits
    assert planned.warnings[0].startswith("Fit not checked: ")
    assert cause in planned.warnings[0]
    assert planned.job.fit.kv_tokens is None
    assert planned.job.fit.sequences == pytest.approx(fit(DENSE, 16).sequences * 32 / planned.job.shape.layers, rel=0.1)
    assert "the weights take" in cell(shape(DENSE | changes, 160), server_args=flags).reason


@pytest.mark.parametrize("flags", ["-sc.method ngram", "--enable-lora", "--kv-cache-dtype turboquant_k8v4"])
def test_a_flag_that_is_not_understood_leaves_the_expected_load_and_time_as_they_were(flags):
    settings = {"gpus": 1, "workload": {"input_len": 2000, "output_len": 300}}
    base, other = (cell(shape(LARGE, 40), server_args=one, **settings).job for one in ("", flags))
    assert other.load.capacity == base.load.capacity < base.server.batch_limit / 10
    run = PlannedRun("", base.load.capacity, 0)
    assert estimate.running(other, run) == estimate.running(base, run)
    assert speed.rate(other.fit, 1024) == speed.rate(base.fit, 1024)


@pytest.mark.parametrize(("size_gb", "like"), [(100, "fp8"), (200, "bitsandbytes")])
def test_weights_that_are_quantised_in_part_are_guessed_to_have_eight_bits_if_that_fits(size_gb, like):
    partly, wholly = (fit(LARGE, size_gb, server_args=f"--quantization {name}") for name in ("torchao", like))
    assert wholly.sequences <= partly.sequences <= 2 * wholly.sequences


def test_a_guess_at_the_cache_does_not_set_a_hybrids_batch_limit():
    small = "--kv-cache-memory-bytes 100M"
    assert fit(DENSE | tiny.CONFIGS["hybrid"], server_args=small).state_limit
    assert fit(DENSE | tiny.CONFIGS["hybrid"], server_args=f"{small} --enable-lora").state_limit is None


def test_a_stated_cache_or_a_quantising_flag_does_not_make_anything_fit():
    large, stated = shape(LARGE, 72), "--kv-cache-memory-bytes "
    assert "the KV cache that server_args asks for" in cell(large, server_args=stated + "60G").reason
    assert cell(large, tp=2, server_args=stated + "20G").fits
    assert "Fit not checked" in cell(large, "a100", server_args=stated + "10G").warnings[0]
    assert "even at four bits" in cell(shape(LARGE, 141), "l4", server_args="--quantization torchao").reason
    assert cell(shape(LARGE, 141), server_args="--quantization torchao").fits


def test_shards_must_divide_the_copies_of_a_kv_head():
    assert "cannot be divided into 3" in cell(shape(DENSE | LATENT, 16), tp=8, server_args="-dcp 3").reason


def test_a_vision_encoder_widens_the_doubt():
    assert fit(DENSE | {"vision_config": {"depth": 27}}).doubt_bytes == fit(DENSE).doubt_bytes + 3 * 2**30


@pytest.mark.parametrize("gpu", ["h100", "h200", "b200"])
def test_on_nvlink_a_dense_model_is_not_given_pp_on_an_assumption(gpu):
    assert cell(shape(LARGE, 72), gpu, layout="auto").job.layout.pp == 1
    assert any(job.layout.pp == 1 < job.layout.tp for job in cell(shape(LARGE, 72), gpu, layout="search").jobs)


KEYS = [*LATENT, *tiny.CONFIGS["hybrid"], *tiny.CONFIGS["sliding"], "layer_types", "block_configs", "text_config"]
KEYS += ["quantization_config", "head_dim", "hybrid_override_pattern", "linear_attn_config", "first_k_dense_replace"]
ODD = st.sampled_from([None, 0, -1, 1, 3, 2.5, 10**12, "", "x", [], [1], ["x"], {}, {"x": 1}, True])


@given(st.sampled_from([{}, LATENT, *tiny.CONFIGS.values()]), st.dictionaries(st.sampled_from(KEYS), ODD, max_size=3))
def test_an_odd_config_is_planned_or_not_checked(family, changes):
    planned = cell(shape(DENSE | family | changes, 16), layout="auto", gpus=2)
    assert planned.reason or planned.job.load.cautious_tok_s > 0 or "Fit not checked" in planned.warnings[-1]


def test_a_shape_survives_being_passed_as_plain_data(tmp_path):
    hybrid = look_up(tiny.write(tmp_path, "hybrid"))
    assert ModelShape(**json.loads(json.dumps(asdict(hybrid)))) == hybrid
