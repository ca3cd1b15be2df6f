"""Divide a checkpoint's size among its parts, by counting the weights that its config describes."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..config.model_shape import Layer, ModelShape, Weights
from .layer_stack import Config, listed_types

GB = 1e9


def quantised_groups(config: Config) -> list[Mapping[str, Any]]:
    """Return the settings of the quantisation as a whole, and of each group of weights."""
    quantization = config.get("quantization_config") or {}
    return [quantization, *(group.get("weights") or {} for group in quantization.get("config_groups", {}).values())]


def ffn_widths(config: Config, depth: int) -> list[int]:
    """Return the width of each layer's feed-forward part, as if none had experts."""
    width = config["hidden_size"]
    if blocks := config.get("block_configs"):
        return [int(2 / 3 * width * ((block.get("ffn") or {}).get("ffn_mult") or 0)) for block in blocks]
    stated = config.get("intermediate_size_mlp") or config.get("intermediate_size") or config.get("hidden_dim")
    return list(stated) if isinstance(stated, list) else [stated or 4 * width] * depth


def count(config: Config, shape: ModelShape) -> Weights:
    stack, width, table = shape.stack, shape.width, shape.vocabulary * shape.width
    matrices = 2 if config.get("mlp_hidden_act") == "relu2" else 3  # the third is the gate
    sparse, dense = _feed_forward(config, shape)
    one_expert = matrices * (config.get("moe_latent_size") or width) * (shape.expert_width or 0)
    shared = config.get("moe_shared_expert_intermediate_size") or config.get("shared_expert_intermediate_size") or 0
    shared = matrices * width * shared or one_expert * (config.get("n_shared_experts") or 0)
    routers, experts = (sparse * (shape.experts or 0) * each for each in (width, one_expert))
    mixers = sum(_mixer(layer, config, shape) for layer in stack)
    others = mixers + matrices * width * sum(dense) + sparse * shared

    tied = bool(config.get("tie_word_embeddings"))
    tables = table * (1 if tied else 2)
    each = _bytes_each(config, shape.size_gb * GB, tables, others + experts)
    plain = max(2, each)
    mixer_each = plain if _leaves_attention_alone(config) else each
    fixed = (tables + routers) * plain + mixers * mixer_each + (others - mixers) * each
    # A quantised copy often leaves out the draft layers that its config still names, so they count only if there.
    drafts = config.get("num_nextn_predict_layers") or 0
    draft_bytes = drafts * (experts / (sparse or 1) * each + others / len(stack) * each + 2 * table * plain)
    unused = min(draft_bytes, max(0, shape.size_gb * GB - fixed - experts * each))
    latent_inputs = sum(_latent_inputs(config) for layer in stack if layer.attention and layer.attention.latent)
    return Weights(
        embedding_gb=round(min(table * plain / GB, shape.size_gb / (1 if tied else 2)), 3),
        tied=tied,
        expert_gb=round(max(0, min(shape.size_gb * GB - fixed - unused, 1.1 * experts * each)) / GB, 3),
        expert_layers=sparse,
        unsplit_gb=round(min((routers * plain + latent_inputs * mixer_each) / GB, shape.size_gb), 3),
        unused_gb=round(unused / GB, 3),
        bytes_each=each,
        mxfp4=quantised_groups(config)[0].get("quant_method") == "mxfp4",
        active_billions=round((others + table + sparse * shape.experts_per_token * one_expert) / 1e9, 3),
    )


def _feed_forward(config: Config, shape: ModelShape) -> tuple[int, Sequence[int]]:
    """Return how many layers have experts, and the widths of the dense ones."""
    widths, listed = ffn_widths(config, shape.depth), listed_types(config)
    if "mlp" in listed or "moe" in listed:  # Nemotron-H has them as layers of their own
        return listed.count("moe"), widths[: listed.count("mlp")]
    keys = ("decoder_sparse_step", "interleave_moe_layer_step", "expert_layer_period")
    step = next((config[key] for key in keys if config.get(key)), 1)
    sparse = (shape.depth - (config.get("first_k_dense_replace") or 0)) // step if shape.experts else 0
    return sparse, widths[: shape.depth - sparse]


def _latent_inputs(config: Config) -> int:
    ranks = (config.get(key) or 0 for key in ("q_lora_rank", "kv_lora_rank", "qk_rope_head_dim"))
    return int(config["hidden_size"] * sum(ranks))


def _mixer(layer: Layer, config: Config, shape: ModelShape) -> int:
    """Return the weights of a layer's attention. A recurrent layer's projections are taken as four square matrices."""
    recurrent = 4 * shape.width**2 if layer.recurrence else 0
    attention = layer.attention
    if not attention:
        return recurrent
    if not attention.latent:
        return recurrent + shape.width * attention.head_values * (shape.heads + attention.kv_heads)
    key, value = config.get("qk_nope_head_dim", 128), config.get("v_head_dim", 128)
    query = (config.get("q_lora_rank") or shape.width) * (key + config.get("qk_rope_head_dim", 0))
    per_head = query + config["kv_lora_rank"] * (key + value) + value * shape.width
    return int(_latent_inputs(config) + shape.heads * per_head)


def _bytes_each(config: Config, size: float, tables: int, linear: int) -> float:
    """Work out the size of one weight, from the quantisation's settings or else from the checkpoint's size.

    Four-bit groups count with their scales.
    """
    groups = quantised_groups(config)
    bits = next((group[key] for group in groups for key in ("num_bits", "bits") if group.get(key)), None)
    method = f"{groups[0].get('quant_method')} {groups[0].get('quant_algo')}".lower()
    if not bits and ("fp4" in method or groups[0].get("load_in_4bit")):
        bits = 4
    elif not bits and "fp8" in method:
        bits = 8
    if bits:
        return float(bits / 8 + (1 / 32 if bits < 8 else 0))
    if size < linear / 4:  # the weights are not there, and will be made up
        return 2
    wide = "float32" in (config.get("dtype"), config.get("torch_dtype"))
    return min(
        (0.5, 1, 2, 4) if wide else (0.5, 1, 2),
        key=lambda each: abs((tables * max(2, each) + linear * each) / size - 1),
    )


def _leaves_attention_alone(config: Config) -> bool:
    keys = ("ignore", "modules_to_not_convert", "exclude_modules")
    skipped = (name for key in keys for name in quantised_groups(config)[0].get(key) or ())
    return any("attn" in name and "norm" not in name and "indexer" not in name for name in skipped)
