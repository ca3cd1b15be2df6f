"""The builds of one model, such as FP8 and AWQ, which a study puts in one family to rank them together."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...plugins.plugin_utils.grouping import group
from ...plugins.plugin_utils.records.record import TextScore
from .cell import Cell
from .quality import Quality


def as_builds(cells: Sequence[Cell]) -> Iterator[Cell]:
    """Name each cell of a family for its model, and give it its quality beside the others'."""
    for (family, _), members in group(cells, lambda cell: (cell.record.family, cell.record.workload)).items():
        yield from _of_family(members) if family else members


def _of_family(cells: Sequence[Cell]) -> Iterator[Cell]:
    names = {cell.record.model: cell.record.model.rpartition("/")[2] for cell in cells}
    are_distinct = len(set(names.values())) == len(names)
    scores = {cell: score_of(cell) for cell in cells}
    for cell in cells:
        name = names[cell.record.model] if are_distinct else cell.record.model
        own = scores[cell]
        others = [score for other, score in scores.items() if score and other is not cell and not other.record.tried]
        quality = Quality.of(own, others) if own else None
        yield replace(cell, particulars=", ".join(filter(None, (name, cell.particulars))), quality=quality)


def score_of(cell: Cell) -> TextScore | None:
    """Return the best point's score, or else the latest. A run whose speed is invalid has still scored the text."""
    runs = *(cell.best.runs if cell.best else ()), *reversed(cell.runs), *cell.search_runs
    return next(filter(None, (run.record.evidence.text_score for run in runs)), None)
