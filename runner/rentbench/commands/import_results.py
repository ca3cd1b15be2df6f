"""`rentbench import`: store the results of other tools as runs, and say what became of each."""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ..analysis.runs import MAX_RUNS
from ..importing.convert import Given, UnstatedError, figures_key, to_record
from ..importing.files import ResultFile, result_files, results_in
from ..importing.found import TOOL, CompanionError, NoResultError
from ..importing.store import RunStore
from ..importing.unread import READ
from ..plugins.plugin_utils.errors import InputError
from ..plugins.plugin_utils.text import counted, one_line


def import_results(
    paths: Sequence[Path],
    out: Path,
    gpu: str | None = None,
    gpus: int | None = None,
    model: str | None = None,
    input_len: int | None = None,
    output_len: int | None = None,
    label: str | None = None,
) -> int:
    """Import the results, and return the exit status: 0 if all were read, 1 if only some were, 2 if none was."""
    for flag, count in (("--gpus", gpus), ("--input-len", input_len), ("--output-len", output_len)):
        if count is not None and count < 1:
            raise InputError(f"{flag} {count}: give a whole number above zero.")
    if label is not None:
        label = one_line(label).strip()
        if not label:
            raise InputError("--label is empty. Give a name for the setup, such as --label fp8-kv.")
    files = result_files(paths, out)
    if len(files) > MAX_RUNS:
        raise InputError(f"{len(files):,} files are over the limit of {MAX_RUNS:,}. Import fewer at a time.")

    tally = _import(files, out, Given(gpu, gpus, model, input_len, output_len, label))
    any_read = tally["new"] or tally["updated"] or tally["known"]
    if not any_read and not tally["refused"]:
        _tell(f"No file has a benchmark's result. Give those of {READ}.")
    print(_summary(tally, out))
    if not any_read:
        return 2
    return 1 if tally["refused"] else 0


def _import(files: Sequence[ResultFile], out: Path, given: Given) -> Counter[str]:
    """Store each result, and count the outcomes. One run is often in two files, as JSON and as a printed table."""
    store = RunStore(out, given)
    tally = Counter[str]()
    read: set[str] = set()  # the keys of the figures that have been stored
    tools: set[str | None] = set()  # those with a result among the files, whose other files need no mention
    refusals: list[tuple[str, InputError, ResultFile]] = []
    for file in files:
        for place, found in results_in(file.path):
            try:
                if isinstance(found, InputError):
                    raise found
                tools.add(found.settings.distinguishing.get(TOOL))
                record, notes = to_record(found, file.source, file.names, given)
            except InputError as error:
                if isinstance(error, NoResultError) and not file.must_have_result:
                    tally["no result"] += 1
                else:
                    refusals.append((place, error, file))
                continue
            outcome, remarks = store.add(record, found)
            is_duplicate = figures_key(record.key) in read and outcome == "updated"
            tally["known" if is_duplicate else outcome] += 1
            read.add(figures_key(record.key))
            for note in remarks if outcome == "known" else notes + remarks:
                _tell(f"{place}{note}")
    # Refusals come last, because a later file may state what an earlier copy of the same run left out.
    for place, refusal, file in refusals:
        if isinstance(refusal, UnstatedError) and refusal.figures_key in read and not file.must_have_result:
            tally["known"] += 1
        elif isinstance(refusal, CompanionError) and refusal.tool in tools:
            tally["no result"] += 1
        else:
            tally["refused"] += 1
            _tell(f"{place}{refusal}")
    return tally


def _summary(tally: Counter[str], out: Path) -> str:
    parts = [f"{tally['known']} already there", f"{tally['refused']} refused"]
    if tally["updated"]:
        parts.append(f"{tally['updated']} updated")
    if tally["no result"]:
        parts.append(f"{counted(tally['no result'], 'file')} without a result")
    return f"Imported {counted(tally['new'], 'run')} into {out}; {', '.join(parts)}."


def _tell(message: str) -> None:
    print(one_line(message), file=sys.stderr)
