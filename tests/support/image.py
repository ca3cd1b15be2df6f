"""What the tests build once and keep: above all the Debian image that each test host is a copy of."""

import fcntl
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

CACHE = Path("/var/tmp/rentbench-tests")
_PACKAGES = "systemd,systemd-sysv,dbus,openssh-server,python3,python3-apt,sudo,ca-certificates,iproute2,procps"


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


def _bootstrap(folder: Path) -> None:
    command = ["debootstrap", "--variant=minbase", f"--include={_PACKAGES}", "bookworm", str(folder)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"debootstrap failed:\n{done.stdout[-2000:]}{done.stderr}")
    for package in (folder / "var/cache/apt/archives").glob("*.deb"):
        package.unlink()


def copy_to(root: Path) -> None:
    """A fresh Debian 12 that reaches the package registries as this machine does."""
    subprocess.run(["cp", "-a", "--reflink=auto", cached("debian12", _bootstrap), root], check=True)
    shutil.copy("/etc/ssl/certs/ca-certificates.crt", root / "etc/ssl/certs")
    shutil.copytree("/usr/local/share/ca-certificates", root / "usr/local/share/ca-certificates", dirs_exist_ok=True)
    settings = subprocess.check_output(["apt-config", "dump"], text=True).splitlines()
    network = [line for line in settings if line.startswith(("Acquire::Check-", "Acquire::http"))]
    (root / "etc/apt/apt.conf.d/90tests").write_text("\n".join([*network, 'Acquire::Languages "none";', ""]))
    (root / "etc/dpkg/dpkg.cfg.d/tests").write_text("force-unsafe-io\n")
    for timer in (root / "etc/systemd/system/timers.target.wants").glob("*"):
        timer.unlink()
