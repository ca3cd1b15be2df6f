"""What RDMA needs of a host besides its ports.

The checks run as the login, whose limits an engine gets too. The engines' user must also be able to open the devices.
"""

import ctypes
import mmap
import resource
from collections.abc import Sequence
from pathlib import Path

from ...module_utils import commands, nvidia

LEAST_LOCKED_BYTES = 2**30  # of one process; the usual limits are 8 MiB or less
_MAP_LOCKED = 0x2000  # from asm-generic/mman.h, which x86 and Arm both use
_PEER_MEMORY_MODULES = ("nvidia_peermem", "nv_peer_mem")


def allow_locking(pid: int, *, sudo: bool) -> None:
    """Lift a process's limit on locked memory, which its later children inherit. Only root may lift the hard one."""
    _, ceiling = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    for limit in ("unlimited", ceiling):
        if commands.run_as_root("prlimit", f"--pid={pid}", f"--memlock={limit}:{limit}", sudo=sudo).ok:
            return


def problem(ports: Sequence[str]) -> str | None:
    """Return why this process cannot use these ports, with the remedy."""
    try:
        usable = _usable_devices()
    except OSError:
        return "libibverbs is not installed. Install libibverbs1 and ibverbs-providers."
    if missing := sorted({port.partition(":")[0] for port in ports} - usable):
        return (
            f"libibverbs cannot open {', '.join(missing)}. Install ibverbs-providers, and give a container"
            " /dev/infiniband."
        )
    if not can_lock(LEAST_LOCKED_BYTES):
        limit, _ = resource.getrlimit(resource.RLIMIT_MEMLOCK)
        return (
            f"a process may lock only {limit // 1024:,} KiB of memory. Raise memlock in /etc/security/limits.conf,"
            " or start the container with --ulimit memlock=-1."
        )
    return None


def device_files(ports: Sequence[str], root: Path = Path("/")) -> list[Path]:
    """Return the files through which libibverbs uses these ports."""
    cards = {port.partition(":")[0] for port in ports}
    entries = sorted(root.glob("sys/class/infiniband_verbs/uverbs*"))
    return [root / "dev/infiniband" / one.name for one in entries if commands.read(one / "ibdev").strip() in cards]


def can_lock(size: int) -> bool:
    """Ask the kernel, since a capability can override the limit. Pages that cannot be read take no memory."""
    try:
        mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | _MAP_LOCKED, prot=0).close()
    except OSError:
        return False
    return True


def _usable_devices() -> set[str]:
    verbs, pointer = ctypes.CDLL("libibverbs.so.1"), ctypes.c_void_p
    verbs.ibv_get_device_list.restype = ctypes.POINTER(pointer)
    verbs.ibv_get_device_name.restype = ctypes.c_char_p
    verbs.ibv_open_device.restype = pointer
    count, names = ctypes.c_int(0), set()
    listed = verbs.ibv_get_device_list(ctypes.byref(count))
    for device in (pointer(listed[index]) for index in range(count.value)):
        if context := verbs.ibv_open_device(device):
            verbs.ibv_close_device(pointer(context))
            names.add(verbs.ibv_get_device_name(device).decode())
    return names


def has_gpu_direct() -> bool:
    """Return whether the driver lets a network card reach a GPU's memory. The open modules do so by DMA-BUF."""
    is_loaded = any(Path("/sys/module", name).is_dir() for name in _PEER_MEMORY_MODULES)
    return is_loaded or bool(nvidia.loaded_module()["open"])
