"""Bring a model's config into one form: without sections, with one name for each key, and with its defaults."""

from collections.abc import Mapping
from typing import Any

Config = Mapping[str, Any]

# The sections that describe the language model, or a part of it.
SECTIONS = ("thinker_config", "text_config", "llm_config", "language_config", "moe", "attn_config", "ffn_config")
_OTHER_NAMES = {
    "num_hidden_layers": ("n_layer", "n_layers", "num_layers", "decoder_layers"),
    "hidden_size": ("n_embd", "n_embed", "d_model", "dim", "model_dim"),
    "num_attention_heads": ("n_head", "n_heads", "num_heads", "attention_heads", "decoder_attention_heads"),
    "num_key_value_heads": (
        *("n_kv_heads", "num_kv_heads", "n_head_kv", "kv_n_heads", "multi_query_group_num", "num_attention_groups"),
    ),
    "head_dim": ("kv_channels", "attention_head_dim"),
    "intermediate_size": ("n_inner", "ffn_dim", "ffn_hidden_size", "d_ff", "hidden_dim", "decoder_ffn_dim"),
    "vocab_size": ("padded_vocab_size",),
    "tie_word_embeddings": ("tied_embeddings",),
    "dtype": ("torch_dtype",),
    "layer_types": ("layers_block_type",),
    "num_experts": (
        *("n_routed_experts", "num_local_experts", "moe_num_experts", "num_routed_experts", "num_moe_experts"),
        "n_experts",
    ),
    "num_experts_per_tok": ("top_k_experts", "moe_topk", "moe_top_k", "moe_k", "num_experts_per_token"),
    "moe_intermediate_size": ("expert_hidden_dim", "expert_ffn_hidden_size"),
    "moe_shared_expert_intermediate_size": ("shared_expert_intermediate_size",),
    "n_shared_experts": ("num_shared_experts", "moe_num_shared_experts"),
    "decoder_sparse_step": ("interleave_moe_layer_step", "expert_layer_period"),
}
_NEMOTRON_LETTERS = {"*": "attention", "M": "mamba", "-": "mlp", "E": "moe"}

# A config may leave out whatever has the default value of its class. These are the defaults in Transformers 5.19, by
# model_type. None stands where a class has no such key, or works it out from the others.
_SIZES = (
    *("num_hidden_layers", "hidden_size", "num_attention_heads", "num_key_value_heads", "head_dim"),
    *("intermediate_size", "vocab_size", "max_position_embeddings"),
)
_DEFAULT_SIZES = {
    "cohere": (40, 8192, 64, None, None, 22528, 256000, 8192),
    "cohere2": (40, 8192, 64, None, None, 22528, 256000, 8192),
    "gemma": (28, 3072, 16, 16, 256, 24576, 256000, 8192),
    "gemma2": (26, 2304, 8, 4, 256, 9216, 256000, 8192),
    "gemma3_text": (26, 2304, 8, 4, 256, 9216, 262208, 131072),
    "gpt2": (12, 768, 12, None, None, None, 50257, None),
    "gpt_neox": (44, 6144, 64, None, None, 24576, 50432, 2048),
    "gpt_oss": (36, 2880, 64, 8, 64, 2880, 201088, 131072),
    "granite": (32, 4096, 32, None, None, 11008, 32000, 2048),
    "llama": (32, 4096, 32, None, None, 11008, 32000, 2048),
    "llama4_text": (48, 5120, 40, 8, 128, 8192, 202048, 131072),
    "mistral": (32, 4096, 32, 8, None, 14336, 32000, 131072),
    "mixtral": (32, 4096, 32, 8, None, 14336, 32000, 131072),
    "olmo2": (32, 4096, 32, None, None, 11008, 50304, 2048),
    "opt": (12, 768, 12, None, None, 3072, 50272, 2048),
    "phi": (24, 2048, 32, None, None, 8192, 51200, 2048),
    "phi3": (32, 3072, 32, None, None, 8192, 32064, 4096),
    "qwen2": (32, 4096, 32, 32, None, 22016, 151936, 32768),
    "qwen2_5_vl_text": (80, 8192, 64, 8, None, 29568, 152064, 32768),
    "qwen2_vl_text": (80, 8192, 64, 8, None, 29568, 152064, 32768),
    "qwen3": (32, 4096, 32, 32, 128, 22016, 151936, 32768),
    "qwen3_moe": (24, 2048, 32, 4, None, 6144, 151936, 32768),
    "starcoder2": (30, 3072, 24, 2, None, 12288, 49152, 4096),
}
_OTHER_DEFAULTS: dict[str, Config] = {
    "cohere2": {"sliding_window": 4096, "sliding_window_pattern": 4},
    "falcon": {"multi_query": True},
    "gemma2": {"sliding_window": 4096, "sliding_window_pattern": 2},
    "gemma3_text": {"sliding_window": 4096, "sliding_window_pattern": 6},
    "gpt2": {"n_positions": 1024},
    "gpt_bigcode": {"multi_query": True},
    "gpt_oss": {"num_experts": 128, "num_experts_per_tok": 4, "sliding_window": 128, "sliding_window_pattern": 2},
    "llama4_text": {"num_experts": 16, "num_experts_per_tok": 1, "n_shared_experts": 1, "intermediate_size_mlp": 16384},
    "mistral": {"sliding_window": 4096},
    "mixtral": {"num_experts": 8, "num_experts_per_tok": 2},
    "qwen3_moe": {"num_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 768},
}
_TIED = (
    *("bloom", "cohere", "cohere2", "falcon", "gemma", "gemma2", "gemma3_text", "gpt2", "gpt_bigcode", "opt"),
    *("smollm3", "starcoder2"),
)
# The language model of a multimodal one, where its section has no model_type.
_LANGUAGE_MODELS = {"gemma3": "gemma3_text", "llama4": "llama4_text", "llava": "llama", "llava_next": "llama"}


def normalised(config: Config) -> dict[str, Any]:
    """Return the language model's keys, each under the name that most configs use."""
    stated = flattened(config)
    if letters := stated.get("hybrid_override_pattern"):
        stated["layer_types"] = stated.get("layer_types") or [_NEMOTRON_LETTERS.get(one, one) for one in str(letters)]
    each_layer = stated.get("layer_types") or stated.get("block_configs")
    if isinstance(each_layer, list) and not stated.get("num_hidden_layers"):
        stated["num_hidden_layers"] = len(each_layer)
    family = str(stated.get("model_type"))
    return _defaults(_LANGUAGE_MODELS.get(family, family)) | stated


def flattened(config: Config) -> dict[str, Any]:
    """Return the keys that a config states, under their usual names. Those of a section win."""
    flat = dict(config)
    for name, others in _OTHER_NAMES.items():
        given = [config[key] for key in (name, *others) if config.get(key) is not None]
        if given:
            flat[name] = given[0]
    for section in SECTIONS:
        if isinstance(config.get(section), dict):
            flat |= flattened(config[section])
    return flat


def _defaults(family: str) -> dict[str, Any]:
    sizes = {name: size for name, size in zip(_SIZES, _DEFAULT_SIZES.get(family, ()), strict=False) if size}
    return {**sizes, **_OTHER_DEFAULTS.get(family, {}), "tie_word_embeddings": family in _TIED}
