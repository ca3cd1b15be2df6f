"""The table of load probes. They stand beside the runs, and never rank a cell."""

from collections.abc import Sequence

from ...analysis.cells.cell import Cell
from ...analysis.cells.points import fastest
from ...analysis.figures import sustained_throughput, throughput
from ...analysis.rankings import Ranking
from ...plugins.plugin_utils.search import probe_curve
from ..wording.amounts import NO_FIGURE, number
from .table import Section, Table, Value

SUSTAINED_COLUMN, RUN_COLUMN = "Sustained tok/s, {basis}", "Run's tok/s, {basis}"
COLUMNS = ["GPUs", "Layout", "Concurrency", "Probes", SUSTAINED_COLUMN, RUN_COLUMN, "Waves"]
CAPTION = (
    "Each layout at its best. The sustained figure comes from load probes, which are short looks at requests that"
    " arrive apart. A run's requests move in step, which can understate a full KV cache. Only runs are ranked, and"
    " only the best layouts get one."
)


def section(rankings: Sequence[Ranking]) -> Section:
    tables = [Table(one.heading, COLUMNS, [row for cell in one.cells for row in _rows(cell)]) for one in rankings]
    return Section("Load probes", CAPTION, tables, in_terminal=True)


def _rows(cell: Cell) -> list[list[Value]]:
    """Return a row for each layout, the fastest first: at the concurrency of its best run, or else at its peak."""
    rows: list[tuple[float, list[Value]]] = []
    for setup, curve in cell.probed.items():
        run = fastest(point for point in cell.points if point.record.setup == setup and cell.sustained(point.record))
        point = cell.sustained(run.record) if run else probe_curve.best(curve)
        if point:
            placing = cell.label, cell.probed_layouts[setup], number(point.concurrency)
            probed = number(len(point.readings)), sustained_throughput(point, cell.record.workload)
            waves = number((run.record.num_prompts or 0) / point.concurrency) if run else NO_FIGURE
            rows.append((point.rate, [*placing, *probed, throughput(run) if run else NO_FIGURE, waves]))
    return [row for _, row in sorted(rows, key=lambda pair: -pair[0])]
