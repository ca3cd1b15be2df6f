"""A stand-in for NVIDIA's Debian 12 repository, on loopback. Its packages have NVIDIA's names and versions.

It offers a newer branch than the one that should be chosen, and two releases of that one, so a missed pin shows.
Beside it is a provider's archive, with a driver under Ubuntu's names, and an empty archive in Debian's layout.
"""

import contextlib
import hashlib
import platform
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from . import hardware, image
from .hosts import Host

VERSIONS = ("575.57.08", "580.95.05", hardware.DRIVER, "595.71.05")
CUDA_VERSIONS = ("13.0.0.19-1", "13.1.0.3-1")  # of each library of the toolkit
_FOLDER = f"compute/cuda/repos/debian12/{'sbsa' if platform.machine() == 'aarch64' else 'x86_64'}"
_KERNEL_BUILD = f"/lib/modules/{platform.release()}/build"
_STOP = "#!/bin/sh\ndeb-systemd-invoke stop nvidia-fabricmanager || true\n"
_START = "#!/bin/sh\nsystemctl daemon-reload\ndeb-systemd-invoke start nvidia-fabricmanager || true\n"


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    files: hardware.Files = field(default_factory=dict)
    relations: str = ""
    postinst: str = ""
    prerm: str = ""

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


def _dkms(name: str, full: str, flavour: str, relations: str = "") -> Package:
    """Like the real ones, it builds the module when it is configured, and deletes it when it is removed."""
    version = full.partition("-")[0]
    log = f"/var/lib/dkms/nvidia/{version}/build/make.log"
    build = f"""#!/bin/sh -e
test -d {_KERNEL_BUILD} || {{ echo 'Your kernel headers cannot be found'; exit 1; }}
if test -e {hardware.STATE}/unbuildable/{version}; then
    mkdir -p $(dirname {log})
    echo 'cc: error: unrecognized command-line option' >{log}
    echo 'Error! Bad return status for module build'
    exit 10
fi
mkdir -p $(dirname {hardware.BUILT_MODULE})
echo {version} {flavour} >{hardware.BUILT_MODULE}
"""
    remove = f"#!/bin/sh\nrm -rf {hardware.BUILT_MODULE} /var/lib/dkms/nvidia/{version}\n"
    return Package(name, full, relations=relations, postinst=build, prerm=remove)


def _fabric_manager(name: str, full: str, relations: str = "") -> Package:
    return Package(name, full, hardware.fabric_manager_files(full.partition("-")[0]), relations, _START, _STOP)


def _release(version: str) -> Iterator[Package]:
    full = f"{version}-1"
    relations = f"Depends: nvidia-kernel-dkms (= {full}) | nvidia-kernel-open-dkms (= {full})\nProvides: libcuda1\n"
    yield Package("nvidia-driver-cuda", full, hardware.userland_files(version), relations)
    yield _dkms("nvidia-kernel-dkms", full, "closed")
    yield _dkms("nvidia-kernel-open-dkms", full, "open", "Conflicts: nvidia-kernel-dkms\n")
    yield _fabric_manager("nvidia-fabricmanager", full)
    yield Package("libnvidia-nscq", full)
    yield Package("libnvsdm", full)
    yield _pin(version)


def _toolkit() -> Iterator[Package]:
    """As in NVIDIA's, a library's headers need that version of the library or a later one."""
    yield Package("cuda-nvcc-13-0", CUDA_VERSIONS[-1], hardware.nvcc_files("13.0"))
    yield Package("cuda-compiler-13-0", CUDA_VERSIONS[-1], relations="Depends: cuda-nvcc-13-0\n")
    yield Package("cuda-profiler-api-13-0", CUDA_VERSIONS[-1])
    for name, header in {**hardware.CUDA_HEADERS, "cuda-cudart": "cuda_runtime.h"}.items():
        for version in CUDA_VERSIONS:
            yield Package(f"{name}-13-0", version)
            files = {f"/usr/local/cuda-13.0/include/{header}": ""}
            yield Package(f"{name}-dev-13-0", version, files, f"Depends: {name}-13-0 (>= {version})\n")


def _keyring(url: str) -> Package:
    source = f"deb [trusted=yes] {url}/{_FOLDER}/ /\n"
    return Package("cuda-keyring", "1.1-1", {"/etc/apt/sources.list.d/cuda-debian12.list": source})


def _nvidias() -> Iterator[Package]:
    yield Package(f"linux-headers-{platform.release()}", "1", {f"{_KERNEL_BUILD}/Makefile": ""})
    yield Package("nvlsm", "2025.06.10-1", hardware.subnet_manager_files())
    yield Package("nvidia-container-toolkit", "1.18.0-1")
    yield from _toolkit()
    yield from map(_pin, ("580", "595"))
    for version in VERSIONS:
        yield from _release(version)


