"""Count the weights that a config describes: for the size of a checkpoint, and to divide that among its parts."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..config.model_shape import Layer, ModelShape, Weights
from .config_keys import Config, normalised

GB = 1e9
LEAST_DRAFT_SHARE = 0.5  # of their expected size, by which a checkpoint shows that it has its draft layers
# Families whose feed-forward layers have two matrices. The others have a third, which is the gate.
_UNGATED = (
    *("bloom", "falcon", "gpt2", "gpt_bigcode", "gpt_neox", "gptj", "mpt", "nemotron", "opt", "phi", "starcoder2"),
)


class _Counts(NamedTuple):
    """Numbers of weights, but for `sparse`."""

    table: int  # of the embeddings
    tables: int
    mixers: int  # attention and recurrent layers
    dense: int  # feed-forward layers, and the experts that every token passes through
    routers: int
    one_expert: int
    experts: int
    sparse: int  # the layers with experts

    @property
    def others(self) -> int:
        return self.mixers + self.dense


def quantised_groups(config: Config) -> list[Mapping[str, Any]]:
    """Return the settings of the quantisation as a whole, and of each group of weights."""
    quantization = config.get("quantization_config") or {}
    groups = quantization.get("config_groups")
    weights = (group.get("weights") for group in groups.values()) if isinstance(groups, dict) else ()
    return [quantization, *(one for one in weights if isinstance(one, dict))]


def _has_unknown_precision(config: Config) -> bool:
    """Return whether the weights are quantised, in several ways or in one that is not known."""
    bits = {group.get("num_bits") for group in quantised_groups(config)} - {None}
    is_mixed = len(bits) > 1 or config.get("expert_dtype") == "fp4"
    return bool(config.get("quantization_config")) and (is_mixed or not _stated_bytes_each(config))


def ffn_widths(config: Config, depth: int) -> list[int]:
    """Return the width of each layer's feed-forward part, as if none had experts."""
    width = config["hidden_size"]
    if blocks := config.get("block_configs"):
        return [int(2 / 3 * width * ((block.get("ffn") or {}).get("ffn_mult") or 0)) for block in blocks]
    stated = config.get("intermediate_size_mlp") or config.get("intermediate_size")
    return list(stated) if isinstance(stated, list) else [stated or 4 * width] * depth


def expected_gb(config: Config, shape: ModelShape) -> float:
    """Work out the size of a checkpoint whose files are not at hand. An unknown precision is taken as four bits."""
    counts = _counts(config, shape)
    plain = 4 if config.get("dtype") == "float32" else 2
    each = 0.5 if _has_unknown_precision(config) else _stated_bytes_each(config) or plain
    size = _fixed_bytes(config, counts, each) + counts.experts * each + _draft_bytes(config, shape, counts, each)
    return round((size + _vision_weights(config) * max(2, each)) / GB, 3)


def uncounted(config: Config, shape: ModelShape) -> str:
    """Name what `expected_gb` had to guess or leave out, so that the checkpoint may be much larger."""
    if _has_unknown_precision(config):
        return "the precision in quantization_config"
    if shape.experts:
        return "" if shape.expert_width else "no moe_intermediate_size"
    if of_experts := [key for key, value in config.items() if value and ("expert" in key or "moe" in key)]:
        return f"{of_experts[0]} without num_experts"
    has_width = config.get("intermediate_size") or config.get("block_configs") or config.get("model_type") in _UNGATED
    return "" if has_width else "no intermediate_size"


