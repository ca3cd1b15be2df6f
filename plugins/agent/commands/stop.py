"""Stop everything that rentbench started, and delete the secrets and prompts. Records and models stay."""

import contextlib
import shutil
from pathlib import Path

import psutil

from ...module_utils import claim, idle
from ...plugin_utils.protocol.messages import Call, Reply
from ..host import kv_folder
from ..host.home import Home
from ..host.supervisor import Supervisor
from ..serving import fleet
from ..team import membership


def begin(home: Home, request: Call) -> bool:
    idle.disarm(home.prefix)  # whatever fails below, the controller is here to decide about the machine
    _end_abandoned_starts(home)
    try:
        stopped = fleet.stop(home) | membership.leave(home) | Supervisor(home).shut_down()
    finally:
        shutil.rmtree(home.traffic, ignore_errors=True)
    for folder in home.read("kv-stores"):
        kv_folder.remove(Path(folder))
    for state in ("all-reduce", "kv-stores", "bench", "link"):
        home.forget(state)
    claim.release(home.prefix)
    return stopped


def poll(home: Home, request: Call) -> Reply:
    return Reply(result={"released": True})


def _end_abandoned_starts(home: Home) -> None:
    """A start whose caller has gone may still be in its all-reduce, and would launch the replicas afterwards."""
    for process in psutil.process_iter(["cmdline"]):
        if (process.info["cmdline"] or [])[1:3] == [home.agent, "serve"]:
            with contextlib.suppress(psutil.NoSuchProcess):
                for member in (process, *process.children(recursive=True)):
                    member.kill()
