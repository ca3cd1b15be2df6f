"""Make this host a member of a team: admit only the others, and start its watchdog. A sound team stays untouched."""

from ...plugin_utils.protocol.messages import Reply, TeamRequest
from ...plugin_utils.protocol.team import WATCHDOG_PORT
from ..host import logs, state
from ..host.home import AgentError, Home, tail
from ..host.supervisor import Supervisor, is_listening, wait_for
from ..serving import replica_set
from ..team import firewall, membership, rdma
from ..team.membership import Membership

START_S = 30


def begin(home: Home, request: TeamRequest) -> bool:
    supervisor, joined, team = Supervisor(home), membership.current(home), request.team
    if joined and joined.team == team and "watchdog" in supervisor.running() and not membership.loss(home):
        return False
    replica_set.stop(home)
    membership.leave(home)
    unprotected = firewall.put_up(home, team, sudo=request.facts.sudo)
    if unprotected and team.me.needs_firewall:
        raise AgentError(
            f"No firewall can be set up on this host ({unprotected}). Whoever reaches the engine's ports between"
            " machines can run code on it. Use a login that may run nft as root. If you trust every machine that can"
            " reach this one, you can set rentbench_allow_unprotected_network instead."
        )
    state.save(home, "team", Membership(team, request.facts, unprotected))
    supervisor.start(["watchdog"])
    if team.rdma_ports and (pid := supervisor.pid()):
        rdma.allow_locking(pid, sudo=request.facts.sudo)
    address = team.me.address, team.me.port + WATCHDOG_PORT
    wait_for(lambda: is_listening(*address) or "watchdog" not in supervisor.running(), START_S)
    if not is_listening(*address) or "watchdog" not in supervisor.running():
        raise AgentError(
            f"The watchdog could not start. Its log says:\n{logs.cause_of_death(tail(home.log('watchdog')))}"
        )
    return True


def poll(home: Home, request: TeamRequest) -> Reply:
    unprotected = state.require(home, "team", Membership).unprotected
    told = f"no firewall can be set up ({unprotected}), so the engine's ports are open to this host's network"
    return Reply(progress=told if unprotected else "")
