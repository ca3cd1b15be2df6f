"""Starting the replicas, and telling when they are ready."""

import socket
import time
from dataclasses import replace

from ...plugin_utils.protocol.messages import Servers
from ..host import logs, shared_memory, state
from ..host.home import AgentError, Home, tail
from ..host.supervisor import Supervisor, wait_for
from ..launchers.choice import launcher
from ..measuring.target import Engine, EngineError, LoadingError
from . import replica_set
from .replica_set import Serving

FIRST_ANSWER_S = 60  # at least, however little of the start's time limit is left
PORT_RELEASE_S = 10  # for which a process that has just been killed may still hold its port


class StartError(AgentError):
    """A replica died, or was not ready in time."""


def refuse_taken(port: int) -> None:
    """Someone else's server on our port would be measured in place of ours."""
    wait_for(lambda: not _why_unusable(port), PORT_RELEASE_S)
    if reason := _why_unusable(port):
        raise AgentError(f"Port {port} cannot be used ({reason}). Set rentbench_port to another range.")


def _why_unusable(port: int) -> str | None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        return error.strerror
    return None


def require_room(servers: Servers) -> None:
    """The ports, the GPUs' memory and /dev/shm. Earlier replicas must have been stopped."""
    for replica in servers.replicas:
        refuse_taken(replica.port)
    replica_set.wait_until_free(replica_set.used_gpus(servers))
    shared_memory.require_room(servers.replicas)


def start(home: Home, serving: Serving) -> None:
    supervisor, serving = Supervisor(home), replace(serving, ready=[], served_as="")
    starter = launcher(home, serving.servers)
    starter.prepare()
    serving = replace(serving, version=starter.version(), entry_point=starter.entry_point())
    state.save(home, "serving", replace(serving, supervisor=supervisor.pid(), since=time.time()))
    supervisor.start(serving.names)


def check(home: Home, timeout_s: int) -> Serving:
    """A replica is ready after a real completion: /health is 200 on an engine that dies at its first request."""
    serving = state.require(home, "serving", Serving)
    servers, running = serving.requested, Supervisor(home).running(*serving.names)
    shared_memory.note(home, (process.pid for process in replica_set.processes(home)), servers.engine)
    time_left = serving.since + timeout_s - time.time()
    for name, replica, engine in zip(serving.names, servers.replicas, replica_set.engines(servers), strict=True):
        if name not in running:
            raise _failure(home, name, engine, "could not start")
        if name in serving.ready:
            continue
        if replica.part == "rank":  # the head's first request proves it
            serving = _note_ready(home, serving, name)
        elif served_as := _first_answer(home, name, engine, max(time_left, FIRST_ANSWER_S)):
            serving = _note_ready(home, replace(serving, served_as=served_as), name)
        elif time_left < 0:
            raise _failure(home, name, engine, f"was not ready after {timeout_s} s (start_timeout_s)")
    return serving


def _failure(home: Home, name: str, engine: Engine, problem: str) -> StartError:
    return StartError(f"{name} {problem}. Its log says:\n{logs.cause_of_death(tail(home.log(name)), engine.profile)}")


def _note_ready(home: Home, serving: Serving, name: str) -> Serving:
    serving = replace(serving, ready=[*serving.ready, name], start_s=time.time() - serving.since)
    state.save(home, "serving", serving)
    return serving


def _first_answer(home: Home, name: str, engine: Engine, timeout_s: float) -> str | None:
    """Return the name under which a replica has completed a request, or None while it is loading."""
    try:
        return _served_name(engine, timeout_s) if engine.is_loaded() else None
    except LoadingError:
        return None
    except EngineError as error:
        problem = str(error)
    except (LookupError, TypeError, ValueError):
        problem = "its answer is not in OpenAI's form"
    raise _failure(home, name, engine, f"failed its first request ({problem})")


def _served_name(engine: Engine, timeout_s: float) -> str:
    served = engine.models()
    if engine.model not in served:
        if not (served and engine.profile.names_its_model):
            raise EngineError(f"it serves {served}")
        engine = replace(engine, model=served[0])
    engine.complete([10, 11, 12, 13], 2, timeout_s)
    return engine.model
