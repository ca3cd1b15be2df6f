"""guidellm's benchmarks.json, which has a result for each load."""

import re

from ...plugins.plugin_utils.errors import InputError
from .schema import REPLAYED, Document, Source, Tool, at, first

# Its data is an object, or in older versions text such as `prompt_tokens=256,output_tokens=128`.
_DATA_OPTION = re.compile(r"""(\w+)\\?['"]?(?:=|: ?)\\?['"]?([\w./-]+)""")
_REPLAYS = ("trace", "replay")


def _prepare(benchmark: Document, source: Source) -> Document:
    strategy = first(benchmark, "config.strategy args.strategy")
    if at(strategy, "type_") in _REPLAYS:
        raise InputError(f"in this run of guidellm, {REPLAYED}")
    # At a rate, its limit on concurrency is a default that is seldom reached.
    limit = None if at(strategy, "rate") else first(strategy, "streams max_concurrency")
    data = first(source.whole, "config.spec.data args.data")
    data = data or first(benchmark, "config.requests.data request_loader.data")
    return {
        **benchmark,
        "concurrency": 1 if at(strategy, "type_") == "synchronous" else limit,
        "rate": at(strategy, "rate"),
        "data": _data_options(data),
        "report": source.whole,
    }


def _data_options(data: object) -> dict[str, str]:
    """Return the options of made-up prompts, or the name of a dataset."""
    options = {name: value for name, value in _DATA_OPTION.findall(str(data)) if value not in ("None", "null", "0")}
    if "prompt_tokens" in options or not data:
        return options
    return {"source": options.get("path") or options.get("source") or str(data).strip("[]'\"")}


TOOL = Tool(
    name="guidellm",
    marks=("metrics.output_tokens_per_second.successful", "metrics.output_tokens_per_second.total"),
    # A time limit leaves requests incomplete. They have not failed, and their output counts, as in guidellm's table.
    is_windowed=True,
    quantities={
        "completed": "metrics.request_totals.successful request_totals.successful "
        "metrics.output_token_count.successful.count",
        "failed": "metrics.request_totals.errored request_totals.errored",
        "output_tok_s": "metrics.output_tokens_per_second.total.mean metrics.output_tokens_per_second.successful.mean",
        "total_tok_s": "metrics.tokens_per_second.total.mean metrics.tokens_per_second.successful.mean",
        "mean_input": "metrics.prompt_token_count.successful.mean",
        "mean_output": "metrics.output_token_count.successful.mean",
        "asked_input": "data.prompt_tokens",
        "asked_output": "data.output_tokens",
        "concurrency": "concurrency",
        "request_rate": "rate",
    },
    # Its own TPOT includes the wait for the first token. Its ITL is what vLLM calls TPOT.
    latencies={
        "ttft": ("metrics.time_to_first_token_ms.successful.{}", "ms"),
        "tpot": ("metrics.inter_token_latency_ms.successful.{}", "ms"),
        "e2el": ("metrics.request_latency.successful.{}", "s"),
    },
    model="config.backend.model worker.backend_model report.args.model",
    settings={"labels": "report.config.metadata.labels"},
    varying={
        "file": "data.source",
        **{f"input-{option}": f"data.prompt_tokens_{option}" for option in ("stdev", "min", "max")},
        **{f"output-{option}": f"data.output_tokens_{option}" for option in ("stdev", "min", "max")},
    },
    sharing={"prefix-len": "data.prefix_tokens", "turns": "data.turns"},
    prepare=_prepare,
)
