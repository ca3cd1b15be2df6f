"""The replicas that are up, and how they are stopped."""

import contextlib
import os
from dataclasses import dataclass, field, replace

import psutil

from ...plugin_utils.protocol.messages import Servers
from ..host import engine_user, gpus, privacy, shared_memory, sockets, state
from ..host.home import AgentError, Home
from ..host.processes import alive
from ..host.supervisor import Supervisor, wait_for
from ..launchers import container
from ..measuring.target import Engine
from . import all_reduce

RELEASE_S = 120


@dataclass(frozen=True)
class Serving:
    """The state file `serving`."""

    requested: Servers
    all_reduce: str  # the mode that works on their GPUs
    timeout_s: int  # for a start
    supervisor: int | None = None  # the process that started them
    since: float = 0
    ready: list[str] = field(default_factory=list)
    start_s: float = 0  # how long they took to be ready
    link_env: dict[str, str] = field(default_factory=dict)  # that the link of their team needs
    moved: dict[str, str] = field(default_factory=dict)  # the folders that stand for the login's, for the engines' user
    version: str | None = None  # of the engine
    entry_point: str | None = None  # of its image, if that is used
    served_as: str = ""  # the model's name, where the engine chose its own

    @property
    def servers(self) -> Servers:
        """As they are started, with what the all-reduce needed."""
        mode, asked = all_reduce.MODES[self.all_reduce], self.requested
        replicas = (mode.applied(replica, asked.engine) for replica in asked.replicas)
        started = [replace(one, env=self._env(one.env)) for one in replicas]
        return replace(asked, model=self.served_as or asked.model, replicas=started)

    def _env(self, asked: dict[str, str]) -> dict[str, str]:
        for old, new in self.moved.items():
            asked = {name: value.replace(old, new) for name, value in asked.items()}
        return asked | self.link_env

    @property
    def names(self) -> list[str]:
        return [f"replica-{index}" for index in range(len(self.requested.replicas))]

    @property
    def all_ready(self) -> bool:
        return len(self.ready) == len(self.names)


def engines(servers: Servers) -> list[Engine]:
    return [Engine(f"http://127.0.0.1:{replica.port}", servers.model, servers.engine) for replica in servers.replicas]


def used_gpus(servers: Servers) -> list[int]:
    return sorted(gpu for replica in servers.replicas for gpu in replica.gpus)


def moved_folders(home: Home) -> dict[str, str]:
    """Caches hold compiled code, so the engines' user shares none with the login."""
    return {f"{home.prefix}/cache/": f"{home.engine_folder}/cache/"} if engine_user.for_starting(home) else {}


def processes(home: Home) -> list[psutil.Process]:
    """Everything that replicas run as the login. Engine cores and workers outlive a server that was killed."""
    groups = {str(path.parent.resolve()): path.read_text() for path in home.prefix.glob("run/replica-*/group")}
    found = []
    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.Error):
            group = str(os.getpgid(pid))  # this comes first, since it is far cheaper to ask for
            if group in groups.values() and groups.get((process := psutil.Process(pid)).cwd()) == group:
                found.append(process)
    return found


def exposed_ports(home: Home) -> list[str]:
    """Where a replica listens beyond loopback."""
    user = engine_user.find(home)
    listening = container.listening(home) + (sockets.listening(user.uid) if user else [])
    for process in processes(home):
        with contextlib.suppress(psutil.Error):
            listening += [one.laddr for one in process.net_connections() if one.status == psutil.CONN_LISTEN]
    return sorted({f"{ip}:{port}" for ip, port in listening if not ip.startswith(("127.", "::1", "::ffff:127."))})


def stop(home: Home) -> bool:
    """Stop measuring and serving. Returns whether anything was running."""
    try:
        stopped = Supervisor(home).stop(["bench"]) | stop_replicas(home)
    finally:
        privacy.clean_logs(home)
    home.forget("serving")
    return stopped


def kill_replicas(home: Home) -> None:
    """Ranks that wait for a lost one do not stop when they are asked to."""
    _note_shared_memory(home)
    _kill(home)
    stop_replicas(home)


def _kill(home: Home) -> list[psutil.Process]:
    """Return the processes that there were."""
    found, user = processes(home), engine_user.find(home)
    for process in found:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    if user:
        found += user.processes()
        user.kill_all()  # with hidepid on /proc, the login sees none of them
    return found


def _note_shared_memory(home: Home) -> None:
    if serving := state.load(home, "serving", Serving):
        with contextlib.suppress(OSError):  # a full disk must not keep the replicas up
            shared_memory.note(home, (process.pid for process in processes(home)), serving.requested.engine)


def stop_replicas(home: Home) -> bool:
    supervisor = Supervisor(home)
    _note_shared_memory(home)
    stopped = supervisor.stop(name for name in supervisor.running() if name.startswith("replica-"))
    strays = _kill(home)
    stopped |= container.remove_all(home)
    wait_for(lambda: not any(map(alive, strays)), RELEASE_S)
    shared_memory.release(home)
    return stopped or bool(strays)


def wait_until_free(used: list[int]) -> None:
    """The driver takes a while to hand back a dead process's memory, and an engine sizes its cache by what is free."""
    if not wait_for(lambda: not gpus.holding_memory(used), RELEASE_S):
        busy = gpus.holding_memory(used)
        raise AgentError(f"The memory of GPUs {busy} is still in use after {RELEASE_S} s. Run `rentbench doctor`.")
