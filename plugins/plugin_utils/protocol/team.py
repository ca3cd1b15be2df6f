"""A team, as each of its members is told of it. Ports are offsets from a host's own `rentbench_port`."""

from dataclasses import dataclass, field

RENDEZVOUS_PORT, WATCHDOG_PORT, ROUTER_METRICS_PORT = 90, 91, 92
LINK_CHECK_PORT = 93  # and the next two, for further attempts
PORTS = 1000  # that rentbench may use


@dataclass(frozen=True)
class Teammate:
    host: str
    address: str
    interface: str
    port: int
    nominal_gbit_s: float | None = None
    infiniband: list[str] = field(default_factory=list)  # its active ports, such as mlx5_0:1
    needs_firewall: bool = True  # unless the user has allowed it to go without one

    @property
    def socket_env(self) -> dict[str, str]:
        """For PyTorch's collectives. Without the equals sign, NCCL would take eth10 for eth1."""
        return {"GLOO_SOCKET_IFNAME": self.interface, "NCCL_SOCKET_IFNAME": f"={self.interface}"}


@dataclass(frozen=True)
class Team:
    tag: str  # of the replicas that it serves
    members: list[Teammate]  # by rank
    rank: int

    @property
    def head(self) -> Teammate:
        return self.members[0]

    @property
    def me(self) -> Teammate:
        return self.members[self.rank]

    @property
    def others(self) -> list[Teammate]:
        return [member for member in self.members if member != self.me]

    @property
    def has_infiniband(self) -> bool:
        return all(member.infiniband for member in self.members)
