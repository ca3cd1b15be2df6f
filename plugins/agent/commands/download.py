"""Download a model, and then the next one in the background."""

import time

from ...plugin_utils.protocol.messages import DownloadRequest, Reply
from ..host import logs, state
from ..host.home import AgentError, Home, tail
from ..host.models import queue_of, size_of
from ..host.supervisor import Supervisor

STALL_S = 900


def begin(home: Home, request: DownloadRequest) -> bool:
    wanted, *_ = queue = queue_of(request)
    if wanted.id.startswith("/") and not wanted.complete:
        raise AgentError(
            f"{wanted.id} has no config.json or params.json on this host. Copy the model there, or give a Hub id."
        )
    missing = [download for download in queue if not download.complete and not download.id.startswith("/")]
    if not missing:
        return False
    supervisor = Supervisor(home)
    under_way = "download" in supervisor.running() and home.read("downloading").get("folder") == str(missing[0].folder)
    if not under_way:
        supervisor.stop(["download"])
    state.save(home, "downloads", request)
    home.write("download-watch", {"size": 0, "since": time.time()})
    if under_way:
        supervisor.signal("download", "CONT")
    else:
        supervisor.start(["download"])
    return True


def poll(home: Home, request: DownloadRequest) -> Reply:
    wanted = queue_of(request)[0]
    running = "download" in Supervisor(home).running("download")
    if wanted.complete or not request.wait:
        return Reply(result={"path": str(wanted.folder), "commit": wanted.marker.get("commit")})
    if not running:
        raise AgentError(f"{wanted.id} could not be downloaded:\n{logs.cause_of_death(tail(home.log('download')))}")
    size, total, watch = size_of(wanted.folder), wanted.marker.get("size"), home.read("download-watch")
    if size != watch["size"]:
        home.write("download-watch", {"size": size, "since": time.time()})
    elif time.time() - watch["since"] > STALL_S:
        Supervisor(home).stop(["download"])
        raise AgentError(f"The download of {wanted.id} has made no progress for {STALL_S} s. Run again to resume it.")
    share = f": {min(9, 10 * size // total) * 10}% of {total / 1e9:.1f} GB" if total else ""
    return Reply(done=False, progress=f"downloading {wanted.id}{share}")
