"""Copying records back from a host. One counts as copied when its content on this disk has the host's digest."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path

from ..files import write_folder
from . import run_folder


def files(folder: Path) -> dict[str, str]:
    """Without the hidden ones that a file manager leaves."""
    return {path.name: path.read_bytes().decode(errors="replace") for path in folder.glob("[!.]*") if path.is_file()}


def digest(folder: Path) -> str:
    return _digest_of(files(folder))


def _digest_of(texts: Mapping[str, str]) -> str:
    return hashlib.sha256(json.dumps(texts, sort_keys=True).encode()).hexdigest()[:32]


def keep(runs: Path, name: str, texts: Mapping[str, str], expected: str) -> Path | None:
    """Store a record that has arrived. Returns its folder, or None if it was damaged on the way.

    Nothing is overwritten. A damaged copy is moved to a hidden name, and another host's attempt at the same run stays
    beside this one.
    """
    texts = {Path(file).name: text for file, text in texts.items()}
    folder, arrived = runs / Path(name).name, _digest_of(texts)
    if arrived != expected:
        return None
    if _is_another_attempt(folder, texts):
        folder = folder.with_name(f"{folder.name}-{arrived[:6]}")
    if folder.exists() and digest(folder) != arrived:
        shutil.move(folder, folder.with_name(f".damaged-{folder.name}-{uuid.uuid4().hex[:6]}"))
    write_folder(folder, texts)
    return folder if digest(folder) == arrived else None


def _is_another_attempt(folder: Path, texts: Mapping[str, str]) -> bool:
    try:
        started_at = run_folder.read(folder).record.started_at
    except run_folder.DamagedError:
        return False
    return json.dumps(started_at) not in texts.get(run_folder.RECORD, "")
