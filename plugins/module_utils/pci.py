"""The GPUs and NVLink switches on the PCI bus, which need no driver to be seen."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from .commands import read, run_as_root

if TYPE_CHECKING:
    from ..plugin_utils.protocol.probe import PciGpu, Switches

DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA, _MELLANOX = "0x10de", "0x15b3"
_GPU_CLASSES = ("0x0300", "0x0302")
_SWITCH_CLASS = "0x0680"
_BRIDGE_MARK = "SW_MNG"  # in the product data of a ConnectX that manages NVLink switches


def _of(vendor: str, devices: Path) -> list[Path]:
    return [device for device in sorted(devices.glob("*")) if read(device / "vendor").strip() == vendor]


def _answers(device: Path) -> bool:
    """The kernel remembers a lost card's identity, but its live configuration space reads as all ones."""
    try:
        with (device / "config").open("rb", buffering=0) as config:
            return config.read(16) != b"\xff" * 16
    except OSError:
        return True


def gpus(devices: Path = DEVICES) -> list[PciGpu]:
    return [
        {
            "bus_id": device.name,
            "device": read(device / "device").strip().removeprefix("0x"),
            "answers": _answers(device),
        }
        for device in _of(_NVIDIA, devices)
        if read(device / "class").startswith(_GPU_CLASSES)
    ]


def switches(sudo: bool, devices: Path = DEVICES) -> Switches | None:
    """How the NVLink switches are managed: `pci` (HGX H100 and H200), `connectx` (HGX B200), or None without any.

    It is `unknown` where only the ConnectX functions' product data could tell, and this login cannot read that.
    """
    if any(read(device / "class").startswith(_SWITCH_CLASS) for device in _of(_NVIDIA, devices)):
        return "pci"
    product_data = [str(device / "vpd") for device in _of(_MELLANOX, devices) if (device / "vpd").exists()]
    if not product_data:
        return None
    reply = run_as_root("cat", *product_data, sudo=sudo)
    if _BRIDGE_MARK in reply.text:
        return "connectx"
    return "unknown" if "Permission denied" in reply.text else None


def switch_bridges(functions: Collection[Path], sudo: bool) -> set[Path]:
    """Of these PCI functions, those that manage NVLink switches. They look like InfiniBand ports, and reach no host.

    Only some of a bridge's functions carry the mark, so the others in its slot count too. Only root can read it.
    """
    described = (function for function in functions if (function / "vpd").exists())
    marked = (one for one in described if _BRIDGE_MARK in run_as_root("cat", str(one / "vpd"), sudo=sudo).text)
    slots = {function.stem for function in marked}
    return {function for function in functions if function.stem in slots}
