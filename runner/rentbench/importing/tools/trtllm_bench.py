"""TensorRT-LLM's trtllm-bench: what it prints, and its --report_json. It runs the engine itself, without a server."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from ...plugins.plugin_utils.errors import InputError
from ...plugins.plugin_utils.records.record import StatedLayout
from .. import log_evidence
from ..commands import LINE_PREFIX, command_at, options_of
from ..found import TENSORRT_LLM, Found, Options, StatedSettings, whole_number
from .reading import read_result
from .schema import Document, Source, Tool, amount, first

HEADING = re.compile(
    r"= (?:WORLD \+ RUNTIME INFORMATION|PERFORMANCE OVERVIEW(?s:.{0,400}?)Throughput \((?:req|tokens)/sec)"
)
_START = re.compile(r"= (?:ENGINE DETAILS|\w+ BACKEND)[ \t]*$", re.IGNORECASE | re.MULTILINE)
_ROW = re.compile(rf"^{LINE_PREFIX}([A-Z][^:\n]{{1,60}}):[ \t]*(\S+)", re.MULTILINE)
_STATISTIC = re.compile(r"\[(TTFT|TPOT|Latency)\] (\w+) *: *(\S+)")
_MEAN = re.compile(r"Average [\w-]+ \[(TTFT|TPOT)\] \(ms\):\s*(\S+)")
_SPECULATION = re.compile(r"= DECODING STATISTICS \((\w+)\)")


def read_log(text: str, path: PurePath) -> Iterator[Found | InputError]:
    """Yield each report in a log. One that cannot be read is yielded as its error, so the others still are."""
    before, *reports = _START.split(text) if _START.search(text) else (text, text)
    variables = Options()
    for report in reports:
        variables = log_evidence.exported(before, variables)
        try:
            found = read_result(TOOL, _document(before, report), Source(path))
            settings = log_evidence.with_simulation(found.settings, variables, log_evidence.mentioned(before))
            yield replace(found, settings=settings)
        except InputError as error:
            yield error
        before = report


def _document(before: str, report: str) -> Document:
    """Return a printed report's rows. Each label becomes a key, such as `tp_size`."""
    rows = [("_".join(re.findall(r"[a-z\d]+", label.lower())), value) for label, value in _ROW.findall(report)]
    if [label for label, _ in rows].count("number_of_requests") > 1:
        raise InputError("two reports of trtllm-bench have no heading between them. Give its unedited output.")
    document: dict[str, Any] = dict(reversed(rows))
    means = [(latency, "average", value) for latency, value in _MEAN.findall(report)]
    for latency, statistic, value in means + _STATISTIC.findall(report):
        document.setdefault(latency, {})[statistic.lower()] = value
    return document | {"command": _command(before), "speculation": "".join(_SPECULATION.findall(report)[:1])}


def _command(before: str) -> Options:
    """Return the options of the last command, without those that a shell expanded. `latency` sends one at a time."""
    commands = [command_at(before, start.start()) for start in re.finditer(r"trtllm-bench\s", before)]
    words = next((words for words in reversed(commands) if {"throughput", "latency"} & set(words)), [])
    stated = {name: value.partition(" ")[0] for name, value in options_of(words).items() if "$" not in value}
    default = {"concurrency": "1"} if "latency" in words and "--concurrency" not in words else {}
    return default | stated


def _server(report: Document) -> StatedSettings:
    """Read the layout. Context parallelism is not printed, but the number of GPUs that it divided by shows it."""
    tp, pp = (whole_number(first(report, f"world_info.{part}_size {part}_size")) for part in ("tp", "pp"))
    if not tp:
        return StatedSettings(engine=TENSORRT_LLM)
    rate, each = amount(report, TOOL.quantities["output_tok_s"]), amount(report, "per_gpu_output_throughput_tps_gpu")
    world = amount(report, "world_info.world_size") or (rate / each if rate and each else 0)
    pcp = round(world / (tp * (pp or 1)))
    experts = whole_number(first(report, "world_info.ep_size ep_size")) or 1
    layout = StatedLayout(tp=tp, pp=pp or 1, pcp=pcp if pcp > 1 else None, replicas=1, expert_parallel=experts > 1)
    return StatedSettings(engine=TENSORRT_LLM, layout=layout)


# A report's "concurrent requests" is a measured mean. The limit is only in the command.
TOOL = Tool(
    name="trtllm-bench",
    marks=("performance request_info.num_requests",),
    quantities={
        "completed": "request_info.num_requests number_of_requests",
        "requests_s": "performance.request_throughput_req_s request_throughput_req_sec",
        "output_tok_s": "performance.system_output_throughput_tok_s total_output_throughput_tokens_sec "
        "token_throughput_tokens_sec",
        "total_tok_s": "performance.system_total_throughput_tok_s total_token_throughput_tokens_sec",
        "mean_input": "request_info.avg_input_length average_input_length_tokens",
        "mean_output": "request_info.avg_output_length average_output_length_tokens",
        "concurrency": "command.concurrency",
    },
    latencies={
        "ttft": ("streaming_metrics.ttft_percentiles.{} streaming_metrics.{}_ttft_ms TTFT.{}", "ms"),
        "tpot": ("streaming_metrics.tpot_percentiles.{} streaming_metrics.{}_tpot_ms TPOT.{}", "ms"),
        "e2el": ("performance.request_latency_percentiles_ms.{} Latency.{}", "ms"),
    },
    model="engine.model model command.model command.m",
    settings={
        "version": "engine.version tensorrt_llm_version",
        "backend": "engine.backend command.backend",
        "options": "command.config command.extra-llm-api-options",
        "expert-gpus": "world_info.ep_size ep_size",
        "dtype": "engine.dtype dtype",
        "kv-cache-dtype": "engine.kv_cache_dtype kv_cache_dtype",
        "quantization": "engine.quantization quantization",
        "max-batch-size": "world_info.max_batch_size max_runtime_batch_size",
        "max-num-tokens": "world_info.max_num_tokens max_runtime_tokens",
        "kv-memory": "world_info.kv_cache_percentage kv_memory_percentage",
        "speculation": "decoding_stats.mode speculation",
    },
    server=_server,
)
