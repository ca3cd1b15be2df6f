"""Storing imported runs, each of them once."""

import shutil
import uuid
from collections import defaultdict
from pathlib import Path
from typing import Literal

from ..plugins.plugin_utils.config import price_edits
from ..plugins.plugin_utils.config.catalogue import gpu_type
from ..plugins.plugin_utils.errors import InputError
from ..plugins.plugin_utils.files import write_folder
from ..plugins.plugin_utils.records import checksums, run_folder, simulated, upgrade
from ..plugins.plugin_utils.records.client_result import ClientResult
from ..plugins.plugin_utils.records.record import DATASET, ENGINE, LABEL, Record
from ..plugins.plugin_utils.records.results_folder import ResultsFolder
from ..plugins.plugin_utils.records.run_folder import StoredRun
from ..plugins.plugin_utils.secrets import hide_in_file
from .convert import Given, figures_key
from .found import Found, is_hub_id
from .gpu_names import is_akin, named_gpu

Stored = Literal["new", "updated", "known"]


def is_same_run(record: Record, stored: Record) -> bool:
    """Return whether two records with the same figures are of one run."""
    if upgrade.is_earlier_import(stored, record) or upgrade.has_too_few_gpus(stored, record):
        return True
    same_model = record.model == stored.model or not (is_hub_id(record.model) and is_hub_id(stored.model))
    return same_model and record.gpus == stored.gpus and is_akin(record.gpu, named_gpu(stored.gpu).gpu)


def says_more(record: Record, stored: Record, given: Given) -> bool:
    """Return whether a new reading of a stored run should replace it. What the user gave counts most."""
    if (stored.settings or {}).get(LABEL) != given.label:
        return bool(given.label)
    is_corrected = (
        (given.model and record.model != stored.model)
        or ((given.input_len or given.output_len) and record.workload != stored.workload)
        or (given.output_len and stored.provenance.mean_lengths)
    )
    if is_corrected or upgrade.lacks_only_folders(stored, record) or upgrade.has_too_few_gpus(stored, record):
        return True
    return (*_evidence(record), _detail(record)) > (*_evidence(stored), _detail(stored))


def _was_misread(stored: StoredRun, record: Record, client: ClientResult) -> bool:
    """Return whether an earlier release read other settings or fewer latencies from this file, with the same flags."""
    earlier = stored.record
    facts = [(one.key, one.gpu_name, (one.settings or {}).get(LABEL), _detail(one)) for one in (earlier, record)]
    if not upgrade.is_same_file(earlier, record) or facts[0] != facts[1] or stored.client is None:
        return False
    return earlier.setup != record.setup or client.latency_ms.keys() > stored.client.latency_ms.keys()


def _evidence(record: Record) -> tuple[bool, bool]:
    """Return whether a record has what can become a finding. Another copy of the run must not hide that."""
    return bool(simulated.any_stated(simulated.settings_text(record))), record.evidence.logged is not None


def _detail(record: Record) -> int:
    settings, made = record.settings or {}, record.provenance
    requests = (not made.mean_lengths or DATASET in settings, record.num_prompts)
    return sum(
        map(bool, (*requests, is_hub_id(record.model), record.layout.tp, made.server_command, ENGINE in settings))
    )


class RunStore:
    def __init__(self, out: Path, given: Given) -> None:
        self._out, self._given = out, given
        self._by_figures = defaultdict(list)
        for folder in out.glob("runs/[!.]*/"):
            self._by_figures[figures_key(folder.name)].append(folder)

    def add(self, record: Record, found: Found) -> tuple[Stored, list[str]]:
        """Store a run unless it is there already. Returns what was done, and notes for the user."""
        folder, copies = self._out / "runs" / record.key, self._by_figures[figures_key(record.key)]
        for copy in sorted(copies, key=lambda copy: copy != folder):
            run = _readable(copy)
            stored = run.record if run else None
            if copy != folder and not (stored and is_same_run(record, stored)):
                continue
            is_stale = run and _was_misread(run, record, ClientResult.model_validate(found.figures))
            if stored and not (is_stale or says_more(record, stored, self._given)):
                is_other = (stored.gpus, named_gpu(stored.gpu).gpu) != (record.gpus, record.gpu)
                note = (
                    f"{copy} has this run as {stored.gpus} × {stored.gpu}. To change that, delete it and import again."
                )
                return "known", [note] if is_other else []
            if stored and not record.evidence.logged:  # a correction keeps what a log showed
                record = record.model_copy(update={"evidence": stored.evidence})
            self._write(folder, record, found.files, replacing=copy)
            copies[copies.index(copy)] = folder
            return "updated", []
        notes = [
            f"{copy} has the same figures under another GPU or model. Delete the wrong one." for copy in copies[:1]
        ]
        self._write(folder, record, found.files)
        copies.append(folder)
        return "new", notes

    def _write(self, folder: Path, record: Record, files: dict[str, str], replacing: Path | None = None) -> None:
        files = files | {run_folder.RECORD: record.model_dump_json(indent=2) + "\n"}
        try:
            if price := gpu_type(record.gpu).price:
                results = ResultsFolder(self._out)
                with results.locked():
                    price_edits.add_prices(results.prices, {record.gpu: price})
            # The old copy is hidden first, so that an interrupted import never leaves the run twice.
            hidden = replacing and shutil.move(replacing, replacing.with_name(f".{uuid.uuid4().hex}"))
            write_folder(folder, checksums.added_to({name: hide_in_file(name, text) for name, text in files.items()}))
            if hidden:
                shutil.rmtree(hidden)
        except OSError as error:
            raise InputError(f"{self._out}: cannot be written ({error.strerror}). Choose another --out.") from None


def _readable(folder: Path) -> StoredRun | None:
    try:
        return run_folder.read(folder)
    except InputError:
        return None
