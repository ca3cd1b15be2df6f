"""The variants of one cell, set against the study's baseline variant, and the settings that --tune tried."""

from collections.abc import Sequence

from ...analysis.cells.cell import Cell
from ...analysis.cells.gains import Gain
from ...analysis.cells.grouping import compared_variants
from ...analysis.cells.points import Point
from ...analysis.figures import cost
from ...analysis.noise import too_close
from ...analysis.runs.metrics import Metrics
from ...plugins.plugin_utils.grouping import group
from ...plugins.plugin_utils.text import one_line
from ..wording import gains as wording
from ..wording.amounts import NO_FIGURE, number, styled
from ..wording.names import asked_of
from .table import COST_COLUMNS, RATE_COLUMN, Section, Table, Value, costs, load_text


def conclusions(compared: Sequence[Cell]) -> list[str]:
    """Return a sentence on each variant against the baseline, which comes first."""
    base, *others = compared
    return [_conclusion(_name(cell), cell.best, _name(base), base.best) for cell in others]


def _name(cell: Cell) -> str:
    prefill = cell.record.foreign_prefill
    return one_line((cell.record.variant or "(none)") + (f" (with {prefill.label})" if prefill else ""))


def section(cells: Sequence[Cell]) -> Section:
    tables = []
    for base, *others in compared_variants(cells):
        columns = [_variant_column(cell, base if cell is not base else None) for cell in (base, *others)]
        rows: list[list[Value]] = [
            [heading, *(column.get(heading, NO_FIGURE) for column in columns)]
            for heading in _VARIANT_ROWS
            if any(column.get(heading, NO_FIGURE) != NO_FIGURE for column in columns)
        ]
        headings = ["Variant", f"{_name(base)} (baseline)", *map(_name, others)]
        tables.append(Table(asked_of(base, f" on {base.machine_label}"), headings, rows, conclusions([base, *others])))
    caption = "Each variant at its best. TTFT is the mean time to the first token; hits are shares of prompt tokens."
    return Section("Variants side by side", caption, tables)


def tried_section(gains: Sequence[Gain]) -> Section:
    columns = ["GPUs", "Requests/s", "÷ without it", COST_COLUMNS[1], "Drafts accepted", "Perplexity", "Result"]
    tables = [
        Table(title, columns, list(map(_tried_row, alike)), list(map(wording.sentence, alike)))
        for title, alike in group(gains, lambda gain: asked_of(gain.cell)).items()
    ]
    caption = (
        "The settings that --tune tried on each machine's best layout, each against the same setup without it. Only"
        " one that gains beyond the noise, and is not measurably worse, is ranked."
    )
    return Section("Settings tried", caption, tables)


def _tried_row(gain: Gain) -> list[Value]:
    cell, point = gain.cell, gain.point or gain.cell.best
    return [
        cell.label,
        number(point.requests_s if point else None, ",.2f"),
        styled(gain.ratio, "ratio"),
        costs(cell, point)[1] if point else NO_FIGURE,
        styled(point.metrics.draft_acceptance if point else None, "share"),
        number(gain.quality.score.perplexity if gain.quality else None, ",.2f"),
        wording.RESULTS[gain.result],
    ]


def _is_close(best: Point, base: Point) -> bool:
    return too_close(best.requests_s, best.margin, base.requests_s, base.margin)


def _conclusion(name: str, best: Point | None, base_name: str, base: Point | None) -> str:
    if not (best and base):
        return f"{name} cannot be compared with {base_name}, since {base_name if best else name} has no usable run."
    gain = f"{name} serves {_ratio(best.requests_s, base.requests_s)} the requests of {base_name}"
    is_single = None in (best.margin, base.margin)
    if _is_close(best, base):
        noise = "single runs can differ by that much" if is_single else "that is within the noise"
        return f"Too close to call: {gain}, and {noise}. More repeats would tell."
    word = "faster" if best.requests_s > base.requests_s else "slower"
    noise = (
        "Single runs do not show their noise, so repeat them to be sure" if is_single else "That is beyond the noise"
    )
    return f"{gain}, so it is {word}. {noise}."


_VARIANT_ROWS = (
    "Concurrency",
    RATE_COLUMN,
    "Requests/s",
    "Requests/s ÷ baseline",
    "TTFT ms",
    "TTFT ms, first turn",
    "TTFT ms, later turns",
    "Engine cache hits",
    "KV store hits",
    "Drafts accepted",
    *COST_COLUMNS,
    "Cost ÷ baseline",
    "Verdict",
)


def _variant_column(cell: Cell, baseline: Cell | None) -> dict[str, Value]:
    best, base = cell.best, baseline and baseline.best
    if best is None:
        return {"Verdict": cell.assessment.verdict}
    own = best.metrics
    theirs = base.metrics if base else Metrics()

    def latency(ms: float | None, base_ms: float | None) -> str:
        return number(ms, ",.1f") + (f" ({_ratio(ms, base_ms)})" if ms and base_ms else "")

    gain = _ratio(own.requests_s, theirs.requests_s)
    if base and _is_close(best, base):
        gain += " (too close to call)"
    elif base and None in (best.margin, base.margin):
        gain += " (noise unknown)"
    values: list[Value] = [
        number(best.record.concurrency, "d"),
        load_text(best) if best.record.rate else NO_FIGURE,
        number(own.requests_s, ",.2f") + ("" if best.margin is None else f" ±{best.margin:.1%}"),
        gain,
        latency(own.mean_ttft_ms, theirs.mean_ttft_ms),
        latency(own.first_turn_ttft_ms, theirs.first_turn_ttft_ms),
        latency(own.later_turns_ttft_ms, theirs.later_turns_ttft_ms),
        styled(own.prefix_hit_rate, "share"),
        styled(own.store_hit_rate, "share"),
        styled(own.draft_acceptance, "share"),
        *costs(cell, best),
        cost(cell, best) / cost(baseline, base) if baseline and base else NO_FIGURE,
        cell.assessment.verdict,
    ]
    return dict(zip(_VARIANT_ROWS, values, strict=True))


def _ratio(value: float | None, base: float | None) -> str:
    return styled(value / base if value and base else None, "ratio")
