"""Take one program out of a wheel on the package index. That is how a machine without pip or root gets uv.

`python -m plugins.module_utils.index VENV` puts uv in a virtual environment, for `make setup`.
"""

import hashlib
import importlib.util
import shutil
import sys
import sysconfig
import tempfile
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from . import debs, environment
from .debs import FetchError


@dataclass(frozen=True)
class Program:
    project: str
    version: str
    member: str  # the end of its path in the wheel
    sha256: tuple[str, ...]  # one wheel for each platform; PyPI lists them


UV = Program(
    "uv",
    "0.13.15",
    "/scripts/uv",
    (
        "c3ca48aa0e7c8a9af3af6317f4e9c7be139df337a0bb3c6259512cc650f18680",
        "ad07db18d9b73584fdd080232756121175c8444f09a1c2198c5652f5ff28a796",
        "90cdd39dec3db716a6cfcc3b90747c380c47ec5b5996f3c68df472f58ec34e77",
        "58264a947daa2a6da71cd7d63542c0cb3369e70aec905fa13d936d7c67c93b28",
        "7f8d136d62775710dbcf4b00b784ffbee59151d6f6a68e5dc832505290fb4086",
    ),
)
VLLM_RS = Program(
    "vllm",
    "0.35.0",
    "vllm/vllm-rs",
    (
        "c83a6cbd23f42e80015d7952c68addc8c4d5605fe13f8374c48d927024ddfe4c",
        "c1d271311e83a8272ef2b596f28f1145599dde26acdcc38046bb306fc762475b",
    ),
)


def _pip(cache: Path, scratch: Path) -> list[str]:
    """This Python's pip, or the one that it bundles, or the distribution's. A wheel of pip needs no installing."""
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    wheel = next(Path(sysconfig.get_path("stdlib")).glob("ensurepip/_bundled/pip-*.whl"), cache / "pip.whl")
    if not wheel.exists():
        debs.extract(["python3-pip-whl"], "usr/share/python-wheels/pip-*.whl", wheel, cache)
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(scratch)  # inside a zip, Python compiles each module twice
    return [sys.executable, str(scratch / "pip")]


def fetch(program: Program, dest: Path, env: Mapping[str, str], cache: Path) -> None:
    dest.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=dest.parent) as scratch:
        download = ("download", "--no-deps", "--only-binary=:all:", "--ignore-requires-python", "--no-cache-dir")
        wanted = f"{program.project}==={program.version}"
        pip = _pip(cache, Path(scratch, "unpacked"))
        debs.run(*pip, *download, "--disable-pip-version-check", f"--dest={scratch}", wanted, env=dict(env))
        (wheel,), digest = Path(scratch).glob("*.whl"), hashlib.sha256()
        with wheel.open("rb") as file:
            while chunk := file.read(2**20):
                digest.update(chunk)
        if digest.hexdigest() not in program.sha256:
            raise FetchError(f"the index's {program.project} {program.version} is not the pinned one")
        draft = Path(scratch, "program")
        with zipfile.ZipFile(wheel) as archive, draft.open("wb") as copy:
            member = next(name for name in archive.namelist() if name.endswith(program.member))
            shutil.copyfileobj(archive.open(member), copy)
        draft.chmod(0o755)
        draft.replace(dest)


if __name__ == "__main__":
    venv = Path(sys.argv[1]).absolute()
    try:
        fetch(UV, venv / "bin/uv", environment.load(venv), venv / "cache")
    except (OSError, FetchError) as error:
        sys.exit(f"Could not download uv: {error}. Behind a mirror, set PIP_INDEX_URL.")
