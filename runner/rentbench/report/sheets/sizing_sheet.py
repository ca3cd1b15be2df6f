"""The workbook's sheets Sizing and Hours, whose yellow cells a reader can change."""

from collections.abc import Sequence
from dataclasses import astuple
from typing import Any

from xlsxwriter.utility import xl_col_to_name

from ...analysis.needs import LEAST_DEMAND, MOST_DEMAND, Needs
from ...analysis.sizing import Sizing
from ...plugins.plugin_utils.config.money import HOURS_PER_MONTH
from ...plugins.plugin_utils.text import one_line
from .sizing_formulas import (
    AVERAGE,
    COLUMNS,
    FIRST_API_ROW,
    HEADROOM,
    HOURS,
    LETTERS,
    PEAK,
    UNNAMED_API,
    Block,
    Formula,
    HourRanges,
)

_YELLOW = {"bg_color": "#FFF8E8", "border": 1}
_WIDTHS = {"choice": 34, "model": 34, "workload": 34, "mixed_peak": 34}
_FORMATS: dict[str, dict[str, Any]] = {
    **{name: {"num_format": "$#,##0.00"} for name in COLUMNS if name.endswith("usd_per_month")},
    "spare": {"num_format": "0%"},
    "headroom": {"num_format": "0%"},
    "machines": {"num_format": "#,##0"},
    "mixed_base_machines": _YELLOW,
}


def write_sizing(book: Any, sizings: Sequence[Sizing], offers: Sequence[str]) -> None:
    """Add the sheets to a workbook. `offers` are the rows of the sheet Prices."""
    sheet, bold = book.add_worksheet("Sizing"), book.add_format({"bold": True})
    styles = {name: book.add_format(form) for name, form in _FORMATS.items()}
    apis = list(sizings[0].needs.apis)
    _write_inputs(book, sheet, sizings[0].needs)
    row = FIRST_API_ROW + max(1, len(apis)) + 1
    sheet.write_row(row - 1, 0, COLUMNS, bold)
    for column, name in enumerate(COLUMNS):
        sheet.set_column(column, column, _WIDTHS.get(name, max(12, len(name) + 3)))
    price_rows = {offer: number for number, offer in enumerate(offers, start=2)}
    ranges = _write_hours(book, list(dict.fromkeys(sizing.hours for sizing in sizings if sizing.hours)))
    for sizing in sizings:
        for cells in Block(sizing, row + 1, price_rows, ranges.get(sizing.hours)).rows():
            row += 1
            here = {name: f"{letter}{row}" for name, letter in LETTERS.items()}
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
                    sheet.write_number(here[name], content, styles.get(name))
        row += 1


def _write_hours(book: Any, days: Sequence[tuple[float, ...]]) -> dict[tuple[float, ...], HourRanges]:
    """Write two columns for each day or week: every hour's demand, and that of the hour before it."""
    if not days:
        return {}
    sheet, bold, editable = book.add_worksheet("Hours"), book.add_format({"bold": True}), book.add_format(_YELLOW)
    sheet.write_row(0, 0, ["hour", *["demand", "hour before"] * len(days)], bold)
    sheet.write_column(1, 0, range(max(map(len, days))))
    ranges = {}
    for index, hours in enumerate(days):
        now, before = xl_col_to_name(2 * index + 1), xl_col_to_name(2 * index + 2)
        sheet.write_column(f"{now}2", hours, editable)
        for hour in range(len(hours)):
            sheet.write_formula(f"{before}{hour + 2}", f"={now}{(hour - 1) % len(hours) + 2}", None, hours[hour - 1])
        ranges[hours] = HourRanges(*(f"Hours!${name}$2:${name}${len(hours) + 1}" for name in (now, before)))
    return ranges


def _write_inputs(book: Any, sheet: Any, needs: Needs) -> None:
    bold = book.add_format({"bold": True})
    editable, share = book.add_format(_YELLOW), book.add_format(_YELLOW | {"num_format": "0%"})
    sheet.write_string("A1", "Change the yellow cells, or a price in the sheet Prices.", bold)
    demand = needs.demand if needs.demand and not needs.demand.hours else None
    average = demand.average if demand and demand.average != demand.peak else None
    inputs = (
        (
            PEAK,
            "Peak demand, requests a second",
            demand.peak if demand else None,
            editable,
            "If empty, that of the sheet Hours or of a trace is used.",
        ),
        (AVERAGE, "Average demand, requests a second", average, editable, "If empty, it is the peak."),
        (HEADROOM, "Headroom", needs.headroom, share, "The share of each machine that stays free at the peak."),
        (HOURS, "Hours in a month", HOURS_PER_MONTH, editable, "A fixed fleet is paid for all of them."),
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
