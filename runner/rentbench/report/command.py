"""`rentbench report`."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ..analysis.needs import Needs
from ..analysis.pricing.in_force import resolve
from ..analysis.runs import load
from ..plugins.plugin_utils.errors import InputError
from ..plugins.plugin_utils.records.load import Demand
from ..sweep import inputs
from . import files
from .content import Content, compose
from .flags import read_needs
from .formats import terminal


@dataclass(frozen=True)
class Outcome:
    unusable_cells: int  # those with no usable run
    unreadable: int  # damaged records, which the report names and leaves out


@contextmanager
def _collecting_rarely() -> Iterator[None]:
    """A report keeps nearly all that it makes, so looking for garbage would waste a tenth of its time."""
    usual = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def read_content(
    folders: Sequence[Path],
    needs: Needs,
    prices: Sequence[str] = (),
    prices_file: Path | None = None,
    include_invalid: bool = False,
    baseline: str | None = None,
    include_superseded: bool = False,
) -> Content:
    """Read the folders and their prices, and return all that the report says of them."""
    loaded = load(folders)
    if not loaded.runs and not loaded.skipped:
        advice = " ".join(loaded.problems[:3]) or "Make some with `rentbench run` or `rentbench import`."
        raise InputError(f"{', '.join(map(str, folders))}: no runs to report on. {advice}")
    in_force = resolve(loaded.runs, folders, prices_file, prices)
    commands = [command for folder in folders for command in inputs.commands(folder)]
    asked = {(run.record.model, run.record.workload.label) for run in loaded.runs if not run.superseded}
    shortlists = [one for folder in folders for one in inputs.estimates(folder) if (one.model, one.workload) in asked]
    if not needs.demand and (peak := max((one.demand or 0 for one in shortlists), default=0)):
        needs = replace(needs, demand=Demand(peak, peak))
    return compose(loaded, in_force, include_invalid, baseline, include_superseded, needs, commands, shortlists)


@_collecting_rarely()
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
    hourly_demand: str | None = None,
    details: bool = False,
) -> Outcome:
    """Write every file of the report, by default into the first folder, and print the answer.

    Each argument is written as its flag is, so `headroom` is in percent.
    """
    needs = read_needs(objective, demand, average_demand, headroom, apis, hourly_demand)
    content = read_content(folders, needs, prices, prices_file, include_invalid, baseline, include_superseded)
    out = out or folders[0]
    try:
        files.replace(out, files.render(content))
    except OSError as error:
        raise InputError(f"{out}: cannot be written ({error.strerror}). Make room, or choose another --out.") from None
    terminal.show(content, details=details)
    print(f"Report: {out / 'report.html'}")
    return Outcome(len([cell for cell in content.cells if not (cell.best or cell.record.tried)]), len(content.problems))
