"""The figures for sentences.yml that no price, demand or objective changes. The page is given them ready-made."""

import shlex
from collections.abc import Iterator
from typing import Any

from ...analysis.cells.cell import Cell
from ...analysis.rankings import Entry, Ranking
from ...plugins.plugin_utils.config import distinctions
from ...plugins.plugin_utils.config.offers import offer_title
from ...plugins.plugin_utils.text import one_line
from . import names
from .meanings import MEANINGS


def of_ranking(ranking: Ranking) -> dict[str, Any]:
    absent = [cell.label for cell in ranking.cells if not cell.points]
    absent += [one_line(f"{gpus} × {offer_title(offer)}") for gpus, offer in ranking.absent]
    absent += [one_line(f"{gpus} × {offer_title(offer)} ({engine})") for gpus, offer, engine in ranking.unstarted]
    return {"absent": absent, "at_rates": ranking.at_rates, "file": one_line(ranking.traffic_file) or "the trace"}


def of_entry(entry: Entry, ranking: Ranking) -> dict[str, Any]:
    cell, point = entry
    record, assessment = point.record, entry.assessment
    return {
        "name": names.entry_name(entry),
        "label": cell.label,
        "run": names.anchor(point.runs[0]),
        "requests_s": point.requests_s,
        "layout": record.layout.label if record.layout.tp and record.layout.replicas else "",
        "replicas": record.layout.replicas,
        "width": record.layout.size,
        "variant": one_line(cell.variant),
        "flags": _flags(cell.lender or cell, ranking),
        "tried": _tried_flags(cell),
        "offer": one_line(offer_title(cell.offer)),
        "offers": list(cell.tariff.offers),
        "paid": sum(cell.tariff.paid),
        "used": sum(cell.tariff.used),
        "idle": cell.tariff.idle,
        cell.terms: True,
        "runs": len(point.runs),
        "when": names.when(point),
        "margin": point.margin,
        "imported": record.origin == "imported",
        "batch": record.measure == "batch",
        "could_be_steady": record.measure == "batch" and record.workload.kind != "multi-turn",
        "at_rate": bool(record.rate),
        "lacks_capacity": entry.lacks_capacity,
        "kept_up": point.kept_up,
        "fell_behind": point.fell_behind,
        "borrowed": bool(cell.lender),
        "measured_on": (cell.lender or cell).label,
        "worse_by": (cell.quality.ratio or 1) - 1 if cell.quality and cell.is_degraded else 0,
        "verdict": assessment.verdict,
        "findings": list(_findings(entry)),
    }


def _flags(cell: Cell, ranking: Ranking) -> str:
    """Return the settings that tell a cell's variant from the others on its machine."""
    if not cell.variant:
        return ""
    rivals = [other for other in ranking.cells if other.record.engine == cell.record.engine]
    variants = [other.record.stated_settings for other in rivals if other.machine_label == cell.machine_label]
    if len(variants) == 1:
        variants = [other.record.stated_settings for other in rivals if other.variant]
    return one_line(distinctions.label(cell.record.settings or {}, distinctions.differing(variants)))


def _tried_flags(cell: Cell) -> str:
    """Return the flags that --tune has added, as a study would state them."""
    settings, tried = cell.record.settings or {}, cell.record.tried
    return one_line(" ".join(f"{flag} {shlex.quote(settings.get(flag, ''))}" for flag in tried.flags)) if tried else ""


def _findings(entry: Entry) -> Iterator[dict[str, Any]]:
    """Yield what each finding means. `lacks_capacity` has a sentence of its own."""
    for name, finding in entry.assessment.findings.items():
        if name != "unsaturated":
            yield {"meaning": MEANINGS[name], "invalid": finding.severity == "invalid"}
