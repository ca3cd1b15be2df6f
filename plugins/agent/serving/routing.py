"""The router that stands in front of the replicas where NGINX would not do."""

from dataclasses import dataclass, replace

from ...plugin_utils.protocol.serving import Router
from ..host import logs, state
from ..host.home import AgentError, Home, tail
from ..host.supervisor import Supervisor, wait_for
from ..measuring.target import Engine, EngineError
from .replica_set import Serving
from .startup import refuse_taken

START_S = 60
PROMPT = [10] * 40  # more than a block, so that a KV cache has to be handed over


@dataclass(frozen=True)
class Routed:
    """The state file `router`."""

    router: Router
    timeout_s: int
    since: float = 0  # when the replicas behind it were started


def current(home: Home) -> Routed | None:
    return state.load(home, "router", Routed) if "router" in Supervisor(home).running() else None


def start(home: Home, routed: Routed) -> bool:
    """New replicas get a new router, since it remembers which prompts each has seen. Returns whether it had to."""
    supervisor, serving = Supervisor(home), state.require(home, "serving", Serving)
    routed = replace(routed, since=serving.since)
    if current(home) == routed:
        return False
    supervisor.stop(["nginx", "router"])
    refuse_taken(routed.router.port)
    state.save(home, "router", routed)
    supervisor.start(["router"])
    servers = serving.requested
    front = Engine(f"http://127.0.0.1:{routed.router.port}", servers.model, servers.engine)
    wait_for(lambda: front.healthy() or "router" not in supervisor.running(), START_S)
    try:
        front.complete(PROMPT, 2, routed.timeout_s)
    except EngineError as error:
        is_up = supervisor.stop(["router"])
        causes = (
            f"{name}:\n{logs.cause_of_death(tail(home.log(name)), servers.engine)}"
            for name in ("router", "replica-0")[: 1 + is_up]
        )
        raise AgentError("\n".join([f"The first request through the router failed ({error}).", *causes])) from None
    return True
