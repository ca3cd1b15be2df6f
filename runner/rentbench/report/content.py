"""Everything that a report says, before it is laid out as any file."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ..analysis.cells.borrowed import borrowed_cells, contenders
from ..analysis.cells.builds import as_builds
from ..analysis.cells.cell import Cell
from ..analysis.cells.gains import Gain, gains, judged
from ..analysis.cells.grouping import build_cells, in_order
from ..analysis.estimates import Hindsight
from ..analysis.needs import Needs
from ..analysis.pricing.in_force import Prices
from ..analysis.pricing.tariffs import with_tariffs
from ..analysis.rankings import Ranking, build_rankings, usual_baseline
from ..analysis.runs import Loaded, Run
from ..analysis.sizing import Sizing
from ..plugins.plugin_utils.config.catalogue import gpu_id
from ..plugins.plugin_utils.config.estimates import Estimates
from ..plugins.plugin_utils.config.offers import gpu_of
from ..plugins.plugin_utils.errors import InputError, suggest
from ..plugins.plugin_utils.text import one_line
from .charts import Chart, build_charts, colours
from .tables import caveats, comparisons, estimates, search, teams, variants
from .tables.table import Section
from .wording import notes
from .wording import prices as price_wording
from .wording.decision import Decision


@dataclass(frozen=True)
class Content:
    runs: list[Run]
    cells: list[Cell]  # with those that borrow their runs
    shown: list[Cell]  # without the dearer offers for the same runs, which only the CSV files have
    rankings: list[Ranking]  # of the cells that have runs of their own
    offered: list[Ranking]  # the same, of the shown cells
    prices: dict[str, float]
    needs: Needs
    colours: dict[str, str]  # of every GPU type in the report
    lead: str
    general_notes: list[str]
    remarks: list[tuple[str, str]]  # offers, and what is to be said of their prices
    comparisons: list[Section]
    charts: list[Chart]
    caveats: list[Section]
    commands: Sequence[str] = ()  # that measured the runs
    problems: Sequence[str] = ()  # a sentence for each file that could not be read
    gains: Sequence[Gain] = ()  # of the settings that --tune tried

    @property
    def notes(self) -> list[str]:
        return [*self.general_notes, *(remark for _, remark in self.remarks)]

    @cached_property
    def offers(self) -> list[str]:
        return sorted(
            {offer for cell in self.shown for offer in cell.tariff.offers}, key=lambda offer: offer.partition("@")
        )

    @cached_property
    def questions(self) -> list[Ranking]:
        """The rankings that get an answer and a table: each one, and then each again within its objective."""
        return _questions(self.offered)

    @cached_property
    def sizings(self) -> list[Sizing]:
        return self._sized(self.questions)

    @property
    def complete_sizings(self) -> list[Sizing]:
        """The same, with the offers that are not shown."""
        return (
            self.sizings if len(self.shown) == len(self.cells) else self._sized(_questions(build_rankings(self.cells)))
        )

    def _sized(self, questions: Sequence[Ranking]) -> list[Sizing]:
        """Size each ranking, only within its objective if it has one. Those that have an answer come first."""
        sizings = [
            Sizing.of(ranking, self.prices, self.needs)
            for ranking in questions
            if ranking.objective or not any(cell.objectives for cell in ranking.cells)
        ]
        return sorted(sizings, key=lambda sizing: not sizing.machines)

    @cached_property
    def decisions(self) -> list[Decision]:
        return list(map(Decision, self.sizings))

    @property
    def offer_prices(self) -> dict[str, float]:
        return {offer: self.prices[offer] for offer in self.offers if offer in self.prices}


def _questions(rankings: Sequence[Ranking]) -> list[Ranking]:
    return [question for ranking in rankings for question in (ranking, *ranking.within_objectives())]


def compose(
    loaded: Loaded,
    prices: Prices,
    include_invalid: bool,
    baseline: str | None,
    include_superseded: bool = False,
    needs: Needs | None = None,
    commands: Sequence[str] = (),
    shortlists: Sequence[Estimates] = (),
) -> Content:
    """Analyse the loaded runs, and return all that the report says of them."""
    needs = needs or Needs()
    runs = [prices.charged(run) for run in loaded.runs]
    counted_runs = [run for run in runs if include_superseded or not run.superseded]
    table = prices.usd_per_gpu_hour

    measured = judged(in_order(as_builds(build_cells(counted_runs, include_invalid, needs.objective, table))))
    tried = gains(measured)
    cells = in_order([*measured, *borrowed_cells(measured, prices)])
    shown = contenders(cells, table)
    rankings = build_rankings(measured, loaded.skipped)
    offered = build_rankings(shown, loaded.skipped)
    gpu_colours = colours([gpu_of(offer) for cell in cells for offer in cell.tariff.offers])

    general_notes = [
        *loaded.problems,
        *notes.crashes(rankings),
        *notes.mixed_settings(rankings),
        *notes.mixed_methods(rankings),
        *notes.unreported_latencies(rankings),
        *notes.unranked_leaders(rankings),
        *notes.only_searched(counted_runs),
        *notes.network(counted_runs),
        *notes.unequal_tuning(rankings, loaded.skipped),
        *notes.unknown_quality(rankings),
        *price_wording.notes(prices),
        *price_wording.notes_on_cells(prices, cells, shown),
    ]
    hidden = {cell.offer for cell in cells} - {cell.offer for cell in shown}
    content = Content(
        runs=runs,
        cells=cells,
        shown=shown,
        rankings=rankings,
        offered=offered,
        prices=with_tariffs(table, (cell.tariff for cell in cells)),
        needs=needs,
        colours=gpu_colours,
        lead=notes.lead(runs, rankings, include_invalid, include_superseded),
        general_notes=[one_line(note) for note in general_notes],
        remarks=[(offer, one_line(remark)) for offer, remark in price_wording.remarks(prices) if offer not in hidden],
        comparisons=_with_rows(
            variants.section(measured),
            variants.tried_section(tried),
            teams.section(rankings),
            search.section(rankings),
            comparisons.turns(rankings),
            comparisons.ratios(rankings, _gpu_named(baseline, gpu_colours) if baseline else usual_baseline(rankings)),
            comparisons.energy(rankings),
        ),
        charts=build_charts(rankings, offered, gpu_colours),
        caveats=_with_rows(
            caveats.not_run(loaded.skipped, rankings), caveats.superseded(runs), caveats.findings(rankings)
        ),
        commands=list(map(one_line, commands)),
        problems=loaded.problems,
        gains=tried,
    )
    return _with_estimates(content, [Hindsight(sizing, shortlists, prices) for sizing in content.sizings])


def _with_estimates(content: Content, hindsights: Sequence[Hindsight]) -> Content:
    said = [one_line(note) for note in estimates.notes(hindsights)]
    sections = _with_rows(estimates.section(hindsights))
    return replace(content, general_notes=content.general_notes + said, comparisons=content.comparisons + sections)


def _gpu_named(baseline: str, gpus: Collection[str]) -> str:
    by_id = {gpu_id(gpu): gpu for gpu in gpus}
    if gpu_id(baseline) not in by_id:
        raise InputError(f"--baseline {baseline}: these results have no such GPU type. {suggest(baseline, gpus)}")
    return by_id[gpu_id(baseline)]


def _with_rows(*sections: Section) -> list[Section]:
    """Leave out each table that has no rows, and each section that then has no table."""
    trimmed = [replace(section, tables=[table for table in section.tables if table.rows]) for section in sections]
    return [section for section in trimmed if section.tables]
