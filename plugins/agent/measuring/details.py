"""The client's files without their texts. With details saved, they hold every answer, and errors that quote prompts."""

import json
import re
from collections.abc import Mapping
from typing import Any

from pydantic_core import from_json

from ...plugin_utils.records import run_folder
from ...plugin_utils.records.timings import Timings

_EACH_REQUEST = (
    *("start_times", "queue_times", "ttfts", "latencies", "itls", "input_lens", "output_lens"),
    *("errors", "generated_texts"),
)
_SERVERS_WORDS = re.compile(r"(HTTP \d{3})\b.*", re.DOTALL)


def _without_servers_words(text: str) -> str:
    """Up to the status of the first error that a server gave."""
    return _SERVERS_WORDS.sub(r"\1. What follows is not kept, since it can quote a prompt.", text)


def split(files: Mapping[str, str], log: str, *, private: bool) -> tuple[dict[str, str], Timings | None]:
    """The files to store, and the timings. A result that is not whole is dropped."""
    kept = {log: _without_servers_words(files[log]) if private else files[log]}
    try:
        result: dict[str, Any] = from_json(files[run_folder.CLIENT])
        each = {name: result.pop(name) for name in _EACH_REQUEST}
    except (KeyError, ValueError):
        return kept, None
    for failed in result.get("failed_requests", ()):
        failed["error"] = _without_servers_words(failed["error"]) if private else failed["error"]

    def milliseconds(name: str) -> list[float | None]:
        return [None if error else round(1000 * s, 1) for s, error in zip(each[name], each["errors"], strict=True)]

    timings: Timings = {
        "start_ms": [round(1000 * s, 1) for s in each["start_times"]],
        "held_ms": [round(1000 * s, 1) for s in each["queue_times"]],
        "ttft_ms": milliseconds("ttfts"),
        "e2el_ms": milliseconds("latencies"),
        "input_len": each["input_lens"],
        "output_len": each["output_lens"],
    }
    kept[run_folder.CLIENT] = json.dumps(result, indent=2) + "\n"
    return kept | {run_folder.TIMINGS: json.dumps(timings, separators=(",", ":"))}, timings
