"""The builds of one model, such as FP8 and AWQ, which a study puts in one family to rank them together."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..plugins.plugin_utils.grouping import group
from ..plugins.plugin_utils.records.record import TextScore
from .cells import Cell
from .contests import Contest
from .quality import Quality
from .words import listing


def as_builds(cells: Sequence[Cell]) -> Iterator[Cell]:
    """Each cell of a family is named for its model, and gets its quality beside the others'."""
    for (family, _), members in group(cells, lambda cell: (cell.record.family, cell.record.workload)).items():
        yield from _of_family(members) if family else members


def _of_family(cells: Sequence[Cell]) -> Iterator[Cell]:
    names = {cell.record.model: cell.record.model.rpartition("/")[2] for cell in cells}
    are_distinct = len(set(names.values())) == len(names)
    scores = {cell: score for cell in cells if (score := _score(cell))}
    for cell in cells:
        name = names[cell.record.model] if are_distinct else cell.record.model
        others = (score for other, score in scores.items() if other is not cell)
        quality = Quality.of(scores[cell], others) if cell in scores else None
        yield replace(cell, particulars=", ".join(filter(None, (name, cell.particulars))), quality=quality)


def _score(cell: Cell) -> TextScore | None:
    """Its best point's, or else its latest. A run whose speed is invalid has still scored the text."""
    runs = *(cell.best.runs if cell.best else ()), *reversed(cell.runs), *cell.probes
    return next(filter(None, (run.record.evidence.text_score for run in runs)), None)


def notes(contests: Sequence[Contest]) -> Iterator[str]:
    """A build without a mark must not pass for one that was found to be as good."""
    for contest in (one for one in contests if one.cells[0].record.family and len(one.cells) > 1):
        cells = contest.cells
        if unscored := [cell.label for cell in cells if not cell.quality]:
            yield (
                f"{contest.heading}: quality was not measured on {listing(unscored)}. It is measured as a layout"
                " starts, so use a new results folder."
            )
        if len({cell.quality.score.basis for cell in cells if cell.quality}) > 1:
            yield (
                f"{contest.heading}: these builds were scored on different texts or tokens, so not all of their"
                " perplexities can be compared. Give them one perplexity_text and one tokenizer."
            )
