"""A team, as each of its members is told of it. Ports are offsets from a host's own `rentbench_port`."""

from dataclasses import dataclass, field

RENDEZVOUS_PORT, WATCHDOG_PORT, ROUTER_METRICS_PORT = 90, 91, 92
LINK_CHECK_PORT = 93  # and the next two, for further attempts
PORTS = 1000  # that rentbench may use
NCCL_OVER_TCP = {"NCCL_IB_DISABLE": "1"}


@dataclass(frozen=True)
class Teammate:
    host: str
    address: str
    interface: str
    port: int
    nominal_gbit_s: float | None = None
    infiniband: list[str] = field(default_factory=list)  # the ports to use, such as mlx5_0:1
    needs_firewall: bool = True  # unless the user has allowed it to go without one
    roce: list[str] = field(default_factory=list)  # the ports to use where the team has no InfiniBand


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

    @property
    def has_roce(self) -> bool:
        return all(member.roce for member in self.members)

    @property
    def rdma_ports(self) -> list[str]:
        """This host's, of a kind that every member has."""
        if self.has_infiniband:
            return self.me.infiniband
        return self.me.roce if self.has_roce else []

    @property
    def collective_env(self) -> dict[str, str]:
        """For PyTorch's collectives.

        Left alone, NCCL takes every RDMA port that it finds. Without the equals sign, it would take eth10 for eth1.
        """
        rdma = {"NCCL_IB_HCA": f"={','.join(self.rdma_ports)}"} if self.rdma_ports else NCCL_OVER_TCP
        return {"GLOO_SOCKET_IFNAME": self.me.interface, "NCCL_SOCKET_IFNAME": f"={self.me.interface}"} | rdma
