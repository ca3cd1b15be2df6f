"""What `rentbench compare` prints."""

from collections.abc import Collection, Iterator, Mapping

from ...analysis.cells.cell import Cell
from ...analysis.comparing import CellChange, Check, Comparison
from ...analysis.figures import PriceTable, cost
from ...analysis.noise import MOST_REPEATS, UNKNOWN_MARGIN
from ...analysis.runs import Skipped
from ...plugins.plugin_utils.config.money import source_of
from ...plugins.plugin_utils.text import counted, one_line
from . import gains, names
from .amounts import latency_column, styled, wait

Line = tuple[str, str]  # its text and its style


def lines(
    comparison: Comparison,
    check: Check,
    prices: Mapping[Cell, PriceTable],
    unmeasured: Mapping[Cell, Skipped],
    failed: Collection[Cell],
) -> Iterator[Line]:
    for change in comparison.changes:
        yield ", ".join(filter(None, (_name(change.before), names.within(change.objective)))), "bold"
        if change.stands_in:
            yield f"  {_lost_setting(change, unmeasured.get(change.before))}", "yellow"
        yield from ((f"  {text}", style) for text, style in _of_change(change, check, prices))
    for cell in comparison.only_before:
        reason = f" B has no run of it. {one_line(unmeasured[cell].reason)}" if cell in unmeasured else ""
        yield f"Only in A: {_name(cell)}.{reason}", "red" if cell in failed else "yellow"
    for cell in comparison.only_after:
        yield f"Only in B: {_name(cell)}.", "yellow"
    if any(cell.best and not cell.best.margin for one in comparison.changes for cell in (one.before, one.after)):
        yield (
            f"A single run is taken to vary by ±{UNKNOWN_MARGIN:.0%}. With `repeats: 3`, the noise is measured.",
            "dim",
        )
    if check.is_asked:
        limits = [f"fell below {100 * check.least_throughput:g}% of A's speed"] if check.least_throughput else []
        limits += [f"had a latency above {100 * check.most_latency:g}% of A's"] if check.most_latency else []
        count = counted(len(failed), "cell") if failed else "No cell"
        yield f"{count} {' or '.join(limits)}.", "bold red" if failed else "bold green"


def _lost_setting(change: CellChange, note: Skipped | None) -> str:
    why = gains.sentence(change.rejected) if change.rejected else f"B has no run of it. {note.reason if note else ''}"
    return one_line(f"B does not recommend this, so its best is compared, which is {change.after.label}. {why}".strip())


def _of_change(change: CellChange, check: Check, prices: Mapping[Cell, PriceTable]) -> Iterator[Line]:
    yield _verdict(change, check), "red" if check.fell(change) else ""
    if change.ratio and "measure" in change.differences:
        yield "A batch and a steady run can differ on one machine. Give both studies the same measure.", "yellow"
    for side, cell in (("A", change.before), ("B", change.after)):
        yield f"{side}: {_figure(change, cell, prices[cell])}", ""
    for name, (a, b) in change.latencies.items():
        text = f"{latency_column(name)}: {wait(a)} in A, {wait(b)} in B ({b / a - 1:+.0%})"
        yield (f"{text}, which is too slow", "red") if name in check.too_slow(change) else (text, "")
    if change.latencies and len({point.record.load for point in change.at_one_load or ()}) > 1:
        yield "These latencies are at different loads, since B has no usable run at A's.", "yellow"
    if check.cannot_tell(change):
        yield "No latency is known on both sides, so the check cannot pass.", "red"
    for name, (one, other) in change.differences.items():
        yield one_line(f"{name}: {one or 'not stated'} in A, {other or 'not stated'} in B"), "dim"


def _name(cell: Cell) -> str:
    record = cell.record
    parts = record.model, names.workload(record.workload.label, record.traffic_file)
    return one_line(f"{cell.label}: {', '.join(parts)}{f', paced by {cell.pacing}' if cell.pacing else ''}")


def _verdict(change: CellChange, check: Check) -> str:
    if change.ratio is None:
        return "No ratio, since a usable run is missing."
    if change.is_set_by_load:
        said = "Both kept up with the same arrivals, so the load sets the throughput."
        if check.latency_limit(change) and not check.most_latency:
            return f"{said} --fail-below applies to the latencies instead, unless you give --latency-above."
        return said
    moved = f"B is {abs(change.ratio - 1):.1%} {'slower' if change.ratio < 1 else 'faster'}"
    if change.significant:
        return f"{moved}, which is beyond the noise."
    if not check.fell(change):
        return f"{moved}, which is within the noise."
    repeats = f"About {change.repeats_to_tell}" if change.repeats_to_tell else f"Not even {MOST_REPEATS}"
    return f"{moved}, which fails, though the runs are noisy. {repeats} repeats of each would settle it."


def _figure(change: CellChange, cell: Cell, prices: PriceTable) -> str:
    findings = f" ({', '.join(cell.assessment.findings)})" if cell.assessment.findings else ""
    best = change.point(cell)
    if not best:
        return f"{'no run that met the objective and kept up' if cell.best else 'no usable run'}{findings}"
    noise = "" if best.margin is None else f" ±{best.margin:.1%}"
    usd, source = cost(cell, best).value(prices), source_of(prices.get(cell.offer))
    paid = f"{styled(usd, 'usd')} per million input + output tokens" if usd else "no price"
    made = f"{counted(len(best.runs), 'run')} {names.when(best)}"
    return (
        f"{best.output_tok_s:,.1f} output tok/s{noise}, {paid}{f' at {source}' if source else ''}, in {made}{findings}"
    )
