"""Become one replica's server. Its arguments come from JSON, so no shell or config file ever reads them."""

import os

from ..host import launching, state
from ..host.home import Home
from ..serving.replica_set import Serving


def run(home: Home, index: str) -> None:
    servers = state.require(home, "serving", Serving).servers
    replica = servers.replicas[int(index)]
    folder = home.replica_folder(int(index))
    folder.mkdir(exist_ok=True)
    (folder / "group").write_text(str(os.getpgrp()))
    os.chdir(folder)
    if replica.model_link:
        (folder / replica.model_link).unlink(missing_ok=True)
        (folder / replica.model_link).symlink_to(servers.path)
    if replica.cpus:
        os.sched_setaffinity(0, replica.cpus)  # memory then comes from the same NUMA node
    launching.raise_file_limit()
    env = launching.environment(replica.env, servers.engine)
    venv = servers.venv
    env["PATH"] = f"{venv}/bin:{env.get('PATH', os.defpath)}"  # for ninja and numactl
    env["LD_LIBRARY_PATH"] = ":".join(filter(None, (env.get("LD_LIBRARY_PATH"), f"{venv}/lib")))  # for libnuma
    os.execve(replica.argv[0], replica.argv, env)
