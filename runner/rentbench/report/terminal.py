"""The answer as the terminal shows it, within 80 columns."""

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from . import tables
from .cells import group
from .content import Content
from .figures import Figure, PriceTable

_HEADINGS = {
    "GPUs": "GPUs",
    "Layout": "Layout",
    "Concurrency": "Conc.",
    tables.THROUGHPUT_COLUMN: "Tok/s\nin + out",
    tables.COST_COLUMNS[0]: "$/M\noutput",
    tables.COST_COLUMNS[1]: "$/M\nin + out",
}
_COLOURS = {"valid": "green", "warning": "yellow", "invalid": "red"}


def show(content: Content) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    for contest in content.questions:
        cheapest = contest.cheapest(content.prices)
        console.print(f"\n{contest.heading}", style="bold")
        console.print(_grid(_brief(tables.ranking(contest, content.prices)), content.prices))
        assessments = {cell: cell.assessment for cell in contest.cells if not cell.best}
        assessments |= {entry.cell: entry.assessment for entry in contest.entries}
        found = [(name, cell.label) for cell, assessment in assessments.items() for name in assessment.findings]
        for name, pairs in group(found, lambda pair: pair[0]).items():
            console.print(f"{name}: {', '.join(label for _, label in pairs)}", style="yellow")
        console.print(Text.assemble((f"Cheapest: {cheapest.name}. ", "bold"), cheapest.detail))
        if cheapest.trust:
            console.print(cheapest.trust, style="dim")
    for section in (*content.comparisons, *content.caveats):
        for table in section.tables if section.in_terminal else ():
            console.print(f"\n{section.title}{': ' if table.title else ''}{table.title}", style="bold")
            console.print(_grid(table, content.prices))
    console.print(f"\n{content.lead}")
    for note in content.notes:
        console.print(note, style="yellow", soft_wrap=True)


def _brief(ranking: tables.Table) -> tables.Table:
    """The main columns, and each verdict without its findings."""
    kept = [ranking.columns.index(column) for column in _HEADINGS]
    rows = [[*(row[index] for index in kept), str(row[-1]).partition(":")[0]] for row in ranking.rows]
    return tables.Table(ranking.title, [*_HEADINGS.values(), "Verdict"], rows)


def _grid(table: tables.Table, prices: PriceTable) -> Table:
    columns = [
        Column(Text(name), justify="right" if numeric else "left", no_wrap=numeric, overflow="fold")
        for name, numeric in zip(table.columns, table.numeric, strict=True)
    ]
    grid = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in table.rows:
        texts = [value.text(prices) if isinstance(value, Figure) else value for value in row]
        grid.add_row(*(Text(text, style=_COLOURS.get(text, "")) for text in texts))
    return grid
