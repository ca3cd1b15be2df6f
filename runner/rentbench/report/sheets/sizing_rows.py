"""The rows of sizing.csv."""

from collections.abc import Iterator

from ...analysis.cells.cell import Cell
from ...analysis.needs import Api
from ...analysis.rankings import Entry
from ...analysis.sizing import Fleet, Sizing
from ..wording.amounts import objective_text
from .rows import Row, build_columns, offer_columns, setting_columns, team_columns

_COLUMNS = (
    *("gpu", "gpus", "model", "offer", "requests_s", "machines", "usd_per_month", "spare", "usd_per_gpu_hour"),
    *("usd_per_mtok_at_demand", "break_even_demand", "lasting_break_even_demand", "changes_below", "changes_above"),
    *("demand", "average_demand", "headroom", "objective", "gpu_name", "workload", "variant", "origin", "settings"),
    *("pacing", "borrowed", "owned", "concurrency", "verdict", "findings", "family", "perplexity", "lower_quality"),
    *("nodes", "prefill_gpu", "prefill_gpus", "prefill_tp"),
)


def sizing_rows(sizing: Sizing) -> Iterator[Row]:
    """Yield the cheapest first, and then the cells that have no price or no run within the objective."""
    ranking, demand = sizing.ranking, sizing.demand
    asked: Row = dict.fromkeys(_COLUMNS) | {
        "model": ranking.model,
        "workload": ranking.workload.label,
        "variant": ranking.variant,
        "pacing": ranking.pacing.lstrip("-"),
        "objective": objective_text(ranking.objective),
        "demand": demand.peak if demand else None,
        "average_demand": demand.average if demand else None,
        "headroom": sizing.needs.headroom,
    }
    for choice in sizing.choices:
        usd = sizing.monthly_usd(choice)
        own = _fleet_columns(sizing, choice) if isinstance(choice, Fleet) else _api_columns(sizing, choice)
        yield asked | own | {"usd_per_month": usd, "usd_per_mtok_at_demand": usd and sizing.usd_per_mtok(usd)}
    entries = {entry.cell: entry for entry in ranking.entries}
    priced = {fleet.entry.cell for fleet in sizing.fleets}
    for cell in ranking.cells:
        if cell in priced:
            continue
        if cell in entries:
            yield asked | _entry_columns(sizing, entries[cell])
        else:
            yield asked | _cell_columns(sizing, cell) | {"verdict": None if cell.best else cell.assessment.verdict}


def _cell_columns(sizing: Sizing, cell: Cell) -> Row:
    record = cell.record
    named = record.model_dump(include={"gpu", "gpus", "gpu_name", "model", "variant", "origin"})
    price: Row = {"usd_per_gpu_hour": sizing.prices.get(cell.tariff.key)}
    return (
        named
        | price
        | setting_columns(record, cell.pacing)
        | offer_columns(cell)
        | build_columns(cell)
        | team_columns(record)
    )


def _entry_columns(sizing: Sizing, entry: Entry) -> Row:
    return _cell_columns(sizing, entry.cell) | {
        "requests_s": entry.best.requests_s,
        "machines": sizing.machines(entry),
        "spare": sizing.spare(entry),
        "concurrency": entry.best.record.concurrency,
        "verdict": entry.assessment.verdict,
        "findings": ";".join(entry.assessment.findings),
    }


def _fleet_columns(sizing: Sizing, fleet: Fleet) -> Row:
    below, above = sizing.changes if fleet is sizing.fleets[0] else (None, None)
    changes: Row = {"changes_below": below.demand if below else None, "changes_above": above.demand if above else None}
    return _entry_columns(sizing, fleet.entry) | changes


def _api_columns(sizing: Sizing, api: Api) -> Row:
    first, lasting = sizing.break_even(api) or (None, None)
    return {"offer": api.name, "break_even_demand": first, "lasting_break_even_demand": lasting}
