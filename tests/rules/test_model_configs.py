"""Reading a model's config and files, however they are spelled and whichever are missing."""

import json
from dataclasses import replace

import pytest

from rentbench.plugins.plugin_utils.capacity.model_config import from_config
from rentbench.plugins.plugin_utils.capacity.shapes import look_up
from support import planning
from support.planning import LLAMA_8B, LLAMA_70B, cell, shape, write_sparse

SHARDS = [f"model-0000{number}-of-00004.safetensors" for number in range(1, 5)]
INDEX = "model.safetensors.index.json"


def in_folder(model_shape, gpu="h100", **settings):
    return cell(model_shape, gpu, models=["/srv/model"], **settings)


def pointer(size):
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize {size}\n"


def index(total_size):
    return json.dumps({"metadata": {"total_size": total_size}, "weight_map": dict(zip("abcd", SHARDS, strict=True))})


def folder_shape(folder, config, files):
    """`files` has the text of each file, or its size in GB."""
    for name, content in {"config.json": json.dumps(config), **files}.items():
        if isinstance(content, str):
            (folder / name).write_text(content)
        else:
            write_sparse(folder / name, content * 1e9)
    return look_up(str(folder))


@pytest.mark.parametrize(
    ("files", "size_gb"),
    [
        pytest.param({"tokenizer.json": 0.01, "training_args.bin": "x"}, 141.1, id="only a config"),
        pytest.param(dict.fromkeys(SHARDS, pointer(36 * 10**9)), 144, id="pointers"),
        pytest.param({INDEX: pointer(999)} | dict.fromkeys(SHARDS, pointer(36 * 10**9)), 144, id="all are pointers"),
        pytest.param({INDEX: index(143e9)}, 143, id="only an index"),
        pytest.param({INDEX: index(143e9), SHARDS[0]: 19}, 143, id="an index and one shard"),
        pytest.param({SHARDS[0]: 19}, 141.1, id="one shard"),
        pytest.param(dict.fromkeys(SHARDS, 0) | {SHARDS[0]: 19}, 141.1, id="empty shards"),
        pytest.param({"model.safetensors": 0.5}, 141.1, id="a download that broke off"),
    ],
)
def test_missing_weights_still_count_against_a_small_gpu(tmp_path, files, size_gb):
    found = folder_shape(tmp_path, LLAMA_70B, files)
    assert (found.size_gb, found.weights_missing) == (pytest.approx(size_gb, abs=0.05), True)
    assert "the weights take 14" in in_folder(found, "rtx4090", gpus=1).reason
    assert (
        in_folder(found, tp=4).warnings[0].startswith("Files of its weights are missing, so their size is an estimate")
    )
    assert in_folder(found, tp=4, server_args="--load-format dummy").warnings == []


def test_a_repository_without_weights_serves_only_random_ones():
    found = from_config(LLAMA_8B, {"model.gguf": 5 * 10**9})
    assert (cell(found).impossible, "has no weights" in cell(found).reason) == (True, True)
    random = cell(found, server_args="--load-format dummy")
    assert (random.fits, random.job.download.size_gb) == (True, 0)


def test_whole_files_give_the_size_whatever_their_index_says(tmp_path):
    found = folder_shape(tmp_path, LLAMA_70B, {INDEX: index(999e9)} | dict.fromkeys(SHARDS, 35))
    assert (found.size_gb, found.weights_missing) == (140, False)


def test_a_quantised_copy_is_not_sized_by_the_index_of_its_original(tmp_path):
    config = LLAMA_70B | {"quantization_config": {"quant_method": "awq", "bits": 4}}
    assert folder_shape(tmp_path, config, {INDEX: index(141e9)}).size_gb == pytest.approx(39.8, rel=0.03)


def test_missing_weights_of_an_unknown_precision_are_not_checked_and_take_at_least_four_bits():
    unknown = from_config(LLAMA_70B | {"quantization_config": {"quant_algo": "MIXED_PRECISION"}}, {})
    assert "the precision in quantization_config" in in_folder(unknown).warnings[-1]
    assert in_folder(unknown, "rtx4090").lacks_memory


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"expert_count": 128}, "expert_count without num_experts"),
        ({"num_experts": 128, "intermediate_size": None}, "no moe_intermediate_size"),
        ({"intermediate_size": None}, "no intermediate_size"),
    ],
)
def test_missing_weights_that_the_config_does_not_count_in_full_are_not_checked(keys, named):
    assert named in in_folder(from_config(LLAMA_8B | keys, {})).job.fit.unchecked


