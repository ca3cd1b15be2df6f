"""Run one replica's server. Its arguments come from JSON, so no shell ever reads them."""

import json
import os
import signal
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from ...plugin_utils.protocol.messages import Servers
from ...plugin_utils.protocol.serving import Replica
from ..host import confinement, engine_user, keeper, launching, privacy, state
from ..host.engine_user import EngineUser
from ..host.home import Home
from ..serving.replica_set import Serving

SECRET_FLAGS = "secret-flags.yaml"  # a link to the server's own stdin, since it goes by a file's ending


@dataclass(frozen=True)
class Launch:
    argv: list[str]
    env: dict[str, str]
    links: dict[str, str]  # their targets, by their names in the working directory
    stdin: str


def run(home: Home, index: str) -> None:
    servers = state.require(home, "serving", Serving).servers
    replica = servers.replicas[int(index)]
    folder = home.replica_folder(int(index))
    folder.mkdir(exist_ok=True)
    (folder / "group").write_text(str(os.getpgrp()))
    os.chdir(folder)
    if replica.cpus:
        os.sched_setaffinity(0, replica.cpus)  # memory then comes from the same NUMA node
    launching.raise_file_limit()
    inherited = launching.environment({}, servers.engine)
    if user := engine_user.for_starting(home):
        kept = confinement.kept_variables(inherited, Path.home()) | user.bytecode_env(servers.venv)
        _stand_for(user, launch_of(servers, replica, kept))
    _become(launch_of(servers, replica, inherited))


def launch_of(servers: Servers, replica: Replica, inherited: dict[str, str]) -> Launch:
    env, venv, config_flag = inherited | replica.env, servers.venv, servers.engine.config_flag
    env["PATH"] = f"{venv}/bin:{env.get('PATH', os.defpath)}"  # for ninja and numactl
    env["LD_LIBRARY_PATH"] = ":".join(filter(None, (env.get("LD_LIBRARY_PATH"), f"{venv}/lib")))  # for libnuma
    links = {replica.model_link: servers.path} if replica.model_link else {}
    public, private = privacy.without_secret_flags(replica.argv)
    if not (private and config_flag) or config_flag in public:  # it takes only one such file
        return Launch(replica.argv, env, links, "")
    links[SECRET_FLAGS] = "/proc/self/fd/0"
    return Launch([*public, config_flag, SECRET_FLAGS], env, links, json.dumps(private, ensure_ascii=False))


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
