"""The settings that --tune tries, as flags of `vllm serve`, and where vLLM cannot take them."""

import json

from ...capacity.gpus import is_before_ada
from ...capacity.options import release
from ...config import flags, server_flags
from ...records.tried import Setting
from ..engine import Platform

API_SERVERS = 4  # of a replica. With DP it has one for each rank already, and gets twice as many.
STREAM_INTERVAL = 10
# Few draft tokens, since at a high load each rejected one takes the place of another request's.
_SPECULATION: dict[Setting, dict[str, object]] = {
    "draft-layers": {"method": "mtp", "num_speculative_tokens": 1},
    "n-gram": {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_min": 3, "prompt_lookup_max": 5},
}
# The beginnings of the flags by which a study decides a setting itself.
_DECIDING: dict[Setting, tuple[str, ...]] = {
    "api-servers": ("--api-server-count", "--enable-elastic-ep"),
    "stream-interval": ("--stream-interval",),
    "draft-layers": ("--spec",),
    "n-gram": ("--spec",),
    "fp8-kv-cache": ("--kv-cache-dtype",),
}


def decides(setting: Setting, given: flags.Flags) -> bool:
    """Return whether these flags say anything of a setting, even if only to turn it off."""
    table = server_flags.tables()["vllm"]
    return any(table.meaning(flag).name.startswith(_DECIDING[setting]) for flag in given)


def flags_for(setting: Setting, platform: Platform) -> flags.Flags:
    """Return a setting's flags, or none where vLLM cannot take it."""
    layout = platform.layout
    if setting == "api-servers":
        count = max(API_SERVERS, 2 * layout.dp)
        return {} if layout.nodes > 1 else {"--api-server-count": [str(count)]}  # a --headless rank refuses it
    if setting == "stream-interval":
        return {"--stream-interval": [str(STREAM_INTERVAL)]}
    if setting == "fp8-kv-cache":
        return {"--kv-cache-dtype": ["fp8"]} if _takes_fp8_cache(platform) else {}
    drafts_in_pipeline = platform.device == "cuda" and release(platform.version) >= (0, 35)
    if layout.pp > 1 and not drafts_in_pipeline:
        return {}
    return {"--speculative-config": [json.dumps(_SPECULATION[setting], separators=(",", ":"))]}


def _takes_fp8_cache(platform: Platform) -> bool:
    """Before Ada, only FlashInfer's plain attention reads fp8. Triton's kernels, which a window needs, refuse.

    With latent attention, a prompt that is read in one step never meets the cache, so perplexity could show no harm.
    """
    if platform.device != "cuda" or platform.kv_dtype or not platform.shape:
        return False
    layers = [layer.attention for layer in platform.shape.stack if layer.attention]
    return not any(one.latent or (one.window and is_before_ada(platform.gpu_name)) for one in layers)
