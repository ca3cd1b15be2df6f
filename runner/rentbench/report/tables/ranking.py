"""The table of a ranking: each machine at its best, the cheapest first."""

from ...analysis.cells.cell import Cell
from ...analysis.figures import PriceTable, throughput
from ...analysis.rankings import Entry, Ranking
from ..wording import facts, names
from ..wording.amounts import NO_FIGURE, amount, latency_column, number, shown_latencies, styled, wait
from ..wording.sentences import phrase
from .table import COST_COLUMNS, RATE_COLUMN, Table, Value, costs, load_text

THROUGHPUT_COLUMN = "Tok/s, {basis}"
SERVED_COLUMN = "Req/s"
PERPLEXITY_COLUMN = "Perplexity"
TIE_COLUMN = "Break-even $/GPU-hour"
RANKING_CAPTION = (
    "Each machine at its best layout and load. A layout is replicas × the GPUs in one: TP is tensor parallel, "
    "PP pipeline parallel, DP data-parallel attention and EP expert parallel. At its break-even price, an offer "
    "would cost the same per token as the cheapest other one. A machine that misses the objective shows its "
    "nearest run."
)


def ranking_table(ranking: Ranking, prices: PriceTable) -> Table:
    columns = _columns(ranking)
    ties = ranking.tie_prices(prices)
    by_cell: dict[Cell, dict[str, Value]] = {
        cell: {"GPUs": cell.label, "Verdict": cell.assessment.verdict} for cell in ranking.cells
    }
    for entry in ranking.nearest:
        by_cell[entry.cell] = _measured(entry, ranking) | {"Verdict": _missed(entry, ranking)}
    for entry in ranking.entries:
        by_cell[entry.cell] = {
            **_measured(entry, ranking),
            **dict(zip(COST_COLUMNS, costs(*entry), strict=True)),
            TIE_COLUMN: styled(ties.get(entry), "usd"),
            "Verdict": entry.assessment.verdict,
        }
    cells, points = ranking.cells_in_order(prices), dict([*ranking.nearest, *ranking.entries])
    rows = [[by_cell[cell].get(column, NO_FIGURE) for column in columns] for cell in cells]
    runs = [names.anchor(points[cell].runs[0] if cell in points else cell.runs[-1]) for cell in cells]
    return Table(names.heading(ranking), columns, rows, runs=runs)


def _missed(entry: Entry, ranking: Ranking) -> str:
    unreported = not ranking.objective.keys() <= entry.best.latencies.keys()
    return phrase("verdict", {"unranked": True, "unreported": unreported, "machine": facts.of_entry(entry, ranking)})


def _columns(ranking: Ranking) -> list[str]:
    columns = ["GPUs", *COST_COLUMNS]
    if any(cell.quality for cell in ranking.cells):
        columns.append(PERPLEXITY_COLUMN)
    columns.append(THROUGHPUT_COLUMN)
    if any(entry.best.margin is not None for entry in ranking.entries):
        columns.append("Noise")
    latencies = map(latency_column, shown_latencies(ranking.objective))
    return [*columns, SERVED_COLUMN, *latencies, "Layout", _load_column(ranking), TIE_COLUMN, "Verdict"]


def _load_column(ranking: Ranking) -> str:
    return RATE_COLUMN if ranking.at_rates else "Concurrency"


def _measured(entry: Entry, ranking: Ranking) -> dict[str, Value]:
    """Return the values of a row that do not depend on a price, by column."""
    cell, point = entry
    return {
        "GPUs": names.entry_name(entry),
        PERPLEXITY_COLUMN: number(cell.quality.score.perplexity if cell.quality else None, ",.2f"),
        THROUGHPUT_COLUMN: throughput(point),
        "Noise": NO_FIGURE if point.margin is None else f"±{point.margin:.1%}",
        SERVED_COLUMN: amount(point.requests_s),
        **{latency_column(name): wait(point.latencies.get(name)) for name in shown_latencies(ranking.objective)},
        "Layout": point.record.layout.label,
        _load_column(ranking): load_text(point),
    }
