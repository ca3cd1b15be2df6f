"""Checks for a run against a server that rentbench did not start. They add to the usual ones, or replace them."""

from collections.abc import Callable

from ...plugins.plugin_utils.records.validity import Finding, Status
from . import shortfalls
from .verdict import Observed

BUSY_RELAY_CORES = 0.7  # on average over a run, which includes the client's start


def rate_limited(run: Observed) -> Finding | Status:
    """Check for HTTP 429. Such requests have also failed, so over 1% of them makes a run invalid."""
    server = run.record.evidence.server
    if server is None or server.rate_limited is None or run.client is None:
        return Status.NOT_CHECKED
    if not server.rate_limited:
        return Status.CLEAR
    return Finding(
        "warning",
        f"The server's rate limiting (HTTP 429) refused {server.rate_limited:,} of"
        f" {run.client.completed + (run.failed or 0):,} requests, so this load measures the limit and not the server.",
        "Lower the concurrency or the rate, or ask for a higher rate limit.",
    )


def other_traffic(run: Observed) -> Finding | Status:
    server = run.record.evidence.server
    if server is None or server.other_tokens is None or run.client is None:
        return Status.NOT_CHECKED
    if not server.other_tokens:
        return Status.CLEAR
    return Finding(
        "warning",
        f"The server counted {server.other_tokens:,} output tokens besides the run's"
        f" {run.client.total_output_tokens:,}, so others took part of its capacity.",
        "Measure while the server is idle, or on a replica that takes no traffic.",
    )


def prompt_length(run: Observed) -> Status:
    """Say whether the prompts' length could be checked. A run in which it was wrong has already failed."""
    server = run.record.evidence.server
    return Status.CLEAR if server and server.counts_prompts and run.client else Status.NOT_CHECKED


def token_times(run: Observed) -> Finding | Status:
    server = run.record.evidence.server
    if server is None or server.token_times is None:
        return Status.NOT_CHECKED
    if server.token_times == "buffered":
        return Finding(
            "warning",
            "The answers arrived in bursts, so TPOT and ITL are left out, and TTFT includes the wait for the burst.",
            "Turn off response buffering in the gateway, or measure behind it. Until then, set measure: batch.",
        )
    if server.token_times == "hidden":
        return Finding(
            "warning",
            "The server counted more tokens than it streamed chunks, so TPOT and ITL are left out. It hides its"
            " reasoning, which TTFT then includes, or it merges tokens.",
            "Compare by e2el, or turn the reasoning off with --extra-body in client_args.",
        )
    return Status.CLEAR


def client_bound(run: Observed) -> Finding | Status:
    server = run.record.evidence.server
    if server is None or (server.relay_cores or 0) < BUSY_RELAY_CORES:
        return shortfalls.client_bound(run)
    return Finding(
        "warning",
        f"Passing on the answers, for which rentbench can use one core, took {server.relay_cores:.2f}, so tokens were"
        " seen late.",
        "Lower the load, or measure from a faster computer.",
    )


def _not_checked(_: Observed) -> Status:
    return Status.NOT_CHECKED


CHECKS: dict[str, Callable[[Observed], Finding | Status]] = {
    "rate-limited": rate_limited,
    "other-traffic": other_traffic,
    "prompt-length": prompt_length,
    "token-times": token_times,
    "client-bound": client_bound,
    # The samples have one engine whatever is behind the URL, and the CPU of the computer that sent the load.
    **dict.fromkeys(("imbalance", "cpu-quota", "cpu-contention"), _not_checked),
}
