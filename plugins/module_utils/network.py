"""A host's network interfaces and RDMA ports, read without any program, since containers have few."""

from __future__ import annotations

import fcntl
import re
import socket
import struct
from ipaddress import IPv4Interface, ip_address
from pathlib import Path
from typing import TYPE_CHECKING

from . import pci
from .commands import read

if TYPE_CHECKING:
    from ..plugin_utils.protocol.probe import Interface, NetworkFacts, RdmaFacts

RDMA_DEVICES = Path("/sys/class/infiniband")
_GET_ADDRESS, _GET_NETMASK = 0x8915, 0x891B  # from linux/sockios.h


def _interface(name: str, routes: str) -> Interface | None:
    try:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as any_socket:
            request = struct.pack("256s", name.encode())
            address, mask = (fcntl.ioctl(any_socket, asked, request)[20:24] for asked in (_GET_ADDRESS, _GET_NETMASK))
    except OSError:  # it has no address
        return None
    found, speed = IPv4Interface((address, socket.inet_ntoa(mask))), read(f"/sys/class/net/{name}/speed").strip()
    if found.is_loopback:
        return None
    return {
        "name": name,
        "address": str(found),
        "speed_mbit_s": int(speed) if speed.isdigit() else None,
        "default_route": f"\n{name}\t00000000\t" in routes,
    }


def has_public_address(fib_trie: str, if_inet6: str) -> bool:
    """From these two files in /proc/net, which list every address."""
    own: list[str | int] = re.findall(r"\|-- ([\d.]+)\s+/32 host LOCAL", fib_trie)
    own += [address for line in if_inet6.splitlines() if (address := int(line.split()[0], 16)) >> 32]
    return any(ip_address(address).is_global for address in own)


def rdma_ports(sudo: bool, devices: Path = RDMA_DEVICES) -> RdmaFacts:
    """The active ports. Most Ethernet cards for servers offer RoCE, whether or not their network carries it."""
    functions = {device: (device / "device").resolve() for device in sorted(devices.glob("*"))}
    bridges = pci.switch_bridges(functions.values(), sudo)
    cards = (device for device, function in functions.items() if function not in bridges)
    ports = {f"{card.name}:{port.name}": port for card in cards for port in sorted(card.glob("ports/*"))}
    active = {name: port for name, port in ports.items() if "ACTIVE" in read(port / "state")}
    layers = {name: read(port / "link_layer").strip() for name, port in active.items()}
    rates = {name: re.match(r"[\d.]+", read(port / "rate")) for name, port in active.items()}
    return {
        "infiniband": [name for name in active if layers[name] == "InfiniBand"],
        "roce": [name for name in active if layers[name] == "Ethernet"],
        "rdma_gbit_s": {name: float(rate[0]) if rate else 0 for name, rate in rates.items()},
    }


def _count(path: Path) -> int:
    text = read(path).strip()
    return int(text) if text.isdigit() else 0  # a virtual function may answer N/A


def rdma_bytes(devices: Path = RDMA_DEVICES) -> tuple[int, int]:
    """Sent and received by all ports. Their counters go by words of four bytes."""
    sent, received = (
        4 * sum(_count(path) for path in devices.glob(f"*/ports/*/counters/port_{way}_data")) for way in ("xmit", "rcv")
    )
    return sent, received


def survey(sudo: bool) -> NetworkFacts:
    routes = read("/proc/net/route")
    return {
        "interfaces": [found for _, name in socket.if_nameindex() if (found := _interface(name, routes))],
        "public_address": has_public_address(read("/proc/net/fib_trie"), read("/proc/net/if_inet6")),
        **rdma_ports(sudo),
    }
