"""A layout from the sizes that flags, metadata and names state, by the meanings of the engine that ran."""

import re

from ..plugins.plugin_utils.engines.sglang import recorded as sglang
from ..plugins.plugin_utils.records.record import StatedLayout
from .found import Options, whole_number

_PARTS = {
    "tp": r"tp|tensor-parallel(?:ism)?",
    "pp": r"pp|pipeline-parallel(?:ism)?",
    "dp": r"dp|data-parallel(?:ism)?",
    "ep": r"ep|(?:enable-)?expert-parallel(?:ism)?",
    "attention ranks": r"attn-dp|attention-data-parallel",
    "attention dp": r"(?:enable-)?dp-att(?:entio)?n",
    "replicas": r"(?:num-)?replicas",
}
_OFF = ("false", "no", "off", "0")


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
    return StatedLayout(**sizes, expert_parallel=_spreads_experts(parts["ep"]) if "ep" in parts else None)


def served_layout(options: Options, engine: str) -> StatedLayout:
    """Read a layout from a server's own arguments, where a size that is missing is 1. One such as `$TP` is unknown."""
    if sglang.is_one_stage(options):
        return StatedLayout()
    parts = _parts(options)
    tp, pp, dp, ranks = (whole_number(parts.get(part, 1)) for part in ("tp", "pp", "dp", "attention ranks"))
    spread = _spreads_experts(parts.get("ep", "off"))
    if not (tp and pp and dp and ranks):
        return StatedLayout(tp=tp, pp=pp, expert_parallel=spread)
    replicas = 1
    if engine != sglang.NAME:
        ranks = dp
    else:  # its DP means whole replicas, and its attention ranks share the GPUs that TP counts
        if parts.get("attention dp", "off").lower() not in _OFF:
            ranks, dp = max(ranks, dp), 1
        tp, replicas = max(1, tp // ranks), dp
    return StatedLayout(tp=tp, pp=pp, dp=ranks if ranks > 1 else None, replicas=replicas, expert_parallel=spread)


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
