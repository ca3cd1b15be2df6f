"""The CSV and XLSX files. Text in them never becomes a formula."""

import io
import math
from collections.abc import Mapping
from typing import Any

import pandas as pd
from xlsxwriter import Workbook

from ..plugins.plugin_utils.config.money import Ownership, ownership_of
from ..plugins.plugin_utils.config.offers import gpu_of, name_of
from ..plugins.plugin_utils.text import one_line
from .content import Content
from .frames import to_frame
from .rows import Row
from .sizing_sheet import write_sizing

_FORMULA_STARTS = ("=", "+", "-", "@")


def to_csv(frame: pd.DataFrame) -> str:
    if frame.empty:
        return ""
    texts = {
        str(name): frame[name].map({value: _csv_text(value) for value in frame[name].dropna().unique()})
        for name in frame.select_dtypes(["string", "object"])
    }
    return frame.assign(**texts).to_csv(index=False, float_format="%.10g", lineterminator="\n")


def _csv_text(value: object) -> str:
    text = one_line(str(value))
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def to_xlsx(content: Content, summary: pd.DataFrame, runs: pd.DataFrame) -> bytes:
    answers: list[Row] = []
    for contest in content.questions:
        cheapest, fastest = contest.cheapest(content.prices), contest.fastest()
        answers.append(
            {
                "model": contest.title,
                "workload": contest.subtitle,
                "cheapest": cheapest.name,
                "cost": cheapest.detail,
                "fastest": fastest.name,
                "throughput": fastest.detail,
                "trust": cheapest.trust,
            }
        )
    prices: list[Row] = [_price_row(offer, content.prices.get(offer)) for offer in content.offers]
    notes: list[Row] = [{"note": note} for note in (content.lead, *content.notes)]
    sheets = {"Answers": to_frame(answers), "Summary": summary, "Runs": runs}
    return _workbook(content, sheets | {"Prices": to_frame(prices), "Notes": to_frame(notes)})


def _price_row(offer: str, price: float | None) -> Row:
    """The sheet Sizing reads the price from the second column."""
    terms = ownership_of(price)
    owned = terms._asdict() if terms else dict.fromkeys(Ownership._fields)
    return {"gpu": gpu_of(offer), "usd_per_gpu_hour": price, "offer": name_of(offer), **owned}


def _workbook(content: Content, sheets: Mapping[str, pd.DataFrame]) -> bytes:
    data = io.BytesIO()
    with Workbook(data) as book:
        bold = book.add_format({"bold": True})
        for name, frame in ((name, frame) for name, frame in sheets.items() if not frame.empty):
            sheet = book.add_worksheet(name)
            sheet.write_row(0, 0, frame.columns, bold)
            sheet.freeze_panes(1, 0)
            sheet.autofilter(0, 0, len(frame), len(frame.columns) - 1)
            for column, (heading, values) in enumerate(frame.items()):
                _write_column(sheet, column, str(heading), values.dropna())
        if content.sizings:
            write_sizing(book, content.sizings, content.offers)
    return data.getvalue()


def _write_column(sheet: Any, column: int, heading: str, values: "pd.Series[Any]") -> None:
    """`to_excel` is slow, and XlsxWriter's `write` would take `=A1` and `{=A1}` for formulas."""
    texts = {value: one_line(value) for value in values.unique() if isinstance(value, str)}
    sheet.set_column(column, column, min(80, max(10, max(map(len, (heading, *texts))) + 3)))
    for row, value in zip((values.index + 1).tolist(), values.tolist(), strict=True):
        if isinstance(value, bool):
            sheet.write_boolean(row, column, value)
        elif not isinstance(value, str) and math.isfinite(value):
            sheet.write_number(row, column, value)
        elif value:
            sheet.write_string(row, column, texts.get(value, str(value)))
