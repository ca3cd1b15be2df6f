"""report.html: one file that needs no network. Scripts add the charts and live prices, but it works without them."""

import shlex
from dataclasses import asdict, replace
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from ...analysis import fleets, needs, noise, sizing
from ...analysis.cells.cell import Cell
from ...analysis.cells.points import Point
from ...analysis.figures import BASIS, Figure, PriceTable, cost
from ...analysis.rankings import Entry, Ranking
from ...analysis.runs import Run
from ...plugins.plugin_utils.config.money import HOURS_PER_MONTH, ownership_of, source_of
from ...plugins.plugin_utils.config.offers import gpu_of, offer_title
from ...plugins.plugin_utils.records.load import HOURS_PER_DAY, HOURS_PER_WEEK
from ...plugins.plugin_utils.text import one_line
from ..charts import DAY_COLOURS, SPARE_COLOURS
from ..content import Content
from ..tables.ranking import RANKING_CAPTION, TIE_COLUMN, ranking_table
from ..tables.sizing import sizing_table
from ..wording import decision, facts, names
from ..wording.amounts import BASIS_NAMES, LATENCIES, MOST_LISTED, NO_FIGURE, as_text, latency_column, styled
from ..wording.figures import MOST_CLOSE, VERDICTS
from ..wording.notes import REPEATING
from ..wording.sentences import rules

_CONSTANTS = {
    "basisNames": BASIS_NAMES,
    "noFigure": NO_FIGURE,
    "mostListed": MOST_LISTED,
    "mostClose": MOST_CLOSE,
    "verdicts": VERDICTS,
    "latencies": LATENCIES,
    "unknownMargin": noise.UNKNOWN_MARGIN,
    "hours": HOURS_PER_MONTH,
    "startHours": fleets.START_HOURS,
    "slack": fleets.SLACK,
    "mostBases": fleets.MOST_BASES,
    "farthest": sizing.FARTHEST,
    "hourCounts": (HOURS_PER_DAY, HOURS_PER_WEEK),
    "leastDemand": needs.LEAST_DEMAND,
    "mostDemand": needs.MOST_DEMAND,
    "usualHeadroom": needs.HEADROOM,
    "usualLatency": needs.USUAL_LATENCY,
    "spareColours": SPARE_COLOURS,
    "dayColours": DAY_COLOURS,
}


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "anchor": names.anchor,
        "heading": names.heading,
        "as_text": as_text,
        "fields": vars,
        "settings": _settings,
        "styled": styled,
        "typed": _typed,
    }
    environment.tests["figure"] = lambda value: isinstance(value, Figure)
    environment.globals |= {
        "decision": decision,
        "repeating": REPEATING,
        "basis": BASIS,
        "basis_names": BASIS_NAMES,
        "gpu_of": gpu_of,
        "offer_title": offer_title,
        "ownership_of": ownership_of,
        "ranking_caption": RANKING_CAPTION,
        "ranking_table": ranking_table,
        "row_order": _row_order,
        "sizing_table": sizing_table,
        "tie_column": TIE_COLUMN,
    }
    return environment.get_template("page.html.j2")


def to_html(content: Content) -> str:
    data = _CONSTANTS | _data(content) | {"rules": rules()}
    return _template().render(content=content, prices=content.prices, latencies=_latencies(content), data=data)


def _latencies(content: Content) -> dict[str, str]:
    """Return the titles of the latencies that a reader can set a limit on, by name. There is always one."""
    known = {name for cell in content.cells for point in cell.points for name in point.latencies}
    known |= {name for ranking in content.questions for name in ranking.objective}
    offered = [name for name in LATENCIES if name in known] or [needs.USUAL_LATENCY]
    return {name: latency_column(name) for name in offered}


def _row_order(ranking: Ranking, prices: PriceTable) -> list[int]:
    """Return, for each row of a ranking's table, the number by which the scripts know its cell."""
    numbers = {cell: number for number, cell in enumerate(ranking.cells)}
    return [numbers[cell] for cell in ranking.cells_in_order(prices)]


