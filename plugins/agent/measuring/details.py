"""The client's detailed result, which has the time of every token, every answer, and errors that quote prompts."""

import json
import re
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import ijson

from ...plugin_utils.protocol.traffic import PooledRequest
from ...plugin_utils.records.run_folder import CLIENT, TIMINGS
from ...plugin_utils.records.timings import Timings
from . import broken_streams
from .window import Stream

_EACH_REQUEST = ("start_times", "queue_times", "ttfts", "latencies", "input_lens", "output_lens", "errors")
_SERVERS_WORDS = re.compile(r"(HTTP \d{3})\b.*", re.DOTALL)


@dataclass(frozen=True, repr=False)
class Details:
    files: dict[str, str]  # to store
    timings: Timings | None = None
    streams: Sequence[Stream] = ()
    log: str = ""  # a line for each failure that the client did not notice


def without_servers_words(text: str) -> str:
    """Cut a text after the status of the first error that a server gave."""
    return _SERVERS_WORDS.sub(r"\1. What follows is not kept, since it can quote a prompt.", text)


def read(path: Path, asked: Sequence[PooledRequest], *, private: bool) -> Details:
    """A result that is not whole gives nothing. `asked` is empty where the client made requests of one length."""
    try:
        result, gaps = _parse(path)
        each = {name: result.pop(name) for name in _EACH_REQUEST}
    except (FileNotFoundError, KeyError, ijson.JSONError):
        return Details({})
    asked = asked or [PooledRequest(0, max(each["output_lens"], default=0))] * len(gaps)
    for failed in result.get("failed_requests", ()):
        failed["error"] = without_servers_words(failed["error"]) if private else failed["error"]
    log = broken_streams.fail(result, each, [one.output_len for one in asked], [1 + len(one) for one in gaps])

    def milliseconds(name: str) -> list[float | None]:
        return [None if error else round(1000 * s, 1) for s, error in zip(each[name], each["errors"], strict=True)]

    def stream(place: int, sent: float) -> Stream:
        chunks = array("d", accumulate(gaps[place], initial=sent + each["ttfts"][place]))
        lengths, one = (each["input_lens"][place], each["output_lens"][place]), asked[place]
        return Stream(place, sent, chunks, *lengths, whole_len=one.output_len + one.cut, is_cut=one.cut > 0)

    timings: Timings = {
        "start_ms": [round(1000 * s, 1) for s in each["start_times"]],
        "held_ms": [round(1000 * s, 1) for s in each["queue_times"]],
        "ttft_ms": milliseconds("ttfts"),
        "e2el_ms": milliseconds("latencies"),
        "input_len": each["input_lens"],
        "output_len": each["output_lens"],
    }
    streams = [stream(place, sent) for place, sent in enumerate(each["start_times"]) if not each["errors"][place]]
    files = {CLIENT: json.dumps(result, indent=2) + "\n", TIMINGS: json.dumps(timings, separators=(",", ":"))}
    return Details(files, timings, streams, log)


def _parse(path: Path) -> tuple[dict[str, Any], list["array[float]"]]:
    """Return the result without its answers, and each request's gaps between chunks. The file can have a gigabyte."""
    rest, gaps = ijson.ObjectBuilder(), list["array[float]"]()
    with path.open("rb") as file:
        for prefix, event, value in ijson.parse(file, use_float=True):
            if prefix == "itls.item.item":
                gaps[-1].append(value)
            elif (prefix, event) == ("itls.item", "start_array"):
                gaps.append(array("f"))
            elif not prefix.startswith(("itls", "generated_texts")):
                rest.event(event, value)
    return rest.value, gaps
