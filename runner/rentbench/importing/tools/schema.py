"""Where a tool's result has each quantity, and in which unit. A path is keys joined by dots, as in `metrics.p99`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any, Literal, NamedTuple

from ...plugins.plugin_utils.errors import InputError
from ..figures import SECONDS
from ..found import StatedSettings, number

Document = Mapping[str, Any]
Quantity = Literal[
    "completed",
    "failed",
    "requests_s",
    "output_tok_s",
    "total_tok_s",
    "mean_input",
    "mean_output",
    "mean_cached",  # prompt tokens
    "cached",  # of all the prompts
    "asked_input",
    "asked_output",
    "concurrency",
    "request_rate",
]

_STATISTICS = {
    "mean": ("mean", "avg", "average"),
    "median": ("median", "p50"),
    **{name: (name, f"percentiles.{name}") for name in ("p90", "p95", "p99")},
}
REPLAYED = "a trace was replayed, so the throughput is the trace's and not the machine's. Measure at a fixed load."
_MOST = 1e15
_COUNTED = ("", "count", "request", "requests", "req", "token", "tokens", "tok")


class Source(NamedTuple):
    """Where a result was found."""

    path: PurePath  # of its file
    whole: object = None  # the JSON around it


def _unchanged(result: Document, _: Source) -> Document:
    return result


@dataclass(frozen=True)
class Tool:
    """Of several paths, which are separated by spaces, the first that has a value is used. Versions differ in them."""

    name: str
    marks: tuple[str, ...]  # an object is this tool's result if it has all the paths in one of these
    quantities: Mapping[Quantity, str]
    latencies: Mapping[str, tuple[str, str]]  # by vLLM's names: the paths, with {} for the statistic, and their unit
    model: str = ""
    settings: Mapping[str, str] = field(default_factory=dict)  # runs are repeats only where these are equal
    varying: Mapping[str, str] = field(default_factory=dict)  # with any of these, the lengths are not fixed
    sharing: Mapping[str, str] = field(default_factory=dict)  # likewise, and the prompts are meant to be cached
    is_windowed: bool = False  # its rates also count the parts of requests that the window cut
    # Adds what no path can give, and refuses a result that is not of one run.
    prepare: Callable[[Document, Source], Document] = _unchanged
    server: Callable[[Document], StatedSettings] = lambda _: StatedSettings()


def at(document: object, path: str) -> Any:
    """Return the value at a path, or None. A number in the path is an index into a list."""
    for key in path.split("."):
        if isinstance(document, list):
            document = {str(index): item for index, item in enumerate(document)}
        if not isinstance(document, Mapping):
            return None
        document = document.get(key)
    return document


def first(document: object, paths: str) -> Any:
    return next((value for path in paths.split() if (value := at(document, path)) is not None), None)


def amount(document: Document, paths: str, unit: str = "") -> float | None:
    """Return a number as a count, in seconds or for each second. A `unit` beside it in the file overrides this one."""
    for path in paths.split():
        written = at(document, path)
        if written is None:
            continue
        value = number(written)
        if value is None or not 0 <= value < _MOST:
            raise InputError(f"its {path} is {written!r}, which is not an amount. Give the tool's unedited output.")
        stated = at(document, f"{path.rpartition('.')[0]}.unit") or unit
        return value * _scale(str(stated).lower(), path, is_time=bool(unit))
    return None


def _scale(unit: str, path: str, *, is_time: bool) -> float:
    counted, _, per = unit.partition("/")
    if is_time and unit in SECONDS:
        return SECONDS[unit]
    if not is_time and counted in _COUNTED and (not per or per in SECONDS):
        return 1 / SECONDS.get(per, 1)
    raise InputError(f"its {path} is in {unit!r}, which is not a known unit for it. Give the tool's unedited output.")


def latencies_ms(tool: Tool, document: Document) -> dict[str, float]:
    """Return a result's latencies, by the names in the JSON of vLLM's client."""
    found = {}
    for latency, (paths, unit) in tool.latencies.items():
        for statistic, spellings in _STATISTICS.items():
            spelt = " ".join(path.format(spelling) for path in paths.split() for spelling in spellings)
            if seconds := amount(document, spelt, unit):
                found[f"{statistic}_{latency}_ms"] = round(seconds * 1000, 6)
    return found
