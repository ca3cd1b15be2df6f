"""The answer as the terminal shows it, within 80 columns."""

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from . import tables
from .cells import group, layout_label
from .content import Content
from .contests import Contest
from .figures import NO_FIGURE, Figure, PriceTable, throughput

_COLOURS = {"valid": "green", "warning": "yellow", "invalid": "red"}


def show(content: Content) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    for contest in content.contests:
        cheapest = contest.cheapest(content.prices)
        console.print(f"\n{contest.heading}", style="bold")
        console.print(_ranking(contest, content.prices))
        found = [(name, cell.label) for cell in contest.cells for name in cell.assessment.findings]
        for name, pairs in group(found, lambda pair: pair[0]).items():
            console.print(f"{name}: {', '.join(label for _, label in pairs)}", style="yellow")
        console.print(Text.assemble((f"Cheapest: {cheapest.name}. ", "bold"), cheapest.detail))
        console.print(cheapest.trust, style="dim")
    for section in (*content.comparisons, *content.caveats):
        for table in section.tables if section.in_terminal else ():
            console.print(f"\n{section.title}{': ' if table.title else ''}{table.title}", style="bold")
            console.print(_grid(table, content.prices))
    console.print(f"\n{content.lead}")
    for note in content.notes:
        console.print(note, style="yellow", soft_wrap=True)


def _ranking(contest: Contest, prices: PriceTable) -> Table:
    rows: list[list[tables.Value]] = []
    for cell in tables.ranked_cells(contest, prices):
        figures: list[tables.Value] = [NO_FIGURE] * 5
        if best := cell.best:
            concurrency = tables.number(best.record.concurrency, "d")
            figures = [layout_label(best.record.layout), concurrency, throughput(best), *tables.costs(best)]
        rows.append([cell.label, *figures, cell.assessment.verdict])
    columns = ["GPUs", "Layout", "Conc.", "Tok/s\nin + out", "$/M\noutput", "$/M\nin + out", "Verdict"]
    return _grid(tables.Table("", columns, rows), prices)


def _grid(table: tables.Table, prices: PriceTable) -> Table:
    columns = [
        Column(Text(name.replace("{basis}", "in + out")), justify="right" if numeric else "left", overflow="fold")
        for name, numeric in zip(table.columns, table.numeric, strict=True)
    ]
    grid = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in table.rows:
        texts = [value.text(prices) if isinstance(value, Figure) else value for value in row]
        grid.add_row(*(Text(text, style=_COLOURS.get(text, "")) for text in texts))
    return grid
