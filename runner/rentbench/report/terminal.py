"""The answer as the terminal shows it, within 80 columns."""

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from ..analysis.findings.meanings import MEANINGS
from ..plugins.plugin_utils.grouping import group
from . import advice, load_probes, tables
from .content import Content
from .figures import Figure, PriceTable
from .sizing import Sizing
from .words import LATENCIES, latency_column

_LATENCIES = {latency_column(name): name.removesuffix("_ms").replace("_", "\n") for name in LATENCIES}
_OF_THROUGHPUT = (tables.THROUGHPUT_COLUMN, tables.COST_COLUMNS[0])  # latencies take their place under an objective
_HEADINGS = {
    "GPUs": "GPUs",
    "Layout": "Layout",
    "Concurrency": "Conc.",
    tables.RATE_COLUMN: "Offered\nreq/s",
    tables.SERVED_COLUMN: "Req/s",
    **_LATENCIES,
    tables.THROUGHPUT_COLUMN: "Tok/s\nin + out",
    tables.COST_COLUMNS[0]: "$/M\noutput",
    tables.COST_COLUMNS[1]: "$/M\nin + out",
    load_probes.SUSTAINED_COLUMN: "Sustained\ntok/s\nin + out",
    load_probes.RUN_COLUMN: "Run's\ntok/s\nin + out",
    tables.PERPLEXITY_COLUMN: "Per-\nplexity",
    "Spare at the peak": "Spare",
    "Req/s each": "Req/s\neach",
}
_COLOURS = {"valid": "green", "warning": "yellow", "invalid": "red"}


def show(content: Content) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    for contest in content.questions:
        cheapest = contest.cheapest(content.prices)
        console.print(f"\n{contest.heading}", style="bold")
        ranking = tables.ranking(contest, content.prices)
        left_out = {*(_OF_THROUGHPUT if contest.objective else _LATENCIES)}
        if tables.PERPLEXITY_COLUMN in ranking.columns:  # the names of builds need the room
            left_out |= {"Concurrency", tables.THROUGHPUT_COLUMN}
        columns = [name for name in _HEADINGS if name in ranking.columns and name not in left_out]
        console.print(_grid(_brief(ranking, columns), content.prices))
        assessments = {cell: cell.assessment for cell in contest.cells if not cell.best_within({})}
        assessments |= {entry.cell: entry.assessment for entry in contest.entries}
        found = [(name, cell.label) for cell, assessment in assessments.items() for name in assessment.findings]
        for name, pairs in group(found, lambda pair: pair[0]).items():
            console.print(f"{name}: {', '.join(label for _, label in pairs)} ({MEANINGS[name]})", style="yellow")
        console.print(Text.assemble((f"Cheapest: {cheapest.name}. ", "bold"), cheapest.detail))
        if cheapest.trust:
            console.print(cheapest.trust, style="dim")
    for section in (*content.comparisons, *content.caveats):
        for table in section.tables if section.in_terminal else ():
            console.print(f"\n{section.title}{': ' if table.title else ''}{table.title}", style="bold")
            console.print(_grid(table, content.prices))
            for line in (*table.conclusions, *table.legend):
                console.print(line)
    sized = [sizing for sizing in content.sizings if sizing.demand or sizing.needs.apis]
    if content.sizings and not sized:
        console.print("\nFor machines and dollars a month, give `rentbench report` a --demand.", style="dim")
    console.print(f"\n{content.lead}")
    for note in content.notes:
        console.print(note, style="yellow", soft_wrap=True)
    for sizing in sized:
        _show_sizing(console, sizing)


def _show_sizing(console: Console, sizing: Sizing) -> None:
    said, table = advice.advise(sizing), advice.table(sizing)
    console.print(f"\nSizing: {table.title}", style="bold")
    if table.rows:
        console.print(_grid(_brief(table, table.columns[:-1]), sizing.prices))
    for line in filter(None, (said.assumptions, said.trust)):
        console.print(line, style="dim")
    console.print(said.title, style="bold")
    console.print(" ".join(said.reasons))


def _brief(ranking: tables.Table, columns: list[str]) -> tables.Table:
    """These columns, and each verdict without its findings."""
    kept = [ranking.columns.index(column) for column in columns]
    rows = [[*(row[index] for index in kept), str(row[-1]).partition(":")[0]] for row in ranking.rows]
    return tables.Table(ranking.title, [*columns, "Verdict"], rows)


def _grid(table: tables.Table, prices: PriceTable) -> Table:
    headings = [_HEADINGS.get(name, name) for name in table.columns]
    columns = [
        Column(Text(name), justify="right" if numeric else "left", no_wrap=numeric, overflow="fold")
        for name, numeric in zip(headings, table.numeric, strict=True)
    ]
    grid = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in table.rows:
        texts = [value.text(prices) if isinstance(value, Figure) else value for value in row]
        grid.add_row(*(Text(text, style=_COLOURS.get(text, "")) for text in texts))
    return grid
