"""Take one file out of a package of the distribution, with no root, no apt lock and nothing installed."""

import contextlib
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

TIMEOUT_S = 600


class FetchError(Exception):
    """A package could not be downloaded or unpacked."""


def run(*argv: str, cwd: Path | None = None, env: dict[str, str] | None = None) -> None:
    try:
        subprocess.run(argv, cwd=cwd, env=env, capture_output=True, text=True, timeout=TIMEOUT_S, check=True)
    except subprocess.CalledProcessError as error:
        raise FetchError(error.stderr.strip()[-1000:]) from None
    except (OSError, subprocess.TimeoutExpired) as error:
        raise FetchError(str(error)) from None


def _unpack(packages: Sequence[str], member: str, dest: Path, options: Sequence[str]) -> None:
    with tempfile.TemporaryDirectory(dir=dest.parent) as folder:
        scratch = Path(folder)
        for package in packages:
            run("apt-get", *options, "download", package, cwd=scratch)
            run("dpkg-deb", "-x", str(next(scratch.glob(f"{package}_*.deb"))), folder)
            found = next(scratch.glob(member), None)
            if found:
                found.resolve().replace(dest)
                return
    raise FetchError(f"{member} is not in {' or '.join(packages)}")


def extract(packages: Sequence[str], member: str, dest: Path, cache: Path) -> None:
    """The host's package lists may be absent or stale. Then lists of our own are kept in `cache`."""
    lists = cache / "apt/lists"
    settings = (
        f"Dir::State::Lists={lists}",
        f"Dir::Cache={lists.parent}",
        "Acquire::Languages=none",
        "Acquire::Retries=3",
    )
    own = [word for setting in settings for word in ("-o", setting)]
    dest.parent.mkdir(parents=True, exist_ok=True)
    try:
        _unpack(packages, member, dest, own if lists.exists() else [])
    except FetchError:
        (lists / "partial").mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FetchError):  # one bad source fails the update, but the others may be enough
            run("apt-get", *own, "update")
        _unpack(packages, member, dest, own)