def _typed(value: float | None) -> str:
    """Write a number for an input field, with enough digits to give the same dollars as the other files."""
    return "" if value is None else f"{value:.12g}"


def _data(content: Content) -> dict[str, Any]:
    places = {id(ranking.cells): index for index, ranking in enumerate(content.offered)}

    tariffs = {cell.tariff for cell in content.shown}

    def asked(ranking: Ranking) -> dict[str, Any]:
        return {"ranking": places[id(ranking.cells)], "objective": list(ranking.objective.items())}

    return {
        "rankings": [_ranking_data(ranking, content) for ranking in content.offered],
        "questions": [
            asked(ranking) | {"fastest": {basis: decision.fastest(ranking, basis) for basis in BASIS_NAMES}}
            for ranking in content.questions
        ],
        "sizings": [asked(one.ranking) for one in content.sizings],
        "offers": {offer: _offer_data(offer, content.prices.get(offer)) for offer in content.offers},
        "tariffs": {one.key: {"offers": one.offers, "shares": one.shares} for one in tariffs if one.shares != (1,)},
        "charts": [asdict(chart) for chart in content.charts],
    }


def _offer_data(offer: str, price: float | None) -> dict[str, Any]:
    source = one_line(str(source_of(price) or ""))
    return {"title": one_line(offer_title(offer)), "usd": price and float(_typed(price)), "source": source}


def _ranking_data(ranking: Ranking, content: Content) -> dict[str, Any]:
    demand = sizing.own_demand(ranking)
    return {
        "heading": names.heading(replace(ranking, objective={})),
        "facts": facts.of_ranking(ranking),
        "offers": sorted({offer for cell in ranking.cells for offer in cell.tariff.offers}),
        "tokens": sizing.request_tokens(ranking),
        "demand": demand and asdict(demand),
        "isReplay": ranking.is_replay,
        "cells": [
            [_point_data(ranking, cell, point, content) | {"cell": number} for point in cell.points]
            for number, cell in enumerate(ranking.cells)
        ],
    }


def _point_data(ranking: Ranking, cell: Cell, point: Point, content: Content) -> dict[str, Any]:
    """Return the entry that a cell would be at this point, since the page can change the objective."""
    entry = Entry(cell, point)
    return facts.of_entry(entry, ranking) | {
        "kind": cell.kind,
        "purchase": repr(cell.purchase),
        "served": repr(cell.served),
        "gpus": cell.record.gpus,
        "colour": content.colours[cell.record.gpu],
        "tariff": cell.tariff.key,
        "load": point.load,
        "is_understated": entry.is_understated,
        "tok_s": point.output_tok_s,
        "latencies": {name: ms for name, ms in point.latencies.items() if name in LATENCIES},
        "cost": vars(cost(cell, point)),
    }


def _settings(run: Run) -> str:
    """Return a run's findings and settings, one on each line."""
    record = run.record
    lines = {name: f"{finding.severity}. {finding.evidence}" for name, finding in run.assessment.findings.items()}
    lines["not checked"] = ", ".join(run.assessment.not_checked)
    lines["record"] = f"{'probes' if record.measure == 'probe' else 'runs'}/{run.name}"
    lines["search"] = "it steered a search, and is not ranked" if record.is_search else ""
    shown = {"origin", "started_at", "host", "offer", "gpu_name", "measure", "num_prompts", "repeat", "kv_cache"}
    known = record.model_dump(include=shown) | record.model_dump(include={"method", "routing"}, exclude_defaults=True)
    for name, value in (known | record.provenance.model_dump(exclude_defaults=True)).items():
        if isinstance(value, dict):
            value = [f"{key}={item}" for key, item in value.items()]
        if value is not None:
            lines[name.replace("_", " ")] = shlex.join(value) if isinstance(value, list) else str(value)
    return "\n".join(f"{name}: {one_line(text)}" for name, text in lines.items() if text)
