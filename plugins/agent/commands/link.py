"""Check the link to the team's other members, once for each team. All of them must have joined it."""

from ...plugin_utils.protocol.messages import LinkRequest, Reply
from ...plugin_utils.protocol.team import WATCHDOG_PORT
from ...plugin_utils.records.record import TeamLink
from ..host import logs, state
from ..host.home import AgentError, Home, tail
from ..host.supervisor import Supervisor
from ..team import contact
from ..team.contact import Pulse
from ..team.membership import LinkOutcome, Membership


def begin(home: Home, request: LinkRequest) -> bool:
    """The check needs every member, so it is made again unless all of them have its result."""
    supervisor, team = Supervisor(home), state.require(home, "team", Membership).team
    pulses = {member.host: contact.ask(team, member, Pulse) for member in team.others}
    silent = [member for member in team.others if not pulses[member.host]]
    if silent:
        member = silent[0]
        raise AgentError(
            f"From {team.me.address} on {team.me.interface}, host {member.host} cannot be reached at"
            f" {member.address}:{member.port + WATCHDOG_PORT}. Rent the machines on one private network and open all"
            " ports between them, or join them with a VPN and set rentbench_team_address on each."
        )
    if home.read("team-link").get("link") and all(pulse and pulse.knows_link for pulse in pulses.values()):
        return False
    supervisor.stop(["link"])
    home.forget("team-link")
    state.save(home, "link", request)
    supervisor.start(["link"])
    return True


def poll(home: Home, request: LinkRequest) -> Reply:
    if "link" in Supervisor(home).running("link"):
        return Reply(done=False, progress="checking the team's link")
    outcome = state.load(home, "team-link", LinkOutcome) or LinkOutcome()
    link = outcome.link
    if not link:
        cause = logs.cause_of_death(tail(home.log("link")))
        raise AgentError(outcome.error or f"The check of the team's link was interrupted:\n{cause}")
    if link.gbit_s < request.least_gbit_s:
        raise AgentError(
            f"The team's link carries only {_described(link)}. Rent machines on a faster network, or lower"
            f" rentbench_min_link_gbit_s, which is {request.least_gbit_s:g}."
        )
    return Reply(progress=f"the team's link carries {_described(link)}")


def _described(link: TeamLink) -> str:
    if link.transport == "rdma":
        return f"{link.gbit_s:.3g} Gbit/s by RDMA"
    unused = f", although the hosts have {link.rdma_kind}" if link.rdma_kind else ""
    return f"{link.gbit_s:.3g} Gbit/s by TCP on {link.interface}{unused}"
