"""Checks of a cell's answer against the load probes that led to it."""

from collections.abc import Sequence

from ...plugins.plugin_utils.records.validity import Finding, Status
from ...plugins.plugin_utils.search.probe_curve import Sustained
from .shortfalls import unsaturated


def probe_disagrees(run_rate: float, sustained: Sustained | None) -> Finding | Status:
    if sustained is None or sustained.agrees_with(run_rate):
        return Status.CLEAR
    return Finding(
        "warning",
        f"The run generated {run_rate:,.0f} output tok/s, and load probes at its concurrency {sustained.rate:,.0f}.",
        "The machine's speed may have changed between them. Read the other findings, and measure with repeats.",
    )


def unsaturated_by_probes(curve: Sequence[Sustained]) -> Finding | Status:
    top = curve[-1]
    rates = {point.concurrency: point.rate for point in curve}
    return unsaturated(rates, top.concurrency, backlog=top.backlog or top.is_full)
