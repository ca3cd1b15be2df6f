"""The time that each request of a run took: the file timings.json. It holds no text."""

import math
from statistics import fmean
from typing import TypedDict

GROWTH_SHARE = 0.05  # of the requests that arrive; a queue that takes more than this is growing
LEAST_GROWTH = 3  # requests
SLOWER = 1.2  # the second half's time to first token over the first's
WAITED_SHARE = 0.25  # of the wait that a queue's growth implies
# A request has queued if it waited this share of a replay, within these bounds, beyond its prompt's time.
PATIENCE_SHARE, PATIENCE_MS = 0.05, (1000, 30_000)
PROMPT_ALLOWANCE, QUEUED_SHARE = 3, 0.1


class Timings(TypedDict):
    """Each list has an entry for each request. Times are in milliseconds, and a failed request has no latencies."""

    start_ms: list[float]  # when it was sent, after the run's start
    held_ms: list[float]  # how long before that it waited in the client, for the concurrency to allow it
    ttft_ms: list[float | None]
    e2el_ms: list[float | None]
    input_len: list[int]
    output_len: list[int]


def arrivals_s(timings: Timings) -> float:
    """Return the time from the run's start until its last request was due."""
    return round(max(start - held for start, held in zip(timings["start_ms"], timings["held_ms"], strict=True))) / 1000


def queue_growth(timings: Timings, opens_s: float, closes_s: float, *, has_peak: bool = False) -> float:
    """Return the share of the arrivals between two times that only lengthened a queue; 0 where the servers kept up.

    The two halves are compared by their mean number of open requests. That also varies by chance, so the requests must
    have come to wait longer too. An overload can show first as a larger batch, with hardly a wait. But so does a
    cluster of arrivals, so where a measured peak rules an overload out, the waits must be those of a real queue.
    """
    timed = zip(timings["start_ms"], timings["held_ms"], timings["ttft_ms"], timings["e2el_ms"], strict=True)
    spans = [(start - held, start + first, start + last) for start, held, first, last in timed if first and last]
    waits = [first - due for due, first, _ in spans if opens_s < due / 1000 <= closes_s]
    half_ms, each = 500 * (closes_s - opens_s), len(waits) // 2
    if not each:
        return 0
    early, late = (
        sum(max(0, min(last, begins + half_ms) - max(due, begins)) for due, _, last in spans) / half_ms
        for begins in (1000 * opens_s, 1000 * opens_s + half_ms)
    )
    is_growing = late - early > max(LEAST_GROWTH, GROWTH_SHARE * each, math.sqrt(early))
    queue_ms = WAITED_SHARE * (late - early) / each * half_ms if has_peak else 0
    is_slower = fmean(waits[-each:]) > SLOWER * fmean(waits[:each]) + queue_ms
    return round(min(1, (late - early) / each), 3) if is_growing and is_slower else 0


def queued_share(timings: Timings) -> float:
    """Return the share of a replay's requests that waited in a queue, or 0 where the servers kept up.

    A trace's rate rises and falls, so the number of open requests says nothing. The quickest quarter of the requests
    shows how long a prompt's token takes without a queue.
    """
    timed = zip(timings["held_ms"], timings["ttft_ms"], timings["input_len"], strict=True)
    waits = [(held + ms, max(1, tokens)) for held, ms, tokens in timed if ms is not None]
    if not waits:
        return 0
    token_ms = sorted(ms / tokens for ms, tokens in waits)[len(waits) // 4]
    patience_ms = min(max(PATIENCE_SHARE * 1000 * arrivals_s(timings), PATIENCE_MS[0]), PATIENCE_MS[1])
    share = fmean(ms > patience_ms + PROMPT_ALLOWANCE * token_ms * tokens for ms, tokens in waits)
    return round(share, 3) if share > QUEUED_SHARE else 0