def count(config: Config, shape: ModelShape) -> Weights:
    counts, size, tied = _counts(config, shape), shape.size_gb * GB, bool(config.get("tie_word_embeddings"))
    each = _stated_bytes_each(config) or _likely_bytes_each(config, size, counts)
    plain, fixed = max(2, each), _fixed_bytes(config, counts, each)
    # A quantised copy often leaves out the draft layers that its config still names, so they count only if there.
    spare = max(0, size - fixed - counts.experts * each)
    unused = min(_draft_bytes(config, shape, counts, each), spare)
    latent_inputs = sum(_latent_inputs(config) for layer in shape.stack if layer.attention and layer.attention.latent)
    unsplit = counts.routers * plain + latent_inputs * _mixer_bytes_each(config, each)
    active = counts.others + counts.table + counts.sparse * shape.experts_per_token * counts.one_expert
    return Weights(
        embedding_gb=round(min(counts.table * plain, size / (1 if tied else 2)) / GB, 3),
        tied=tied,
        expert_gb=round(max(0, min(size - fixed - unused, 1.1 * counts.experts * each)) / GB, 3),
        expert_layers=counts.sparse,
        unsplit_gb=round(min(unsplit, size) / GB, 3),
        unused_gb=round(unused / GB, 3),
        draft_layers=_draft_layers(config, shape, counts, each, spare),
        bytes_each=each,
        mxfp4=quantised_groups(config)[0].get("quant_method") == "mxfp4",
        nvfp4=_is_nvfp4(config),
        active_billions=round(active / 1e9, 3),
    )


def _is_nvfp4(config: Config) -> bool:
    quantization = quantised_groups(config)[0]
    return quantization.get("quant_algo") == "NVFP4" or quantization.get("format") == "nvfp4-pack-quantized"


def _counts(config: Config, shape: ModelShape) -> _Counts:
    width, table = shape.width, shape.vocabulary * shape.width
    matrices = 2 if config.get("mlp_hidden_act") == "relu2" or config.get("model_type") in _UNGATED else 3
    sparse, dense_widths = _feed_forward(config, shape)
    one_expert = matrices * (config.get("moe_latent_size") or width) * (shape.expert_width or 0)
    shared = matrices * width * (config.get("moe_shared_expert_intermediate_size") or 0)
    shared = shared or one_expert * (config.get("n_shared_experts") or 0)
    return _Counts(
        table=table,
        tables=table * (1 if config.get("tie_word_embeddings") else 2),
        mixers=sum(_mixer(layer, config, shape) for layer in shape.stack),
        dense=matrices * width * sum(dense_widths) + sparse * shared,
        routers=sparse * (shape.experts or 0) * width,
        one_expert=one_expert,
        experts=sparse * (shape.experts or 0) * one_expert,
        sparse=sparse,
    )


def _fixed_bytes(config: Config, counts: _Counts, each: float) -> float:
    """Return the size of all but the routed experts and the draft layers."""
    unquantised = (counts.tables + counts.routers) * max(2, each)
    return unquantised + counts.mixers * _mixer_bytes_each(config, each) + counts.dense * each


def _draft_layers(config: Config, shape: ModelShape, counts: _Counts, each: float, spare: float) -> int:
    """Count the draft layers that the config names, if the checkpoint's `spare` bytes could hold them.

    Qwen's have no tables of their own. They are small enough for its vision encoder to be mistaken for them.
    """
    named = config.get("num_nextn_predict_layers") or config.get("mtp_num_hidden_layers")
    if not isinstance(named, int):
        return 0
    if quantised_groups(config)[0].get("quant_algo") == "MIXED_PRECISION":  # its size cannot be worked out
        return named
    size = _draft_bytes(config, shape, counts, each) or named * _layer_weights(shape, counts) * each
    return named if spare - _vision_weights(config) * max(2, each) >= LEAST_DRAFT_SHARE * size else 0


def _draft_bytes(config: Config, shape: ModelShape, counts: _Counts, each: float) -> float:
    """Return the size of the draft layers that have their own tables."""
    layer = _layer_weights(shape, counts) * each + 2 * counts.table * max(2, each)
    return (config.get("num_nextn_predict_layers") or 0) * layer


def _layer_weights(shape: ModelShape, counts: _Counts) -> float:
    return counts.experts / (counts.sparse or 1) + counts.others / shape.depth


def _vision_weights(config: Config) -> int:
    """Count a vision encoder as a plain transformer."""
    vision = normalised(config["vision_config"]) if isinstance(config.get("vision_config"), dict) else {}
    width, depth = vision.get("embed_dim") or vision.get("hidden_size"), vision.get("num_hidden_layers")
    return int(12 * (depth or vision.get("depth") or 0) * (width or 0) ** 2)


