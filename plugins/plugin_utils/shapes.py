"""Find a model's shape: in the catalogue, in a folder, or on the Hub."""

import json
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from . import catalogue
from .catalogue import ModelShape
from .errors import InputError
from .weights import HUB_TIMEOUT_S, listing, needed_files, refusal


def from_config(config: Mapping[str, Any], sizes: Mapping[str, int]) -> ModelShape | None:
    """The shape in a config.json, or None for an architecture whose keys are not the usual ones."""
    text = {**config, **config.get("text_config", {})}

    def read(*keys: str) -> Any:
        return next((text[key] for key in keys if text.get(key)), None)

    layers, heads = read("num_hidden_layers", "n_layer"), read("num_attention_heads", "n_head")
    width = read("hidden_size", "n_embd")
    if not (layers and heads and width):
        return None
    kv_heads, head_dim = read("num_key_value_heads") or heads, read("head_dim") or width // heads
    if read("kv_lora_rank"):  # latent attention keeps one vector a token, in place of keys and values
        kv_heads, head_dim = 1, (text["kv_lora_rank"] + text.get("qk_rope_head_dim", 0)) // 2
    experts = read("num_experts", "n_routed_experts", "num_local_experts")
    quantization = read("quantization_config") or {}
    groups = [quantization, *(group.get("weights") or {} for group in quantization.get("config_groups", {}).values())]
    return ModelShape(
        size_gb=round(sum(needed_files(sizes).values()) / 1e9, 3),
        layers=(read("layer_types") or []).count("full_attention") or layers,
        heads=heads,
        kv_heads=kv_heads,
        head_dim=head_dim,
        experts=experts,
        expert_width=read("moe_intermediate_size", "intermediate_size") if experts else None,
        active_share=min(1, (read("num_experts_per_tok") or experts) / experts) if experts else 1,
        group_size=next((group["group_size"] for group in groups if (group.get("group_size") or 0) > 0), None),
        context=None if read("rope_scaling") else read("max_position_embeddings", "n_positions"),
    )


@cache
def look_up(model: str, revision: str = "") -> ModelShape | None:
    """None where the shape cannot be learnt from here: the Hub is out of reach, or the folder is on another machine."""
    if listed := catalogue.model_shape(model):
        return listed
    try:
        return _from_folder(Path(model)) if model.startswith("/") else _from_hub(model, revision)
    except json.JSONDecodeError as error:
        raise InputError(f"The config.json of {model} is damaged ({error}). Download it again.") from None


def _from_folder(folder: Path) -> ModelShape | None:
    if not (folder / "config.json").is_file():
        return None
    sizes = {path.name: path.stat().st_size for path in folder.iterdir() if path.is_file()}
    return from_config(json.loads((folder / "config.json").read_bytes()), sizes)


def _from_hub(model: str, revision: str) -> ModelShape | None:
    import httpx2
    from huggingface_hub import hf_hub_download

    try:
        commit, sizes = listing(model, revision)
        with tempfile.TemporaryDirectory() as scratch:
            path = hf_hub_download(model, "config.json", revision=commit, local_dir=scratch, etag_timeout=HUB_TIMEOUT_S)
            return from_config(json.loads(Path(path).read_bytes()), sizes)
    except (OSError, httpx2.HTTPError) as error:
        if reason := refusal(model, error):
            raise InputError(reason) from None
        return None
