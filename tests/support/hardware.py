"""Stand-in GPUs for a test host, made of bind mounts and programs on its PATH.

gpus = hardware.present(host, hardware.HGX_B200)
gpus.throttle(3)
"""

import json
import os
import platform
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, Literal

from .hosts import BOOT_SCRIPTS, Host

STATE = PurePath("/var/lib/standin")
DRIVER = "580.126.20"
BUILT_MODULE = f"/lib/modules/{platform.release()}/updates/dkms/nvidia.ko"
CUDA_HEADERS = {"cuda-nvrtc": "nvrtc.h", "libcublas": "cublasLt.h", "libcurand": "curand_kernel.h"}
HW_THERMAL_SLOWDOWN = 0x48
PROGRAMS = Path(__file__).parents[1] / "standins/bin"
_KERNEL_PROGRAMS = (
    "depmod",
    "dmesg",
    "modinfo",
    "modprobe",
    "mokutil",
    "nv-fabricmanager",
    "rmmod",
    "update-initramfs",
)
_FABRIC_UNIT = "/lib/systemd/system/nvidia-fabricmanager.service"

Files = dict[str, str]  # by path on the host; those that start with #! are programs


@dataclass(frozen=True)
class Machine:
    """Half of the GPUs are on each of two NUMA nodes. Without NVLink, neighbours share a PCIe switch."""

    name: str
    device: str
    count: int
    memory_mib: int
    power_w: float
    switches: Literal["pci", "connectx"] | None = None
    needs_open: bool = False

    def node(self, gpu: int) -> int:
        return 2 * gpu // self.count

    def link(self, a: int, b: int, nvlink: bool = True) -> str:
        if self.switches and nvlink:
            return "NV18"
        return "SYS" if self.node(a) != self.node(b) else "PIX" if a // 2 == b // 2 else "NODE"


HGX_B200 = Machine("NVIDIA B200", "2901", 8, 183359, 1000.0, "connectx", needs_open=True)
HGX_H200 = Machine("NVIDIA H200", "2335", 8, 143771, 700.0, "pci")
HGX_H100 = Machine("NVIDIA H100 80GB HBM3", "2330", 8, 81559, 700.0, "pci")
PRO_6000 = Machine("NVIDIA RTX PRO 6000 Blackwell Server Edition", "2bb5", 8, 97887, 600.0, needs_open=True)
RTX_5090 = Machine("NVIDIA GeForce RTX 5090", "2b85", 4, 32607, 575.0, needs_open=True)
RTX_4090 = Machine("NVIDIA GeForce RTX 4090", "2684", 4, 24564, 450.0)


def userland_files(version: str) -> Files:
    return {"/usr/bin/nvidia-smi": (PROGRAMS / "nvidia-smi").read_text(), "/usr/lib/standin/userland": version}


def module_files(version: str, flavour: str) -> Files:
    return {BUILT_MODULE: f"{version} {flavour}"}


def fabric_manager_files(version: str) -> Files:
    return {
        _FABRIC_UNIT: "[Service]\nType=oneshot\nRemainAfterExit=yes\nRuntimeDirectory=nvidia-fabricmanager\n"
        f"ExecStart=/usr/local/bin/nv-fabricmanager {version}\n[Install]\nWantedBy=multi-user.target\n"
    }


def subnet_manager_files() -> Files:
    return {"/opt/nvidia/nvlsm/sbin/nvlsm": "#!/bin/sh\n"}


def nvcc_files(release: str) -> Files:
    return {f"/usr/local/cuda-{release}/bin/nvcc": f"#!/bin/sh\necho 'Cuda compilation tools, release {release}, V0'\n"}


def toolkit_files(release: str) -> Files:
    headers = {f"/usr/local/cuda-{release}/include/{header}": "" for header in CUDA_HEADERS.values()}
    return nvcc_files(release) | headers


def compiler_files() -> Files:
    """For hosts where nothing is compiled, to spare them installing the real one."""
    refusal = "#!/bin/sh\necho 'a stand-in compiles nothing' >&2\nexit 1\n"
    return {"/usr/local/bin/gcc": refusal, "/usr/local/bin/g++": refusal, "/usr/include/python3.11/Python.h": ""}


def mode(content: str) -> int:
    return 0o755 if content.startswith("#!") else 0o644


def _node_cpus(node: int) -> str:
    cpus = sorted(os.sched_getaffinity(0))
    half = len(cpus) // 2
    return ",".join(map(str, cpus[half:] if node else cpus[:half]))


def _gpu(machine: Machine, index: int) -> dict[str, Any]:
    bus = 0x18 + 0x13 * index
    return {
        "index": index,
        "name": machine.name,
        "uuid": f"GPU-{index:08x}-0000-4000-8000-00000000{machine.device}",
        "pci.bus_id": f"00000000:{bus:02X}:00.0",
        "memory.total": machine.memory_mib,
        "power.limit": machine.power_w,
        "power.default_limit": machine.power_w,
        "pcie.link.width.current": 16,
        "pcie.link.width.max": 16,
        "mig.mode.current": "Disabled" if machine.switches else "[N/A]",
        "address": f"0000:{bus:02x}:00.0",
        "device": machine.device,
        "node": machine.node(index),
        "cpus": _node_cpus(machine.node(index)),
        "links": [machine.link(index, other) for other in range(machine.count)],
        "processes": [],
        "overrides": {},
        "lost": False,
    }


