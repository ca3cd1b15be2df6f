"""The workbook's sheet for sizing. Its formulas repeat sizing.py, and hold no text of a user's."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple
from typing import Any, NamedTuple

from ...analysis.needs import LEAST_DEMAND, MOST_DEMAND, Api, Needs
from ...analysis.rankings import Entry
from ...analysis.sizing import HOURS_PER_MONTH, SLACK, Sizing
from ...plugins.plugin_utils.config.offers import name_of
from ...plugins.plugin_utils.text import one_line

PEAK, AVERAGE, HEADROOM, HOURS = "$B$2", "$B$3", "$B$4", "$B$5"
FIRST_API_ROW = 8
UNNAMED_API = "Your API"  # the row to fill in, where the report names none
_WIDTHS = {"choice": 34, "model": 34, "workload": 34}
_FORMATS = {"usd_per_month": "$#,##0.00", "spare": "0%", "machines": "#,##0"}
_COLUMNS = (
    *("choice", "machines", "usd_per_month", "spare", "cheapest", "model", "workload", "gpu", "gpus", "offer"),
    *("requests_s", "usd_per_gpu_hour", "demand", "average_demand", "input_tokens", "output_tokens"),
    "break_even_demand",
)
_LETTERS = {name: chr(ord("A") + index) for index, name in enumerate(_COLUMNS)}


class Formula(NamedTuple):
    """A formula, in which a column's name in braces stands for its cell in the same row."""

    text: str
    value: float | str | None  # for readers that do not calculate
    is_array: bool = False


Cells = dict[str, str | float | Formula | None]


def write_sizing(book: Any, sizings: Sequence[Sizing], offers: Sequence[str]) -> None:
    """Add the sheet to a workbook. `offers` are the rows of the sheet Prices."""
    sheet, bold = book.add_worksheet("Sizing"), book.add_format({"bold": True})
    styles = {name: book.add_format({"num_format": form}) for name, form in _FORMATS.items()}
    apis = list(sizings[0].needs.apis)
    _write_inputs(book, sheet, sizings[0].needs)
    row = FIRST_API_ROW + max(1, len(apis)) + 1
    sheet.write_row(row - 1, 0, _COLUMNS, bold)
    for column, name in enumerate(_COLUMNS):
        sheet.set_column(column, column, _WIDTHS.get(name, max(12, len(name) + 3)))
    for sizing in sizings:
        for cells in _rows(sizing, offers, row + 1):
            row += 1
            here = {name: f"{letter}{row}" for name, letter in _LETTERS.items()}
            for name, content in cells.items():
                if isinstance(content, Formula):
                    value = "" if content.value is None else content.value
                    text = f"={content.text.format(**here)}"
                    sheet.write_formula(
                        here[name], f"{{{text}}}" if content.is_array else text, styles.get(name), value
                    )
                elif isinstance(content, str):
                    sheet.write_string(here[name], one_line(content))
                elif content is not None:
                    sheet.write_number(here[name], content)
        row += 1


def _write_inputs(book: Any, sheet: Any, needs: Needs) -> None:
    bold, yellow = book.add_format({"bold": True}), {"bg_color": "#FFF8E8", "border": 1}
    editable, share = book.add_format(yellow), book.add_format(yellow | {"num_format": "0%"})
    sheet.write_string("A1", "Change the yellow cells, or a price in the sheet Prices.", bold)
    demand = needs.demand
    average = demand.average if demand and demand.average != demand.peak else None
    inputs = (
        (
            PEAK,
            "Peak demand, requests a second",
            demand.peak if demand else None,
            editable,
            "If empty, a trace's own is used.",
        ),
        (AVERAGE, "Average demand, requests a second", average, editable, "If empty, it is the peak."),
        (HEADROOM, "Headroom", needs.headroom, share, "The share of each machine that stays free at the peak."),
        (HOURS, "Hours in a month", HOURS_PER_MONTH, editable, "Rented or owned, a machine is paid for all of them."),
    )
    for cell, label, value, style, hint in inputs:
        sheet.write_string(cell.replace("B", "A"), label)
        sheet.write(cell, value, style)
        sheet.write_string(cell.replace("B", "C"), hint)
    bounds = {PEAK: (LEAST_DEMAND, MOST_DEMAND), AVERAGE: (LEAST_DEMAND, f"={PEAK}"), HEADROOM: (0, 0.99)}
    for cell, (least, most) in bounds.items():
        sheet.data_validation(cell, {"validate": "decimal", "criteria": "between", "minimum": least, "maximum": most})
    sheet.write_row(FIRST_API_ROW - 2, 0, ["API", "$/M input", "$/M output"], bold)
    listed = [astuple(api) for api in needs.apis] or [(UNNAMED_API, None, None)]
    for row, (name, *prices) in enumerate(listed, start=FIRST_API_ROW - 1):
        sheet.write_string(row, 0, name, editable)
        sheet.write_row(row, 1, prices, editable)