def _ubuntus(version: str) -> Iterator[Package]:
    """Each branch has names of its own, and takes the place of another through virtual packages."""
    branch, full = version[:3], f"{version}-0lambda0.22.04.1"
    library, module = f"libnvidia-compute-{branch}-server", f"nvidia-dkms-{branch}-server-open"
    yield Package(f"nvidia-driver-{branch}-server-open", full, relations=f"Depends: {library}, {module}\n")
    yield Package(library, full, hardware.userland_files(version), "Provides: libcuda1\nConflicts: libcuda1\n")
    yield _dkms(module, full, "open", "Provides: nvidia-dkms-kernel\nConflicts: nvidia-dkms-kernel\n")
    yield _fabric_manager(f"nvidia-fabricmanager-{branch}", full)


def _only_in_images() -> Iterator[Package]:
    """No source offers these."""
    yield Package("python3-torch-cuda", "2.7.0", relations="Depends: libcuda1\n")
    yield Package("gpu-monitor", "1.0", relations="Depends: libnvidia-compute-570-server\n")
    yield Package("libcublas-13-0", "12.9.9-1")
    yield from _ubuntus("570.148.08")
    yield from _release("570.172.08")


def _build(package: Package, folder: Path) -> str:
    """Writes the .deb, and gives its entry in the index."""
    conffiles = "".join(f"{name}\n" for name in package.files if name.startswith("/etc/"))
    extras = {"postinst": package.postinst, "prerm": package.prerm, "conffiles": conffiles}
    scripts = {f"/DEBIAN/{name}": content for name, content in extras.items() if content}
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


def _add(packages: Iterable[Package], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "Packages").open("a") as index:
        index.writelines(f"{_build(package, folder)}\n" for package in packages)


def _build_all(root: Path) -> None:
    """Build everything but the keyring, which holds the server's address."""
    _add(_nvidias(), root / _FOLDER)
    _add(_ubuntus("580.105.08"), root / "provider")
    _add(_only_in_images(), root / "images")
    architecture = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    for component in ("main", "contrib"):
        _add([], root / f"debian/dists/bookworm/{component}/binary-{architecture}")


@dataclass(frozen=True)
class Repository:
    server: str
    root: Path

    @property
    def url(self) -> str:
        """For `driver_repository`."""
        return f"{self.server}/compute/cuda/repos"

    def replace_debians_archive(self, host: Host) -> None:
        """With an empty one. apt reads the real one's 60,000 packages again after every change to a source."""
        host.write("/etc/apt/sources.list", f"deb [trusted=yes] {self.server}/debian bookworm main\n")
        host.run("find /var/lib/apt/lists -type f -delete")

    def add_providers_archive(self, host: Host) -> None:
        host.write("/etc/apt/sources.list.d/provider.list", f"deb [trusted=yes] {self.server}/provider/ /\n")

    def add_dead_source(self, host: Host) -> None:
        """`apt-get update` fails on it."""
        host.write("/etc/apt/sources.list.d/dead.list", f"deb {self.server}/gone stable main\n")

    def preinstall(self, host: Host, packages: dict[str, str]) -> None:
        """As a provider's image has them: installed with no source configured, held, and loaded."""
        files = [f"{name}_{version}_all.deb" for name, version in packages.items()]
        for name in files:
            host.write(f"/var/cache/{name}", next(self.root.rglob(name)).read_bytes())
        host.write(f"{_KERNEL_BUILD}/Makefile", "")
        host.run(["dpkg", "--install", *(f"/var/cache/{name}" for name in files)])
        host.run(["apt-mark", "hold", *packages])
        if host.path(hardware.BUILT_MODULE).exists():
            host.run("modprobe nvidia")
        if host.systemd and any(name.startswith("nvidia-fabricmanager") for name in packages):
            host.run("systemctl enable --now nvidia-fabricmanager", check=False)  # it may be of the wrong version


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        """apt asks for many files that a flat repository does not have."""


@contextlib.contextmanager
def serve() -> Iterator[Repository]:
    with (
        tempfile.TemporaryDirectory() as root,
        ThreadingHTTPServer(("127.0.0.1", 0), partial(_QuietHandler, directory=root)) as server,
    ):
        url = f"http://127.0.0.1:{server.server_port}"
        sources = image.digest([Path(__file__), Path(hardware.__file__), *hardware.PROGRAMS.iterdir()], _KERNEL_BUILD)
        shutil.copytree(image.cached(f"repository-{sources}", _build_all), root, dirs_exist_ok=True)
        _add([_keyring(url)], Path(root, _FOLDER))
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield Repository(url, Path(root))
        finally:
            server.shutdown()
