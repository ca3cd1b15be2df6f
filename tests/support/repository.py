"""A stand-in for NVIDIA's Debian 12 repository, on loopback. Its packages have NVIDIA's names and versions.

It offers a newer branch than the one that should be chosen, and two releases of that one, so a missed pin shows.
"""

import contextlib
import hashlib
import platform
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from . import hardware
from .hosts import Host

VERSIONS = ("575.57.08", "580.95.05", hardware.DRIVER, "595.71.05")
_FOLDER = f"compute/cuda/repos/debian12/{'sbsa' if platform.machine() == 'aarch64' else 'x86_64'}"
_KERNEL_BUILD = f"/lib/modules/{platform.release()}/build"
_DKMS = f"#!/bin/sh\ntest -d {_KERNEL_BUILD} || {{ echo 'Your kernel headers cannot be found'; exit 1; }}\n"
_START = "#!/bin/sh\nsystemctl daemon-reload\ndeb-systemd-invoke start nvidia-fabricmanager || true\n"


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    files: hardware.Files = field(default_factory=dict)
    relations: str = ""
    postinst: str = ""

    @property
    def filename(self) -> str:
        return f"{self.name}_{self.version}_all.deb"

    @property
    def control(self) -> str:
        return (
            f"Package: {self.name}\nVersion: {self.version}\nArchitecture: all\n{self.relations}"
            "Maintainer: rentbench tests\nDescription: stand-in\n"
        )


def _pin(version: str) -> Package:
    preferences = f"Package: nvidia-* libnvidia-* libnvsdm\nPin: version {version}*\nPin-Priority: 1000\n"
    relations = "Provides: nvidia-driver-pinning\nConflicts: nvidia-driver-pinning\n"
    files = {"/etc/apt/preferences.d/nvidia-driver-pin": preferences}
    return Package(f"nvidia-driver-pinning-{version}", f"{version}-1", files, relations)


def _release(version: str) -> Iterator[Package]:
    full = f"{version}-1"
    needs_module = f"Depends: nvidia-kernel-dkms (= {full}) | nvidia-kernel-open-dkms (= {full})\n"
    yield Package("nvidia-driver-cuda", full, hardware.userland_files(version), needs_module)
    yield Package("nvidia-kernel-dkms", full, hardware.module_files(version, "closed"), postinst=_DKMS)
    conflict = "Conflicts: nvidia-kernel-dkms\n"
    yield Package("nvidia-kernel-open-dkms", full, hardware.module_files(version, "open"), conflict, _DKMS)
    yield Package("nvidia-fabricmanager", full, hardware.fabric_manager_files(version), postinst=_START)
    yield Package("libnvidia-nscq", full)
    yield Package("libnvsdm", full)
    yield _pin(version)


def _packages(url: str) -> Iterator[Package]:
    source = f"deb [trusted=yes] {url}/{_FOLDER}/ /\n"
    yield Package("cuda-keyring", "1.1-1", {"/etc/apt/sources.list.d/cuda-debian12.list": source})
    yield Package(f"linux-headers-{platform.release()}", "1", {f"{_KERNEL_BUILD}/Makefile": ""})
    yield Package("nvlsm", "2025.06.10-1", hardware.subnet_manager_files())
    yield Package("nvidia-container-toolkit", "1.18.0-1")
    yield Package("cuda-minimal-build-13-0", "13.0.2-1", hardware.toolkit_files("13.0"))
    yield from (Package(f"{name}-dev-13-0", "13.0.2-1") for name in ("cuda-nvrtc", "libcublas", "libcurand"))
    yield from map(_pin, ("580", "595"))
    for version in VERSIONS:
        yield from _release(version)


def _build(package: Package, folder: Path) -> str:
    """Writes the .deb, and gives its entry in the index."""
    scripts = {"/DEBIAN/postinst": package.postinst} if package.postinst else {}
    with tempfile.TemporaryDirectory() as tree:
        Path(tree).chmod(0o755)
        for name, content in {**package.files, **scripts, "/DEBIAN/control": package.control}.items():
            path = Path(tree + name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content)
            path.chmod(hardware.mode(content))
        command = ["dpkg-deb", "--root-owner-group", "-Zgzip", "--build", tree, str(folder / package.filename)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    data = (folder / package.filename).read_bytes()
    digest = hashlib.sha256(data).hexdigest()
    return f"{package.control}Filename: ./{package.filename}\nSize: {len(data)}\nSHA256: {digest}\n"


@dataclass(frozen=True)
class Repository:
    url: str  # for `driver_repository`
    folder: Path

    def preinstall(self, host: Host, packages: dict[str, str]) -> None:
        """As a provider's image has them: installed with no source configured, held, and loaded."""
        files = [f"{name}_{version}_all.deb" for name, version in packages.items()]
        for name in files:
            host.write(f"/var/cache/{name}", (self.folder / name).read_bytes())
        host.write(f"{_KERNEL_BUILD}/Makefile", "")
        host.run(["dpkg", "--install", *(f"/var/cache/{name}" for name in files)])
        host.run(["apt-mark", "hold", *packages])
        host.run("modprobe nvidia")


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        """apt asks for many files that a flat repository does not have."""


@contextlib.contextmanager
def serve() -> Iterator[Repository]:
    with (
        tempfile.TemporaryDirectory() as root,
        ThreadingHTTPServer(("127.0.0.1", 0), partial(_QuietHandler, directory=root)) as server,
    ):
        url, folder = f"http://127.0.0.1:{server.server_port}", Path(root, _FOLDER)
        folder.mkdir(parents=True)
        (folder / "Packages").write_text("\n".join(_build(package, folder) for package in _packages(url)))
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield Repository(f"{url}/compute/cuda/repos", folder)
        finally:
            server.shutdown()
