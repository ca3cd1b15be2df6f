"""The names that clients and wrappers give to a result's figures, translated to those in the JSON of vLLM's client."""

import math
import re
from collections.abc import Mapping
from typing import Any

from .found import number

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

SECONDS = {
    "ns": 1e-9,
    **dict.fromkeys(("us", "µs", "μs"), 1e-6),
    "ms": 1e-3,
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("min", "minute", "minutes"), 60.0),
}
# Scripts write a latency's words in either order, in any unit, or without one.
_STATISTIC = r"(?P<statistic>mean|avg|median|std|p[\d.]+)"
_KIND = r"(?P<kind>ttft|tpot|itl|e2el|e2e_latency|e2e)"
_OTHER_LATENCIES = [
    re.compile(rf"{words}(?:_(?P<unit>{'|'.join(SECONDS)}))?")
    for words in (f"{_STATISTIC}_{_KIND}", f"{_KIND}_{_STATISTIC}")
]
_SAME_WORDS = {"avg": "mean", "p50": "median", "e2e_latency": "e2el", "e2e": "e2el"}
_LEAST_S = {"ttft": 0.002, "tpot": 0.0005, "e2el": 0.002}  # that a served model takes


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


def other_latencies(document: Mapping[str, Any], figures: Mapping[str, Any]) -> tuple[dict[str, float], list[str]]:
    """Return the latencies that an object spells in another way, and the keys of those whose unit is not certain."""
    known, bare, keys = {}, {}, []
    for key, value in document.items():
        words = next(filter(None, (form.fullmatch(key.lower()) for form in _OTHER_LATENCIES)), None)
        amount = number(value)
        if not words or figure_name(key) or amount is None or not 0 < amount < math.inf:
            continue
        statistic, kind = (_SAME_WORDS.get(word, word) for word in (words["statistic"], words["kind"]))
        if words["unit"]:
            known[statistic, kind] = amount * SECONDS[words["unit"]]
        else:
            bare[statistic, kind] = amount
            keys.append(key)
    units = [
        unit for unit in ("s", "ms") if all(_can_be(*name, one * SECONDS[unit], figures) for name, one in bare.items())
    ]
    if len(units) == 1:
        known |= {name: amount * SECONDS[units[0]] for name, amount in bare.items()}
    latencies = {f"{statistic}_{kind}_ms": round(seconds * 1000, 6) for (statistic, kind), seconds in known.items()}
    return latencies, [] if len(units) == 1 else keys


def _can_be(statistic: str, kind: str, seconds: float, figures: Mapping[str, Any]) -> bool:
    """Return whether a latency is possible: no request is faster than any model is, or longer than its run."""
    if statistic == "std" or kind not in _LEAST_S:
        return True
    outputs, completed = (number(figures.get(name)) or 1 for name in ("total_output_tokens", "completed"))
    is_typical = statistic in ("mean", "median")
    tokens = max(1, outputs / completed / 2) if is_typical else 1  # at least, in a typical answer
    if kind == "tpot":
        return seconds >= _LEAST_S[kind] and seconds * tokens <= (number(figures.get("duration")) or 0)
    least = _LEAST_S[kind] + (_LEAST_S["tpot"] * tokens if kind == "e2el" else 0)
    return least <= seconds <= (number(figures.get("duration")) or 0)
