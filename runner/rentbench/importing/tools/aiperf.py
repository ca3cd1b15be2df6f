"""NVIDIA's aiperf and its forerunner genai-perf, which share their names. A JSON export and a CSV export are read."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from ...plugins.plugin_utils.errors import InputError
from ..found import CompanionError, Found, number
from .reading import read_result
from .schema import REPLAYED, Document, Source, Tool, at, first

CSV_START = re.compile(r"\s*Metric,avg,.*^(?:Request Latency|Output Sequence Length) \(", re.DOTALL | re.MULTILINE)
_CSV_HEADER = re.compile(r"\s*Metric,(?:avg|Value)\b")
_CSV_UNITS = {"per sec": "count/sec"}


def read_csv(text: str, path: PurePath) -> Iterator[Found | InputError]:
    try:
        document = _csv_document(text)
        is_aiperf = document.keys() & {"benchmark_duration", "error_request_count"} or "aiperf" in path.name
        yield read_result(AIPERF if is_aiperf else GENAI_PERF, document, Source(path))
    except InputError as error:
        yield error


def _csv_document(text: str) -> Document:
    """Return a CSV export in the form of the JSON one. It is several tables, with a blank line between them."""
    import pandas as pd  # it is slow to import, and most files do not need it

    document: dict[str, Any] = {}
    for table in filter(_CSV_HEADER.match, re.split(r"\n\s*\n", text)):
        try:
            rows = pd.read_csv(io.StringIO(table), index_col=0, dtype=str, keep_default_na=False)
        except ValueError as error:
            raise InputError(f"not valid CSV ({error}). Copy the file again.") from None
        for label, row in rows.rename(columns={"Value": "avg"}).iterrows():
            name, _, unit = str(label).removesuffix(")").partition(" (")
            statistics = {key: number(str(value).replace(",", "")) for key, value in row.items()}
            document[name.lower().replace(" ", "_")] = statistics | {"unit": _CSV_UNITS.get(unit, unit)}
    return document


def _prepare(result: Document, source: Source) -> Document:
    if result.get("was_cancelled") or result.get("is_complete") is False:
        raise InputError("aiperf did not finish this run, so its figures are of a part of it. Measure again.")
    if at(result, "output_token_throughput.avg") is None and at(result, "request_count.avg") is None:
        if at(result, "error_request_count.avg") or result.get("error_summary"):
            return {"request_count": {"avg": 0}}
        raise CompanionError("aiperf", "file without the totals of one run", "each run's profile_export_aiperf.json")
    config = result.get("input_config")
    for paths in ("models.items endpoint.model_names model_names model", "datasets"):
        if isinstance(listed := first(config, paths), list) and len(listed) > 1:
            raise InputError("its requests went to several models or datasets. Measure each in a run of its own.")
    phase = _phase(at(config, "phases"), source)
    is_replay = first(config, "input.fixed_schedule perf_analyzer.stimulus.fixed_schedule")
    if is_replay or at(phase, "type") == "fixed_schedule":
        raise InputError(f"in this run of aiperf or genai-perf, {REPLAYED}")
    return {**result, "config": config, "phase": phase, "dataset": at(config, "datasets.0")}


def _phase(phases: object, source: Source) -> object:
    """Return the phase that an export is of. Each phase has an export too, in `phases/NAME/`, even the warm-up."""
    listed = phases if isinstance(phases, list) else []
    folder = source.path.parent
    own = [phase for phase in listed if (folder.parent.name, folder.name) == ("phases", at(phase, "name"))]
    counted = [phase for phase in own or listed if not _is_warmup(phase)]
    if (own and not counted) or folder.parts[-2:] == ("phases", "warmup"):
        raise CompanionError("aiperf", "warm-up", "the export two folders above it")
    if len(counted) > 1:
        raise CompanionError("aiperf", "sum of several phases", "its folder phases, which has an export for each")
    return counted[0] if counted else None


def _is_warmup(phase: object) -> bool:
    return bool(at(phase, "exclude_from_results") or first(phase, "kind name") == "warmup")


def _prepare_aiperf(result: Document, source: Source) -> Document:
    """Count the failures too. aiperf leaves out their count where there is none."""
    errors = result.get("error_summary")
    counts = [number(at(error, "count")) or 1 for error in errors] if isinstance(errors, list) else []
    return {**_prepare(result, source), "errors": sum(counts)}


GENAI_PERF = Tool(
    name="genai-perf",
    marks=("output_sequence_length.avg", "request_throughput.unit request_throughput.avg", "timeslices input_config"),
    quantities={
        "completed": "request_count.avg",
        "failed": "error_request_count.avg errors",
        "requests_s": "request_throughput.avg",
        "output_tok_s": "output_token_throughput.avg",
        "mean_input": "input_sequence_length.avg",
        "mean_output": "output_sequence_length.avg",
        "mean_cached": "usage_prompt_cache_read_tokens.avg",
        "asked_input": "dataset.prompts.isl.mean dataset.prompts.isl.value config.input.prompt.input_tokens.mean "
        "config.input.synthetic_tokens.mean config.synthetic_input_tokens_mean",
        "asked_output": "dataset.prompts.osl.mean dataset.prompts.osl.value config.input.prompt.output_tokens.mean "
        "config.input.output_tokens.mean config.output_tokens_mean",
        "concurrency": "phase.concurrency config.loadgen.concurrency config.perf_analyzer.stimulus.concurrency "
        "config.concurrency",
        "request_rate": "phase.rate config.loadgen.request_rate config.perf_analyzer.stimulus.request_rate "
        "config.request_rate",
    },
    # Its inter-token latency is each request's mean, which vLLM calls TPOT.
    latencies={
        "ttft": ("time_to_first_token.{}", "ms"),
        "tpot": ("inter_token_latency.{}", "ms"),
        "itl": ("inter_chunk_latency.{}", "ms"),
        "e2el": ("request_latency.{}", "ms"),
    },
    model="config.models.items.0.name config.endpoint.model_names.0 config.model_names.0 config.model.0 config.model",
    settings={"streaming": "config.endpoint.streaming config.streaming"},
    varying={
        "input-stddev": "dataset.prompts.isl.stddev config.input.prompt.input_tokens.stddev "
        "config.input.synthetic_tokens.stddev config.synthetic_input_tokens_stddev",
        "output-stddev": "dataset.prompts.osl.stddev config.input.prompt.output_tokens.stddev "
        "config.input.output_tokens.stddev config.output_tokens_stddev",
        "lengths": "dataset.prompts.sequence_distribution config.input.prompt.sequence_distribution",
        "range-ratio": "dataset.prompts.random_range_ratio",
        "file": "dataset.path config.input.file config.input_file",
        "dataset": "dataset.dataset config.input.public_dataset",
    },
    sharing={
        "prefix-len": "dataset.prefix_prompts.length dataset.prefix_prompts.shared_system_length "
        "config.input.prompt.prefix_prompt.length config.input.prompt.prefix_prompt.shared_system_prompt_length",
        "prefixes": "config.input.prefix_prompt.num config.num_prefix_prompts",
        "turns": "dataset.turns.mean config.input.conversation.turn.mean config.input.sessions.turns.mean",
    },
    prepare=_prepare,
)
AIPERF = replace(
    GENAI_PERF,
    name="aiperf",
    marks=(
        "aiperf_version",
        "benchmark_duration.unit benchmark_duration.avg",
        "error_request_count.avg",
        "input_config.loadgen",
    ),
    prepare=_prepare_aiperf,
)
