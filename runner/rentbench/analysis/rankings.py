"""The cells that may be ranked against each other, and their order by cost and by speed.

The page's rankings.js repeats what changes with a price or an objective. A test holds the two equal.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from ..plugins.plugin_utils.config.offers import offer_id
from ..plugins.plugin_utils.engines import known
from ..plugins.plugin_utils.grouping import group
from ..plugins.plugin_utils.records.record import Record
from ..plugins.plugin_utils.records.workload import Workload
from .cells.cell import Cell
from .cells.points import Point
from .figures import BASIS, Basis, PriceTable, cost, throughput
from .findings import Assessment
from .findings.traffic import LIMITS
from .runs import Skipped

_BELOW_CAPACITY = ("unsaturated", "paced", *LIMITS)


class Entry(NamedTuple):
    """A cell, and the point at which it is ranked."""

    cell: Cell
    best: Point

    @property
    def assessment(self) -> Assessment:
        return self.cell.assessment if self.best is self.cell.best else self.best.assessment

    @property
    def lacks_capacity(self) -> bool:
        """Whether nothing shows that the machine was at its limit."""
        found = self.assessment
        return "unsaturated" in found.not_checked or not found.findings.keys().isdisjoint(_BELOW_CAPACITY)

    @property
    def is_understated(self) -> bool:
        """Whether what is paid for may serve more than was measured."""
        return self.lacks_capacity or self.best.record.measure == "batch" or bool(self.cell.tariff.idle)


@dataclass(frozen=True)
class Ranking:
    """One model under one workload, in all of its variants."""

    model: str  # or a family of builds
    workload: Workload
    dataset: str  # of imported runs whose lengths equal another workload's by chance
    pacing: str  # paced runs measure a load and not capacity, so they are ranked apart
    cells: list[Cell]
    objective: dict[str, float] = field(default_factory=dict)  # limits that a point must meet to be ranked
    absent: Sequence[tuple[int, str]] = ()  # the GPU count and offer of each machine that has no run of it
    unstarted: Sequence[tuple[int, str, str]] = ()  # those, and the name, of each engine that has none beside another

    @property
    def traffic_file(self) -> str:
        return next(filter(None, (cell.record.traffic_file for cell in self.cells)), "")

    @cached_property
    def entries(self) -> list[Entry]:
        """The cells that meet the objective, each at its fastest point that does."""
        points = {cell: cell.best_within(self.objective) for cell in self.cells}
        return [Entry(cell, point) for cell, point in points.items() if point]

    @cached_property
    def nearest(self) -> list[Entry]:
        """The cells that have usable runs and are not ranked, each at the point that comes nearest."""
        ranked = {entry.cell for entry in self.entries}
        points = {cell: cell.nearest(self.objective) for cell in self.cells if cell not in ranked}
        return [Entry(cell, point) for cell, point in points.items() if point]

    @property
    def is_replay(self) -> bool:
        return self.cells[0].record.rate == "recorded"

    @property
    def at_rates(self) -> bool:
        return bool(self.cells[0].record.rate)

    def within_objectives(self) -> list["Ranking"]:
        """Return the same ranking again under each latency objective that a study set for it."""
        objectives = {frozenset(one.items()): one for cell in self.cells for one in cell.objectives}
        return [
            replace(self, objective=objective)
            for objective in objectives.values()
            if objective and objective != self.objective
        ]

    def by_cost(self, prices: PriceTable, basis: Basis = BASIS) -> list[tuple[Entry, float]]:
        """Return the entries that have a price, cheapest first, with their dollars per million tokens."""
        costs = [(entry, cost(*entry).value(prices, basis)) for entry in self.entries]
        return sorted(((entry, usd) for entry, usd in costs if usd is not None), key=lambda pair: pair[1])

    def by_speed(self, basis: Basis = BASIS) -> list[tuple[Entry, float]]:
        """Return the entries that have runs of their own, fastest first, with their tokens per second."""
        measured = [entry for entry in self.entries if not entry.cell.lender]
        rates = [(entry, throughput(entry.best).value({}, basis) or 0) for entry in measured]
        return sorted(rates, key=lambda pair: -pair[1])

    def cells_in_order(self, prices: PriceTable) -> list[Cell]:
        """Return the cells in order of cost, followed by those with no price and then those that are not ranked."""
        priced = [entry.cell for entry, _ in self.by_cost(prices)]
        return list(dict.fromkeys([*priced, *(entry.cell for entry in self.entries), *self.cells]))

    def tie_prices(self, prices: PriceTable, basis: Basis = BASIS) -> dict[Entry, float]:
        """Return the price at which each offer's most economical entry ties with the cheapest of another offer."""
        ranked = self.by_cost(prices, basis)
        of_one_offer = [entry for entry in self.entries if len(entry.cell.tariff.offers) == 1]
        ties = {}
        for offer, entries in group(of_one_offer, lambda entry: entry.cell.offer).items():
            gpu_hours = {entry: _paid_gpu_hours(entry, basis) for entry in entries}
            entry = min(gpu_hours, key=gpu_hours.__getitem__)
            if other_cost := next((usd for other, usd in ranked if offer not in other.cell.tariff.offers), None):
                ties[entry] = other_cost / gpu_hours[entry]
        return ties


