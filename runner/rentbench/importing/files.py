"""`rentbench import`."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..analysis.runs import MAX_RUNS
from ..plugins.plugin_utils.errors import InputError
from ..plugins.plugin_utils.files import MIB, read_text
from ..plugins.plugin_utils.text import counted, one_line
from .client_json import read_json
from .convert import Given, UnstatedError, figures_key, to_record
from .found import Found, NoResultError
from .path_names import PathNames
from .printed import HEADING, read_tables
from .store import RunStore

MAX_FILE_BYTES = 256 * MIB  # --save-detailed keeps every token's timing
JSON_SUFFIXES = (".json", ".jsonl")
SUFFIXES = (*JSON_SUFFIXES, ".txt", ".log", ".out", ".stdout")  # only these are read from a folder
# A shell's `*` names these beside the results.
_SIDE_FILE = re.compile(
    r"(?<![a-z])(?:server?|tasks?|manifest|config|recipe|readme|notes|meta(?:data)?|summary|system|env|smi|commands?"
    r"|requirements|pytorch|stderr|expected|hardware|info|params|args|nohup|lscpu|topo|nginx|compose|download)(?![a-z])"
    r"|^(?:vllm|sglang|docker|gpus?|metrics)\."
)


class ResultFile(NamedTuple):
    path: Path
    source: str  # its path, as its record names it
    names: PathNames
    must_have_result: bool  # the user named it, and it does not look like a side file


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
    """Returns the exit status: 0 if every result was read, 1 if only some were, 2 if none was."""
    for flag, count in (("--gpus", gpus), ("--input-len", input_len), ("--output-len", output_len)):
        if count is not None and count < 1:
            raise InputError(f"{flag} {count}: give a whole number above zero.")
    if label is not None and not (label := one_line(label).strip()):
        raise InputError("--label is empty. Give a name for the setup, such as --label fp8-kv.")
    given, tally = Given(gpu, gpus, model, input_len, output_len, label), Counter[str]()
    store, read, refusals = RunStore(out, given), set[str](), list[tuple[str, InputError, ResultFile]]()
    for file in _files(paths, out):
        for place, found in _results(file.path):
            try:
                if isinstance(found, InputError):
                    raise found
                record, notes = to_record(found, file.source, file.names, given)
            except InputError as error:
                if isinstance(error, NoResultError) and not file.must_have_result:
                    tally["side"] += 1
                else:
                    refusals.append((place, error, file))
                continue
            outcome, remarks = store.add(record, found.files)
            is_twin = figures_key(record.key) in read and outcome == "updated"
            tally["known" if is_twin else outcome] += 1
            read.add(figures_key(record.key))
            for note in remarks if outcome == "known" else notes + remarks:
                _tell(f"{place}{note}")
    for place, refusal, file in refusals:
        is_twin = isinstance(refusal, UnstatedError) and refusal.figures_key in read and not file.must_have_result
        tally["known" if is_twin else "refused"] += 1
        if not is_twin:
            _tell(f"{place}{refusal}")
    if not read and not refusals:
        _tell("No file has a benchmark's result. Give the JSON or the printed table of vLLM's or SGLang's client.")
    print(_summary(tally, out))
    return 2 if not read else 1 if tally["refused"] else 0


def _summary(tally: Counter[str], out: Path) -> str:
    parts = [f"{tally['known']} already there", f"{tally['refused']} refused"]
    parts += [f"{tally['updated']} updated"] * bool(tally["updated"])
    parts += [f"{counted(tally['side'], 'file')} without a result"] * bool(tally["side"])
    return f"Imported {counted(tally['new'], 'run')} into {out}; {', '.join(parts)}."


def _tell(message: str) -> None:
    print(one_line(message), file=sys.stderr)


def _files(paths: Sequence[Path], out: Path) -> list[ResultFile]:
    files, own = [], out.resolve() / "runs"
    shared = Path(
        os.path.commonpath([_absolute(path if path.is_dir() else path.parent) for path in paths] or [Path.cwd()])
    )
    # The folders above those that tell the files apart are left out, as a report should not show a home folder.
    top = shared if shared in (Path.cwd(), Path.home()) else shared.parent
    for path in paths:
        inside = [
            file
            for file in sorted(path.rglob("[!.]*"))
            if file.suffix.lower() in SUFFIXES and file.is_file() and not file.resolve().is_relative_to(own)
        ]
        if path.is_dir() and not inside and len(paths) == 1:
            raise InputError(f"{path}: has no file that ends in {', '.join(SUFFIXES)}. Name the files themselves.")
        is_named = not path.is_dir()
        is_side = path.suffix.lower() not in SUFFIXES or bool(_SIDE_FILE.search(path.name.lower()))
        for file in [path] if is_named else inside:
            names = PathNames.of(_absolute(file), _absolute(path), Path.cwd())
            source = _absolute(file).relative_to(top).as_posix()
            files.append(ResultFile(file, source, names, is_named and (len(paths) == 1 or not is_side)))
    if len(files) > MAX_RUNS:
        raise InputError(f"{len(files):,} files are over the limit of {MAX_RUNS:,}. Import fewer at a time.")
    return files


def _absolute(path: Path) -> Path:
    """Links are not followed, since the name that the user sees is the one that describes the run."""
    return Path(os.path.normpath(path.absolute()))


def _results(path: Path) -> Iterator[tuple[str, Found | InputError]]:
    """Each result in a file or the reason why it cannot be read, after the words that say where it is."""
    try:
        text = read_text(path, MAX_FILE_BYTES)
    except InputError as error:
        is_binary = path.is_file() and os.access(path, os.R_OK) and path.stat().st_size <= MAX_FILE_BYTES
        yield "", NoResultError(str(error)) if is_binary else error
        return
    is_json = (path.suffix.lower() in JSON_SUFFIXES or re.match(r"\s*(\[\s*)?\{", text)) and not HEADING.search(text)
    for number, found in enumerate(read_json(text) if is_json else read_tables(text), start=1):
        yield f"{path}{f', result {number}' if number > 1 else ''}: ", found
