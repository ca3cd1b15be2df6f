"""The check for streams that ended in an error event, or were closed. The client takes both for success."""

from collections.abc import Sequence
from statistics import median
from typing import Any

from ...plugin_utils.records.validity import MISSING_OUTPUT_SHARE


def fail(result: dict[str, Any], each: dict[str, list[Any]], asked: Sequence[int], chunks: Sequence[int]) -> str:
    """Count such streams as failed in the client's result and in its lists of `each` request. Return lines for its log.

    `asked` has each request's output tokens.
    """
    made = each["output_lens"]
    places = _broken_off(asked, made, chunks)
    errors = {place: f"The stream broke off after {made[place]} of {asked[place]} tokens." for place in places}
    if errors:
        _count_as_failed(errors, result, each)
    return "".join(f"rentbench: request {place} failed. {error}\n" for place, error in errors.items())


def _broken_off(asked: Sequence[int], made: Sequence[int], chunks: Sequence[int]) -> list[int]:
    """Return the places of the streams that broke off.

    Such a stream is short, and lacks the server's count of its tokens, so the client counted its chunks. If most of the
    requests that asked for more got short answers too, the server ends them early, and none of those has failed.
    """
    short = {place for place, tokens in enumerate(made) if 0 < tokens < asked[place] * (1 - MISSING_OUTPUT_SHARE)}
    if not short:
        return []
    usual = median(made[place] for place in short)
    if 2 * len(short) > sum(tokens > usual or place in short for place, tokens in enumerate(asked)):
        return []
    return sorted(place for place in short if made[place] == chunks[place])


def _count_as_failed(errors: dict[int, str], result: dict[str, Any], each: dict[str, list[Any]]) -> None:
    """Take requests out of the client's totals, as it does with those that it knows to have failed."""
    for place, error in errors.items():
        result.setdefault("failed_requests", []).append({"index": place, "error": error})
        result["total_input_tokens"] -= each["input_lens"][place]
        result["total_output_tokens"] -= each["output_lens"][place]
        each["errors"][place], each["output_lens"][place] = error, 0
    result["completed"] -= len(errors)
    result["failed"] += len(errors)
    read, written = result["total_input_tokens"], result["total_output_tokens"]
    counts = {"request": result["completed"], "input": read, "output": written, "total_token": read + written}
    result |= {f"{name}_throughput": count / result["duration"] for name, count in counts.items()}
