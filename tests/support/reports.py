"""What a report would say, without the time that its files and charts take."""

import csv

from rentbench.report.command import read_content
from rentbench.report.flags import read_needs
from rentbench.report.formats.markdown import to_markdown
from rentbench.report.sheets.csv_text import to_csv
from rentbench.report.sheets.frames import to_frame
from rentbench.report.sheets.rows import run_row, summary_row
from rentbench.report.wording import prices as price_wording
from rentbench.report.wording.decision import QUALIFICATIONS


def content_in(*folders, prices=(), prices_file=None, include_invalid=False, include_superseded=False, **needs):
    """Return the content of the folders' report. The keywords are those of `report`."""
    return read_content(folders, read_needs(**needs), prices, prices_file, include_invalid, None, include_superseded)


def notes_on(prices):
    return [*price_wording.notes(prices), *(remark for _, remark in price_wording.remarks(prices))]


def said(content, *parts):
    """Return these parts of the first decision, or all of them."""
    return content.decisions[0].text(*parts or ("title", "cost", "reasons", "alternatives", *QUALIFICATIONS))


def summary_of(content):
    """Return the rows of summary.csv, as text."""
    return _as_written([summary_row(cell, content.prices) for cell in content.cells])


def runs_in(content):
    """Return the rows of runs.csv, as text."""
    return _as_written([run_row(run, content.prices) for run in content.runs])


def markdown_of(content):
    """Return the text of report.md, without its backslashes."""
    return to_markdown(content, images={}).replace("\\", "")


def _as_written(rows):
    return list(csv.DictReader(to_csv(to_frame(rows)).splitlines()))
