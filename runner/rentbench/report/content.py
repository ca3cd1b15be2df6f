"""Everything that a report says, before it is laid out as any file."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

from ..analysis.pricing.in_force import Prices
from ..analysis.pricing.tariffs import with_tariffs
from ..analysis.runs import Loaded, Run
from ..plugins.plugin_utils.config.catalogue import gpu_id
from ..plugins.plugin_utils.config.money import ownership_of
from ..plugins.plugin_utils.config.offers import gpu_of
from ..plugins.plugin_utils.errors import InputError, suggest
from ..plugins.plugin_utils.grouping import group
from ..plugins.plugin_utils.text import counted, one_line
from . import builds, caveats, load_probes, network, tables, teams
from .cells import Cell, build_cells, in_order
from .charts import Chart, build_charts, colours
from .contests import Contest, build_contests
from .needs import Needs
from .offered import borrowed_cells, unsold_sizes
from .sizing import Sizing
from .variants import compared_variants, conclusions, variants


@dataclass(frozen=True)
class Content:
    runs: list[Run]
    probes: list[Run]
    cells: list[Cell]  # with those that borrow their runs
    contests: list[Contest]  # of the cells that have runs of their own
    offered: list[Contest]  # the same, of all cells
    prices: dict[str, float]
    needs: Needs
    colours: dict[str, str]  # of every GPU type in the report
    lead: str
    general_notes: list[str]
    remarks: dict[str, list[str]]  # on each offer's price
    comparisons: list[tables.Section]
    charts: list[Chart]
    caveats: list[tables.Section]

    @property
    def notes(self) -> list[str]:
        return [*self.general_notes, *(remark for remarks in self.remarks.values() for remark in remarks)]

    @cached_property
    def offers(self) -> list[str]:
        return sorted(
            {offer for cell in self.cells for offer in cell.tariff.offers}, key=lambda offer: offer.partition("@")
        )

    @cached_property
    def questions(self) -> list[Contest]:
        """The contests that get an answer and a ranking: each one, and then each again within its objective."""
        return [question for contest in self.offered for question in (contest, *contest.within_objectives())]

    @cached_property
    def sizings(self) -> list[Sizing]:
        """A contest that has an objective is sized only within it. The cheapest variant comes first."""
        asked = (one for one in self.questions if one.objective or not any(cell.objectives for cell in one.cells))
        sizings = (Sizing(contest, self.prices, self.needs, self.remarks_on(contest)) for contest in asked)
        alike = group(sizings, lambda one: (one.contest.model, one.contest.workload, one.contest.pacing))
        return [one for of_variants in alike.values() for one in sorted(of_variants, key=lambda one: one.least_usd)]

    @cached_property
    def _variants(self) -> list[list[Cell]]:
        return compared_variants([cell for cell in self.cells if not cell.lender])

    def remarks_on(self, contest: Contest) -> list[str]:
        return [*self._variant_remarks(contest), *unsold_sizes(contest.cells, self.prices)]

    def _variant_remarks(self, contest: Contest) -> list[str]:
        """How the variants of a contest's machines compare, since each variant has a contest of its own."""
        own = (one for one in self._variants if not set(one).isdisjoint(contest.cells))
        return [f"Variants on {cells[0].label}: {' '.join(conclusions(cells))}" for cells in own]


def compose(
    loaded: Loaded,
    prices: Prices,
    include_invalid: bool,
    baseline: str | None,
    include_superseded: bool = False,
    needs: Needs | None = None,
) -> Content:
    needs, usd = needs or Needs(), prices.usd_per_gpu_hour
    runs, all_probes = ([prices.charged(run) for run in some] for some in (loaded.runs, loaded.probes))
    ranked, probes = ([run for run in some if include_superseded or not run.superseded] for some in (runs, all_probes))
    owned = {offer for offer, price in usd.items() if ownership_of(price)}
    measured = in_order(builds.as_builds(build_cells(ranked, include_invalid, probes, needs.objective, owned)))
    cells = in_order([*measured, *borrowed_cells(measured, prices)])
    contests, offered = build_contests(measured, loaded.skipped), build_contests(cells, loaded.skipped)
    colour = colours([gpu_of(offer) for cell in cells for offer in cell.tariff.offers])
    by_id = {gpu_id(gpu): gpu for gpu in colour}
    if baseline and gpu_id(baseline) not in by_id:
        raise InputError(f"--baseline {baseline}: these results have no such GPU type. {suggest(baseline, colour)}")
    comparisons = [
        variants(measured),
        teams.section(contests),
        load_probes.section(contests),
        tables.turns(contests),
        tables.ratios(contests, by_id[gpu_id(baseline)] if baseline else tables.usual_baseline(contests)),
        tables.energy(contests),
    ]
    limits = [caveats.not_run(loaded.skipped, contests), caveats.superseded(runs), caveats.findings(contests)]
    notes = *caveats.crashes(contests), *caveats.mixed_settings(contests), *caveats.mixed_methods(contests)
    notes += *caveats.unreported(contests), *load_probes.notes(contests, runs), *network.notes(ranked)
    notes += *builds.notes(contests), *prices.general_notes, *_unused(prices, cells)
    return Content(
        runs=runs,
        probes=all_probes,
        cells=cells,
        contests=contests,
        offered=offered,
        prices=with_tariffs(usd, (cell.tariff for cell in cells)),
        needs=needs,
        colours=colour,
        lead=_lead(runs, include_invalid, include_superseded) + _gaps(contests),
        general_notes=[one_line(note) for note in (*loaded.problems, *notes)],
        remarks={offer: list(map(one_line, remarks)) for offer, remarks in prices.remarks.items()},
        comparisons=_with_content(comparisons),
        charts=build_charts(contests, offered, colour),
        caveats=_with_content(limits),
    )


def _unused(prices: Prices, cells: list[Cell]) -> list[str]:
    unused = sorted(set(prices.unmeasured) - {cell.offer for cell in cells})
    return [f"These offers are left out, since no machine of their size has a usable run: {', '.join(unused)}."] * bool(
        unused
    )


def _gaps(contests: list[Contest]) -> str:
    absent = sum(len(contest.absent) for contest in contests)
    pairs = absent + sum(len({(cell.record.gpus, cell.offer) for cell in contest.cells}) for contest in contests)
    return f" Of {pairs:,} pairs of machine and model, {absent:,} {'have' if absent > 1 else 'has'} no run." * bool(
        absent
    )


def _with_content(sections: list[tables.Section]) -> list[tables.Section]:
    trimmed = [replace(section, tables=[table for table in section.tables if table.rows]) for section in sections]
    return [section for section in trimmed if section.tables]


def _lead(runs: list[Run], include_invalid: bool, include_superseded: bool) -> str:
    origins, verdicts = Counter(run.record.origin for run in runs), Counter(run.verdict for run in runs)
    made = " and ".join(counted(count, f"{origin} run") for origin, count in origins.items()) or "No runs"
    lead = (
        f"{made}: {verdicts['valid']:,} valid, {verdicts['warning']:,} with warnings, {verdicts['invalid']:,} invalid."
    )
    if verdicts["invalid"]:
        lead += f" Invalid runs are {'ranked, as --include-invalid asks' if include_invalid else 'not ranked'}."
    if superseded := sum(run.superseded for run in runs):
        treatment = "ranked, as --include-superseded asks" if include_superseded else "not ranked"
        lead += f" Superseded, and {treatment}: {counted(superseded, 'run')}."
    return lead
