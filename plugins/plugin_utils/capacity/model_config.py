"""A model's shape, from its config.json or Mistral's params.json."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..config.model_shape import USUAL_VOCABULARY, Attention, ModelShape
from ..protocol.weights import needed_files
from . import layer_stack, weight_parts
from .layer_stack import Config, UnreadError

MAX_LAYERS = 1000
# What a value of the wrong type, or a missing one, leads to.
_MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
# Gemma 3's published configs leave out whatever has the default value of its class in Transformers.
_GEMMA_3 = {"head_dim": 256, "num_attention_heads": 8, "num_key_value_heads": 4, "vocab_size": 262208}
_GEMMA_3 |= {"tie_word_embeddings": True}


def from_config(config: Config, sizes: Mapping[str, int]) -> ModelShape | None:
    """Work out a model's shape, or return None for an architecture with other keys.

    One that is understood only in part says so in `unread`.
    """
    try:
        text = {**config, **config.get("text_config", {}), **(config.get("moe") or {})}
        outline = _outline(text, sizes)
    except _MALFORMED:
        return None
    if outline is None:
        return None
    try:
        return _detailed(outline, (_GEMMA_3 if text.get("model_type") == "gemma3_text" else {}) | text)
    except UnreadError as part:
        return replace(outline, unread=str(part))
    except _MALFORMED as error:
        return replace(outline, unread=f"no {error.args[0]}" if isinstance(error, KeyError) else "malformed values")


def _first(config: Config, *keys: str) -> Any:
    return next((config[key] for key in keys if config.get(key)), None)


def _depth(config: Config) -> Any:
    return _first(config, "num_hidden_layers", "n_layer", "n_layers")


def _outline(config: Config, sizes: Mapping[str, int]) -> ModelShape | None:
    layers, heads = _depth(config), _first(config, "num_attention_heads", "n_head", "n_heads")
    width = _first(config, "hidden_size", "n_embd", "dim")
    if not (layers and heads and width) or layers > MAX_LAYERS:
        return None
    kv_heads = _first(config, "num_key_value_heads", "n_kv_heads") or heads
    head_dim = config.get("head_dim") or width // heads
    if config.get("kv_lora_rank"):  # latent attention keeps one vector a token, in place of keys and values
        kv_heads, head_dim = 1, (config["kv_lora_rank"] + config.get("qk_rope_head_dim", 0)) // 2
    experts = _first(config, "num_experts", "n_routed_experts", "num_local_experts")
    expert_width = _first(config, "moe_intermediate_size", "expert_hidden_dim", "intermediate_size")
    expert_width = max(expert_width) if isinstance(expert_width, list) else expert_width
    groups = weight_parts.quantised_groups(config)
    return ModelShape(
        size_gb=round(sum(needed_files(sizes).values()) / 1e9, 3),
        layers=(config.get("layer_types") or []).count("full_attention") or layers,
        heads=heads,
        kv_heads=kv_heads,
        head_dim=head_dim,
        experts=experts,
        expert_width=expert_width if experts else None,
        active_share=min(1, (config.get("num_experts_per_tok") or experts) / experts) if experts else 1,
        group_size=next((group["group_size"] for group in groups if (group.get("group_size") or 0) > 0), None),
        context=None if config.get("rope_scaling") else _first(config, "max_position_embeddings", "n_positions"),
        width=width,
    )


def _detailed(outline: ModelShape, stated: Config) -> ModelShape:
    config = {**stated, "hidden_size": outline.width}
    sizes = [config.get(key) for key in ("hidden_size", "vocab_size", "intermediate_size", "moe_intermediate_size")]
    sizes += [group.get("bits") for group in weight_parts.quantised_groups(config)]
    if any(isinstance(size, int | float) and size < 0 for size in sizes):
        raise UnreadError("a negative size")
    stack = layer_stack.read(config, _depth(config), _usual_attention(outline, config))
    if not any(layer.attention for layer in stack):
        raise UnreadError("no attention layer")
    kinds = tuple(dict.fromkeys(stack))
    per_token = _first(config, "num_experts_per_tok", "top_k_experts", "moe_topk", "moe_k") or outline.experts
    per_token = max(per_token) if isinstance(per_token, list) else per_token
    shape = replace(
        outline,
        ffn_width=max(weight_parts.ffn_widths(config, len(stack))),
        vocabulary=config.get("vocab_size") or USUAL_VOCABULARY,
        experts_per_token=min(per_token or 0, outline.experts or 0),
        kv_dtype=_kv_dtype(weight_parts.quantised_groups(config)[0]),
        has_vision=bool(config.get("vision_config")),
        kinds=kinds,
        pattern=tuple(map(kinds.index, stack)),
    )
    return replace(shape, weights=weight_parts.count(config, shape))


def _usual_attention(outline: ModelShape, config: Config) -> Attention:
    if config.get("kv_lora_rank"):
        index = config.get("index_head_dim") or 0  # in fp8, with a four-byte scale for every 128 values
        return Attention(1, 2 * outline.head_dim, latent=True, index_bytes=index + index // 128 * 4)
    key = config.get("head_dim") or outline.head_dim
    single = config.get("multi_query") and not config.get("new_decoder_architecture")
    kv_heads = _first(config, "num_key_value_heads", "n_kv_heads", "multi_query_group_num", "num_kv_heads")
    return Attention(1 if single else kv_heads or outline.heads, key + (config.get("v_head_dim") or key))


def _kv_dtype(quantization: Config) -> str:
    if scheme := quantization.get("kv_cache_scheme"):
        return "nvfp4" if scheme.get("num_bits") == 4 else "fp8"
    return str(quantization.get("kv_cache_quant_algo") or "").lower()
