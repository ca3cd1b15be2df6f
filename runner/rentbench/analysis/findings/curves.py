"""Checks on several runs together: a cell's curve, and the repeats of one point."""

from collections.abc import Mapping, Sequence

from ...plugins.plugin_utils.records.record import Record
from ...plugins.plugin_utils.records.validity import Finding, Status

STILL_GAINING = 0.05
WIDEST_STEP = 8  # times the concurrency; a gain over a wider step says nothing about its top
REPEATS_APART = 1.25  # the fastest over the slowest


def unsaturated(curve: Mapping[int, float], *, is_full: bool = False) -> Finding | Status:
    """Check that a cell's throughput had stopped rising at the highest concurrency that was tried.

    `curve` has its best layout's usable output throughput by concurrency. `is_full` says that the highest of them
    filled every replica, so that there is nothing left to gain.
    """
    if is_full:
        return Status.CLEAR
    if len(curve) < 2:
        return Status.NOT_CHECKED
    *lower, top = sorted(curve)
    runner_up = max(lower, key=curve.__getitem__)
    gain = curve[top] / curve[runner_up] - 1
    if gain <= STILL_GAINING:
        return Status.CLEAR
    if top > WIDEST_STEP * lower[-1]:
        return Status.NOT_CHECKED
    return Finding(
        "warning",
        f"Throughput rose {gain:.0%} from a concurrency of {runner_up} to {top}, the highest tried.",
        "Add higher concurrencies to the study, or use --tune.",
    )


def at_own_limit(concurrency: int) -> Finding:
    return Finding(
        "warning",
        f"Throughput was still rising at a concurrency of {concurrency:,}, the most that rentbench's search sends.",
        "At a URL, list higher concurrencies. On a host, use fewer GPUs.",
    )


def below_failure(failure: Record) -> Finding:
    return Finding(
        "warning",
        f"At {failure.load} {'an engine crashed' if failure.crashed else 'requests failed'}, before throughput had"
        " stopped rising.",
        "Read that run's findings and logs. The machine may serve more once the cause is removed.",
    )


def repeats_disagree(rates: Sequence[float]) -> Finding | Status:
    """Check that the repeats of one setup at one concurrency agree, given their output throughputs."""
    if max(rates) <= REPEATS_APART * min(rates):
        return Status.CLEAR
    return Finding(
        "warning",
        f"{len(rates)} repeats of one setup range from {min(rates):,.0f} to {max(rates):,.0f} output tokens a second.",
        "Compare their hosts and findings in runs.csv. Longer runs are steadier: raise min_duration_s.",
    )


def sweeps_disagree(found: Sequence[tuple[float, Sequence[str], str | None]]) -> Finding:
    """Return the finding on two results folders that differ beyond their noise.

    `found` has each one's throughput, dates and host, the older first.
    """
    before, after = (
        " on ".join(filter(None, (f"{rate:,.0f} output tok/s", *days[:1], host))) for rate, days, host in found
    )
    return Finding(
        "warning",
        f"One results folder has {before}, and another {after}. That is beyond their noise.",
        "Report on each folder alone. `rentbench compare` shows what differs between them.",
    )
