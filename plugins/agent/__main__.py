"""The start of agent.pyz. Python would compile a zip at each start, so the agent runs from a compiled copy."""

import contextlib
import os
import sys
import zlib
from importlib import import_module
from pathlib import Path

_NO_CHECK = b"\x01" + bytes(11)  # the rest of a .pyc header, by which Python does not compare it with its source


def use_compiled(archive: Path) -> None:
    """Import from the copy, which is made once for each archive and Python. On a full disk, the archive serves."""
    with contextlib.suppress(OSError):
        packed = archive.read_bytes()
        copy = archive.parent / f"cache/agent-{zlib.crc32(packed):08x}.{sys.implementation.cache_tag}.zip"
        if not copy.exists():
            _write(copy, packed)
        sys.path.insert(0, str(copy))


def _write(copy: Path, packed: bytes) -> None:
    import io
    import marshal
    import zipfile
    from importlib.util import MAGIC_NUMBER

    copy.parent.mkdir(exist_ok=True)
    draft = copy.with_name(f".{copy.name}.{os.getpid()}")
    try:
        with draft.open("wb") as file, zipfile.ZipFile(io.BytesIO(packed)) as sources:
            with zipfile.ZipFile(file, "w") as compiled:
                for name in sources.namelist():
                    source = sources.read(name)
                    code = compile(source, f"{copy}/{name}", "exec", dont_inherit=True)
                    compiled.writestr(name, source)  # for tracebacks
                    compiled.writestr(f"{name}c", MAGIC_NUMBER + _NO_CHECK + marshal.dumps(code))
            file.flush()
            os.fsync(file.fileno())  # or a restart could leave half of it
        draft.replace(copy)
    finally:
        draft.unlink(missing_ok=True)


if __name__ == "__main__":
    use_compiled(Path(sys.argv[0]).absolute())
    import_module("plugins.agent.main").main()
