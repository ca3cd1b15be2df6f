"""What limits the answer: findings, checks that lacked evidence, and what is missing or superseded."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...analysis.cells.cell import Cell
from ...analysis.findings import Finding
from ...analysis.rankings import Ranking
from ...analysis.runs import Run, Skipped
from ...plugins.plugin_utils.config import distinctions
from ...plugins.plugin_utils.config.offers import offer_id, offer_title
from ...plugins.plugin_utils.grouping import group
from ...plugins.plugin_utils.records.record import Record
from ...plugins.plugin_utils.text import counted, one_line
from ..wording.meanings import MEANINGS
from ..wording.names import anchor, heading, workload
from .table import Section, Table, Value


def not_run(skipped: Sequence[Skipped], rankings: Sequence[Ranking]) -> Section:
    rows = [
        _texts(
            _gpus(cell),
            _model(cell, cell.settings),
            workload(cell.workload, cell.traffic_file),
            cell.layout,
            cell.reason,
        )
        for cell in skipped
    ]
    explained = {(_gpus(cell), cell.model) for cell in skipped}
    for ranking in rankings:
        if not any(cell.record.origin == "imported" for cell in ranking.cells):
            continue
        machines = [f"{gpus} × {offer_title(offer)}" for gpus, offer in ranking.absent]
        rows += [
            _texts(machine, ranking.model, ranking.workload.label, "", "No run of it was imported.")
            for machine in machines
            if (machine, ranking.model) not in explained
        ]
    tables = [Table("", ["GPUs", "Model", "Workload", "Layout", "Reason"], rows)]
    return Section("Not measured", "Machines and layouts that have no result for a model.", tables, is_prose=True)


def superseded(runs: Sequence[Run]) -> Section:
    """Return a row for each superseded setup, with the settings in which it differs from the cell's other runs."""
    rows = []
    for alike in group(runs, lambda run: (_gpus(run.record), run.record.model, run.record.workload)).values():
        by_setup = group(alike, lambda run: (run.record.setup, run.superseded))
        differing = distinctions.differing([members[0].record.settings or {} for members in by_setup.values()])
        for (_, is_superseded), members in by_setup.items():
            if not is_superseded:
                continue
            record = members[0].record
            model = _model(record, distinctions.label(record.settings or {}, differing))
            traffic = workload(record.workload.label, record.traffic_file)
            rows.append(_texts(_gpus(record), model, traffic, record.layout.label, f"{len(members):,}"))
    caption = (
        "The study no longer asks for these, or has made them again at another size. They are in runs.csv, and"
        " --include-superseded ranks them."
    )
    table = Table("", ["GPUs", "Model", "Workload", "Layout", "Runs"], rows)
    return Section("Superseded", caption, [table])


def _gpus(cell: Skipped | Record) -> str:
    return f"{cell.gpus} × {offer_title(offer_id(cell.gpu, cell.offer))}"


def _model(cell: Skipped | Record, settings: str) -> str:
    return ", ".join(filter(None, (cell.model, cell.variant and f"variant {cell.variant}", settings)))


def _texts(*texts: str) -> list[Value]:
    return [one_line(text) for text in texts]


class _Found(NamedTuple):
    """A finding in one cell."""

    name: str
    finding: Finding
    reach: str  # how many of the cell's runs have it
    run: Run


def findings(rankings: Sequence[Ranking]) -> Section:
    """Return a table for each finding with a row for each cell, so that each is explained once."""
    found = [(ranking, cell, one) for ranking in rankings for cell in ranking.cells for one in _found_in(cell)]
    tables = []
    for (severity, name), alike in sorted(group(found, lambda item: (item[2].finding.severity, item[2].name)).items()):
        rows = [_texts(cell.label, heading(ranking), one.reach, one.finding.evidence) for ranking, cell, one in alike]
        remedies = list(dict.fromkeys(one.finding.remedy for *_, one in alike))
        runs = [anchor(one.run) for *_, one in alike]
        columns = ["GPUs", "Model and workload", "Found in", "Evidence"]
        tables.append(Table(f"{name} ({severity}): {MEANINGS[name]}", columns, rows, remedies, runs))

    cells = [cell for ranking in rankings for cell in ranking.cells]
    unchecked = Counter(name for cell in cells for name in cell.assessment.not_checked)
    lacking: list[list[Value]] = [
        [f"{count} of {counted(len(cells), 'result')}", ", ".join(names)]
        for count, names in sorted(group(unchecked, unchecked.__getitem__).items(), reverse=True)
    ]
    tables.append(Table("Not checked, for lack of evidence", ["In", "Checks"], lacking))
    caption = "Invalid means that a number is wrong. With a warning it is true of the run, if not of the machine."
    return Section("Findings", caption, tables, is_prose=True)


def _found_in(cell: Cell) -> Iterator[_Found]:
    """Yield each finding once, from the best run where that run has it."""
    best = {id(run) for run in cell.best.runs} if cell.best else set()
    found = [_Found(name, finding, "", run) for run in cell.runs for name, finding in run.assessment.findings.items()]
    for alike in group(found, lambda one: (one.name, one.finding.severity)).values():
        shown = max(alike, key=lambda one: id(one.run) in best)
        reach = f"{len(alike)} of {counted(len(cell.runs), 'run')}"
        if best and len(alike) < len(cell.runs):
            reach += ", the best among them" if id(shown.run) in best else ", not the best"
        yield shown._replace(reach=reach)
    of_runs = {one.name for one in found}
    parts = {"unsaturated": "the best layout", "repeats-disagree": "the best point"}
    for name, finding in cell.assessment.findings.items():
        if name not in of_runs:
            yield _Found(name, finding, parts.get(name, "the search"), (cell.best or cell).runs[0])
