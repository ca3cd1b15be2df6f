"""One results folder against another: each cell's change, and what else differs."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ..plugins.plugin_utils.config import distinctions
from ..plugins.plugin_utils.engines import known
from ..plugins.plugin_utils.grouping import group
from ..plugins.plugin_utils.records.record import Record
from .cells.cell import Cell
from .cells.gains import Gain, gains
from .cells.points import Point, fastest
from .noise import repeats_to_tell, too_close

_SOURCES = ("vllm_version", "image", "engine_python")  # the settings that say where an engine comes from
# Of a run's provenance, what belongs to the machine and its software. The commands only repeat the settings.
_SOFTWARE = {"vllm", "driver", "cuda", "nginx", "rentbench", "client", "revision", "image_digest"}
_HARDWARE = {"power_limit_w", "interconnect", "p2p_disabled", "kv_cache_tokens"}


@dataclass(frozen=True)
class CellChange:
    """A cell that both folders have, each at its best point within the objective."""

    before: Cell
    after: Cell
    stands_in: bool = False  # the second folder does not recommend the first's setting, so this is its best instead
    rejected: Gain | None = None  # why not, if it has tried that setting

    @cached_property
    def objective(self) -> dict[str, float]:
        """The objective that both are held to. There is none unless the first meets it."""
        objective = self.before.objective or self.after.objective
        return objective if self.before.best_within(objective) else {}

    def point(self, cell: Cell) -> Point | None:
        """Return a side's best point. If all of the first's runs are too short to be ranked, short runs count."""
        if self.before.best_within({}):
            return cell.best_within(self.objective)
        return fastest(point for point in cell.points if not point.fell_behind)

    @property
    def ratio(self) -> float | None:
        """The second's throughput as a multiple of the first's, or None unless both have a usable run."""
        before, after = self.point(self.before), self.point(self.after)
        return after.output_tok_s / before.output_tok_s if before and after else None

    @property
    def significant(self) -> bool | None:
        before, after = self.point(self.before), self.point(self.after)
        if not (before and after):
            return None
        return not too_close(before.output_tok_s, before.margin, after.output_tok_s, after.margin)

    @property
    def differences(self) -> dict[str, tuple[str | None, str | None]]:
        before, after = (_described((self.point(cell) or cell).record) for cell in (self.before, self.after))
        return {name: (before.get(name), after.get(name)) for name in distinctions.differing([before, after])}

    @property
    def repeats_to_tell(self) -> int | None:
        sides = [self.point(self.before), self.point(self.after)]
        return repeats_to_tell(*([run.metrics.output_tok_s or 0 for run in point.runs] for point in sides if point))

    @property
    def is_set_by_load(self) -> bool:
        """Whether both kept up with the same arrivals, so that their throughputs say nothing of their speed."""
        before, after = self.point(self.before), self.point(self.after)
        if not (before and after):
            return False
        if before.record.rate:
            return before.record.rate == after.record.rate
        return all("paced" in point.assessment.findings for point in (before, after))

    @cached_property
    def at_one_load(self) -> tuple[Point, Point] | None:
        """The points whose latencies are compared: at the first's best load if both have it, or else each one's best.

        A faster machine is ranked at a higher load, where its requests can wait longer.
        """
        before = self.point(self.before)
        alike = fastest(one for one in self.after.points if before and one.record.load == before.record.load)
        after = alike or self.point(self.after) or self.after.best
        return (before, after) if before and after else None

    @cached_property
    def latencies(self) -> dict[str, tuple[float, float]]:
        """The objective's latencies and the usual ones, in milliseconds, as far as both have them."""
        if not self.at_one_load:
            return {}
        before, after = (point.latencies for point in self.at_one_load)
        known = {name for name, ms in before.items() if ms and name in after}
        tail = "p95_ttft_ms" if "p95_ttft_ms" in known else "p99_ttft_ms"
        names = dict.fromkeys(
            [*(self.before.objective or self.after.objective), "mean_ttft_ms", tail, "median_tpot_ms"]
        )
        return {name: (before[name], after[name]) for name in names if name in known}


@dataclass(frozen=True)
class Check:
    """The shares of the first folder's figures that the second must keep to. Noise never excuses it."""

    least_throughput: float | None = None
    most_latency: float | None = None

    @property
    def is_asked(self) -> bool:
        return bool(self.least_throughput or self.most_latency)

    def fell(self, change: CellChange) -> bool:
        """Return whether its throughput is too low. A cell that lost its usable runs fell to nothing."""
        if not self.least_throughput or change.is_set_by_load:
            return False
        return change.point(change.before) is not None and (change.ratio or 0) < self.least_throughput

    def latency_limit(self, change: CellChange) -> float | None:
        """Where the load sets the throughput and no higher one was tried, only latency can show a fall in speed."""
        point, highest = change.point(change.before), max((one.load or 0 for one in change.before.points), default=0)
        is_blind = change.is_set_by_load and point and not point.record.stop and (point.load or 0) == highest
        return self.most_latency or (1 / self.least_throughput if self.least_throughput and is_blind else None)

    def too_slow(self, change: CellChange) -> list[str]:
        limit = self.latency_limit(change)
        return [name for name, (before, after) in change.latencies.items() if limit and after > before * limit]

    def cannot_tell(self, change: CellChange) -> bool:
        return bool(self.latency_limit(change) and change.point(change.before) and not change.latencies)

    def fails(self, change: CellChange) -> bool:
        return self.fell(change) or bool(self.too_slow(change)) or self.cannot_tell(change)


