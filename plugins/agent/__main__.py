"""Start agent.pyz from an unpacked copy of itself, since Python keeps no bytecode for a zip file."""

import contextlib
import os
import sys
import zlib
from importlib import import_module
from pathlib import Path


def unpack(archive: Path, folder: Path) -> None:
    """Make the folder appear whole or not at all, also after a power cut."""
    import tempfile
    import zipfile

    folder.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch, zipfile.ZipFile(archive) as packed:
        draft = Path(scratch, "agent")
        for name in packed.namelist():
            with Path(packed.extract(name, draft)).open("rb") as file:
                os.fsync(file.fileno())
        draft.rename(folder)


if __name__ == "__main__":
    archive = Path(sys.argv[0]).absolute()
    unpacked = archive.parent / f"cache/agent-{zlib.crc32(archive.read_bytes()):08x}"
    if not unpacked.exists():
        with contextlib.suppress(OSError):  # on a full disk, Python imports from the archive
            unpack(archive, unpacked)
    sys.path.insert(0, str(unpacked))
    sys.dont_write_bytecode = False  # container images often turn it off
    import_module("plugins.agent.main").main()
