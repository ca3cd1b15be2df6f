"""What the report says of load probes. They stand beside the runs, and never rank a cell."""

from collections.abc import Iterator, Sequence

from ..analysis.runs import Run
from ..plugins.plugin_utils.search import probe_curve
from .cells import Cell
from .contests import Contest
from .figures import sustained_throughput, throughput
from .points import fastest
from .tables import Section, Table, Value, number
from .words import NO_FIGURE

SUSTAINED_COLUMN, RUN_COLUMN = "Sustained tok/s, {basis}", "Run's tok/s, {basis}"
COLUMNS = ["GPUs", "Layout", "Concurrency", "Probes", SUSTAINED_COLUMN, RUN_COLUMN, "Waves"]
WORTH_A_NOTE = 0.05  # the share by which a run is below its probes
CAPTION = (
    "Each layout at its best. The sustained figure comes from load probes, which are short looks at requests that"
    " arrive apart. A run's requests move in step, which can understate a full KV cache. Only runs are ranked, and"
    " only the best layouts get one."
)


def section(contests: Sequence[Contest]) -> Section:
    tables = [Table(c.heading, COLUMNS, [row for cell in c.cells for row in _rows(cell)]) for c in contests]
    return Section("Load probes", CAPTION, tables, in_terminal=True)


def _layouts(cell: Cell) -> dict[str, str]:
    return {probe.record.setup: probe.record.layout.label for probe in cell.probes}


def _rows(cell: Cell) -> list[list[Value]]:
    layouts = _layouts(cell)
    rows: list[tuple[float, list[Value]]] = []
    for setup, curve in cell.probed.items():
        run = fastest(point for point in cell.points if point.record.setup == setup and cell.sustained(point.record))
        if point := cell.sustained(run.record) if run else probe_curve.best(curve):
            placing = cell.label, layouts[setup], number(point.concurrency)
            probed = number(len(point.readings)), sustained_throughput(point, cell.record.workload)
            waves = number((run.record.num_prompts or 0) / point.concurrency) if run else NO_FIGURE
            rows.append((point.rate, [*placing, *probed, throughput(run) if run else NO_FIGURE, waves]))
    return [row for _, row in sorted(rows, key=lambda pair: -pair[0])]


def notes(contests: Sequence[Contest], runs: Sequence[Run]) -> Iterator[str]:
    yield from _remade(contests, runs)
    for contest in contests:
        yield from (f"{contest.heading}: on {c.label}, {gap}" for c in contest.cells for gap in _understated(c))


def _understated(cell: Cell) -> Iterator[str]:
    """The ways in which the probes show that a cell can do more than the run that ranks it."""
    if not (cell.best and (own := cell.sustained(cell.best.record))):
        return
    if own.in_step_usage > 1 and (gap := 1 - cell.best.output_tok_s / own.rate) > WORTH_A_NOTE:
        yield (
            f"the run is {gap:.0%} below the sustained figure. Its requests move in step and overfill the KV cache, so"
            " requests that arrive apart cost less than the ranking says."
        )
    measured = {point.record.setup for point in cell.points}
    for setup, layout in _layouts(cell).items():
        if setup not in measured and (rival := probe_curve.best(cell.probed[setup])) and own.is_behind(rival):
            yield (
                f"load probes put {layout} {rival.rate / own.rate - 1:.0%} ahead, but it has no valid run and is not"
                " ranked. Run the sweep again to resume."
            )


def _remade(contests: Sequence[Contest], runs: Sequence[Run]) -> Iterator[str]:
    """A note for each brief run that its probes did not bear out."""
    probed_cells = [(contest, cell) for contest in contests for cell in contest.cells if cell.probes]
    for run in (run for run in runs if run.superseded and run.metrics.output_tok_s):
        record, rate = run.record, run.metrics.output_tok_s or 0
        for contest, cell in probed_cells:
            if (probed := cell.sustained(record)) and not probed.agrees_with(rate):
                yield (
                    f"{contest.heading}: on {cell.label}, a run of {record.num_prompts:,} prompts generated {rate:,.0f}"
                    f" output tok/s where load probes found {probed.rate:,.0f}, so it was made again with more prompts."
                )
