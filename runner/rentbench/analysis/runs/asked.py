"""A folder's runs against what its studies ask for today: which are superseded, and what is missing."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from ...plugins.plugin_utils.config import distinctions
from ...plugins.plugin_utils.engines import known
from ...plugins.plugin_utils.planning.forecast import Forecast
from ...plugins.plugin_utils.planning.wanted import WantedCell
from ...plugins.plugin_utils.records import upgrade
from ...plugins.plugin_utils.records.notes import Skipped
from ...plugins.plugin_utils.records.record import Record, Setup
from ...plugins.plugin_utils.records.tried import Tried
from ...plugins.plugin_utils.scheduling.outdated import is_same_cell
from ..findings import Assessment

Outcomes = Sequence[tuple[Record, Assessment]]
_FREE_TO_CHANGE = ("objective", "baseline", "demand", "family", "traffic_file")


class Asked:
    def __init__(self, wanted: Sequence[WantedCell], skipped: Sequence[Skipped]) -> None:
        self._live = [cell for cell in wanted if not cell.withdrawn]
        self._skipped = skipped
        probed = sorted((cell.first for cell in wanted if cell.probed), key=lambda setup: setup.method)
        self._planned_methods = {setup.cell_key: setup.method for setup in probed}  # the latest method of each cell
        self._setups = {setup.setup: setup for cell in self._live for setup in cell.setups}
        self._schedules = defaultdict(list)
        for layout in (layout for cell in self._live for layout in cell.layouts):
            self._schedules[layout.setup.setup].append(layout.schedule)
        self._ruled_out = {one.setup.setup: one.ruled_out for cell in self._live for one in cell.layouts}
        self._latest = {_entry(cell.first): cell.first for cell in self._live}
        # A machine is expected to serve what its best layout does, whichever of them wins.
        self.forecasts = {setup.setup: _best_forecast(cell) for cell in self._live for setup in cell.setups}

    def superseded(self, outcomes: Outcomes) -> list[bool]:
        """Return for each run whether a later plan has its cell without its setup, or has made it at another size.

        A change of method alone is no reason to drop an answer, so such a run stands until its cell has a new one.
        """
        valid = [record for record, found in outcomes if found.verdict != "invalid"]
        remade = {_place(record) for record in valid if self._sized(record) and not record.is_search}
        answers = {one.cell_key: one for one in valid if one.setup in self._setups and not one.is_search}
        new_answers = [record for record in answers.values() if not upgrade.is_outdated(record)]

        def is_superseded(record: Record) -> bool:
            if self._is_ruled_out(record.tried):
                return True
            if _planned_key(record) in self._setups:
                return not (record.is_search or self._sized(record)) and _place(record) in remade
            if not self._planned_methods or record.origin != "measured":
                return False
            if upgrade.is_outdated(record) and any(is_same_cell(record, new) for new in new_answers):
                return True
            method = self._planned_methods.get(record.cell_key)
            return method is not None and (record.method >= method or record.cell_key in answers)

        return [is_superseded(record) for record, _ in outcomes]

    def _is_ruled_out(self, tried: Tried | None) -> bool:
        return tried is not None and any(setting in self._ruled_out.get(tried.root, ()) for setting in tried.settings)

    def _sized(self, record: Record) -> bool:
        """Return whether it has as many prompts as a plan asks for now."""
        schedules = (replace(one, setup=record.setup) for one in self._schedules.get(_planned_key(record), ()))
        return any(record.key == schedule.key(record.concurrency or 0, record.repeat) for schedule in schedules)

    def current(self, record: Record) -> Record:
        """Update the parts of a record that a study can change without measuring again."""
        planned = self._setups.get(_planned_key(record))
        if planned is None:
            return record
        latest = self._latest[_entry(planned)]
        changes = {name: getattr(latest, name) for name in _FREE_TO_CHANGE} | {"first_objective": record.objective}
        return record.model_copy(update=changes if record.tried else changes | {"settings": planned.settings})

    def missing(self, outcomes: Outcomes) -> list[Skipped]:
        """List the cells with no run at all, the layouts of a search that have no valid run, and untried settings."""
        by_place = defaultdict(list)
        for record, assessment in outcomes:
            if record.origin == "measured":
                by_place[_entry(record), record.layout.label].append((record, assessment))
        found = {}
        for cell in self._live:
            attempts = [(setup, _of(setup, by_place[_entry(setup), setup.layout.label])) for setup in cell.setups]
            for setup, reason in self._gaps(cell, attempts):
                found[_entry(setup), setup.layout.label] = Skipped.of(setup, reason, self._distinction(setup))
        covered = {_hardware_and_model(one) for one in (*(record for record, _ in outcomes), *self._setups.values())}
        of_whole_cells = (
            note for note in self._skipped if note.setup is None and _hardware_and_model(note) not in covered
        )
        made = {record.setup for record, _ in outcomes if not record.is_search}
        untried = (
            one for one in self._skipped if one.tried and one.tried.root in self._setups and one.setup not in made
        )
        return [*of_whole_cells, *found.values(), *(one for one in untried if not self._is_ruled_out(one.tried))]

    def _gaps(
        self, cell: WantedCell, attempts: Sequence[tuple[Setup, list[Assessment]]]
    ) -> Iterator[tuple[Setup, str]]:
        reasons = {note.setup: note.reason for note in self._skipped}
        if len(attempts) == 1 or not cell.probed:  # the layouts of a search are a guess until the probe
            attempts = [] if any(runs for _, runs in attempts) else attempts[:1]
        for setup, runs in attempts:
            if all(run.verdict == "invalid" for run in runs):
                faults = {name for run in runs for name, found in run.findings.items() if found.severity == "invalid"}
                invalid = f"Its runs are invalid: {', '.join(sorted(faults))}." if faults else None
                unreached = f"Host {setup.host} did not get to it. Run again to resume."
                yield setup, reasons.get(setup.setup) or invalid or unreached

    def _distinction(self, setup: Setup) -> str:
        alike = [one.settings or {} for one in self._latest.values() if _entry(one)[:-1] == _entry(setup)[:-1]]
        settings = distinctions.label(setup.settings or {}, distinctions.differing(alike))
        return ", ".join(filter(None, (known.label(setup, self._latest.values()), settings)))


def _best_forecast(cell: WantedCell) -> Forecast | None:
    forecasts = filter(None, (layout.forecast for layout in cell.layouts))
    return max(forecasts, key=lambda forecast: forecast.requests_s, default=None)


def _planned_key(record: Record) -> str:
    """Return the key under which a plan asks for a run. That of a tried setting is its layout's."""
    return record.tried.root if record.tried else record.setup


def _place(record: Record) -> tuple[str, int | None]:
    return record.setup, record.concurrency


def _entry(setup: Setup) -> tuple[Hashable, ...]:
    """Identify an entry of a study on some GPUs, as far as it is known before the probe. The settings come last."""
    prefill = setup.prefill.keyed if setup.prefill else None
    return *_hardware_and_model(setup), prefill, setup.workload, frozenset((setup.settings or {}).items())


def _hardware_and_model(item: Setup | Skipped) -> tuple[Hashable, ...]:
    return item.gpu, item.gpus, item.offer, item.model, item.variant, item.engine


def _of(setup: Setup, outcomes: Outcomes) -> list[Assessment]:
    return [assessment for record, assessment in outcomes if setup.gpu_name in (None, record.gpu_name)]
