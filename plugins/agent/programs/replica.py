"""Become one vLLM server. Its arguments come from JSON, so no shell or config file ever reads them."""

import os
from pathlib import Path

from .. import fleet
from ..home import Home


def run(home: Home, index: str) -> None:
    replica = home.read("serving")["replicas"][int(index)]
    folder = home.replica_folder(int(index))
    folder.mkdir(exist_ok=True)
    (folder / "group").write_text(str(os.getpgrp()))
    os.chdir(folder)
    if replica["cpus"]:
        os.sched_setaffinity(0, replica["cpus"])  # memory then comes from the same NUMA node
    fleet.raise_file_limit()
    env = fleet.environment(replica["env"])
    env["PATH"] = f"{Path(replica['argv'][0]).parent}:{env.get('PATH', os.defpath)}"  # for ninja
    os.execve(replica["argv"][0], replica["argv"], env)
