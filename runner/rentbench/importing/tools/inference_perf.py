"""The lifecycle metrics of Kubernetes' inference-perf, which has a file for each stage. They name no model."""

from ..found import CompanionError
from .schema import Document, Source, Tool, amount, at

NAME = "inference-perf"
_STAGES = "its stage_N_lifecycle_metrics.json files, which `per_stage: true` writes"


def _prepare(stage: Document, source: Source) -> Document:
    if source.path.name.startswith("adapter_"):
        raise CompanionError(NAME, "share of one adapter", _STAGES)
    concurrency, rate = at(stage, "load_summary.concurrency"), at(stage, "load_summary.requested_rate")
    if "prometheus" in source.path.name:
        raise CompanionError(NAME, "copy of the server's metrics", _STAGES)
    if not (concurrency or rate or source.path.name.startswith("stage_")):
        raise CompanionError(NAME, "sum of all its stages", _STAGES)
    # It has the server's count of the output and its own. Only the rates show which of them it used.
    tokens, requests = (amount(stage, f"successes.throughput.{kind}_per_sec") for kind in ("output_tokens", "requests"))
    counts = [one for name in ("output_len", "output_tokens") if (one := amount(stage, f"successes.{name}.mean"))]
    used = min(counts, key=lambda count: abs(count * (requests or 0) - (tokens or 0)), default=None)
    # A stage at a concurrency states its number of requests as its rate.
    return {**stage, "rate": None if concurrency else rate, "mean_output": used}


TOOL = Tool(
    name=NAME,
    marks=("load_summary successes.count", "successes.throughput.output_tokens_per_sec"),
    quantities={
        "completed": "successes.count",
        "failed": "failures.count",
        "requests_s": "successes.throughput.requests_per_sec",
        "output_tok_s": "successes.throughput.output_tokens_per_sec",
        "total_tok_s": "successes.throughput.total_tokens_per_sec",
        "cached": "successes.prompt_tokens.cached",
        "mean_input": "successes.prompt_tokens.mean successes.prompt_len.mean",
        "mean_output": "mean_output",
        "concurrency": "load_summary.concurrency",
        "request_rate": "rate",
    },
    latencies={
        "ttft": ("successes.latency.time_to_first_token.{}", "s"),
        "tpot": ("successes.latency.time_per_output_token.{}", "s"),
        "itl": ("successes.latency.inter_token_latency.{}", "s"),
        "e2el": ("successes.latency.request_latency.{}", "s"),
    },
    prepare=_prepare,
)
