"""The rows of the sheet Sizing. Their formulas repeat fleets.py and sizing.py, and hold no text of a user's."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ...analysis.fleets import SLACK, START_HOURS, Fleet, rounded
from ...analysis.rankings import Entry
from ...analysis.sizing import Bill, Sizing
from ...plugins.plugin_utils.config.offers import name_of
from ..wording import names
from .sizing_rows import following_columns

PEAK, AVERAGE, HEADROOM, HOURS = "$B$2", "$B$3", "$B$4", "$B$5"
FIRST_API_ROW = 8
UNNAMED_API = "Your API"  # the row to fill in, where the report names none
COLUMNS = (
    *("choice", "machines", "usd_per_month", "spare", "cheapest", "model", "workload", "gpu", "gpus", "offer"),
    *("requests_s", "usd_per_gpu_hour", "demand", "average_demand", "input_tokens", "output_tokens"),
    *("break_even_demand", "headroom", "scaled_min_machines", "scaled_usd_per_month", "mixed_usd_per_month"),
    *("mixed_base_machines", "mixed_peak"),
)
LETTERS = {name: chr(ord("A") + index) for index, name in enumerate(COLUMNS)}
_COSTS = ("usd_per_month", "scaled_usd_per_month", "mixed_usd_per_month")


class Formula(NamedTuple):
    """A formula, in which a column's name in braces stands for its cell in the same row."""

    text: str
    value: float | str | None  # for readers that do not calculate
    is_array: bool = False


class HourRanges(NamedTuple):
    """Where the sheet Hours has the demand of each hour, and of the hour before it."""

    now: str
    before: str


Cells = dict[str, str | float | Formula | None]


