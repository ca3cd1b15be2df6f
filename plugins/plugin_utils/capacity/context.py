"""The longest sequence that vLLM allows a model. vLLM's own version is `_get_and_verify_max_len`."""

from dataclasses import replace
from typing import Any

from ..config.model_shape import ModelShape
from .config_keys import Config, flattened, normalised
from .options import EngineOptions

_LENGTHS = (
    *("max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "max_target_positions"),
    *("max_sequence_length", "max_seq_length", "seq_len"),
)
TEXT_SECTION = "text_config"
_ROPE = ("rope_scaling", "rope_parameters")
KEYS = (*_LENGTHS, *_ROPE, "model_max_length", "original_max_position_embeddings", "rope_theta")
# With these kinds of RoPE scaling, the stated length has the factor in it already.
_SCALED_ALREADY = ("su", "longrope", "llama3", "yarn", "deepseek_yarn", "deepseek_llama_scaling")
_YARN_ADDS_NOTHING_FROM = (0, 32)  # the oldest version that was checked. Older ones may apply YaRN's factor themselves.


def with_context(shape: ModelShape, config: Config) -> ModelShape:
    """Return the shape with the context that its config gives it."""
    has_section = isinstance(config.get(TEXT_SECTION), dict)
    if has_section:
        config = {key: config.get(key) for key in ("model_type", TEXT_SECTION)}
    return _with_keys(replace(shape, has_text_section=has_section), normalised(config))


def overridden(shape: ModelShape, options: EngineOptions) -> ModelShape:
    overrides = options.overrides.get(TEXT_SECTION) if shape.has_text_section else options.overrides
    return _with_keys(shape, flattened(overrides)) if isinstance(overrides, dict) else shape


def _with_keys(shape: ModelShape, config: Config) -> ModelShape:
    """Return the shape with the context that these flattened keys give it. What they leave out stays as it was."""
    lengths = [config[key] for key in _LENGTHS if _is_positive(config.get(key))]
    if _is_positive(config.get("model_max_length")):
        lengths = [config["model_max_length"]]
    length = min(lengths, default=(shape.context or 0) / shape.rope_factor)
    rope = _scaling(config)
    if rope is None:
        return replace(shape, context=round(length * shape.rope_factor) or None)
    kind = rope.get("rope_type") or rope.get("type")
    factor = rope["factor"] if _is_positive(rope.get("factor")) else 1
    original: Any = rope.get("original_max_position_embeddings")
    yarn_context = round(factor * (original if _is_positive(original) else length)) if kind == "yarn" else 0
    if kind in _SCALED_ALREADY or "gemma3" in str(config.get("model_type")):
        factor = 1
    longest = round(length * factor)
    return replace(
        shape,
        context=longest or None,
        rope_factor=factor,
        yarn_context=yarn_context if yarn_context > longest else None,
    )


def _scaling(config: Config) -> Config | None:
    """Return the RoPE parameters. Where each type of layer has its own, vLLM takes the last that have a factor."""
    rope: Config | None = next((config[key] for key in _ROPE if isinstance(config.get(key), dict)), None)
    by_layer_type = [one for one in (rope or {}).values() if isinstance(one, dict) and "factor" in one]
    return by_layer_type[-1] if by_layer_type else rope


def limit(shape: ModelShape | None, options: EngineOptions, version: tuple[int, ...]) -> int | None:
    """Return the model's context under a server's flags, or None if it is unknown."""
    if shape is None or options.has_own_config:
        return None
    shape = overridden(shape, options)
    if shape.context is None:
        return None
    if version < _YARN_ADDS_NOTHING_FROM:
        return max(shape.context, shape.yarn_context or 0)
    sliding = (layer.attention for layer in shape.kinds if layer.attention and not layer.attention.chunked)
    windows = [one.window for one in sliding if one.window and options.disables_window]
    return min([shape.context, *windows])


def _is_positive(value: Any) -> bool:
    return isinstance(value, int | float) and 0 < value < 1e12
