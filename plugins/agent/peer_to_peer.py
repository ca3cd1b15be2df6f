"""A time-limited all-reduce on each replica's GPUs. On PCIe hosts with IOMMU or ACS it can hang for good."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from . import fleet, server_log
from .home import AgentError, Home, tail

FALLBACK_ENV = {"NCCL_P2P_DISABLE": "1"}
FALLBACK_FLAG = "--disable-custom-all-reduce"
START_S = 240  # importing torch from a cold disk comes before the part that is timed


def _works(
    home: Home, venv: str, replicas: Sequence[Mapping[str, Any]], extra_env: Mapping[str, str], limit_s: int
) -> bool:
    with tempfile.TemporaryDirectory() as scratch, home.log("all-reduce").open("w") as log:
        ranks = [
            subprocess.Popen(
                [
                    f"{venv}/bin/python",
                    sys.argv[0],
                    "run",
                    "all_reduce",
                    *map(str, (rank, len(replica["gpus"]), meeting, limit_s)),
                ],
                env=fleet.environment(replica["env"] | extra_env),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
            for replica in replicas
            for meeting in [Path(scratch, str(replica["port"]))]
            for rank in range(len(replica["gpus"]))
        ]
        deadline = time.monotonic() + START_S + limit_s
        while (
            None in (statuses := {rank.poll() for rank in ranks})
            and statuses <= {None, 0}
            and time.monotonic() < deadline
        ):
            time.sleep(0.1)
        for rank in ranks:
            rank.kill()
    return statuses == {0}


def needs_fallback(home: Home, venv: str, replicas: Sequence[Mapping[str, Any]], limit_s: int) -> bool:
    """One answer for all replicas, so that they stay alike. It is remembered until the sweep stops."""
    if len(replicas[0]["gpus"]) < 2:
        return False
    groups, known = str([replica["gpus"] for replica in replicas]), home.read("peer-to-peer")
    if groups not in known:
        known[groups] = not _works(home, venv, replicas, {}, limit_s)
        if known[groups] and not _works(home, venv, replicas, FALLBACK_ENV, limit_s):
            raise AgentError(
                f"An all-reduce on the GPUs {groups} fails with and without peer-to-peer, so no layout that spans them"
                f" can work. Run `rentbench doctor`.\n{server_log.cause_of_death(tail(home.log('all-reduce')))}"
            )
        home.write("peer-to-peer", known)
    return bool(known[groups])
