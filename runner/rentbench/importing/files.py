"""Find the files to import, and the results in each."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from ..plugins.plugin_utils.errors import InputError
from ..plugins.plugin_utils.files import MIB, read_text
from . import unread
from .client_json import read_json
from .found import Found, NoResultError
from .path_names import PathNames
from .printed import HEADING, plain, read_tables
from .tools import aiperf, trtllm_bench

MAX_FILE_BYTES = 256 * MIB  # --save-detailed keeps every token's timing
JSON_SUFFIXES = (".json", ".jsonl")
SUFFIXES = (*JSON_SUFFIXES, ".txt", ".log", ".out", ".stdout")  # only these are read from a folder
_CSV_EXPORTS = ("_aiperf.csv", "_genai_perf.csv")  # and these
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


def result_files(paths: Sequence[Path], out: Path) -> list[ResultFile]:
    """List the files that the user named, and those in the named folders, except the runs stored in `out`."""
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
            if (file.suffix.lower() in SUFFIXES or file.name.endswith(_CSV_EXPORTS))
            and file.is_file()
            and not file.resolve().is_relative_to(own)
        ]
        if path.is_dir() and not inside and len(paths) == 1:
            raise InputError(f"{path}: has no file that ends in {', '.join(SUFFIXES)}. Name the files themselves.")
        is_named = not path.is_dir()
        is_side = path.suffix.lower() not in SUFFIXES or bool(_SIDE_FILE.search(path.name.lower()))
        for file in [path] if is_named else inside:
            names = PathNames.of(_absolute(file), _absolute(path), Path.cwd())
            source = _absolute(file).relative_to(top).as_posix()
            files.append(ResultFile(file, source, names, is_named and (len(paths) == 1 or not is_side)))
    # A CSV export is a rounded copy of the JSON beside it, without the settings.
    listed = {file.path for file in files}
    return [file for file in files if file.path.suffix != ".csv" or file.path.with_suffix(".json") not in listed]


def _absolute(path: Path) -> Path:
    """Make a path absolute without following links, since the name that the user sees describes the run."""
    return Path(os.path.normpath(path.absolute()))


def results_in(path: Path) -> Iterator[tuple[str, Found | InputError]]:
    """Yield where each result of a file is, as the start of a message, with the result or why it cannot be read."""
    try:
        text = read_text(path, MAX_FILE_BYTES)
    except InputError as error:
        is_binary = path.is_file() and os.access(path, os.R_OK) and path.stat().st_size <= MAX_FILE_BYTES
        yield "", NoResultError(str(error)) if is_binary else error
        return
    for number, found in enumerate(_read(text, _absolute(path)), start=1):
        if number == 1 and isinstance(found, NoResultError):
            found = unread.refusal(text) or found
        yield f"{path}{f', result {number}' if number > 1 else ''}: ", found


def _read(text: str, path: Path) -> Iterator[Found | InputError]:
    """Choose the reader by what the text is."""
    if trtllm_bench.HEADING.search(text):
        return chain(trtllm_bench.read_log(plain(text), path), read_tables(text) if HEADING.search(text) else ())
    if HEADING.search(text):
        return read_tables(text)
    if aiperf.CSV_START.match(text):
        return aiperf.read_csv(text, path)
    is_json = path.suffix.lower() in JSON_SUFFIXES or re.match(r"\s*(\[\s*)?\{", text)
    return read_json(text, path) if is_json else read_tables(text)
