"""The ends of the logs, and then whatever is added to them."""

import time

from ...plugin_utils.protocol.messages import LogsRequest, Reply
from ..host.home import Home
from ..host.supervisor import Supervisor

FIRST_BYTES = 2000
QUIET_POLL_S = 1


def begin(home: Home, request: LogsRequest) -> bool:
    return False


def poll(home: Home, request: LogsRequest) -> Reply:
    offsets, lines = dict(request.result.get("offsets", {})), []
    for path in home.logs():
        size = path.stat().st_size
        start = offsets.get(path.name, max(0, size - FIRST_BYTES))
        with path.open("rb") as file:
            file.seek(start if start <= size else 0)  # a restarted program begins a new log
            if path.name not in offsets and start:
                file.readline()
            position, text = file.tell(), file.read()
        whole = text[: text.rfind(b"\n") + 1]
        offsets[path.name] = position + len(whole)
        lines += [f"{path.stem}: {line}" for line in whole.decode(errors="replace").splitlines()]
    following = request.follow and Supervisor(home).pid() is not None
    if following and not lines:
        time.sleep(QUIET_POLL_S)
    return Reply(done=not following, progress="\n".join(lines), result={"offsets": offsets})
