"""The answer as the terminal shows it, within 80 columns."""

from collections.abc import Iterator
from dataclasses import replace

from rich.console import Console
from rich.table import Column
from rich.table import Table as Grid
from rich.text import Text

from ...analysis.figures import PriceTable
from ...analysis.rankings import Ranking
from ...analysis.sizing import Sizing
from ...plugins.plugin_utils.grouping import group
from ...plugins.plugin_utils.text import counted
from ..content import Content
from ..tables.ranking import PERPLEXITY_COLUMN, SERVED_COLUMN, THROUGHPUT_COLUMN, ranking_table
from ..tables.sizing import sizing_table
from ..tables.table import COST_COLUMNS, RATE_COLUMN, Table
from ..wording import decision, gains, names
from ..wording.amounts import LATENCIES, as_text, latency_column, listing
from ..wording.decision import QUALIFICATIONS, Decision
from ..wording.meanings import MEANINGS

MOST_ROWS, FEWEST_ROWS = 15, 5  # without --details: of all tables together, and of each
_LATENCIES = [latency_column(name) for name in LATENCIES]
_OF_THROUGHPUT = (THROUGHPUT_COLUMN, COST_COLUMNS[0])  # latencies take their place under an objective
_HEADINGS = {
    "GPUs": "GPUs",
    "Layout": "Layout",
    "Concurrency": "Conc.",
    RATE_COLUMN: "Offered\nreq/s",
    SERVED_COLUMN: "Req/s",
    **{title: title for title in _LATENCIES},
    THROUGHPUT_COLUMN: "Tok/s\nin + out",
    COST_COLUMNS[0]: "$/M\noutput",
    COST_COLUMNS[1]: "$/M\nin + out",
    PERPLEXITY_COLUMN: "Per-\nplexity",
    "Verdict": "Verdict",
}
_COLOURS = {"valid": "green", "warning": "yellow", "invalid": "red"}


