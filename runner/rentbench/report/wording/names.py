"""What the report calls a ranking, a workload, an entry and a run."""

import re
from collections.abc import Mapping

from ...analysis.cells.cell import Cell
from ...analysis.cells.points import Point
from ...analysis.rankings import Entry, Ranking
from ...analysis.runs import Run
from ...plugins.plugin_utils.records import keys
from ...plugins.plugin_utils.text import one_line
from .amounts import latency_title, wait


def model(ranking: Ranking) -> str:
    return one_line(ranking.model)


def traffic(ranking: Ranking) -> str:
    shown = workload(ranking.workload.label, ranking.traffic_file)
    load = ranking.workload
    ends_in_lengths = load.kind in ("random", "file") and not (load.traffic and load.traffic.left_out)
    parts = [f"{shown} tokens in / out" if ends_in_lengths else shown]
    if ranking.dataset:
        parts.insert(0, f"variant {ranking.dataset}")
    if ranking.pacing:
        parts.append(f"paced by {ranking.pacing}")
    if ranking.objective:
        parts.append(within(ranking.objective))
    return one_line(", ".join(parts))


def heading(ranking: Ranking) -> str:
    return f"{model(ranking)}, {traffic(ranking)}"


def asked_of(cell: Cell, place: str = "") -> str:
    """Return a cell's model, workload and pacing. `place` follows the model."""
    record, pacing = cell.record, f", paced by {cell.pacing}" if cell.pacing else ""
    return one_line(f"{record.model}{place}, {workload(record.workload.label, record.traffic_file)}{pacing}")


def within(objective: Mapping[str, float]) -> str:
    return " and ".join(f"{latency_title(name)} within {wait(ms)}" for name, ms in objective.items())


def workload(label: str, file_name: str) -> str:
    """Return a workload's label with the name of its traffic file in place of the hash. Older runs have no name."""
    return re.sub(r"^file \w+", lambda _: file_name or "a file", label)


def entry_name(entry: Entry) -> str:
    return entry.cell.label + marks(entry.cell, invalid=entry.assessment.verdict == "invalid")


def marks(cell: Cell, *, invalid: bool) -> str:
    """Return what must follow a cell's name wherever it is ranked."""
    text = " (invalid)" if invalid else ""
    return f"{text} (lower quality)" if cell.is_degraded else text


def when(point: Point) -> str:
    days = point.days or ["an unknown date"]
    return f"on {days[0]}" if len(days) == 1 else f"from {days[0]} to {days[-1]}"


def anchor(run: Run) -> str:
    """Return a run's id in the page. Two folders can have different runs of one name."""
    return f"run-{keys.digest(run.name, run.record.started_at, run.metrics.duration_s)}"
