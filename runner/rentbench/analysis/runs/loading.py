"""Reading results folders. Each run is checked as it is read, so that its samples need not be kept."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...plugins.plugin_utils.errors import InputError
from ...plugins.plugin_utils.planning import wanted
from ...plugins.plugin_utils.planning.wanted import WantedCell
from ...plugins.plugin_utils.records import checksums, notes, run_folder, upgrade
from ...plugins.plugin_utils.records.notes import Skipped
from ...plugins.plugin_utils.records.run_folder import MAX_RUNS
from ..findings import Observed
from .asked import Asked
from .imported import reconciled
from .run import Run


@dataclass(frozen=True)
class Loaded:
    runs: list[Run]
    skipped: list[Skipped]  # the cells, and the layouts of a search, that were asked for and have no result
    problems: list[str]  # a sentence for each file that could not be read


def load(folders: Sequence[Path]) -> Loaded:
    """Read every run in these results folders, oldest first. A copy of a run is not another run."""
    paths = {folder: _run_folders(folder) for folder in folders}
    count = sum(map(len, paths.values()))
    if count > MAX_RUNS:
        raise InputError(f"{count:,} runs are over the limit of {MAX_RUNS:,}. Report on fewer folders at a time.")
    runs: dict[object, Run] = {}
    asked, problems = [], list[str]()
    for folder, members in paths.items():
        asked.append(_read_asked(folder, problems))
        for run in _read_runs(folder, members, asked[-1], problems):
            identity = run.record.key, run.record.started_at, run.record.error, run.metrics.duration_s
            if identity not in runs or runs[identity].superseded:
                runs[identity] = run
    ordered = _with_settings(reconciled(sorted(runs.values(), key=lambda run: run.record.started_at or "")))
    # A layout that lost in the search has had its turn, once another has given the cell a ranked run.
    answered = {run.record.cell_key for run in ordered if not run.record.is_search and run.verdict != "invalid"}
    counted = [run for run in ordered if not run.is_steering or run.record.cell_key in answered]
    outcomes = [(run.record, run.assessment) for run in counted if not run.superseded]
    missing = dict.fromkeys(cell for one in asked for cell in one.missing(outcomes))
    return Loaded(ordered, list(missing), problems)


def _run_folders(folder: Path) -> list[Path]:
    if not any((folder / name).exists() for name in (*upgrade.RUN_FOLDERS, notes.SKIPPED, notes.WANTED)):
        raise InputError(
            f"{folder}: not a results folder, as it has no runs/. "
            "Give the --out folder of `rentbench run` or `rentbench import`."
        )
    return [path for kind in upgrade.RUN_FOLDERS for path in sorted(folder.glob(f"{kind}/[!.]*/"))]


def _read_asked(folder: Path, problems: list[str]) -> Asked:
    cells: list[WantedCell] = []
    skipped: list[Skipped] = []
    try:
        cells = wanted.read(folder)
        skipped = notes.skipped(folder)
    except InputError as error:
        problems.append(str(error))
    return Asked(cells, skipped)


def _read_runs(folder: Path, paths: Sequence[Path], asked: Asked, problems: list[str]) -> list[Run]:
    runs = []
    for path in paths:
        try:
            runs.append(_read_run(path))
        except InputError as error:
            problems.append(f"{path} is left out. {error}")
    superseded = asked.superseded([(run.record, run.assessment) for run in runs])
    return [
        replace(
            run,
            record=asked.current(run.record),
            superseded=stale,
            folder=folder,
            forecast=asked.forecasts.get(run.record.setup),
        )
        for run, stale in zip(runs, superseded, strict=True)
    ]


def _read_run(folder: Path) -> Run:
    stored, changed = run_folder.read(folder), checksums.changed_files(folder)
    try:
        return Run.of(folder.name, Observed(stored.record, stored.client, stored.samples, changed))
    except (LookupError, TypeError, ValueError) as error:
        raise run_folder.damaged(run_folder.SAMPLES, repr(error)) from None


def _with_settings(runs: Sequence[Run]) -> list[Run]:
    """Give all runs of a setup the settings of its latest run."""
    settings = {run.record.setup: run.record.settings for run in runs}
    return [
        run
        if run.record.settings == settings[run.record.setup]
        else replace(run, record=run.record.model_copy(update={"settings": settings[run.record.setup]}))
        for run in runs
    ]