def show(content: Content, *, details: bool = False) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    if details or not content.decisions:
        _show_details(console, content)
    for one in content.decisions:
        _show_decision(console, one, None if details else max(FEWEST_ROWS, MOST_ROWS // len(content.decisions)))
    console.print()
    for part, heading in QUALIFICATIONS.items():
        paragraphs = decision.together(content.decisions, part, brief=not details)
        if details and paragraphs:
            console.print(heading, style="bold")
        for paragraph in paragraphs:
            console.print(paragraph)
    for gain in () if details else content.gains:
        subject = f"{names.asked_of(gain.cell)}: " if len(content.rankings) > 1 else ""
        console.print(f"{subject}{gains.sentence(gain)}")
    for finding in () if details else _findings(content):
        console.print(finding, style="yellow")
    console.print(content.lead if details else f"{content.lead} --details says more.")
    for note in content.notes:
        console.print(note, style="yellow", soft_wrap=True)
    if content.sizings and not any(sizing.demand for sizing in content.sizings):
        console.print("For machines and dollars a month, give `rentbench report` a --demand.", style="dim")


def _show_decision(console: Console, one: Decision, most_rows: int | None) -> None:
    """Show a table and the answer. Without a limit on the rows, the answer is given in full too."""
    sizing, brief = one.sizing, most_rows is not None
    is_sized = bool(sizing.demand or sizing.bills)
    table = sizing_table(sizing) if is_sized else _ranking(sizing.ranking, sizing.prices)
    if most_rows and len(table.rows) > most_rows:
        table = _shortened(table, _needed_rows(sizing) if is_sized else [], most_rows - 1)
    _show_table(console, table.title, table, sizing.prices)
    rest = [one.text("cost", "reasons", "alternatives", brief=brief), "" if brief else one.changes]
    console.print(Text.assemble((one.text("title"), "bold"), *(f" {text}" for text in rest if text)))


def _needed_rows(sizing: Sizing) -> list[int]:
    """Return the rows of the runner-up, the APIs and the cheapest fleet of each kind."""
    needed = sizing.runner_up, *sizing.bills, *sizing.cheapest_of_each_kind
    return [row for row, choice in enumerate(sizing.choices) if choice in needed]


def _shortened(table: Table, needed: list[int], count: int) -> Table:
    kept = sorted(list(dict.fromkeys([*needed, *range(count)]))[: max(count, len(needed))])
    first, *others = table.columns
    columns = [f"{first} ({len(kept)} of {len(table.rows):,})", *others]
    return Table(table.title, columns, [table.rows[row] for row in kept])


def _show_details(console: Console, content: Content) -> None:
    prices = content.prices
    shown = [sizing.ranking for sizing in content.sizings if not (sizing.demand or sizing.bills)]
    for ranking in content.questions:
        if not any(ranking is other for other in shown):
            table = _ranking(ranking, prices)
            _show_table(console, table.title, table, prices)
            console.print(decision.cheapest(ranking, prices))
    for section in (*content.comparisons, *content.caveats):
        for table in section.tables:
            _show_table(console, ": ".join(filter(None, (section.title, table.title))), _short_headings(table), prices)
            for line in table.conclusions:
                console.print(line)


def _findings(content: Content) -> Iterator[str]:
    """Yield a line for each finding on a ranked result, or on a cell that has none."""
    assessments = [(entry.cell, entry.assessment) for sizing in content.sizings for entry in sizing.ranking.entries]
    stated = (cell for cell in content.cells if not cell.is_set_aside)
    assessments += [(cell, cell.assessment) for cell in stated if not cell.best_within({})]
    found = [(name, cell) for cell, assessment in assessments if not cell.lender for name in assessment.findings]
    # The answer has said that its own machine's capacity was not found.
    bounded = (one.sizing.fleets[0] for one in content.decisions if (one.figures["winner"] or {}).get("at_most"))
    said = {("unsaturated", entry.cell.lender or entry.cell) for fleet in bounded for entry in fleet.entries}
    for name, pairs in group((pair for pair in found if pair not in said), lambda pair: pair[0]).items():
        labels = list(dict.fromkeys(cell.label for _, cell in pairs))
        yield f"{name}: {listing(labels) if len(labels) < 3 else counted(len(labels), 'machine')} ({MEANINGS[name]})"


def _ranking(ranking: Ranking, prices: PriceTable) -> Table:
    """Return the columns of a ranking that fit."""
    table = ranking_table(ranking, prices)
    left_out = set(_OF_THROUGHPUT if ranking.objective else _LATENCIES)
    if PERPLEXITY_COLUMN in table.columns:  # the names of builds need the room
        left_out |= {"Concurrency", THROUGHPUT_COLUMN}
    columns = [name for name in _HEADINGS if name in table.columns and name not in left_out]
    rows = [[row[table.columns.index(column)] for column in columns] for row in table.rows]
    return _short_headings(Table(table.title, columns, rows))


def _short_headings(table: Table) -> Table:
    return replace(table, columns=[_HEADINGS.get(name, name) for name in table.columns])


def _show_table(console: Console, title: str, table: Table, prices: PriceTable) -> None:
    console.print(f"\n{title}", style="bold")
    rows = [[as_text(value, prices) for value in row] for row in table.rows]
    columns = [
        Column(Text(heading), justify="right" if numeric else "left", no_wrap=numeric, overflow="fold")
        for heading, numeric in zip(_fitted(table.columns, rows, console.width), table.numeric, strict=True)
    ]
    grid = Grid(*columns, box=None, header_style="dim", pad_edge=False, collapse_padding=True)
    for row in rows:
        grid.add_row(*(Text(text, style=_COLOURS.get(text, "")) for text in row))
    if rows:
        console.print(grid)


def _fitted(headings: list[str], rows: list[list[str]], width: int) -> list[str]:
    """Break the headings where a table is too wide, so that the names of machines keep their room."""
    lines = [[*heading.split("\n"), *(row[column] for row in rows)] for column, heading in enumerate(headings)]
    if sum(max(map(len, column)) + 1 for column in lines) <= width + 1:
        return headings
    first, *others = headings
    return [first, *(one if "\n" in one else "\n".join(one.rsplit(" ", 1)) for one in others)]