@dataclass(frozen=True)
class Comparison:
    changes: list[CellChange]
    only_before: list[Cell]
    only_after: list[Cell]


def compare(before: Sequence[Cell], after: Sequence[Cell]) -> Comparison:
    """Pair the cells by as much as they have in common, and only where that leaves no choice.

    A setting that --tune tried counts only where it is ranked. If only the first folder ranks it, the second's best
    on the same machine is set against it.
    """
    comparison = Comparison([], list(before), list(after))
    likenesses = _but_for_the_host, _but_for_the_version, _question
    for likeness in (*map(_measured_alike, likenesses), *likenesses):
        comparison = _paired(comparison, likeness)
    pairs = {change.before: change.after for change in comparison.changes}
    found = {cell: _change(cell, pairs, after) for cell in (*pairs, *comparison.only_before) if not cell.is_set_aside}
    changes = list(filter(None, found.values()))
    compared = {change.after for change in changes}
    return Comparison(
        changes,
        [cell for cell, change in found.items() if not change],
        [cell for cell in comparison.only_after if not (cell.is_set_aside or cell in compared)],
    )


def _change(cell: Cell, pairs: Mapping[Cell, Cell], after: Sequence[Cell]) -> CellChange | None:
    """Return a cell's change. Where its setting is lost, that is to the best that became of its layout."""
    like = pairs.get(cell)
    if like and not like.is_set_aside:
        return CellChange(cell, like)
    root = next((theirs for own, theirs in pairs.items() if _is_added_to(cell, own)), None)
    if root is None:
        return CellChange(cell, like) if like else None
    rejected = next((gain for gain in gains(after) if gain.cell is like), None)
    ranked = root, *(one for one in after if _is_added_to(one, root) and not one.is_set_aside)
    changes = (CellChange(cell, one, stands_in=True, rejected=rejected) for one in ranked)
    return max(changes, key=lambda change: change.ratio or 0)


def _is_added_to(cell: Cell, root: Cell) -> bool:
    tried = cell.record.tried
    return tried is not None and any(run.record.setup == tried.root for run in root.runs)


def _paired(so_far: Comparison, likeness: Callable[[Cell], Hashable]) -> Comparison:
    before, after = group(so_far.only_before, likeness), group(so_far.only_after, likeness)
    pairs = {cells[0]: after[key][0] for key, cells in before.items() if len(cells) == len(after.get(key, ())) == 1}
    return Comparison(
        [*so_far.changes, *(CellChange(*pair) for pair in pairs.items())],
        [cell for cell in so_far.only_before if cell not in pairs],
        [cell for cell in so_far.only_after if cell not in pairs.values()],
    )


def _measured_alike(likeness: Callable[[Cell], Hashable]) -> Callable[[Cell], Hashable]:
    return lambda cell: (likeness(cell), cell.record.measure)


def _question(cell: Cell) -> Hashable:
    record = cell.record
    hardware = record.gpu, record.gpus, record.prefill and (record.prefill.gpu, record.prefill.gpus)
    tried = record.tried.settings if record.tried else ()
    return hardware, record.model, record.workload, record.variant, cell.pacing, bool(record.rate), tried


def _but_for_the_version(cell: Cell) -> Hashable:
    settings = cell.record.settings or {}
    return _question(cell), cell.record.engine, frozenset(item for item in settings.items() if item[0] not in _SOURCES)


def _but_for_the_host(cell: Cell) -> Hashable:
    return _question(cell), cell.label, cell.record.engine, frozenset((cell.record.settings or {}).items())


def _described(record: Record) -> dict[str, str]:
    facts = {
        **record.model_dump(include={"host", "gpu_name", "origin", "measure"}),
        "num_prompts": record.num_prompts if record.measure == "batch" else None,
        "offer": record.offer or None,
        "engine": known.name_in(record),
        "engine_version": None if record.provenance.vllm else record.provenance.engine_version,
        "layout": record.layout.label,
        "load": record.load,
        "method": record.method if record.origin == "measured" else None,
        **record.provenance.model_dump(include=_SOFTWARE | _HARDWARE),
    }
    stated = {name: text or "set" for name, text in (record.settings or {}).items() if name != "vllm_version"}
    return stated | {name: str(value) for name, value in facts.items() if value is not None}
