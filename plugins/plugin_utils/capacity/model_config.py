"""A model's shape, from its config.json or Mistral's params.json."""

import re
from collections.abc import Mapping
from dataclasses import replace

from ..config.model_shape import USUAL_VOCABULARY, Attention, Layer, ModelShape, Weights
from ..protocol.weights import needed_files
from . import checkpoint, layer_stack, weight_parts
from .config_keys import Config, normalised
from .context import with_context
from .layer_stack import UnreadError
from .model_task import other_task

MAX_LAYERS = 1000
# What a value of the wrong type, or a missing one, leads to.
_MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
_NEEDED = ("num_hidden_layers", "num_attention_heads", "hidden_size")
_COUNTS = (
    *("num_key_value_heads", "head_dim", "vocab_size", "intermediate_size", "kv_lora_rank"),
    *("num_experts", "num_experts_per_tok", "moe_intermediate_size", "n_shared_experts", "first_k_dense_replace"),
    *("qk_rope_head_dim", "v_head_dim", "index_head_dim", "num_nextn_predict_layers"),
)
_KINDS = {"quantization_config": dict, "layer_types": list, "block_configs": list}
# These may be lists, with a value for each layer.
_FOR_EACH_LAYER = ("intermediate_size", "num_experts_per_tok", "moe_intermediate_size")


def from_config(config: Config, sizes: Mapping[str, int]) -> ModelShape:
    """Work out a model's shape from its config and the sizes of its files.

    Where no file has weights, they are counted from the config. What is not understood is named in `unread`.
    """
    text, files = normalised(config), needed_files(sizes)
    is_missing = not any(map(checkpoint.has_weights, files))
    size_gb = 0 if is_missing else round(sum(files.values()) / 1e9, 3)
    try:
        shape = _read(text, size_gb, is_missing=is_missing)
    except (UnreadError, *_MALFORMED) as error:
        shape = _guessed(text, size_gb, _cause(error))
    return replace(with_context(shape, config), weights_missing=is_missing, other_task=other_task(config))


def _cause(error: Exception) -> str:
    if isinstance(error, UnreadError):
        return str(error)
    return f"no {error.args[0]}" if isinstance(error, KeyError) else "malformed values"


def _guessed(config: Config, size_gb: float, cause: str) -> ModelShape:
    """Stand a common shape in for an unknown one, so that the checkpoint's size can still be set against the GPUs."""
    each = 1 if config.get("quantization_config") else 4 if config.get("dtype") == "float32" else 2
    common = ModelShape(size_gb, layers=32, heads=32, kv_heads=8, head_dim=128, weights=Weights(bytes_each=each))
    return replace(common, is_guessed=True, unread=cause)


def _with_whole_numbers(config: Config) -> Config:
    """Read counts that are written as 4096.0 or "4096"."""
    written = {key: re.fullmatch(r"(\d{1,9})(\.0)?", str(config.get(key))) for key in (*_NEEDED, *_COUNTS)}
    return {**config, **{key: int(number[1]) for key, number in written.items() if number}}


def _check_values(config: Config) -> None:
    for key in (*_NEEDED, *_COUNTS):
        value = config.get(key)
        if key in _NEEDED and not value:
            raise UnreadError(f"no {key}")
        counts = value if isinstance(value, list) and key in _FOR_EACH_LAYER else [value or 0]
        most = MAX_LAYERS if key == "num_hidden_layers" else 10**7
        if not all(type(count) is int and 0 <= count <= most for count in counts):
            raise UnreadError(f"{key} is {value!r:.40}")
    for key, kind in _KINDS.items():
        if not isinstance(config.get(key) or kind(), kind):
            raise UnreadError(f"{key} is {config[key]!r:.40}")


def _largest(value: int | list[int] | None) -> int:
    return max(value, default=0) if isinstance(value, list) else value or 0


def _read(config: Config, size_gb: float, *, is_missing: bool) -> ModelShape:
    # A count in quotes still tells the model's size, but vLLM may refuse it.
    unread = next((f"{key} is {config[key]!r}" for key in (*_NEEDED, *_COUNTS) if isinstance(config.get(key), str)), "")
    config = _with_whole_numbers(config)
    _check_values(config)
    outline = _outline(config, size_gb)
    depth, usual = config["num_hidden_layers"], _usual_attention(outline, config)
    try:
        stack = layer_stack.read(config, depth, usual)
    except (UnreadError, *_MALFORMED) as error:
        stack, unread = [Layer(usual)] * depth, _cause(error)
    kinds = tuple(dict.fromkeys(stack))
    shape = replace(outline, kinds=kinds, pattern=tuple(map(kinds.index, stack)))
    if is_missing:
        shape = replace(shape, size_gb=weight_parts.expected_gb(config, shape))
        unread = unread or weight_parts.uncounted(config, shape)
    shape = replace(shape, weights=weight_parts.count(config, shape))
    return replace(shape, kinds=(), pattern=(), unread=unread) if unread else shape


def _outline(config: Config, size_gb: float) -> ModelShape:
    layers, heads, width = (config[key] for key in _NEEDED)
    is_single = config.get("multi_query") and not config.get("new_decoder_architecture")
    kv_heads = 1 if is_single else config.get("num_key_value_heads") or heads
    head_dim = config.get("head_dim") or width // heads
    if config.get("kv_lora_rank"):  # latent attention keeps one vector a token, in place of keys and values
        kv_heads, head_dim = 1, (config["kv_lora_rank"] + config.get("qk_rope_head_dim", 0)) // 2
    experts = config.get("num_experts") or None
    per_token = min(_largest(config.get("num_experts_per_tok")) or experts, experts) if experts else 0
    expert_width = _largest(config.get("moe_intermediate_size") or config.get("intermediate_size"))
    groups = weight_parts.quantised_groups(config)
    return ModelShape(
        size_gb=size_gb,
        layers=(config.get("layer_types") or []).count("full_attention") or layers,
        heads=heads,
        kv_heads=kv_heads,
        head_dim=head_dim,
        experts=experts,
        expert_width=expert_width if experts and expert_width else None,
        experts_per_token=per_token,
        active_share=per_token / experts if experts else 1,
        group_size=next((group["group_size"] for group in groups if (group.get("group_size") or 0) > 0), None),
        width=width,
        ffn_width=max(weight_parts.ffn_widths(config, layers)),
        vocabulary=config.get("vocab_size") or USUAL_VOCABULARY,
        kv_dtype=_kv_dtype(groups[0]),
        has_vision=bool(config.get("vision_config")),
    )


def _usual_attention(outline: ModelShape, config: Config) -> Attention:
    if config.get("kv_lora_rank"):
        index = config.get("index_head_dim") or 0  # in fp8, with a four-byte scale for every 128 values
        return Attention(1, 2 * outline.head_dim, latent=True, index_bytes=index + index // 128 * 4)
    return Attention(outline.kv_heads, outline.head_dim + (config.get("v_head_dim") or outline.head_dim))


def _kv_dtype(quantization: Config) -> str:
    if scheme := quantization.get("kv_cache_scheme"):
        return "nvfp4" if isinstance(scheme, dict) and scheme.get("num_bits") == 4 else "fp8"
    return str(quantization.get("kv_cache_quant_algo") or "").lower()