@dataclass(frozen=True)
class Block:
    """One sizing's rows: the machines and then the APIs, each in the order of cost when the workbook was written."""

    sizing: Sizing
    first: int  # its first row
    price_rows: Mapping[str, int]  # of each offer, in the sheet Prices
    hours: HourRanges | None

    @cached_property
    def _fixed(self) -> dict[Entry, Fleet]:
        return {fleet.machine.entry: fleet for fleet in self.sizing.fixed}

    @cached_property
    def _rows(self) -> dict[Entry, int]:
        entries = dict.fromkeys([*self._fixed, *self.sizing.ranking.entries])
        return {entry: row for row, entry in enumerate(entries, start=self.first)}

    def rows(self) -> Iterator[Cells]:
        sizing, following = self.sizing, following_columns(self.sizing)
        mixes = {fleet.machine.entry: fleet for fleet in sizing.fleets if fleet.extra}
        for entry in self._rows:
            cells = self._machine(entry)
            if self.hours and entry in self._fixed:
                cells |= self._scaled(entry, self.hours, following[entry.cell])
            if self.hours and entry in mixes:
                cells |= self._mixed(mixes[entry], self.hours)
            yield self._shared(cells) | cells
        for row, bill in enumerate(sizing.bills or [None], start=FIRST_API_ROW):
            cells = self._api(bill, row)
            yield self._shared(cells) | cells

    def _span(self, column: str, count: int) -> str:
        return f"{LETTERS[column]}${self.first}:{LETTERS[column]}${self.first + count - 1}"

    def _shared(self, cells: Cells) -> Cells:
        sizing, demand = self.sizing, self.sizing.demand
        peak, average = '""', '""'
        if demand and not sizing.needs.demand:
            peak, average = repr(demand.peak), repr(demand.average)
        elif self.hours:
            peak, average = f"MAX({self.hours.now})", f"AVERAGE({self.hours.now})"
        given = f"IF(ISNUMBER({AVERAGE}),{AVERAGE},{PEAK})"
        headroom = f"IF(ISNUMBER({PEAK}),{HEADROOM},0)" if sizing.is_replayed else HEADROOM
        own = ",".join(f"{{{name}}}" for name in _COSTS)
        every = ",".join(self._span(name, len(self._rows) + max(1, len(sizing.bills))) for name in _COSTS)
        values = (cost.value for name in _COSTS if isinstance(cost := cells.get(name), Formula))
        is_least = any(isinstance(usd, float) and rounded(usd) == rounded(sizing.choices[0].usd) for usd in values)
        return {
            "model": names.model(sizing.ranking),
            "workload": names.traffic(sizing.ranking),
            "demand": Formula(f"IF(ISNUMBER({PEAK}),{PEAK},{peak})", demand.peak if demand else None),
            "average_demand": Formula(f"IF(ISNUMBER({PEAK}),{given},{average})", demand.average if demand else None),
            "headroom": Formula(headroom, sizing.headroom),
            "cheapest": Formula(
                f'IF(COUNT({own})>0,IF(MIN({own})=MIN({every}),"cheapest",""),"")', "cheapest" if is_least else ""
            ),
        }

    def _machine(self, entry: Entry) -> Cells:
        sizing, cell, tariff, served = self.sizing, entry.cell, entry.cell.tariff, entry.best.requests_s
        prices = [f"Prices!$B${self.price_rows[offer]}" for offer in tariff.offers]
        price = "+".join(f"{one}*{share!r}" for one, share in zip(prices, tariff.shares, strict=True))
        machines, spare = sizing.count(entry), sizing.spare(entry)
        usd = self._fixed[entry].usd if sizing.demand and entry in self._fixed else None
        return {
            "choice": names.entry_name(entry),
            "gpu": cell.record.gpu,
            "gpus": cell.record.gpus,
            "offer": name_of(cell.offer) or None,
            "requests_s": served,
            "usd_per_gpu_hour": Formula(
                f'IF(COUNT({",".join(prices)})={len(prices)},{price},"")', sizing.prices.get(tariff.key)
            ),
            "machines": Formula(f'IF(ISNUMBER({{demand}}),{_count("{demand}", self._usable(entry), 1)},"")', machines),
            "spare": Formula('IF(ISNUMBER({demand}),1-{demand}/({machines}*{requests_s}),"")', spare),
            "usd_per_month": Formula(
                f'IF(COUNT({{machines}},{{usd_per_gpu_hour}})=2,{{machines}}*{self._usd(entry)},"")', usd
            ),
        }

    def _at(self, entry: Entry, column: str) -> str:
        return f"{LETTERS[column]}{self._rows[entry]}"

    def _usable(self, entry: Entry) -> str:
        return f"({self._at(entry, 'requests_s')}*(1-{{headroom}}))"

    def _usd(self, entry: Entry) -> str:
        return f"{self._at(entry, 'gpus')}*{self._at(entry, 'usd_per_gpu_hour')}*{HOURS}"

    def _by_the_hour(self, formula: str, *entries: Entry) -> str:
        """Make a formula hold only while the demand is the hours' own, and the machines have a price."""
        prices = ",".join(self._at(entry, "usd_per_gpu_hour") for entry in entries)
        return f'IF(COUNT({prices})-COUNT({PEAK})={len(entries)},{formula},"")'

    def _scaled(self, entry: Entry, hours: HourRanges, values: Mapping[str, str | float | None]) -> Cells:
        fewest, usd = "{machines}", "{usd_per_month}"
        if not entry.cell.is_committed:
            now, before = (_count(demand, self._usable(entry), 1) for demand in hours)
            fewest, usd = f"MIN({now})", f"{_paid(now, before)}*{self._usd(entry)}"
        return {
            name: Formula(self._by_the_hour(formula, entry), values[name], is_array=True)
            for name, formula in (("scaled_min_machines", fewest), ("scaled_usd_per_month", usd))
        }

    def _mixed(self, fleet: Fleet, hours: HourRanges) -> Cells:
        base, extra = fleet.entries
        left = (f"({demand}-{{mixed_base_machines}}*{self._usable(base)})" for demand in hours)
        now, before = (_count(demand, self._usable(extra), 0) for demand in left)
        usd = f"{{mixed_base_machines}}*{self._usd(base)}+{_paid(now, before)}*{self._usd(extra)}"
        return {
            "mixed_usd_per_month": Formula(self._by_the_hour(usd, base, extra), fleet.usd, is_array=True),
            "mixed_base_machines": fleet.base,
            "mixed_peak": names.entry_name(extra),
        }

    def _api(self, bill: Bill | None, row: int) -> Cells:
        """Return an API's cells. `row` has its prices."""
        sizing, priced = self.sizing, f"COUNT($B${row}:$C${row})=2"
        rate = f"({HOURS}*3600*({{input_tokens}}*$B${row}+{{output_tokens}}*$C${row})/1000000)"
        name = Formula(f"$A${row}", bill.api.name if bill else UNNAMED_API)
        usd = bill.usd if bill and sizing.demand else None
        cells: Cells = {
            "choice": name,
            "offer": name,
            "input_tokens": sizing.tokens[0],
            "output_tokens": sizing.tokens[1],
            "usd_per_month": Formula(f'IF(AND({priced},ISNUMBER({{demand}})),{{average_demand}}*{rate},"")', usd),
        }
        if self._rows:
            gpus, price, served = (
                self._span(one, len(self._rows)) for one in ("gpus", "usd_per_gpu_hour", "requests_s")
            )
            needed = f"{gpus}*{price}*{HOURS}/({rate}*IF(ISNUMBER({{demand}}),{{average_demand}}/{{demand}},1))"
            least = f"MIN(IF(ISNUMBER({price}),IF({needed}<{served}*(1-{{headroom}}),{needed})))"
            even = bill and (sizing.break_even(bill.api) or ["never"])[0]
            cells["break_even_demand"] = Formula(f'IF({priced},IF({least}>0,{least},"never"),"")', even, is_array=True)
        return cells


def _count(demand: str, usable: str, least: int) -> str:
    """Return the formula for the machines that a demand takes. MAX would not work on each hour of a range."""
    exact = f"{demand}/{usable}-{SLACK:.9f}"
    return f"IF({exact}>{least},ROUNDUP({exact},0),{least})"


def _paid(now: str, before: str) -> str:
    return f"AVERAGE({now}+{START_HOURS}*IF({now}>{before},{now}-{before},0))"
