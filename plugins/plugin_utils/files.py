"""Reading files as people save them, and writing files that appear whole or not at all."""

import codecs
import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..module_utils.locks import is_locked as is_locked
from ..module_utils.locks import locked as locked
from .errors import InputError

MIB = 2**20


def read_text(path: Path, limit: int = MIB) -> str:
    """Read a text file, whatever its byte-order mark and line endings. Files over `limit` bytes are refused."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    if len(data) > limit:
        raise InputError(f"{path}: larger than the limit of {limit // MIB} MiB. Check that it is the right file.")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", errors="replace")
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = data.decode("cp1252", errors="replace")
    if "\0" in text:
        raise InputError(f"{path}: not a text file. Save it as UTF-8 text.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _write_synced(path: Path, data: bytes) -> None:
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def write_bytes(path: Path, data: bytes) -> None:
    """Replace a file in one step."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        _write_synced(draft, data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")


def read_json(path: Path, default: Any = None) -> Any:
    """Read a file that `write_json` wrote, or return `default` if there is none."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return default


def write_folder(path: Path, files: Mapping[str, str]) -> None:
    """Create a folder of files in one step, unless it exists. Until it is whole, its name starts with a dot."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(prefix=".", dir=path.parent))
    try:
        for name, text in files.items():
            _write_synced(draft / name, text.encode())
        draft.chmod(0o755)
        draft.rename(path)
    except OSError:
        if not path.is_dir():
            raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
