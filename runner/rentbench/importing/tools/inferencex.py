"""SemiAnalysis' InferenceX: its aggregate files and its API's rows. They have rates for one GPU, and no counts."""

from ...plugins.plugin_utils.errors import InputError
from ...plugins.plugin_utils.records.record import StatedLayout
from ..found import StatedSettings, whole_number
from ..gpu_names import mentions
from ..layouts import is_on, ranked_layout
from ..metadata import engine_in
from .schema import Document, Source, Tool, amount, first

_SIDES = ("prefill", "decode")
_SHARES_APART = 0.05  # its lengths vary at random, and alike on both sides


def _count(row: Document, paths: str) -> int:
    return whole_number(first(row, paths)) or 0


def _is_spread(row: Document) -> bool:
    return is_on(row.get("is_multinode")) or is_on(row.get("disagg"))


def _layout(row: Document) -> StatedLayout:
    """Return the layout of one machine. Its TP counts all the GPUs that attention and experts are spread over."""
    return ranked_layout(
        tp=_count(row, "tp decode_tp"),
        pp=_count(row, "pp decode_pp") or 1,
        pcp=_count(row, "pcp_size decode_pcp_size") or 1,
        has_ranks=is_on(first(row, "dp_attention decode_dp_attention")),
        expert_parallel=_count(row, "ep decode_ep") > 1,
    )


def _gpus(row: Document) -> tuple[int, int]:
    """Return all the GPUs, and those by which the output was divided.

    The counts in a row of one machine are not used: the API multiplies TP by EP, and states that for both sides.
    """
    if not _is_spread(row):
        size = _layout(row).size if _count(row, "tp decode_tp") else 0
        return size, size
    prefill, decode = (_count(row, f"num_{side}_gpu") for side in _SIDES)
    if row.get("prefill_num_workers") == 0:  # older rows have the whole count on each side
        return 0, 0
    return prefill + decode, decode or prefill


def _prepare(result: Document, _: Source) -> Document:
    metrics = result.get("metrics")
    row = {**metrics, **result} if isinstance(metrics, dict) else result
    isl, osl = _count(row, "isl"), _count(row, "osl")
    if "agentic" in str(first(row, "benchmark_type scenario_type")):
        raise InputError("InferenceX's agentic results are not read. Give its results for fixed lengths.")
    if not (isl and osl and row.get("output_tput_per_gpu")):
        raise InputError("this InferenceX row lacks isl, osl or output_tput_per_gpu. Give the client's own JSON.")
    if row.get("prefill_hw") != row.get("decode_hw"):
        raise InputError("this InferenceX run has two types of GPU, and an import has one. Leave it out.")
    gpus, decoding = _gpus(row)
    total = gpus * (amount(row, "tput_per_gpu") or 0)
    output = decoding * (amount(row, "output_tput_per_gpu") or 0)
    if not total or abs(output / total * (isl + osl) / osl - 1) > _SHARES_APART:
        raise InputError(
            "this InferenceX row does not say for certain how many GPUs made its output. "
            "Give the client's own JSON of that run, or leave it out."
        )
    return {**row, "gpus": gpus, "total": total, "output": output, "mean_input": osl * (total - output) / output}


def _server(row: Document) -> StatedSettings:
    hardware, framework = str(first(row, "decode_hw hw hardware") or ""), str(row.get("framework") or "")
    named = mentions(hardware, alone=True)  # it can be a cluster's name, such as b200-dgxc
    parts = ("num_workers", "tp", "pp", "pcp_size", "ep", "dp_attention")
    workers = {
        side: " ".join(f"{part}={row[f'{side}_{part}']}" for part in parts if f"{side}_{part}" in row).lower()
        for side in _SIDES
    }
    return StatedSettings(
        gpu=named[0].gpu if named else hardware or None,
        gpus=row["gpus"],
        engine=engine_in(framework) or framework or None,
        layout=StatedLayout() if _is_spread(row) else _layout(row),
        distinguishing=workers if _is_spread(row) else {},
    )


TOOL = Tool(
    name="InferenceX",
    marks=("conc tput_per_gpu", "conc metrics.tput_per_gpu", "hw framework scenario_type"),
    quantities={
        "output_tok_s": "output",
        "total_tok_s": "total",
        "mean_input": "mean_input",
        "mean_output": "osl",
        "asked_input": "isl",
        "asked_output": "osl",
        "concurrency": "conc",
    },
    latencies={name: (f"{{}}_{name}", "s") for name in ("ttft", "tpot", "itl", "e2el")},
    model="model",
    settings={
        "framework": "framework",
        "precision": "precision",
        "speculation": "spec_method spec_decoding",
        "image": "image",
        "offload": "offload_mode",
        "recipe": "recipe_fingerprint",
    },
    prepare=_prepare,
    server=_server,
)
