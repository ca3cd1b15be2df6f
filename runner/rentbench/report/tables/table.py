"""What a table and a section of tables are, and the values that several tables show."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ...analysis.cells.cell import Cell
from ...analysis.cells.points import Point
from ...analysis.figures import Figure, cost
from ..wording.amounts import NO_FIGURE, number

Value = str | Figure
COST_COLUMNS = ["$/M output tokens", "$/M input + output tokens"]
RATE_COLUMN = "Offered req/s"
_FIGURE = re.compile(rf"[\d,.$±%×+ {NO_FIGURE}]*( m?s)?")


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]  # {basis} stands for the name of the token basis
    rows: list[list[Value]]
    conclusions: Sequence[str] = ()  # sentences that go above it
    runs: Sequence[str] = ()  # for each row, the id in the page of the run behind it, if any

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds only figures, and so aligns to the right."""
        return [
            all(isinstance(row[index], Figure) or _FIGURE.fullmatch(str(row[index])) for row in self.rows)
            for index in range(len(self.columns))
        ]


@dataclass(frozen=True)
class Section:
    title: str
    caption: str
    tables: list[Table]
    is_narrow: bool = False  # its tables fit side by side
    is_prose: bool = False  # its rows can be read without their headings


def load_text(point: Point) -> str:
    return "recorded" if point.record.rate == "recorded" else number(point.load, "g" if point.record.rate else "d")


def costs(cell: Cell, point: Point) -> list[Value]:
    return [cost(cell, point).on("output"), cost(cell, point).on("total")]
