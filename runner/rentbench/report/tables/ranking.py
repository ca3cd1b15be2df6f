"""The table of a ranking: each machine at its best, the cheapest first."""

from ...analysis.cells.cell import Cell
from ...analysis.figures import PriceTable, throughput
from ...analysis.rankings import Entry, Ranking
from ..wording.amounts import NO_FIGURE, amount, latency_column, number, shown_latencies, styled, wait
from .table import COST_COLUMNS, RATE_COLUMN, Table, Value, costs, load_text, missed, verdict_label

THROUGHPUT_COLUMN = "Tok/s, {basis}"
SERVED_COLUMN = "Req/s"
PERPLEXITY_COLUMN = "Perplexity"
TIE_COLUMN = "Ties at $/GPU-hour"
RANKING_CAPTION = (
    "Each machine at its best layout and load. A layout is replicas × the GPUs in one: TP is tensor parallel, "
    "PP pipeline parallel, DP data-parallel attention and EP expert parallel. “Ties at” is the price at which an offer "
    "would cost the same per token as the cheapest other one. A machine that misses the objective shows its "
    "nearest run."
)


def ranking_table(ranking: Ranking, prices: PriceTable) -> Table:
    columns = _columns(ranking)
    ties = ranking.tie_prices(prices)
    by_cell: dict[Cell, dict[str, Value]] = {
        cell: {"GPUs": cell.label, "Verdict": verdict_label(cell.assessment)} for cell in ranking.cells
    }
    for entry in ranking.nearest:
        by_cell[entry.cell] = _measured(entry, ranking) | {"Verdict": missed(entry, ranking.objective)}
    for entry in ranking.entries:
        by_cell[entry.cell] = {
            **_measured(entry, ranking),
            **dict(zip(COST_COLUMNS, costs(entry.best), strict=True)),
            TIE_COLUMN: styled(ties.get(entry), "usd"),
            "Verdict": verdict_label(entry.assessment),
        }
    rows = [[by_cell[cell].get(column, NO_FIGURE) for column in columns] for cell in ranking.cells_in_order(prices)]
    return Table(ranking.heading, columns, rows)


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
        "GPUs": entry.name,
        PERPLEXITY_COLUMN: number(cell.quality.score.perplexity if cell.quality else None, ",.2f"),
        THROUGHPUT_COLUMN: throughput(point),
        "Noise": NO_FIGURE if point.margin is None else f"±{point.margin:.1%}",
        SERVED_COLUMN: amount(point.requests_s),
        **{latency_column(name): wait(point.latencies.get(name)) for name in shown_latencies(ranking.objective)},
        "Layout": point.record.layout.label,
        _load_column(ranking): load_text(point),
    }
