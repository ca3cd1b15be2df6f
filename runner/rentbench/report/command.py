"""`rentbench report`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import get_args

from ..analysis.pricing.in_force import resolve
from ..analysis.runs import load
from ..plugins.plugin_utils.errors import InputError
from ..plugins.plugin_utils.files import write_bytes, write_text
from . import plots, terminal
from .charts import Chart, ChartName
from .content import Content, compose
from .figures import PriceTable
from .frames import to_frame
from .markdown import to_markdown
from .needs import Needs
from .page import to_html
from .rows import probe_row, run_row, summary_row
from .sheets import to_csv, to_xlsx
from .sizing_rows import sizing_rows


@dataclass(frozen=True)
class Outcome:
    unusable_cells: int  # those with no usable run
    unreadable: int  # damaged records, which the report names and leaves out


def report(
    folders: Sequence[Path],
    out: Path | None = None,
    prices: Sequence[str] = (),
    prices_file: Path | None = None,
    include_invalid: bool = False,
    baseline: str | None = None,
    include_superseded: bool = False,
    *,
    objective: Sequence[str] = (),
    demand: str | float | None = None,
    average_demand: str | float | None = None,
    headroom: str | float | None = None,
    apis: Sequence[str] = (),
) -> Outcome:
    """Write every file of the report, by default into the first folder, and print the answer.

    Each argument is written as its flag is, so `headroom` is in percent.
    """
    needs = Needs.parse(objective, demand, average_demand, headroom, apis)
    loaded = load(folders)
    if not loaded.runs and not loaded.skipped:
        advice = " ".join(loaded.problems[:3]) or "Make some with `rentbench run` or `rentbench import`."
        raise InputError(f"{', '.join(map(str, folders))}: no runs to report on. {advice}")
    in_force = resolve(loaded.runs, folders, prices_file, prices)
    content = compose(loaded, in_force, include_invalid, baseline, include_superseded, needs)
    out = out or folders[0]
    try:
        _write(content, out)
    except OSError as error:
        raise InputError(f"{out}: cannot be written ({error.strerror}). Make room, or choose another --out.") from None
    terminal.show(content)
    print(f"Report: {out / 'report.html'}")
    return Outcome(sum(cell.best is None for cell in content.cells), len(loaded.problems))


def _write(content: Content, out: Path) -> None:
    """An earlier report's charts are deleted first, since they may be stale."""
    for name, suffix in product(get_args(ChartName), ("png", "svg")):
        (out / "charts" / f"{name}.{suffix}").unlink(missing_ok=True)
    _write_sheets(content, out)
    for chart in content.charts:
        _write_chart(chart, content.prices, out)
    images = {chart.name: f"charts/{chart.name}.png" for chart in content.charts}
    drawn: dict[str, str] = {name: path for name, path in images.items() if (out / path).exists()}
    write_text(out / "report.md", to_markdown(content, drawn))
    write_text(out / "report.html", to_html(content))


def _write_sheets(content: Content, out: Path) -> None:
    runs = to_frame([run_row(run, content.prices) for run in content.runs])
    summary = to_frame([summary_row(cell, content.prices) for cell in content.cells])
    sizing = to_frame([row for sizing in content.sizings for row in sizing_rows(sizing)])
    for name, frame in (("runs", runs), ("summary", summary), ("sizing", sizing)):
        write_text(out / f"{name}.csv", to_csv(frame))
    if content.probes:
        write_text(out / "probes.csv", to_csv(to_frame([probe_row(probe) for probe in content.probes])))
    else:
        (out / "probes.csv").unlink(missing_ok=True)
    write_bytes(out / "report.xlsx", to_xlsx(content, summary, runs))


def _write_chart(chart: Chart, prices: PriceTable, out: Path) -> None:
    for suffix, data in plots.draw(chart, prices).items():
        write_bytes(out / "charts" / f"{chart.name}.{suffix}", data)
