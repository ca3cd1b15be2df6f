"""This host's part in an all-reduce over the whole team, which shows that the link works and how fast it is."""

import os
import signal
import subprocess
import tempfile
from pathlib import Path

from ...plugin_utils.protocol.messages import LinkRequest
from ...plugin_utils.protocol.serving import Replica
from ...plugin_utils.protocol.team import LINK_CHECK_PORT, Team
from ...plugin_utils.records.record import TeamLink
from ...plugin_utils.records.samples import transport
from ..host import logs, state
from ..host.home import AgentError, Home, tail
from ..host.supervisor import Supervisor
from ..serving import all_reduce
from ..team.membership import LinkOutcome, Membership
from ..team.view import link_bytes


def run(home: Home) -> None:
    """A download would take a share of the link, so it waits."""
    team, request = state.require(home, "team", Membership).team, state.require(home, "link", LinkRequest)
    supervisor = Supervisor(home)
    supervisor.signal("download", "STOP")
    try:
        state.save(home, "team-link", _outcome(home, team, request))
    except AgentError as error:
        state.save(home, "team-link", LinkOutcome(error=str(error)))
    finally:
        supervisor.signal("download", "CONT")


def _outcome(home: Home, team: Team, request: LinkRequest) -> LinkOutcome:
    """NCCL takes any RDMA device that it finds, and hangs if the network does not carry RDMA.

    One failure may be chance, so the usual settings are tried twice.
    """
    me, local = team.me, _local_env(home, request)
    over_tcp = {"NCCL_IB_DISABLE": "1", "UCX_NET_DEVICES": me.interface}
    for attempt, env in enumerate([{}, {}, over_tcp] if request.gpus else [{}]):
        before = link_bytes(me.interface)
        if gbit_s := _all_reduce(home, team, request, team.head.port + LINK_CHECK_PORT + attempt, local | env):
            moved = [after - first for after, first in zip(link_bytes(me.interface), before, strict=True)]
            link = TeamLink(
                interface=me.interface,
                transport=transport(max(moved[:2]), max(moved[2:])),
                gbit_s=gbit_s,
                nominal_gbit_s=me.nominal_gbit_s,
                infiniband=team.has_infiniband,
            )
            return LinkOutcome(link, env)
    return LinkOutcome(
        error=f"No all-reduce works across {', '.join(member.host for member in team.members)}, on {me.interface}."
        " Check that the provider lets them reach each other on every port.\n"
        + logs.cause_of_death(tail(home.log("link")))
    )


def _local_env(home: Home, request: LinkRequest) -> dict[str, str]:
    """What this host's own GPUs need among themselves. The replicas will find that out no second time."""
    env = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "NCCL_SOCKET_IFNAME": "lo"} | request.env
    group = Replica(0, [], env, tuple(request.gpus), link="nvlink" if request.nvlink else "pcie")
    return (
        env
        | all_reduce.MODES[
            all_reduce.working_mode(home, request.python, [group], request.engine, request.timeout_s)
        ].env
    )


def _all_reduce(home: Home, team: Team, request: LinkRequest, port: int, extra: dict[str, str]) -> float | None:
    devices = [f"cuda:{gpu}" for gpu in request.gpus] or ["cpu"]
    # Only of a ring is it known how much crosses the link.
    env = os.environ | extra | team.me.socket_env | {"NCCL_ALGO": "Ring"} | request.env
    with tempfile.TemporaryDirectory() as scratch:
        result, size, ranks = Path(scratch, "speed"), len(devices) * len(team.members), []
        for rank, device in enumerate(devices, start=team.rank * len(devices)):
            words = map(str, (rank, size, device, team.head.address, port, request.timeout_s, result))
            ranks.append(subprocess.Popen([request.python, home.agent, "run", "link_rank", *words], env=env))
        worked = all_reduce.succeed(ranks, all_reduce.START_S + request.timeout_s)
        if any(rank.poll() == -signal.SIGALRM for rank in ranks):
            print(f"link check: error: the all-reduce hung for {request.timeout_s} s", flush=True)
        return float(result.read_text()) if worked else None
