"""What each setting that --tune tried has gained, and whether its row is ranked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ...plugins.plugin_utils.records.tried import CHANGES_ANSWERS, SETTINGS, Setting
from ...plugins.plugin_utils.search.gain import is_gain
from ...plugins.plugin_utils.search.noise import Estimate
from .builds import score_of
from .cell import Cell
from .points import Point
from .quality import Quality

Result = Literal["gain", "noise", "loss", "missed", "unmeasured", "worse", "unscored", "cut-short", "unsought"]


@dataclass(frozen=True)
class Gain:
    """A cell with a tried setting, against the same setup without it."""

    setting: Setting
    cell: Cell
    base: Cell | None  # None if it has no ranked run
    quality: Quality | None  # of a setting that can change answers, against the layout that it was added to

    @property
    def point(self) -> Point | None:
        return self.cell.best_within(self.cell.objective)

    @property
    def base_point(self) -> Point | None:
        return self.base.best_within(self.cell.objective) if self.base else None

    @property
    def ratio(self) -> float | None:
        return self.point.requests_s / self.base_point.requests_s if self.point and self.base_point else None

    @property
    def machines_differ(self) -> bool:
        own, theirs = self.point, self.base_point or (self.base and self.base.best)
        return bool(own and theirs and _machines(own) != _machines(theirs))

    @property
    def result(self) -> Result:
        if not (self.cell.best and self.base and self.base.best):
            return "unmeasured"
        if self.quality and self.quality.is_worse:
            return "worse"
        if not self.point:
            return "missed"
        if self.base_point and not self._is_above(self.point, self.base_point):
            return "loss" if self._is_above(self.base_point, self.point) else "noise"
        if _is_cut_short(self.base, self.base_point or self.base.best):
            return "cut-short"
        if not (self.base_point or self._was_sought(self.base) or self.point.requests_s >= self.base.best.requests_s):
            return "unsought"
        is_scored = self.quality and self.quality.reference
        return "unscored" if self.setting == CHANGES_ANSWERS and not is_scored else "gain"

    def _is_above(self, one: Point, other: Point) -> bool:
        """The sweep assumes a noise. The real one may be far wider, so here the repeats must not overlap either."""
        own, theirs = ([run.metrics.output_tok_s or 0 for run in point.runs] for point in (one, other))
        if min(own) <= max(theirs):
            return False
        served = (Estimate(point.requests_s, len(point.runs)) for point in (one, other))
        return is_gain(*served, has_objective=bool(self.cell.objective), machines_differ=self.machines_differ)

    def _was_sought(self, base: Cell) -> bool:
        """Return whether the setup without it was measured for this objective. If not, a lower load may meet it."""
        setups = {point.record.setup for point in base.points}
        records = (run.record for run in (*base.runs, *base.search_runs))
        return any(record.setup in setups and record.was_made_for(self.cell.objective) for record in records)


def _is_cut_short(cell: Cell, point: Point) -> bool:
    """A resumed search that chooses the same load leaves its ranked run as it is, with the budget as its stop."""
    ranked = point.record
    searched = (run.record for run in cell.search_runs if run.record.setup == ranked.setup)
    return ranked.stop == "budget" and not any((one.started_at or "") > (ranked.started_at or "") for one in searched)


def _machines(point: Point) -> set[str | None]:
    return {run.record.machine for run in point.runs}


def gains(cells: Sequence[Cell]) -> list[Gain]:
    """Return a gain for each cell that has a tried setting, in the order in which they are tried."""
    found = []
    for cell in cells:
        if tried := cell.record.tried:
            setting, root = tried.settings[-1], _with_setup(tried.root, cell, cells)
            own, stated = score_of(cell), score_of(root) if root else None
            quality = Quality.of(own, [stated] if stated else []) if own and setting == CHANGES_ANSWERS else None
            found.append(Gain(setting, cell, _with_setup(tried.base, cell, cells), quality))
    return sorted(found, key=lambda gain: SETTINGS.index(gain.setting))


def judged(cells: Sequence[Cell]) -> list[Cell]:
    """Set aside each cell whose setting is no gain, and give it the quality that it was judged by."""
    by_cell = {gain.cell: gain for gain in gains(cells)}

    def marked(gain: Gain) -> Cell:
        quality = gain.quality if gain.result == "worse" else gain.cell.quality or gain.quality
        return replace(gain.cell, is_set_aside=gain.result != "gain", quality=quality)

    def scored(cell: Cell) -> Cell:
        roots = (gain.cell.record.tried.root for gain in by_cell.values() if gain.quality and gain.cell.record.tried)
        score = score_of(cell) if not {point.record.setup for point in cell.points}.isdisjoint(roots) else None
        return replace(cell, quality=Quality(score, None)) if score and not cell.quality else cell

    return [marked(by_cell[cell]) if cell in by_cell else scored(cell) for cell in cells]


def _with_setup(setup: str, like: Cell, cells: Sequence[Cell]) -> Cell | None:
    """Return the cell that has a setup's ranked runs, reduced to those. An image's name may stand for several."""
    found = [
        replace(cell, points=points)
        for cell in cells
        if cell.pacing == like.pacing and (points := [one for one in cell.points if one.record.setup == setup])
    ]
    made = like.record.provenance
    alike = (cell for cell in found if _software(cell) == (made.image_digest, made.engine_version))
    return next(alike, found[0] if found else None)


def _software(cell: Cell) -> tuple[str | None, str | None]:
    return cell.record.provenance.image_digest, cell.record.provenance.engine_version