class Gpus:
    """The stand-in hardware of one host. Each change shows at once."""

    def __init__(self, host: Host, machine: Machine, **state: Any) -> None:
        self.host, self.machine = host, machine
        switched = "switched" if host.systemd else "provider"
        self._state = {
            "fabric": switched if machine.switches else "none",
            "switches": machine.switches,
            "needs_open": machine.needs_open,
            **state,
        }
        self.heal()

    def _save(self) -> None:
        self.host.write(STATE / "hardware.json", json.dumps({**self._state, "gpus": self._gpus}))

    def _add_device(self, address: str, vendor: str, device: str, kind: str) -> None:
        for name, value in {"vendor": vendor, "device": device, "class": kind}.items():
            self.host.write(STATE / "pci" / address / name, f"0x{value}\n")
        self.host.write(STATE / "pci" / address / "config", bytes.fromhex(device + vendor)[::-1].ljust(64, b"\0"))

    def heal(self) -> None:
        """Undoes every fault. The kernel's log is cleared only by a reboot."""
        self._gpus = [_gpu(self.machine, index) for index in range(self.machine.count)]
        self._state["hang"] = False
        for gpu in self._gpus:
            self._add_device(gpu["address"], "10de", gpu["device"], "030200" if self.machine.switches else "030000")
        for number in range(4):
            if self.machine.switches == "pci":
                self._add_device(f"0000:c{number}:00.0", "10de", "22a3", "068000")
            elif self.machine.switches == "connectx":
                self._add_device(f"0000:c0:00.{number}", "15b3", "1021", "020700")
                self.host.write(STATE / f"pci/0000:c0:00.{number}/vpd", b"\x82\x10\0VA\x10SMDL=SW_MNG\x78", 0o600)
        self._save()

    def set(self, index: int, readings: dict[str, Any]) -> None:
        """Fixes what nvidia-smi shows, by field: `{"power.limit": 400.0, "temperature.gpu": "[N/A]"}`."""
        self._gpus[index]["overrides"].update(readings)
        self._save()

    def throttle(self, index: int, reasons: int = HW_THERMAL_SLOWDOWN) -> None:
        self.set(index, {"clocks_event_reasons.active": f"0x{reasons:016X}", "clocks.sm": 900, "temperature.gpu": 91})

    def occupy(self, index: int, mib: int) -> None:
        self._gpus[index]["processes"].append({"pid": 4242, "process_name": "python3", "used_memory": mib})
        self._save()

    def cut_nvlink(self, index: int) -> None:
        for other, gpu in enumerate(self._gpus):
            gpu["links"][index] = self._gpus[index]["links"][other] = self.machine.link(index, other, nvlink=False)
        self._save()

    def xid(self, index: int, code: int, text: str) -> None:
        address = self._gpus[index]["address"].removesuffix(".0")
        with self.host.path(STATE / "dmesg").open("a") as log:
            print(f"[ 4321.000000] NVRM: Xid (PCI:{address}): {code}, {text}", file=log)

    def lose(self, index: int) -> None:
        """The card falls off the bus."""
        self._gpus[index]["lost"] = True
        self._save()
        self.host.write(STATE / "pci" / self._gpus[index]["address"] / "config", b"\xff" * 64)
        self.xid(index, 79, "GPU has fallen off the bus.")

    def fail_to_build(self, *versions: str) -> None:
        """DKMS cannot build these versions of the driver."""
        for version in versions:
            self.host.write(STATE / "unbuildable" / version, "")

    def fail_to_load(self, version: str) -> None:
        self.host.write(STATE / "unloadable" / version, "")

    def hang(self) -> None:
        """nvidia-smi stops answering."""
        self._state["hang"] = True
        self._save()


def install(host: Host, files: Files) -> None:
    for path, content in files.items():
        host.write(path, content, mode(content))


def _ready_files(host: Host, machine: Machine) -> Files:
    files = userland_files(DRIVER) | module_files(DRIVER, "open") | toolkit_files("13.0") | compiler_files()
    if machine.switches and host.systemd:
        files |= fabric_manager_files(DRIVER)
    if machine.switches == "connectx":
        files |= subnet_manager_files() | {"/etc/modules-load.d/provider.conf": "mlx5_ib\nib_umad\n"}
    return files


def present(
    host: Host,
    machine: Machine,
    *,
    ready: bool = True,
    nouveau: bool = False,
    secure_boot: bool = False,
    in_use: Sequence[str] = (),
) -> Gpus:
    """Gives a running host the machine's GPUs, for good.

    A `ready` host has a good driver, a compiler, a toolkit and any Fabric Manager; another has none of them.
    `in_use` names kernel modules that refuse to be unloaded.
    """
    gpus = Gpus(host, machine, nouveau=nouveau, secure_boot=secure_boot, in_use=in_use)
    files = {f"{STATE}/node/node{node}/cpulist": f"{_node_cpus(node)}\n" for node in (0, 1)}
    files[f"/lib/modules/{platform.release()}/modules.dep"] = "kernel/drivers/infiniband/hw/mlx5/mlx5_ib.ko:\n"
    files[f"{BOOT_SCRIPTS}/kernel"] = (PROGRAMS / "kernel").read_text()
    install(host, files | (_ready_files(host, machine) if ready else {}))
    for program in _KERNEL_PROGRAMS:
        host.path(f"/usr/local/bin/{program}").symlink_to(BOOT_SCRIPTS / "kernel")
    host.write(STATE / "calls.jsonl", "", 0o666)
    host.path("/etc/modprobe.d").mkdir(exist_ok=True)
    host.run(f"{BOOT_SCRIPTS}/kernel")
    if host.path(_FABRIC_UNIT).exists():
        host.run("systemctl enable --now nvidia-fabricmanager")
    return gpus
