"""The host's disks, and which of them gets the models."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from .commands import read

if TYPE_CHECKING:
    from ..plugin_utils.protocol.probe import Disk, DiskFacts

_LOCAL = {"bcachefs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "xfs", "zfs"}
_SYSTEM = ("/boot", "/dev", "/etc", "/proc", "/run", "/snap", "/sys", "/usr", "/var/lib/docker", "/var/lib/kubelet")
_NETWORK = re.compile(r"fuse(\.(?!lxcfs|snapfuse|gvfsd|portal).+)?|nfs4?|ceph|cifs|lustre|virtiofs|wekafs")
_FOLDER = "rentbench-models"
MARKER = ".rentbench.json"  # in the folder of each model that rentbench has downloaded


def _data_mounts(mounts: str) -> dict[Path, str]:
    """Each mount's type of filesystem. It is empty where the mount is read-only or the system's."""
    table = {}
    for line in mounts.splitlines():
        _, escaped, kind, options, *_ = line.split()
        path = Path(re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), escaped))
        table[path] = kind if "rw" in options.split(",") and not any(map(path.is_relative_to, _SYSTEM)) else ""
    return table


def network_mounts(mounts: str) -> list[str]:
    """These are suggested, never chosen. They may be shared or billed by use, and some report a cluster's size."""
    return [str(path) for path, kind in _data_mounts(mounts).items() if _NETWORK.fullmatch(kind)]


def usable_mounts(mounts: str, prefix: Path) -> list[Path]:
    """The mount that holds the prefix, whatever its type, and then the local ones that could take data."""
    table = {path: kind in _LOCAL for path, kind in _data_mounts(mounts).items()}
    own = max((path for path in table if prefix.is_relative_to(path)), key=lambda p: len(p.parts), default=Path("/"))
    others = [path for path, usable in table.items() if usable and path != own]
    return [own, *sorted(others, key=lambda path: len(path.parts))]


def choose_models_dir(disks: Sequence[Disk], prefix: Path, privileged: bool, in_use: Sequence[Path]) -> Path:
    """Where models are already, so the choice is stable as the disk fills; otherwise where there is most room."""
    if in_use:
        return in_use[0]
    usable = [disk for disk in disks if disk["holds_prefix"] or disk["writable"] or privileged]
    return _models_dir(max(usable, key=lambda disk: (disk["free_bytes"], disk["holds_prefix"])), prefix)


def _models_dir(disk: Disk, prefix: Path) -> Path:
    return prefix / "models" if disk["holds_prefix"] else Path(disk["path"], _FOLDER)


def _existing(path: Path) -> Path:
    return next(place for place in (path, *path.parents) if os.access(place, os.F_OK))


def are_one(path: Path, other: Path) -> bool:
    """Return whether two folders are on the same filesystem, or will be."""
    return _existing(path).stat().st_dev == _existing(other).stat().st_dev


def space(path: Path) -> tuple[int, int]:
    """Return the free and the total bytes of the filesystem that holds a folder, or will."""
    stats = os.statvfs(_existing(path))
    return stats.f_bavail * stats.f_frsize, stats.f_blocks * stats.f_frsize


def _disks(prefix: Path) -> list[Disk]:
    own, *others = usable_mounts(read("/proc/self/mounts"), prefix.resolve())
    by_device: dict[int, Disk] = {}
    for path in (own, *(path for path in others if os.access(path, os.X_OK) and path.is_dir())):
        free, total = space(path)
        target = _existing(prefix if path == own else path / _FOLDER)
        disk: Disk = {
            "path": str(path),
            "free_bytes": free,
            "total_bytes": total,
            "writable": os.access(target, os.W_OK),
            "holds_prefix": path == own,
        }
        by_device.setdefault(path.stat().st_dev, disk)
    return list(by_device.values())


def _downloads(folder: Path) -> list[Path]:
    return [marker.parent for marker in folder.glob(f"*/{MARKER}")] if os.access(folder, os.R_OK) else []


def _occupied(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        try:
            total += path.lstat().st_blocks * 512
        except FileNotFoundError:  # a download in progress has just renamed it
            continue
    return total


def survey(prefix: Path, chosen: Path | None, privileged: bool) -> DiskFacts:
    disks = _disks(prefix)
    in_use = [folder for disk in disks if _downloads(folder := _models_dir(disk, prefix))]
    models = chosen or choose_models_dir(disks, prefix, privileged, in_use)
    return {
        "disks": disks,
        "network_mounts": network_mounts(read("/proc/self/mounts")),
        "models_dir": str(models),
        "models_beside_prefix": are_one(models, prefix),
        "models_dir_writable": os.access(_existing(models), os.W_OK),
        "models_room_bytes": space(models)[0] + sum(map(_occupied, _downloads(models))),
    }
