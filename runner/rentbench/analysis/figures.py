"""Throughput and cost as figures that the page can recalculate for another price or token basis."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from .cells.cell import Cell
from .cells.points import Point

Basis = Literal["output", "total"]
Style = Literal["tok_s", "usd", "ratio", "share"]
PriceTable = Mapping[str, float]

BASIS: Basis = "total"  # Rankings use this basis, as the published studies do. The page can change it.


@dataclass(frozen=True)
class Figure:
    """A number on each basis, multiplied by one offer's price and divided by another's where those are named."""

    style: Style
    output: float
    total: float
    times: str | None = None
    over: str | None = None

    def value(self, prices: PriceTable, basis: Basis = BASIS) -> float | None:
        if any(offer is not None and offer not in prices for offer in (self.times, self.over)):
            return None
        amount = self.output if basis == "output" else self.total
        return amount * (prices[self.times] if self.times else 1) / (prices[self.over] if self.over else 1)

    def on(self, basis: Basis) -> "Figure":
        """Return this figure fixed to one basis, so that it does not change with the page's basis."""
        amount = self.output if basis == "output" else self.total
        return Figure(self.style, amount, amount, self.times, self.over)

    def __truediv__(self, other: "Figure") -> "Figure":
        """Return the ratio of two figures. Between cells of one offer the price cancels out."""
        prices = (None, None) if self.times == other.times else (self.times, other.times)
        return Figure("ratio", self.output / other.output, self.total / other.total, *prices)


def gpu_hours_per_mtok(gpus: int, tok_s: float) -> float:
    return gpus / (tok_s * 3600) * 1e6


def throughput(point: Point) -> Figure:
    return Figure("tok_s", point.output_tok_s, point.total_tok_s)


def cost(cell: Cell, point: Point) -> Figure:
    """Return the dollars per million tokens, for all the GPUs that the cell pays for, idle ones included."""
    output = gpu_hours_per_mtok(point.record.gpus, point.output_tok_s)
    total = gpu_hours_per_mtok(point.record.gpus, point.total_tok_s)
    return Figure("usd", output, total, times=cell.tariff.key)
