"""The network over which a team's machines reach each other."""

from collections.abc import Mapping
from ipaddress import IPv4Interface, IPv4Network
from typing import Literal, NamedTuple

from ..errors import InputError
from ..protocol.probe import Interface, Probe

_LOCAL_BRIDGES = ("docker", "br-", "virbr", "cni", "podman", "lxdbr", "veth")  # alike on machines that they do not join

RdmaKind = Literal["infiniband", "roce"]
_RDMA_KINDS: tuple[RdmaKind, ...] = ("infiniband", "roce")  # at equal speeds, the first is preferred


class RdmaPorts(NamedTuple):
    infiniband: list[str]
    roce: list[str]


def choose(probes: Mapping[str, Probe], stated: Mapping[str, str]) -> dict[str, Interface]:
    """Choose each host's interface: in the fastest private subnet that all share, or else that of its default route.

    `stated` has the addresses that the user has chosen, by host.
    """
    options = {host: _options(host, probe, stated.get(host, "")) for host, probe in probes.items()}
    subnets = [{_subnet(one): one for one in found} for found in options.values()]
    shared = [[own[subnet] for own in subnets] for subnet in subnets[0] if all(subnet in own for own in subnets)]
    private = [chosen for chosen in shared if _are_distinct(chosen) and not _subnet(chosen[0]).is_global]
    routed = [max(found, key=lambda one: one["default_route"]) for found in options.values()]
    chosen = max(private, key=lambda ones: min(one["speed_mbit_s"] or 0 for one in ones), default=routed)
    if not _are_distinct(chosen):
        listed = ", ".join(f"{host} has {address_of(one)}" for host, one in zip(probes, chosen, strict=True))
        raise InputError(
            f"The hosts are not on one network: {listed}. Rent them on one private network, or join them with a VPN"
            " and set rentbench_team_address on each."
        )
    return dict(zip(probes, chosen, strict=True))


def choose_rdma(probes: Mapping[str, Probe]) -> dict[str, RdmaPorts]:
    """Choose each host's fastest ports, of the fastest kind that all hosts have.

    NCCL cannot mix the two kinds. Slower ports are usually on another network, such as that for storage.
    """

    def slowest_host(kind: RdmaKind) -> float:
        return min(_top_speed(probe, kind) for probe in probes.values())

    shared = [kind for kind in _RDMA_KINDS if all(probe[kind] for probe in probes.values())]
    if not shared:
        return dict.fromkeys(probes, RdmaPorts([], []))
    kind = max(shared, key=slowest_host)
    chosen = {}
    for host, probe in probes.items():
        ports = [port for port in probe[kind] if probe["rdma_gbit_s"][port] == _top_speed(probe, kind)]
        chosen[host] = RdmaPorts(ports, []) if kind == "infiniband" else RdmaPorts([], ports)
    return chosen


def _top_speed(probe: Probe, kind: RdmaKind) -> float:
    return max(probe["rdma_gbit_s"][port] for port in probe[kind])


def address_of(interface: Interface) -> str:
    return interface["address"].partition("/")[0]


def _subnet(interface: Interface) -> IPv4Network:
    return IPv4Interface(interface["address"]).network


def _are_distinct(interfaces: list[Interface]) -> bool:
    return len(set(map(address_of, interfaces))) == len(interfaces)


def _options(host: str, probe: Probe, stated: str) -> list[Interface]:
    every = probe["interfaces"]
    if stated:
        found = [one for one in every if address_of(one) == stated]
    else:
        found = [one for one in every if one["default_route"] or not one["name"].startswith(_LOCAL_BRIDGES)]
    if not found:
        listed = ", ".join(f"{address_of(one)} on {one['name']}" for one in every) or "none"
        wanted = f"the address {stated}" if stated else "an IPv4 address that another machine could reach"
        raise InputError(f"Host {host} lacks {wanted}. It has {listed}. Set rentbench_team_address to one of those.")
    return found
