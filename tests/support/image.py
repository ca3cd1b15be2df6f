"""What the tests build once and keep: above all the Debian images that test hosts are overlays of."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import Literal

from . import quick_python

CACHE = Path("/var/tmp/rentbench-tests")
STANDIN_PYTHON = PurePath("/usr/lib/standin/python")  # runs the stand-in programs, and Ansible does not look there
_PACKAGES = "systemd,systemd-sysv,dbus,openssh-server,sudo,iproute2,procps"
_ARCHIVE = "http://deb.debian.org/debian"
_MERGED_USR = "--hook-dir=/usr/share/mmdebstrap/hooks/merged-usr"  # or Debian 12 would need all of Perl for that

# The bare one has no Python, no certificates and no package lists, like a provider's smallest image.
System = Literal["debian12", "debian13-bare"]


def cached(name: str, build: Callable[[Path], object]) -> Path:
    """The folder `name` in the cache, built by whoever asks first. It appears whole or not at all."""
    CACHE.mkdir(exist_ok=True)
    folder, partial = CACHE / name, CACHE / f"{name}.partial"
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            subprocess.run(["rm", "-rf", "--one-file-system", partial], check=True)
            partial.mkdir()
            build(partial)
            partial.rename(folder)
    return folder


def digest(paths: Iterable[Path], *words: str) -> str:
    """Name a cached folder after the files that it is built from, so that a change to any of them builds it again."""
    contents = [(path.name, path.read_bytes()) for path in sorted(paths) if path.is_file()]
    return hashlib.sha256(repr((contents, words)).encode()).hexdigest()[:12]


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """Make a folder for one host, on a disk that can hold the changes of an overlay."""
    CACHE.mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="host-", dir=CACHE))
    try:
        yield folder
    finally:
        subprocess.run(["rm", "-rf", "--one-file-system", folder], check=True)


@contextlib.contextmanager
def mounted(command: Sequence[str | Path], target: Path) -> Iterator[None]:
    """Keep a filesystem mounted at `target`, which is added to the command that mounts it."""
    target.mkdir(parents=True, exist_ok=True)
    subprocess.run([*command, target], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", target], check=True)


def overlay(layers: Sequence[Path], changes: Path, target: Path) -> contextlib.AbstractContextManager[None]:
    """Show the layers at `target`, the first on top. Whatever is written there goes to `changes`."""
    work = changes.with_name(f"{changes.name}.work")
    changes.mkdir()
    work.mkdir()
    options = f"lowerdir={':'.join(map(str, layers))},upperdir={changes},workdir={work}"
    return mounted(["mount", "-t", "overlay", "-o", options, "disk"], target)


def bootstrap(folder: Path, suite: str, packages: str, *options: str) -> None:
    """Install a minimal Debian, with its package lists. debootstrap would take three times as long."""
    command = ["mmdebstrap", "--variant=minbase", f"--include={packages}", "--skip=cleanup/apt/lists", *options]
    command += [f"--aptopt={line}" for line in _apt_settings()]
    done = subprocess.run([*command, suite, folder, _ARCHIVE], capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"mmdebstrap failed:\n{done.stderr[-2000:]}")
    (folder / "etc/apt/apt.conf.d/99mmdebstrap").unlink()
    (folder / "var/lib/apt/extended_states").unlink()  # so that apt never takes a package for one that may go


def _debian12(folder: Path) -> None:
    bootstrap(folder, "bookworm", f"{_PACKAGES},python3,python3-apt,ca-certificates", _MERGED_USR)


def _debian13_bare(folder: Path) -> None:
    bootstrap(folder, "trixie", _PACKAGES)
    _configure_apt(folder)
    unpack = f"""
        cd /tmp
        mkdir {STANDIN_PYTHON.parent}
        apt-get update
        apt-get download python3.13-minimal libpython3.13-minimal libpython3.13-stdlib
        for package in *.deb; do dpkg-deb -x $package {STANDIN_PYTHON}.d; done
        ln -s {STANDIN_PYTHON}.d/usr/bin/python3.13 {STANDIN_PYTHON}
        {STANDIN_PYTHON} -m compileall -q {STANDIN_PYTHON}.d/usr/lib/python3.13
        rm -r *.deb /var/lib/apt/lists/* /var/cache/apt/*.bin
    """
    subprocess.run(["chroot", folder, "sh", "-ec", unpack], check=True)


def _apt_settings() -> list[str]:
    settings = subprocess.check_output(["apt-config", "dump"], text=True).splitlines()
    network = [line for line in settings if line.startswith(("Acquire::Check-", "Acquire::http"))]
    return [*network, 'Acquire::Languages "none";']


def _configure_apt(root: Path) -> None:
    (root / "etc/apt/apt.conf.d/90tests").write_text("\n".join([*_apt_settings(), ""]))


def debian(system: System = "debian12") -> Path:
    return cached(f"{system}-{digest([Path(__file__)])}", _debian12 if system == "debian12" else _debian13_bare)


def bytecode_option() -> str:
    """Return the option of systemd-nspawn that gives a host the shared bytecode."""

    def make(folder: Path) -> None:
        for uid in (0, 1000, 1001):
            (folder / str(uid)).mkdir(0o700)
            os.chown(folder / str(uid), uid, uid)

    return f"--bind={cached('bytecode', make)}:{quick_python.BYTECODE}"


def configure(root: Path, system: System) -> None:
    """Let a fresh Debian reach the package registries as this machine does, and spare it work that no test needs."""
    if system == "debian12":
        shutil.copy("/etc/ssl/certs/ca-certificates.crt", root / "etc/ssl/certs")
        python = root / STANDIN_PYTHON.relative_to("/")
        python.parent.mkdir()
        python.symlink_to("/usr/bin/python3")
        shutil.copy(quick_python.__file__, root / "etc/python3.11/sitecustomize.py")
    shutil.copytree("/usr/local/share/ca-certificates", root / "usr/local/share/ca-certificates", dirs_exist_ok=True)
    _configure_apt(root)
    (root / "etc/dpkg/dpkg.cfg.d/tests").write_text("force-unsafe-io\n")
    for timer in (root / "etc/systemd/system/timers.target.wants").glob("*"):
        timer.unlink()
