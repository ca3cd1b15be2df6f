"""report.html: one file that needs no network. Scripts add the charts and live prices, but it works without them."""

import shlex
from dataclasses import asdict, replace
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..analysis.findings.meanings import MEANINGS
from ..analysis.runs import Run
from ..plugins.plugin_utils.config.money import ownership_of
from ..plugins.plugin_utils.config.offers import gpu_of, offer_title
from ..plugins.plugin_utils.text import one_line
from . import advice, needs, noise, sizing, tables, words
from .cells import Cell
from .charts import SPARE_COLOURS
from .content import Content
from .contests import Contest, Entry
from .figures import BASIS, BASIS_NAMES, Figure, cost, styled
from .points import Point, anchor

_CONSTANTS = {
    "basisNames": BASIS_NAMES,
    "noFigure": words.NO_FIGURE,
    "usualLatency": words.USUAL_LATENCY,
    "latencies": words.LATENCIES,
    "meanings": MEANINGS,
    "unknownMargin": noise.UNKNOWN_MARGIN,
    "hours": sizing.HOURS_PER_MONTH,
    "slack": sizing.SLACK,
    "farthest": sizing.FARTHEST,
    "leastDemand": needs.LEAST_DEMAND,
    "mostDemand": needs.MOST_DEMAND,
    "usualHeadroom": needs.HEADROOM,
    "sizingColumns": advice.COLUMNS,
    "columnsOfOne": advice.COLUMNS_OF_ONE,
    "spareColours": SPARE_COLOURS,
}


def to_html(content: Content) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"styled": styled, "settings": _settings, "fields": vars, "anchor": anchor, "typed": _typed}
    environment.tests["figure"] = lambda value: isinstance(value, Figure)
    known = {name for cell in content.cells for point in cell.points for name in point.latencies}
    known |= {name for contest in content.questions for name in contest.objective}
    known = known & words.LATENCIES.keys() or {words.USUAL_LATENCY}  # the reader's limit needs a latency to apply to
    return environment.get_template("page.html.j2").render(
        content=content,
        prices=content.prices,
        tables=tables,
        advice=advice,
        offer_title=offer_title,
        gpu_of=gpu_of,
        ownership_of=ownership_of,
        latencies={name: words.latency_column(name) for name in words.LATENCIES if name in known},
        row_order=lambda contest: [contest.cells.index(cell) for cell in tables.ranked_cells(contest, content.prices)],
        basis=BASIS,
        basis_names=BASIS_NAMES,
        data=_CONSTANTS | _data(content),
    )


def _typed(value: float | None) -> str:
    """As it stands in a field. Its digits are enough to give the dollars of the other files."""
    return "" if value is None else f"{value:.12g}"


def _data(content: Content) -> dict[str, Any]:
    places = {id(contest.cells): index for index, contest in enumerate(content.offered)}

    def asked(contest: Contest) -> dict[str, Any]:
        return {"contest": places[id(contest.cells)], "objective": list(contest.objective.items())}

    return {
        "contests": [_contest_data(contest, content) for contest in content.offered],
        "questions": [
            asked(contest) | {"fastest": {basis: contest.fastest(basis)._asdict() for basis in BASIS_NAMES}}
            for contest in content.questions
        ],
        "sizings": [asked(one.contest) for one in content.sizings],
        "tariffs": {cell.tariff.key: asdict(cell.tariff) for cell in content.cells if cell.record.foreign_prefill},
        "charts": [asdict(chart) for chart in content.charts],
    }


def _contest_data(contest: Contest, content: Content) -> dict[str, Any]:
    demand = sizing.own_demand(contest)
    return {
        "heading": replace(contest, objective={}).heading,
        "needed": replace(contest, objective={}).needed,
        "remarks": content.remarks_on(contest),
        "noResult": contest.no_result,
        "tokens": sizing.request_tokens(contest),
        "demand": demand and asdict(demand) | {"origin": advice.demand_origin(contest.is_replay)},
        "cells": [[_point_data(contest, cell, point, content) for point in cell.points] for cell in contest.cells],
    }


def _point_data(contest: Contest, cell: Cell, point: Point, content: Content) -> dict[str, Any]:
    """The entry that a cell would be at this point, since the page can change the objective."""
    entry = Entry(cell, point)
    return {
        "cell": contest.cells.index(cell),
        "label": cell.label,
        "kind": cell.kind,
        "gpu": cell.record.gpu,
        "gpus": cell.record.gpus,
        "colour": content.colours[cell.record.gpu],
        "tariff": point.tariff,
        "offers": cell.tariff.offers,
        "owned": cell.owned,
        "name": entry.name,
        "footing": entry.footing,
        "trust": entry.trust,
        "verdict": tables.verdict_label(entry.assessment),
        "run": point.anchor,
        "when": point.when,
        "load": point.load,
        "keptUp": point.kept_up,
        "margin": point.margin,
        "tokS": point.output_tok_s,
        "requestsS": point.requests_s,
        "latencies": {name: ms for name, ms in point.latencies.items() if name in words.LATENCIES},
        "cost": vars(cost(point)),
    }


def _settings(run: Run) -> str:
    """A run's findings and settings, one on each line."""
    record = run.record
    facts = {name: f"{finding.severity}. {finding.evidence}" for name, finding in run.assessment.findings.items()}
    facts["not checked"] = ", ".join(run.assessment.not_checked)
    facts["record"] = f"runs/{run.name}"
    shown = {"origin", "started_at", "host", "offer", "gpu_name", "num_prompts", "repeat", "kv_cache"}
    known = record.model_dump(include=shown) | record.model_dump(include={"method", "routing"}, exclude_defaults=True)
    for name, value in (known | record.provenance.model_dump(exclude_defaults=True)).items():
        if isinstance(value, dict):
            value = [f"{key}={item}" for key, item in value.items()]
        if value is not None:
            facts[name.replace("_", " ")] = shlex.join(value) if isinstance(value, list) else str(value)
    return "\n".join(f"{name}: {one_line(text)}" for name, text in facts.items() if text)
