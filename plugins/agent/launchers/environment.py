"""Running replicas as processes of the host: from a Python environment, or by a command that names a program."""

import os
import shutil
import signal
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NoReturn

from ...module_utils.disks import MARKER
from ...plugin_utils.protocol.messages import Servers
from ...plugin_utils.protocol.serving import Replica
from ..host import confinement, engine_user, keeper, launching, privacy
from ..host.engine_user import EngineUser
from ..host.home import AgentError, Home
from . import python_facts
from .python_facts import PythonFacts

SECRET_FLAGS = "secret-flags.yaml"  # a link to the server's own stdin, since it goes by a file's ending


@dataclass(frozen=True)
class Launch:
    argv: list[str]
    env: dict[str, str]
    links: dict[str, str]  # their targets, by their names in the working directory
    stdin: str


@dataclass(frozen=True)
class EnvironmentLauncher:
    home: Home
    servers: Servers

    @cached_property
    def _facts(self) -> PythonFacts | None:
        python = self.servers.python
        return python_facts.ask(python, self.servers.engine.package) if python else None

    @property
    def own_venv(self) -> str:
        """The environment's folder, if rentbench installed it."""
        venv = Path(self.servers.python).parent.parent
        return str(venv) if venv.is_relative_to(self.home.prefix) else ""

    @cached_property
    def _program(self) -> str:
        """A known engine is looked up only in its environment, since the host may have another copy."""
        first, facts = self.servers.replicas[0], self._facts
        folders = [facts.scripts, str(Path(self.servers.python).parent)] if facts else []
        if not self.servers.engine.package:
            folders.append(first.env.get("PATH") or os.environ.get("PATH", os.defpath))
        if found := shutil.which(first.argv[0], path=os.pathsep.join(folders)):
            return os.path.abspath(found)  # noqa: PTH100 (a link to a Python must not be resolved)
        place = f"The environment of {self.servers.python}" if facts else "This host"
        raise AgentError(f"{place} has no program {first.argv[0]}. Install it there, or check the study's path to it.")

    def prepare(self) -> None:
        program = Path(self._program)
        if user := engine_user.for_starting(self.home):
            self.admit(user, [str(program)])

    def admit(self, user: EngineUser, more: Iterable[str] = ()) -> None:
        """Let the user reach the engine, the model, and the paths in the replicas' settings and in `more` words."""
        servers, needed = self.servers, self._needed_paths()
        words = [word for replica in servers.replicas for word in (*replica.argv, *replica.env.values())]
        private = [path for path in needed if confinement.is_in_a_home(path, Path.home())]
        trees = [*filter(None, [self.own_venv]), *private, str(self.home.prefix / "nixl")]
        is_download = not servers.model.startswith("/") and Path(servers.path, MARKER).exists()
        models_folder = [str(Path(servers.path).parent)] if is_download else []
        user.admit(trees, servers.path, confinement.named_paths([*words, *needed, *more]), own=models_folder)

    def _needed_paths(self) -> list[str]:
        """Of a lone program's folder only the libraries are needed, and it may also hold a key."""
        if self._facts:
            return [] if self.own_venv else [self.servers.python, *self._facts.folders]
        program = Path(self._program).resolve()
        libraries = [*program.parent.glob("*.so*"), *program.parent.parent.glob("lib*/*.so*")]
        return [str(path) for path in (program, *libraries)]

    def run(self, index: int) -> NoReturn:
        replica, folder = self.servers.replicas[index], self.home.replica_folder(index)
        folder.mkdir(exist_ok=True)
        (folder / "group").write_text(str(os.getpgrp()))
        os.chdir(folder)
        if replica.cpus:
            os.sched_setaffinity(0, replica.cpus)  # memory then comes from the same NUMA node
        launching.raise_file_limit()
        inherited = launching.environment({}, self.servers.engine)
        if user := engine_user.for_starting(self.home):
            kept = confinement.kept_variables(inherited, Path.home()) | user.bytecode_env(self.own_venv)
            _stand_for(user, self.launch_of(replica, kept))
        _become(self.launch_of(replica, inherited))

    def launch_of(self, replica: Replica, inherited: dict[str, str]) -> Launch:
        env, config_flag = inherited | replica.env, self.servers.engine.config_flag
        if self._facts:  # for ninja and numactl
            env["PATH"] = f"{self._facts.scripts}:{env.get('PATH', os.defpath)}"
        if self.own_venv:  # for libnuma
            env["LD_LIBRARY_PATH"] = ":".join(filter(None, (env.get("LD_LIBRARY_PATH"), f"{self.own_venv}/lib")))
        links = {replica.model_link: self.servers.path} if replica.model_link else {}
        argv, secret = privacy.with_flags_file([self._program, *replica.argv[1:]], config_flag, SECRET_FLAGS)
        if secret:
            links[SECRET_FLAGS] = "/proc/self/fd/0"
        return Launch(argv, env, links, secret)

    def server_process(self, pid: int) -> int | None:
        user = engine_user.find(self.home)
        return user.program_under(pid) if user else pid

    def entry_point(self) -> None:
        return None

    def version(self) -> str | None:
        return self._facts.version if self._facts else None

    def torch_python(self, replica: Replica, env: Mapping[str, str]) -> list[str] | None:
        return [self.servers.python] if self._facts and self._facts.has_torch else None


def _become(launch: Launch) -> NoReturn:
    for name, target in launch.links.items():
        Path(name).unlink(missing_ok=True)
        Path(name).symlink_to(target)
    os.dup2(keeper.in_memory(launch.stdin), 0)
    os.execve(launch.argv[0], launch.argv, launch.env)


def _stand_for(user: EngineUser, launch: Launch) -> NoReturn:
    """supervisord cannot signal another user's server, so this process lasts as long as the server does."""
    for name, target in launch.links.items():
        user.run("ln", "-sfT", target, str(user.home.engine_folder / name))
    server = user.start(launch.argv, launch.env, launch.stdin)
    signal.signal(signal.SIGTERM, lambda number, _: server.send_signal(number))
    sys.exit(server.wait())