@pytest.mark.parametrize(("layers", "unread"), [(80.0, ""), ("80", "num_hidden_layers is '80'")])
def test_a_count_that_is_not_written_as_an_integer_still_gives_the_size(layers, unread):
    found = from_config(LLAMA_70B | {"num_hidden_layers": layers}, {})
    assert (found.size_gb, found.unread) == (pytest.approx(141.1, abs=0.05), unread)
    assert in_folder(found, "rtx4090", gpus=1).lacks_memory


@pytest.mark.parametrize("name", planning.REAL_CONFIGS)
def test_the_size_from_a_real_config_is_its_checkpoints_within_3_percent(shared_data, name):
    config = planning.real_config(shared_data, name)
    if name == "nvidia--Llama-3.1-70B-Instruct-FP8":  # it has this in a file of its own
        config["quantization_config"] = {"quant_algo": "FP8"}
    assert from_config(config, {}).size_gb == pytest.approx(planning.REAL_CONFIGS[name][0], rel=0.03)


USUAL = {"num_hidden_layers": 6, "hidden_size": 512, "num_attention_heads": 8, "num_key_value_heads": 2}


@pytest.mark.parametrize(
    "config",
    [
        {"n_layer": 6, "n_embd": 512, "n_head": 8, "n_head_kv": 2},
        {"num_layers": 6, "hidden_size": 512, "num_attention_heads": 8, "multi_query_group_num": 2},
        {"n_layers": 6, "d_model": 512, "n_heads": 8, "attn_config": {"kv_n_heads": 2}},
        {"hidden_size": 99, "text_config": {"n_layer": 6, "n_embd": 512, "n_head": 8, "num_kv_heads": 2}},
        {"llm_config": USUAL},
        {"language_config": USUAL, "text_config": None},
        {"thinker_config": {"text_config": USUAL}},
    ],
)
def test_each_spelling_gives_the_same_shape(config):
    assert replace(shape(config, 1), has_text_section=False) == shape(USUAL, 1)


def test_the_number_of_layers_can_be_that_of_their_types():
    config = {key: value for key, value in LLAMA_8B.items() if key != "num_hidden_layers"}
    config |= {"mamba_num_heads": 64, "mamba_head_dim": 64, "ssm_state_size": 128, "conv_kernel": 4, "n_groups": 8}
    listed = config | {"layers_block_type": ["mamba", "mlp", "attention"] * 4}
    lettered = config | {"hybrid_override_pattern": "M-*" * 4}
    assert shape(listed, 300) == shape(lettered, 300) == shape(listed | {"num_hidden_layers": 12}, 300)
    assert str(cell(shape(listed, 300), layout="auto").job.layout) == "1 × TP8"


def test_what_a_config_leaves_out_has_the_default_of_its_class():
    llava = from_config({"model_type": "llava", "text_config": {"model_type": "llama", "vocab_size": 32064}}, {})
    assert (llava.depth, llava.kv_heads, llava.head_dim, llava.unread) == (32, 32, 128, "")
    assert llava.size_gb == pytest.approx(2 * 6.74, rel=0.01)
    gemma = from_config({"model_type": "gemma3", "text_config": {"hidden_size": 2560, "num_hidden_layers": 34}}, {})
    assert (gemma.heads, gemma.kv_heads, gemma.head_dim, gemma.context, gemma.weights.tied) == (8, 4, 256, 131072, True)
    assert from_config({"model_type": "mistral", "sliding_window": None}, {}).stack[0].attention.window == 0


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"depth": 40, "hidden_size": 4096, "num_attention_heads": 32}, "no num_hidden_layers"),
        ({"model_type": "mamba", "n_layer": 64, "d_model": 2560}, "no num_attention_heads"),
        (LLAMA_8B | {"hidden_size": "auto"}, "hidden_size is 'auto'"),
        (LLAMA_8B | {"num_hidden_layers": True}, "num_hidden_layers is True"),
        (LLAMA_8B | {"quantization_config": "fp8"}, "quantization_config is 'fp8'"),
        ([], "no num_hidden_layers"),
    ],
)
def test_a_config_that_is_not_understood_names_its_key_and_is_still_weighed(tmp_path, config, named):
    found = folder_shape(tmp_path, config, {"model.safetensors": 200})
    assert "the weights take 200.0 GB" in cell(found).reason
    assert cell(found, layout="auto").job.layout.size >= 4
    for layout in ({"tp": 3}, {"dp": 8}):  # nothing is known that would forbid these
        planned = cell(found, **layout)
        assert (planned.fits, named in planned.warnings[-1], planned.job.fit.kv_tokens) == (True, True, None)


def test_nothing_is_estimated_from_neither_a_shape_nor_a_size():
    planned = in_folder(from_config({"depth": 40}, {}), layout="search")
    assert (planned.job.fit, [str(job.layout) for job in planned.jobs]) == (None, ["8 × TP1"])
    assert "their size is unknown" in planned.warnings[0]
    assert "no num_hidden_layers" in planned.warnings[1]
