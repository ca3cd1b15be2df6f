"""The names that clients and wrappers give to a result's figures, translated to those in the JSON of vLLM's client."""

import re
from collections.abc import Mapping
from typing import Any

# A table's label is looked up as a key is, in lower case and with underscores for spaces.
_SPELLINGS = {
    "completed": ("successful_requests",),
    "failed": ("failed_requests",),
    "max_concurrency": ("maximum_request_concurrency", "max_request_concurrency", "max_reqeuest_concurrency"),
    "request_rate": ("request_rate_configured", "traffic_request_rate"),
    "duration": ("benchmark_duration", "duration"),
    "total_input_tokens": (),
    "total_output_tokens": ("total_generated_tokens",),
    "output_throughput": ("output_token_throughput", "output_throughput"),
    "total_token_throughput": ("total_token_throughput", "total_throughput"),
}
_NAMES = {spelling: name for name, spellings in _SPELLINGS.items() for spelling in (name, *spellings)}
_UNIT = re.compile(r"_(?:tok_s|tps|rps|s|sec|seconds)$")
_LATENCY = re.compile(r"(mean|median|std|p[\d.]+)_(ttft|tpot|itl|e2el|e2e_latency)_ms")


def figure_name(spelling: str) -> str | None:
    """Return the name that vLLM's JSON gives to a figure, or None if a report does not use it."""
    key = "_".join(re.findall(r"[a-z\d.]+", spelling.lower()))
    if _LATENCY.fullmatch(key):
        return key.replace("e2e_latency", "e2el")
    return _NAMES.get(_UNIT.sub("", key))


def figures_in(document: Mapping[str, Any]) -> dict[str, Any]:
    """Return a JSON object's figures. Where it has one under two names, the client's own name wins."""
    own_last = sorted(document, key=lambda key: key in _SPELLINGS)
    return {name: document[key] for key in own_last if (name := figure_name(key))}


def is_result(document: Mapping[str, Any]) -> bool:
    """Return whether an object is a result. A list of tasks can have `completed` too, but it counts no tokens."""
    names = set(map(figure_name, document))
    return "completed" in names and bool(names & {"total_input_tokens", "total_output_tokens", "output_throughput"})