def _paid_gpu_hours(entry: Entry, basis: Basis) -> float:
    tariff = entry.cell.tariff
    return cost(*entry).value({tariff.key: tariff.shares[0]}, basis) or 0


def usual_baseline(rankings: Sequence[Ranking]) -> str | None:
    """Return the GPU type that is in the most rankings. A tie goes to the type that is most often the slowest."""
    present, slowest = Counter[str](), Counter[str]()
    for ranking in rankings:
        if ranking.entries:
            present.update(sorted({entry.best.record.gpu for entry in ranking.entries}))
            slowest[min(ranking.entries, key=lambda entry: entry.best.output_tok_s).best.record.gpu] += 1
    return max(present, key=lambda gpu: (present[gpu], slowest[gpu]), default=None)


def build_rankings(cells: Sequence[Cell], skipped: Sequence[Skipped] = ()) -> list[Ranking]:
    cells = [cell for cell in cells if not cell.is_set_aside]
    measured_by_traffic = group((cell for cell in cells if not cell.lender), _traffic)
    rankings = []
    for (model, traffic), members in group(cells, lambda cell: (_model(cell), _traffic(cell))).items():
        absent = _ran_other_models(members, measured_by_traffic[traffic]) | set(_skipped(members, skipped))
        ranking = Ranking(model, *traffic, members, absent=sorted(absent, key=lambda machine: (machine[1], machine[0])))
        ranking = replace(ranking, unstarted=sorted(set(_unstarted(members, skipped))))
        within_objectives = ranking.within_objectives()
        if ranking.at_rates and within_objectives:
            # Rates above an objective are only tried on the way to it, so they are no machine's best.
            ranking = within_objectives[0]
        rankings.append(ranking)
    return sorted(rankings, key=_place_in_report)


def _model(cell: Cell) -> str:
    return cell.record.family or cell.record.model


def _traffic(cell: Cell) -> tuple[Workload, str, str]:
    return cell.record.workload, "" if cell.variant else cell.record.variant, cell.pacing


def _place_in_report(ranking: Ranking) -> tuple[str, int, str, str, str]:
    workload = ranking.workload
    return ranking.model.lower(), workload.sequence_len, workload.label, ranking.pacing, ranking.dataset


def _ran_other_models(own: Sequence[Cell], alike: Sequence[Cell]) -> set[tuple[int, str]]:
    """Return the machines that ran another model under the same traffic, and have no cell among `own`.

    A study chooses each model's number of GPUs, so another number of a measured offer is not a gap.
    """
    offers = {cell.offer for cell in own}
    others = [cell for cell in alike if cell.record.origin == "imported" or cell.offer not in offers]
    return {(cell.record.gpus, cell.offer) for cell in others} - {(cell.record.gpus, cell.offer) for cell in own}


def _skipped(own: Sequence[Cell], skipped: Sequence[Skipped]) -> Iterator[tuple[int, str]]:
    """Yield the machines that were to run this model, and have no cell among `own`."""
    records = [cell.record for cell in own]
    asked = {(record.model, record.variant, label) for record in records for label in ("", record.workload.label)}
    for gap in skipped:
        if (gap.model, gap.variant, gap.workload) in asked and not _on_its_machine(gap, own):
            yield gap.gpus, offer_id(gap.gpu, gap.offer)


def _unstarted(own: Sequence[Cell], skipped: Sequence[Skipped]) -> Iterator[tuple[int, str, str]]:
    """Yield the engines that were to run this model on a machine where only others have."""
    asked = {(cell.record.model, cell.record.workload.label) for cell in own}
    for gap in skipped:
        engines = {record.engine for record in _on_its_machine(gap, own)}
        if (gap.model, gap.workload) in asked and engines and gap.engine not in engines:
            yield gap.gpus, offer_id(gap.gpu, gap.offer), known.named(gap.engine).title


def _on_its_machine(gap: Skipped, cells: Sequence[Cell]) -> list[Record]:
    same_size = [cell.record for cell in cells if (cell.record.gpu, cell.record.gpus) == (gap.gpu, gap.gpus)]
    return [record for record in same_size if record.offer.startswith(gap.offer)]  # a folder's name may follow
