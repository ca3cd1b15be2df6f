"""A layout from the sizes that flags, metadata and names state, by the meanings of the engine that ran."""

import re

from ..plugins.plugin_utils.engines.sglang import recorded as sglang
from ..plugins.plugin_utils.records.record import StatedLayout
from .found import TENSORRT_LLM, Options, whole_number

_PARTS = {
    "tp": r"tp|tensor-parallel(?:ism)?",
    "pp": r"pp|pipeline-parallel(?:ism)?",
    "dp": r"dp|data-parallel(?:ism)?",
    "pcp": r"pcp|prefill-context-parallel(?:ism)?",
    "ep": r"ep|(?:enable-|moe-)?expert-parallel(?:ism)?",
    "attention ranks": r"attn-dp|attention-data-parallel",
    "attention dp": r"(?:enable-)?dp-att[a-z]*",
    "replicas": r"(?:num-)?replicas",
}
# Only TensorRT-LLM's context parallelism adds GPUs. SGLang's, like vLLM's for decoding, shares those that TP counts.
_TENSORRT_CP = ("cp-size", "context-parallel-size")
_CONFIG_FILES = ("config", "extra-llm-api-options")
_ONE_STAGE = re.compile(r"kv_producer|kv_consumer")
_OFF = ("false", "no", "off", "0")


def is_on(switch: object) -> bool:
    return switch is not None and str(switch).lower() not in _OFF


def layout_part(option: str) -> str | None:
    """Return the part of a layout that an option states, in any engine's spelling."""
    name = re.sub(r"-(?:s|si|siz|size|degree)$", "", option)
    return next((part for part, spellings in _PARTS.items() if re.fullmatch(spellings, name)), None)


def is_in_layout(option: str, value: str) -> bool:
    """Return whether a layout says all that an option does. It does not say how many GPUs share the experts."""
    part = layout_part(option)
    if part == "ep":
        return (whole_number(value) or 1) == 1
    return value.lower() in _OFF if part == "attention dp" else bool(part)


def _parts(options: Options) -> Options:
    return {part: value for name, value in options.items() if (part := layout_part(name))}


def _spreads_experts(value: str) -> bool:
    """Return whether a value turns expert parallelism on. vLLM has a switch for it, and SGLang a number of GPUs."""
    return value.lower() not in (*_OFF, "1")


def partial_layout(options: Options) -> StatedLayout:
    """Read a layout from metadata or a name, where a size that is missing is unknown."""
    parts = _parts(options)
    sizes = {part: whole_number(parts.get(part)) for part in ("tp", "pp", "dp", "replicas")}
    spread = _spreads_experts(parts["ep"]) if "ep" in parts else None
    return StatedLayout(**sizes, pcp=_above_one(whole_number(parts.get("pcp"))), expert_parallel=spread)


def _above_one(size: int | None) -> int | None:
    return None if size == 1 else size


def ranked_layout(*, tp: int, pp: int, pcp: int, has_ranks: bool, expert_parallel: bool) -> StatedLayout:
    """Return one replica as InferenceX states it. With DP attention, each GPU that its TP counts is a rank."""
    tp, dp = (1, tp) if has_ranks else (tp, 1)
    return StatedLayout(
        tp=tp, pp=pp, dp=_above_one(dp), pcp=_above_one(pcp), replicas=1, expert_parallel=expert_parallel
    )


def served_layout(options: Options, engine: str) -> StatedLayout:
    """Read a layout from a server's own arguments, where a size that is missing is 1. One such as `$TP` is unknown."""
    if _is_one_stage(options):
        return StatedLayout()
    if options.keys() & set(_CONFIG_FILES):  # the file can set any size
        return partial_layout(options)
    parts = _parts(options)
    if engine == TENSORRT_LLM:
        parts["pcp"] = next((options[name] for name in _TENSORRT_CP if name in options), "1")
    tp, pp, dp, pcp, ranks = (whole_number(parts.get(part, 1)) for part in ("tp", "pp", "dp", "pcp", "attention ranks"))
    spread = _spreads_experts(parts.get("ep", "off"))
    if not (tp and pp and dp and pcp and ranks):
        return StatedLayout(tp=tp, pp=pp, expert_parallel=spread)
    replicas = 1
    if engine != sglang.NAME:
        ranks = dp
    else:  # its DP means whole replicas, and its attention ranks share the GPUs that TP counts
        if is_on(parts.get("attention dp")):
            ranks, dp = max(ranks, dp), 1
        tp, pcp, replicas = max(1, tp // ranks), 1, dp
    return StatedLayout(
        tp=tp, pp=pp, dp=_above_one(ranks), pcp=_above_one(pcp), replicas=replicas, expert_parallel=spread
    )


def _is_one_stage(options: Options) -> bool:
    """Return whether a server does only the prefill or only the decoding, or only routes to those that do."""
    transfer = " ".join(value for name, value in options.items() if name.startswith("kv-transfer-config"))
    is_tensorrt_part = "server-role" in options or options.get("model") == "disaggregated"
    return sglang.is_one_stage(options) or is_tensorrt_part or bool(_ONE_STAGE.search(transfer))


def gpus_used(layout: StatedLayout) -> int | None:
    """Return how many GPUs a layout uses, or None if that is not certain. `TP8 DP8` is 64 in vLLM, or 8 in SGLang."""
    if layout.tp and layout.replicas:
        return layout.replicas * layout.size
    return layout.size if layout.tp and layout.dp and (layout.dp == 1 or layout.tp % layout.dp) else None


def settled(layout: StatedLayout, gpus: int, engine: str | None) -> StatedLayout:
    """Complete a partial layout, if there is only one way for it to fill the GPUs."""
    tp, dp = layout.tp or 1, layout.dp or 1
    if layout.replicas or layout == StatedLayout():
        return layout
    if layout.size == gpus:
        as_replicas = {"replicas": dp, "dp": None} if engine == sglang.NAME else {"replicas": 1}
        return layout.model_copy(update={"tp": tp, **as_replicas})
    if layout.size == gpus * dp and not tp % dp:
        return layout.model_copy(update={"tp": tp // dp, "replicas": 1})
    return layout