def _feed_forward(config: Config, shape: ModelShape) -> tuple[int, Sequence[int]]:
    """Return how many layers have experts, and the widths of the dense ones."""
    widths, listed = ffn_widths(config, shape.depth), config.get("layer_types") or []
    if "mlp" in listed or "moe" in listed:  # Nemotron-H has them as layers of their own
        return listed.count("moe"), widths[: listed.count("mlp")]
    step = config.get("decoder_sparse_step") or 1
    sparse = max(0, shape.depth - (config.get("first_k_dense_replace") or 0)) // step if shape.experts else 0
    return sparse, widths[: shape.depth - sparse]


def _latent_inputs(config: Config) -> int:
    ranks = (config.get(key) or 0 for key in ("q_lora_rank", "kv_lora_rank", "qk_rope_head_dim"))
    return int(config["hidden_size"] * sum(ranks))


def _projected_values(config: Config) -> int:
    """Return the widths of a recurrent layer's projections, added up."""
    if heads := config.get("linear_num_value_heads"):
        keys = config.get("linear_num_key_heads", heads) * config["linear_key_head_dim"]
        return int(3 * heads * config["linear_value_head_dim"] + 2 * keys)
    if heads := config.get("mamba_num_heads"):
        return int(3 * heads * config["mamba_head_dim"] + 2 * config["n_groups"] * config["ssm_state_size"])
    return int(4 * config["hidden_size"])


def _mixer(layer: Layer, config: Config, shape: ModelShape) -> int:
    """Return the weights of a layer's attention and of its recurrent part."""
    recurrent = shape.width * _projected_values(config) if layer.recurrence else 0
    attention = layer.attention
    if not attention:
        return recurrent
    if not attention.latent:
        gates = shape.heads // 2 if config.get("attn_output_gate") else 0  # each is half as wide as a key and a value
        return recurrent + shape.width * attention.head_values * (shape.heads + attention.kv_heads + gates)
    key, value = config.get("qk_nope_head_dim", 128), config.get("v_head_dim", 128)
    query = (config.get("q_lora_rank") or shape.width) * (key + config.get("qk_rope_head_dim", 0))
    per_head = query + config["kv_lora_rank"] * (key + value) + value * shape.width
    return int(_latent_inputs(config) + shape.heads * per_head)


def _stated_bytes_each(config: Config) -> float | None:
    """Return the size of one weight by the quantisation's settings. Four-bit groups count with their scales."""
    groups = quantised_groups(config)
    bits = next((group[key] for group in groups for key in ("num_bits", "bits", "w_bit") if group.get(key)), None)
    method = f"{groups[0].get('quant_method')} {groups[0].get('quant_algo')}".lower()
    if not bits and ("fp4" in method or "awq" in method or groups[0].get("load_in_4bit")):
        bits = 4
    elif not bits and ("fp8" in method or groups[0].get("load_in_8bit")):
        bits = 8
    return float(bits / 8 + (1 / 32 if bits < 8 else 0)) if bits and bits > 0 else None


def _likely_bytes_each(config: Config, size: float, counts: _Counts) -> float:
    """Return the size of one weight that best explains the checkpoint's."""
    linear = counts.others + counts.experts
    if size < linear / 4:  # the weights are not there, and will be made up
        return 2
    return min(
        (0.5, 1, 2, 4) if config.get("dtype") == "float32" else (0.5, 1, 2),
        key=lambda each: abs((counts.tables * max(2, each) + linear * each) / size - 1),
    )


def _mixer_bytes_each(config: Config, each: float) -> float:
    """Some quantisations leave the attention alone."""
    keys = ("ignore", "modules_to_not_convert", "exclude_modules")
    skipped = (name for key in keys for name in quantised_groups(config)[0].get(key) or ())
    is_skipped = any("attn" in name and "norm" not in name and "indexer" not in name for name in skipped)
    return max(2, each) if is_skipped else each
