"""Temporary folders for prompts and secrets. If a command is killed, the next one deletes its folders."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

_PREFIX = "rentbench-scratch-"


@contextlib.contextmanager
def folder() -> Iterator[Path]:
    """Yield a private folder. It gets the name that `delete_abandoned` looks for only once it is locked."""
    draft = Path(tempfile.mkdtemp())
    with _locked(draft):
        path = draft.rename(draft.with_name(_PREFIX + draft.name))
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)


def delete_abandoned() -> None:
    """Delete this user's folders that no process holds."""
    places = {os.environ.get("TMPDIR") or "/tmp"}  # which Python passes over while its disk is full
    with contextlib.suppress(OSError):
        places.add(tempfile.gettempdir())
    for path in (path for place in places for path in Path(place).glob(f"{_PREFIX}*")):
        with contextlib.suppress(OSError):
            if path.lstat().st_uid == os.getuid():
                with _locked(path):
                    shutil.rmtree(path)


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Raise BlockingIOError if the folder is in use. The system releases the lock however its holder ends."""
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
