"""NVIDIA's software on the host: the kernel module and its log, packages, Fabric Manager and the CUDA toolkit."""

from __future__ import annotations

import platform
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from .commands import find, read, run, run_as_root

if TYPE_CHECKING:
    from ..plugin_utils.protocol.probe import (
        AptState,
        FabricManager,
        KernelModule,
        NvidiaFacts,
        PackageState,
        ToolkitFacts,
    )

_DRIVER_USERS = ("gdrdrv", "nvidia_fs", "nvidia_peermem", "nvidia_drm", "nvidia_modeset", "nvidia_uvm")
_MODULES = (*_DRIVER_USERS, "nvidia", "nouveau", "mlx5_ib", "ib_umad")  # in an order that they can be unloaded in
_SERVICES = ("nvidia-dcgm", "nvidia-fabricmanager", "nvidia-persistenced")
_PACKAGES = ("*nvidia*", "cuda-*", "libcuda*", "libnvcuvid*", "libnvsdm*", "nvlsm", "nvlink5*", "infiniband-diags")
_CUDA_LIBRARIES = ("libcublas-*", "libcurand-*")
_RDMA_LIBRARIES = ("libibverbs1", "ibverbs-providers")
_CUDA_HEADERS = ("cublasLt.h", "curand_kernel.h", "nvrtc.h")  # FlashInfer and DeepGEMM include them
_NO_UNATTENDED_UPGRADES = "/etc/apt/apt.conf.d/51rentbench-driver"
_SECURE_BOOT = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
_LOG_LINES = 200


def parse_module_version(text: str) -> KernelModule:
    """From /proc/driver/nvidia/version, which describes the loaded module and not the installed one."""
    line = re.search(r"^NVRM version:(.*?)\s(\d{3}\.\d+(?:\.\d+)?)\s", text, re.MULTILINE)
    return {"version": line[2] if line else None, "open": "Open Kernel Module" in line[1] if line else None}


def parse_modinfo(text: str) -> KernelModule:
    """The module on disk. Only the open one is under the GPL."""
    fields = dict(re.findall(r"^(version|license):\s*(.+)$", text, re.MULTILINE))
    return {"version": fields.get("version"), "open": "GPL" in fields["license"] if "license" in fields else None}


def parse_kernel_compiler(text: str) -> str | None:
    """From /proc/version: the package of the gcc that built the kernel."""
    found = re.search(r"gcc(?:-\d+)? (?:version|\(.*?\)) (\d+)\.", text)
    return f"gcc-{found[1]}" if found else None


def parse_kernel_log(text: str) -> list[str]:
    """The lines about GPUs. A switch's errors that are not fatal can be so many that they would displace the others."""
    wanted = r"NVRM: |after FLR|SXid .*, Fatal"
    return [line.strip() for line in text.splitlines() if re.search(wanted, line)][-_LOG_LINES:]


def parse_packages(text: str) -> dict[str, PackageState]:
    """Packages that are installed in whole or in part, from dpkg-query."""
    rows = [row for line in text.splitlines() if len(row := line.split("\t")) == 3]
    return {
        name: {"version": version, "whole": state == "installed"}
        for name, version, state in rows
        if state not in ("not-installed", "config-files")
    }


def kernel_log(sudo: bool) -> list[str] | None:
    for argv in (["dmesg"], ["journalctl", "--dmesg", "--quiet", "--no-pager"]):
        reply = run_as_root(*argv, sudo=sudo)
        if reply.ok and reply.text:
            return parse_kernel_log(reply.text)
    return None


def _secure_boot() -> bool:
    state = run("mokutil", "--sb-state")
    if state.ok:
        return "SecureBoot enabled" in state.text and "validation is disabled" not in state.text
    return read(_SECURE_BOOT).endswith("\x01")


def _missing_headers(nvcc: Path) -> list[str]:
    folders = [nvcc.parents[1] / "include", *nvcc.parents[1].glob("targets/*/include")]
    return [header for header in _CUDA_HEADERS if not any((folder / header).exists() for folder in folders)]


def toolkit(compilers: Iterable[Path]) -> ToolkitFacts:
    """The newest nvcc that has its headers, or else the newest."""
    found = []
    for nvcc in map(Path.resolve, compilers):
        if release := re.search(r"release (\d+)\.(\d+)", run(str(nvcc), "--version").text):
            found.append((not _missing_headers(nvcc), (int(release[1]), int(release[2])), nvcc))
    if not found:
        return {"nvcc": None, "nvcc_version": None, "nvcc_missing_headers": []}
    _, (major, minor), nvcc = max(found)
    return {"nvcc": str(nvcc), "nvcc_version": f"{major}.{minor}", "nvcc_missing_headers": _missing_headers(nvcc)}


def _compilers() -> list[Path]:
    """A toolkit's packages do not put nvcc on the PATH."""
    on_path = find("nvcc")
    return [*([Path(on_path)] if on_path else []), *Path("/usr/local").glob("cuda*/bin/nvcc")]


def _services() -> list[str]:
    states = run("systemctl", "is-active", *_SERVICES).text.splitlines()
    return [service for service, state in zip(_SERVICES, states, strict=False) if state == "active"]


def _apt() -> AptState:
    sources = [Path("/etc/apt/sources.list"), *Path("/etc/apt/sources.list.d").glob("*")]
    in_force = "\n".join(read(path) for path in sources if path.suffix in (".list", ".sources"))
    return {
        "present": bool(find("apt-get")),
        "driver_excluded": Path(_NO_UNATTENDED_UPGRADES).exists(),
        "nvidia_repository": bool(re.search(r"^[^#\n]*/compute/cuda/repos/", in_force, re.MULTILINE)),
        "interrupted": any(Path("/var/lib/dpkg/updates").glob("[0-9]*")),
    }


def fabric_manager(sudo: bool) -> FabricManager:
    unit = "nvidia-fabricmanager.service"
    state = run("systemctl", "is-active", unit).text.strip()
    running = state in ("active", "activating")
    journal = ["journalctl", "--boot", "--quiet", "--no-pager", "--lines=20", "--unit", unit]
    return {"running": running, "log": [] if running else run_as_root(*journal, sudo=sudo).text.splitlines()}


def loaded_module() -> KernelModule:
    return parse_module_version(read("/proc/driver/nvidia/version"))


def survey(sudo: bool) -> NvidiaFacts:
    release = platform.release()
    columns = "--showformat=${Package}\t${Version}\t${db:Status-Status}\n"
    packages = run("dpkg-query", "--show", columns, *_PACKAGES, *_CUDA_LIBRARIES, *_RDMA_LIBRARIES)
    return {
        "driver_on_disk": parse_modinfo(run("modinfo", "nvidia").text),
        "services": _services(),
        "apt": _apt(),
        "kernel": {
            "release": release,
            "headers": Path("/lib/modules", release, "build").is_dir(),
            "compiler": parse_kernel_compiler(read("/proc/version")),
            "modules": [name for name in _MODULES if Path("/sys/module", name).is_dir()],
            "has_mlx5_ib": "/mlx5_ib.ko" in read(Path("/lib/modules", release, "modules.dep")),
            "secure_boot": _secure_boot(),
            "log": kernel_log(sudo),
        },
        "packages": parse_packages(packages.text),
        "uninstaller": find("nvidia-uninstall"),  # left by NVIDIA's .run installer, which dpkg does not track
        **toolkit(_compilers()),
    }
