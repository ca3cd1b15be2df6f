"""Running replicas in containers. Those belong to the runtime and not to supervisord, so they are found by a label."""

import contextlib
import resource
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NoReturn

import psutil

from ...module_utils import containers, engine_account
from ...plugin_utils.protocol.images import Image
from ...plugin_utils.protocol.messages import Servers
from ...plugin_utils.protocol.serving import Replica
from ...plugin_utils.records.keys import digest
from ..host import confinement, privacy, shared_memory, sockets
from ..host.home import AgentError, Home
from ..host.processes import family
from ..host.supervisor import Supervisor, wait_for
from . import mounts, python_facts, runtime_commands
from .mounts import Mount
from .python_facts import PythonFacts
from .runtime import Runtime
from .runtime_commands import Container

PYTHON = "python3"
SECRET_FLAGS = "/run/secret-flags.yaml"
REMOVAL_S = 120
CHECK_S = 3600  # after which the container of an all-reduce check ends by itself


@dataclass(frozen=True)
class ContainerLauncher:
    home: Home
    servers: Servers

    @cached_property
    def _runtime(self) -> Runtime:
        return Runtime.choose(self.home)

    def _container(self, part: str, replica: Replica, argv: Sequence[str], seen: Sequence[Mount] = ()) -> Container:
        """Describe a container with a replica's GPUs and cores, and this login's limits.

        Caches hold compiled code, so each image has its own. Any user may write to it, since the image chooses one.
        """
        cache = self.home.prefix / "cache/images" / digest(self.servers.image)
        cache.mkdir(parents=True, exist_ok=True)
        cache.parent.chmod(0o700)
        cache.chmod(0o777)
        return Container(
            _name(self.home, part),
            self.servers.image,
            argv,
            replica.env,
            label=containers.label(self.home.prefix),
            shm_bytes=shutil.disk_usage(shared_memory.FOLDER).total,
            limits={name: resource.getrlimit(kind)[1] for name, kind in confinement.LIMITS.items()},
            mounts=[Mount(str(cache), str(self.home.prefix / "cache"), writable=True), *seen],
            gpus=replica.gpus,
            cpus=replica.cpus,
        )

    def _mounts(self, replica: Replica) -> list[Mount]:
        return mounts.for_replica(self.servers.path, [*replica.argv[1:], *replica.env.values()])

    def prepare(self) -> None:
        if not self._runtime.inspect(Image.of(self.servers.image)):
            raise AgentError(f"{self.servers.image} is not on this host. Run the sweep again, or the role image.")
        remove_all(self.home)  # those of the all-reduce check
        self._mounts(self.servers.replicas[0])
        self.home.write("listening", {"before": sockets.listening()})

    def run(self, index: int) -> NoReturn:
        replica, folder = self.servers.replicas[index], self.home.replica_folder(index)
        argv, secret = privacy.with_flags_file(replica.argv, self.servers.engine.config_flag, SECRET_FLAGS)
        seen, file = self._mounts(replica), folder / Path(SECRET_FLAGS).name
        if secret:
            folder.mkdir(exist_ok=True)
            file.write_text(secret)
            file.chmod(0o644)  # for the image's user; on the host, run/ is private
            seen.append(Mount(str(file), SECRET_FLAGS))
        if entry_point := self.entry_point():
            argv = [entry_point, *argv]
        container = self._container(f"replica-{index}", replica, argv, seen)
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])  # or it could appear after its removal
            self._runtime.create(container)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
            start = self._runtime.command(*runtime_commands.follow(container))
            sys.exit(subprocess.Popen(start, stdin=subprocess.DEVNULL, cwd="/", start_new_session=True).wait())
        except AgentError as error:
            sys.exit(f"error: {error}")
        finally:
            self._runtime.remove(container.name)

    def server_process(self, pid: int) -> int | None:
        programs = (name for name, running in Supervisor(self.home).running().items() if running == pid)
        return next(iter(self._runtime.first_processes([_name(self.home, name) for name in programs])), None)

    @cached_property
    def _facts(self) -> PythonFacts | None:
        """None for an image without Python."""
        bare = replace(self.servers.replicas[0], gpus=(), cpus=(), env={})
        container = self._container("facts", bare, python_facts.command(PYTHON, self.servers.engine.package))
        self._runtime.create(container)
        told = self._runtime.ask(*runtime_commands.follow(container), check=False)
        self._runtime.remove(container.name)
        with contextlib.suppress(ValueError, IndexError):
            return python_facts.read(told)
        return None

    def entry_point(self) -> str | None:
        inspected = self._runtime.inspect(Image.of(self.servers.image))
        return runtime_commands.entry_point(self.servers.replicas[0].argv, inspected)

    def version(self) -> str | None:
        return self._facts.version if self.servers.engine.package and self._facts else None

    def torch_python(self, replica: Replica, env: Mapping[str, str]) -> list[str] | None:
        """The ranks share one container, as the engine's will. A new one ends those of an attempt that hung."""
        if not (self._facts and self._facts.has_torch):
            return None
        self.home.meetings.mkdir(exist_ok=True)
        meetings = str(self.home.meetings)
        container = self._container(
            f"check-{replica.port}",
            replace(replica, env=replica.env | dict(env)),
            [PYTHON, "-c", f"import time; time.sleep({CHECK_S})"],
            [Mount(self.home.agent, self.home.agent), Mount(meetings, meetings, writable=True)],
        )
        self._runtime.create(container)
        self._runtime.ask("start", container.name)
        return self._runtime.command("exec", "--user=0", container.name, PYTHON)


def _name(home: Home, part: str) -> str:
    return f"{engine_account.name_for(home.prefix)}-{part}"


def remove_all(home: Home) -> bool:
    """End and delete this prefix's containers, whatever became of their programs. Return whether there were any."""
    for file in home.prefix.glob(f"run/replica-*/{Path(SECRET_FLAGS).name}"):  # first, since the runtime may fail
        file.unlink()
    runtime = Runtime.in_use(home)
    found = runtime.labelled(containers.label(home.prefix)) if runtime else []
    if runtime and found:
        runtime.remove(*found)
        if not wait_for(lambda: not runtime.labelled(containers.label(home.prefix)), REMOVAL_S):
            raise AgentError(f"{runtime.name} cannot remove the replicas' containers. Restart it, or the host.")
    return bool(found)


def listening(home: Home) -> list[tuple[str, int]]:
    """Return where the containers' users have begun to listen. A login may not see which process has a socket."""
    runtime, users = Runtime.in_use(home), set[int]()
    for pid in runtime.first_processes(runtime.labelled(containers.label(home.prefix))) if runtime else ():
        for process in family(pid):
            with contextlib.suppress(psutil.Error):
                users.add(process.uids().effective)
    before = set(map(tuple, home.read("listening").get("before", ())))
    return [address for user in users for address in sockets.listening(user) if address not in before]
