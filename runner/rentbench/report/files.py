"""The files of a report, which replace those of an earlier one together or not at all."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

from ..plugins.plugin_utils.files import write_bytes
from .charts import DAY, ChartName
from .content import Content
from .formats import plots
from .formats.markdown import to_markdown
from .formats.page import to_html
from .sheets.csv_text import to_csv
from .sheets.frames import to_frame
from .sheets.rows import run_row, summary_row
from .sheets.sizing_rows import sizing_rows
from .sheets.workbook import to_xlsx

# The files that only some reports have. One that an earlier report left must not pass for part of the new one.
_CHARTS = (*get_args(ChartName), DAY)
_OPTIONAL = ["probes.csv", *(f"charts/{name}.{suffix}" for name in _CHARTS for suffix in ("png", "svg"))]


def render(content: Content) -> dict[str, bytes]:
    """Return every file of the report, by its path in the report's folder."""
    tables = {
        "runs": to_frame([run_row(run, content.prices) for run in content.runs]),
        "summary": to_frame([summary_row(cell, content.prices) for cell in content.cells]),
        "sizing": to_frame([row for sizing in content.complete_sizings for row in sizing_rows(sizing)]),
    }
    files = {f"{name}.csv": to_csv(table).encode() for name, table in tables.items()}
    shown = set(content.shown)
    files["report.xlsx"] = to_xlsx(
        content, tables["summary"].loc[[cell in shown for cell in content.cells]], tables["runs"]
    )
    images: dict[str, str] = {}
    pictures: dict[str, dict[str, bytes]] = {
        chart.name: plots.draw(chart, content.prices, content.offer_prices) for chart in content.charts
    }
    for name, picture in {**pictures, DAY: plots.draw_days(content.decisions)}.items():
        for suffix, data in picture.items():
            files[f"charts/{name}.{suffix}"] = data
            images[name] = f"charts/{name}.png"
    files["report.md"] = to_markdown(content, images).encode()
    files["report.html"] = to_html(content).encode()
    return files


def replace(folder: Path, files: Mapping[str, bytes]) -> None:
    """Put these files in place of the folder's report. After a failure, the earlier report is as it was.

    All the earlier files leave before the first new one arrives, so not even a killed process mixes two reports.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".report-", dir=folder) as scratch, ExitStack() as undo:
        old, new = Path(scratch, "old"), Path(scratch, "new")
        for name, data in files.items():
            write_bytes(new / name, data)
        moves = [(folder / name, old / name) for name in {*files, *_OPTIONAL} if (folder / name).is_file()]
        moves += [(new / name, folder / name) for name in files]
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.rename(target)
            undo.callback(target.rename, source)
        undo.pop_all()