def _rows(sizing: Sizing, offers: Sequence[str], first: int) -> Iterator[Cells]:
    """Yield the machines and then the APIs, each in the order of cost when the workbook was written."""
    ranking, demand, apis = sizing.ranking, sizing.demand, list(sizing.needs.apis)
    usd = {fleet.entry: sizing.monthly_usd(fleet) for fleet in sizing.fleets}
    entries = list(dict.fromkeys([*usd, *ranking.entries]))
    bills = [sizing.monthly_usd(choice) for choice in sizing.choices]
    own = None if sizing.needs.demand else demand
    costs = _span("usd_per_month", first, len(entries) + max(1, len(apis)))

    def shared(bill: float | None) -> Cells:
        peak, average = (own.peak, own.average) if own else ('""', '""')
        given = f"IF(ISNUMBER({AVERAGE}),{AVERAGE},{PEAK})"
        is_least = bill is not None and bill == bills[0]
        return {
            "model": ranking.title,
            "workload": ranking.subtitle,
            "demand": Formula(f"IF(ISNUMBER({PEAK}),{PEAK},{peak})", demand.peak if demand else None),
            "average_demand": Formula(f"IF(ISNUMBER({PEAK}),{given},{average})", demand.average if demand else None),
            "cheapest": Formula(
                f'IF(ISNUMBER({{usd_per_month}}),IF({{usd_per_month}}=MIN({costs}),"cheapest",""),"")',
                "cheapest" if is_least else "",
            ),
        }

    for entry in entries:
        yield shared(usd.get(entry)) | _machine_cells(sizing, entry, offers, usd.get(entry))
    for row, api in enumerate(apis or [None], start=FIRST_API_ROW):
        yield shared(sizing.api_usd(api) if api else None) | _api_cells(sizing, api, row, first, len(entries))


def _span(column: str, first: int, count: int) -> str:
    return f"{_LETTERS[column]}${first}:{_LETTERS[column]}${first + count - 1}"


def _machine_cells(sizing: Sizing, entry: Entry, offers: Sequence[str], usd: float | None) -> Cells:
    cell, tariff = entry.cell, entry.cell.tariff
    prices = [f"Prices!$B${offers.index(offer) + 2}" for offer in tariff.offers]
    price = "+".join(f"{one}*{share!r}" for one, share in zip(prices, tariff.shares, strict=True))
    needed = f"MAX(1,ROUNDUP({{demand}}/({{requests_s}}*(1-{HEADROOM}))-{SLACK:.9f},0))"
    paid = f"{{machines}}*{{gpus}}*{{usd_per_gpu_hour}}*{HOURS}"
    return {
        "choice": entry.name,
        "gpu": cell.record.gpu,
        "gpus": cell.record.gpus,
        "offer": name_of(cell.offer) or None,
        "requests_s": entry.best.requests_s,
        "usd_per_gpu_hour": Formula(
            f'IF(COUNT({",".join(prices)})={len(prices)},{price},"")', sizing.prices.get(tariff.key)
        ),
        "machines": Formula(f'IF(ISNUMBER({{demand}}),{needed},"")', sizing.machines(entry)),
        "spare": Formula('IF(ISNUMBER({demand}),1-{demand}/({machines}*{requests_s}),"")', sizing.spare(entry)),
        "usd_per_month": Formula(f'IF(COUNT({{machines}},{{usd_per_gpu_hour}})=2,{paid},"")', usd),
    }


def _api_cells(sizing: Sizing, api: Api | None, row: int, first: int, machines: int) -> Cells:
    """Return an API's cells. `row` has its prices, and it is compared with the `machines` rows from `first` on."""
    priced = f"COUNT($B${row}:$C${row})=2"
    rate = f"({HOURS}*3600*({{input_tokens}}*$B${row}+{{output_tokens}}*$C${row})/1000000)"
    name = Formula(f"$A${row}", api.name if api else UNNAMED_API)
    cells: Cells = {
        "choice": name,
        "offer": name,
        "input_tokens": sizing.tokens[0],
        "output_tokens": sizing.tokens[1],
        "usd_per_month": Formula(
            f'IF(AND({priced},ISNUMBER({{demand}})),{{average_demand}}*{rate},"")', sizing.api_usd(api) if api else None
        ),
    }
    if machines:
        gpus, price, served = (_span(name, first, machines) for name in ("gpus", "usd_per_gpu_hour", "requests_s"))
        needed = f"{gpus}*{price}*{HOURS}/({rate}*IF(ISNUMBER({{demand}}),{{average_demand}}/{{demand}},1))"
        least = f"MIN(IF(ISNUMBER({price}),IF({needed}<{served}*(1-{HEADROOM}),{needed})))"
        formula = f'IF({priced},IF({least}>0,{least},"never"),"")'
        cells["break_even_demand"] = Formula(formula, _break_even(sizing, api) if api else None, is_array=True)
    return cells


def _break_even(sizing: Sizing, api: Api) -> float | str:
    even = sizing.break_even(api)
    return even.first if even else "never"
