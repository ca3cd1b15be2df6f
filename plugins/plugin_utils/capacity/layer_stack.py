"""Read from a model's config what each of its layers keeps in the cache."""

import re
from dataclasses import replace

from ..config.model_shape import Attention, Layer, Recurrence
from .config_keys import Config

FULL, SLIDING, CHUNKED, RECURRENT, BOTH, NEITHER = "full", "sliding", "chunked", "recurrent", "both", "neither"
_LAYER_TYPES = {
    **dict.fromkeys(("full_attention", "attention", "indexed_attention", "deepseek_sparse_attention"), FULL),
    **dict.fromkeys(("linear_attention", "mamba", "conv"), RECURRENT),
    **dict.fromkeys(("mlp", "moe"), NEITHER),
    "sliding_attention": SLIDING,
    "chunked_attention": CHUNKED,
}
# Keys of families whose caches are laid out in other ways than any that is read here.
_OTHER_CACHES = re.compile(
    r"compress_ratios?|cross_attention_layers|is_encoder_decoder|hybrid_layer_pattern|swa_\w+|\w*block_types"
    r"|sparse_attention_config|attention_layers|local_layer_ids|layer_group_size"
)
_OF_RECURRENCE = re.compile(r"(mamba|ssm|linear_(attn|num|key|conv))_\w+")


class UnreadError(Exception):
    """Names the part of a config that is not understood."""


def read(config: Config, depth: int, usual: Attention) -> list[Layer]:
    """List a model's layers. `usual` is the attention of a layer that the config says nothing more about."""
    _refuse_keys(config, _OTHER_CACHES)
    if "block_configs" in config:
        stack = [_searched_layer(block["attention"], config, usual) for block in config["block_configs"]]
    else:
        stack = _typed_layers(config, depth, usual)
    if not any(layer.attention for layer in stack):
        raise UnreadError("no attention layer")
    return stack


def _typed_layers(config: Config, depth: int, usual: Attention) -> list[Layer]:
    kinds = _kinds(config, depth)
    if len(kinds) != depth:
        raise UnreadError(f"{len(kinds)} layer types for {depth} layers")
    if {RECURRENT, BOTH}.isdisjoint(kinds) and not config.get("layer_types"):
        _refuse_keys(config, _OF_RECURRENCE)
    own = depth - (config.get("num_kv_shared_layers") or 0)  # the others read an earlier layer's cache
    return [_layer(kind if index < own else NEITHER, config, usual) for index, kind in enumerate(kinds)]


def _refuse_keys(config: Config, pattern: re.Pattern[str]) -> None:
    if found := [key for key, value in config.items() if value and pattern.fullmatch(key)]:
        raise UnreadError(found[0])


def _kinds(config: Config, depth: int) -> list[str]:
    def every(period: int, others: str) -> list[str]:
        return [others if (index + 1) % period else FULL for index in range(depth)]

    def full_at(indices: object) -> list[str]:
        return [FULL if isinstance(indices, list | range) and index in indices else RECURRENT for index in range(depth)]

    if listed := config.get("layer_types"):
        if unknown := set(listed) - _LAYER_TYPES.keys():
            raise UnreadError(f"the layer type {min(unknown)} in layer_types")
        return [_LAYER_TYPES[name] for name in listed]
    if period := config.get("full_attention_interval"):
        return every(period, RECURRENT)
    if kimi := config.get("linear_attn_config"):
        return full_at([number - 1 for number in kimi["full_attn_layers"]])
    if indices := config.get("attn_layer_indices") or config.get("full_attn_idxs"):
        return full_at(indices)
    if period := config.get("attn_layer_period"):
        return full_at(range(config["attn_layer_offset"], depth, period))
    if config.get("model_type") == "falcon_h1":
        return [BOTH] * depth
    if not all(config.get("attn_type_list") or ()):
        raise UnreadError("attn_type_list")
    if config.get("attention_chunk_size"):
        return every(config.get("no_rope_layer_interval") or 4, CHUNKED)
    if not config.get("sliding_window") or config.get("use_sliding_window") is False:
        return [FULL] * depth
    period = config.get("sliding_window_pattern")
    return every(len(period) if isinstance(period, str) else period, SLIDING) if period else [SLIDING] * depth


def _layer(kind: str, config: Config, usual: Attention) -> Layer:
    if kind == SLIDING:
        return Layer(replace(usual, window=config["sliding_window"]))
    if kind == CHUNKED:
        return Layer(replace(usual, window=config["attention_chunk_size"], chunked=True))
    if wide := config.get("global_head_dim"):  # Gemma 4
        fewer = config.get("attention_k_eq_v") and config.get("num_global_key_value_heads")
        usual = replace(usual, kv_heads=fewer or usual.kv_heads, head_values=2 * wide)
    return Layer(usual if kind in (FULL, BOTH) else None, _recurrence(config) if kind in (RECURRENT, BOTH) else None)


def _searched_layer(attention: Config, config: Config, usual: Attention) -> Layer:
    """Read one of `block_configs`.

    Nemotron's architecture search describes each layer by itself, and leaves some without attention.
    """
    if attention.get("no_op") or attention.get("replace_with_linear"):
        return Layer()
    kv_heads = attention.get("num_key_value_heads") or config["num_attention_heads"] // attention["n_heads_in_group"]
    return Layer(replace(usual, kv_heads=kv_heads))


def _recurrence(config: Config) -> Recurrence:
    """Work out the size of a recurrent layer's state. The sizes are those of vLLM's `MambaStateShapeCalculator`."""
    width = config["hidden_size"]
    if heads := config.get("linear_num_value_heads"):  # Qwen3-Next, Qwen3.5
        key, value = config["linear_key_head_dim"], config["linear_value_head_dim"]
        channels = 2 * config.get("linear_num_key_heads", heads) * key + heads * value
        convolution = channels * (config.get("linear_conv_kernel_dim", 4) - 1)
        wide = config.get("mamba_ssm_dtype") == "float32"
        return Recurrence(heads * key * value, 4 if wide else 0, convolution)
    if kimi := config.get("linear_attn_config"):
        inner = kimi["num_heads"] * kimi["head_dim"]
        return Recurrence(inner * kimi["head_dim"], 4, 3 * inner * (kimi["short_conv_kernel_size"] - 1))
    if taps := config.get("conv_L_cache"):  # LFM2
        return Recurrence(0, 0, width * (taps - 1))
    if heads := config.get("mamba_num_heads"):  # Nemotron-H
        inner, size, kept = heads * config["mamba_head_dim"], config["ssm_state_size"], config["conv_kernel"] - 1
        wide = config.get("mamba_ssm_cache_dtype", "float32") == "float32"
        return Recurrence(inner * size, 4 if wide else 0, inner * kept, config["n_groups"], 2 * size * kept)
    if size := config.get("mamba_d_state"):  # Granite 4, Bamba and Falcon-H1; Jamba has no groups
        inner, kept = config.get("mamba_d_ssm") or config["mamba_expand"] * width, config["mamba_d_conv"] - 1
        groups = config.get("mamba_n_groups", 0)
        return Recurrence(inner * size, 0, inner * kept, groups or 1, 2 * size * kept if groups else 0)
    raise UnreadError("recurrent layers of an unknown kind, without mamba_d_state or the like")
