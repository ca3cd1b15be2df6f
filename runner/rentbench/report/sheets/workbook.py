"""The workbook, report.xlsx. Text in it never becomes a formula."""

import io
import math
from collections.abc import Mapping
from typing import Any

import pandas as pd
from xlsxwriter import Workbook

from ...plugins.plugin_utils.config.money import Ownership, ownership_of, source_of
from ...plugins.plugin_utils.config.offers import gpu_of, name_of
from ...plugins.plugin_utils.text import one_line
from ..content import Content
from ..wording import decision, names
from .frames import to_frame
from .rows import Row
from .sizing_sheet import write_sizing


def to_xlsx(content: Content, summary: pd.DataFrame, runs: pd.DataFrame) -> bytes:
    headlines: list[Row] = []
    for one in content.decisions:
        ranking, fleet = one.sizing.ranking, one.figures["fleet"]
        headlines.append(
            {
                "model": names.model(ranking),
                "workload": names.traffic(ranking),
                "cheapest": fleet["machine"]["name"] if fleet else "",
                "cost": one.text("title", "cost"),
                "fastest": names.entry_name(ranking.by_speed()[0][0]) if ranking.by_speed() else "",
                "throughput": decision.fastest(ranking),
                "trust": one.text("trust"),
                "assumptions": one.text("assumptions"),
            }
        )
    prices: list[Row] = [_price_row(offer, content.prices.get(offer)) for offer in content.offers]
    notes: list[Row] = [{"note": note} for note in (content.lead, *content.notes)]
    sheets = {"Answers": to_frame(headlines), "Summary": summary, "Runs": runs}
    return _workbook(content, sheets | {"Prices": to_frame(prices), "Notes": to_frame(notes)})


def _price_row(offer: str, price: float | None) -> Row:
    """Return a row of the sheet Prices. The sheet Sizing reads the price from the second column."""
    terms = ownership_of(price)
    source = str(source_of(price) or "")
    owned = terms._asdict() if terms else dict.fromkeys(Ownership._fields)
    return {"gpu": gpu_of(offer), "usd_per_gpu_hour": price, "offer": name_of(offer), **owned, "source": source}


def _workbook(content: Content, sheets: Mapping[str, pd.DataFrame]) -> bytes:
    data = io.BytesIO()
    with Workbook(data) as book:
        bold = book.add_format({"bold": True})
        for name, frame in sheets.items():
            if frame.empty:
                continue
            sheet = book.add_worksheet(name)
            sheet.write_row(0, 0, frame.columns, bold)
            sheet.freeze_panes(1, 0)
            sheet.autofilter(0, 0, len(frame), len(frame.columns) - 1)
            for column, (heading, values) in enumerate(frame.items()):
                _write_column(sheet, column, str(heading), values.reset_index(drop=True).dropna())
        if content.sizings:
            write_sizing(book, content.sizings, content.offers)
    return data.getvalue()


def _write_column(sheet: Any, column: int, heading: str, known: "pd.Series[Any]") -> None:
    """Write each value by its type.

    `to_excel` is slow, and XlsxWriter's `write` would take `=A1` and `{=A1}` for formulas.
    """
    values = known.tolist()
    texts = {value: one_line(value) for value in set(values) if isinstance(value, str)}
    sheet.set_column(column, column, min(80, max(10, max(map(len, (heading, *texts))) + 3)))
    for row, value in zip((known.index + 1).tolist(), values, strict=True):
        if isinstance(value, bool):
            sheet.write_boolean(row, column, value)
        elif not isinstance(value, str) and math.isfinite(value):
            sheet.write_number(row, column, value)
        elif value:
            sheet.write_string(row, column, texts.get(value, str(value)))
