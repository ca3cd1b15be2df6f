"""The checksums that a run's folder is written with, by which a later change to its files shows."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

FILE = "SHA256SUMS"  # in the form that `sha256sum --check` reads


def added_to(files: Mapping[str, str]) -> dict[str, str]:
    """Return a run's files, and their checksums as one more."""
    lines = (f"{_checksum(text.encode())}  {name}\n" for name, text in sorted(files.items()))
    return {**files, FILE: "".join(lines)}


def changed_files(folder: Path) -> list[str]:
    """Return the files that are not as they were written. An older run has no checksums, and so has none."""
    try:
        listed = [line.partition("  ") for line in (folder / FILE).read_bytes().decode(errors="replace").splitlines()]
    except OSError:
        return []
    return [name for checksum, _, name in listed if name and not _is_intact(folder, name, checksum)]


def _is_intact(folder: Path, name: str, checksum: str) -> bool:
    """No figure comes from a log, so one may be deleted. Git on Windows changes line endings, and nothing else."""
    if "/" in name:
        return False
    try:
        data = (folder / name).read_bytes()
    except OSError:
        return name.endswith(".log")
    return checksum == _checksum(data) or checksum == _checksum(data.replace(b"\r\n", b"\n"))


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
