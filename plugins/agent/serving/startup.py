"""Starting the replicas, and telling when they are ready."""

import socket
import time
from dataclasses import replace

from ...plugin_utils.protocol.messages import Servers
from ..host import engine_user, logs, shared_memory, state
from ..host.home import AgentError, Home, tail
from ..host.supervisor import Supervisor
from ..measuring.target import Engine, EngineError
from . import replica_set
from .replica_set import Serving

FIRST_ANSWER_S = 60  # at least, however little of the start's time limit is left


class StartError(AgentError):
    """A replica died, or was not ready in time."""


def refuse_taken(port: int) -> None:
    """Someone else's server on our port would be measured in place of ours."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise AgentError(
            f"Port {port} cannot be used ({error.strerror}). Set rentbench_port to another range."
        ) from None


def require_room(servers: Servers) -> None:
    """The ports, the GPUs' memory and /dev/shm. Earlier replicas must have been stopped."""
    for replica in servers.replicas:
        refuse_taken(replica.port)
    replica_set.wait_until_free(replica_set.used_gpus(servers))
    shared_memory.require_room(servers.replicas)


def start(home: Home, serving: Serving) -> None:
    supervisor = Supervisor(home)
    if user := engine_user.for_starting(home):
        replica_set.admit(user, serving.servers)
    state.save(home, "serving", replace(serving, supervisor=supervisor.pid(), since=time.time(), ready=[]))
    supervisor.start(serving.names)


def check(home: Home, timeout_s: int) -> Serving:
    """A replica is ready after a real completion: /health is 200 on an engine that dies at its first request."""
    serving, running = state.require(home, "serving", Serving), Supervisor(home).running()
    servers = serving.requested
    shared_memory.note(home, (process.pid for process in replica_set.processes(home)), servers.engine)
    time_left = serving.since + timeout_s - time.time()
    for name, replica, engine in zip(serving.names, servers.replicas, replica_set.engines(servers), strict=True):
        problem = None
        if name not in running:
            problem = "could not start"
        elif name in serving.ready:
            continue
        elif replica.part == "rank":  # the head's first request proves it
            serving = _note_ready(home, serving, name)
        elif engine.healthy():
            problem = _first_request(engine, max(time_left, FIRST_ANSWER_S))
            if not problem:
                serving = _note_ready(home, serving, name)
        elif time_left < 0:
            problem = f"was not ready after {timeout_s} s (start_timeout_s)"
        if problem:
            cause = logs.cause_of_death(tail(home.log(name)), servers.engine)
            raise StartError(f"{name} {problem}. Its log says:\n{cause}")
    return serving


def _note_ready(home: Home, serving: Serving, name: str) -> Serving:
    serving = replace(serving, ready=[*serving.ready, name], start_s=time.time() - serving.since)
    state.save(home, "serving", serving)
    return serving


def _first_request(engine: Engine, timeout_s: float) -> str | None:
    """What went wrong, if anything."""
    try:
        engine.complete([10, 11, 12, 13], 2, timeout_s)
        served = engine.models()
    except EngineError as error:
        return f"failed its first request ({error})"
    return None if engine.model in served else f"failed its first request (it serves {served})"
