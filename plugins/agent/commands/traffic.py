"""Keep the requests of a traffic file until `stop`. The controller sends them only if the host lacks them."""

import base64
import gzip

from ...plugin_utils.protocol.messages import Reply, TrafficRequest
from ..host.home import Home


def begin(home: Home, request: TrafficRequest) -> bool:
    if request.packed:
        home.traffic.mkdir(0o700, parents=True, exist_ok=True)
        draft = home.traffic / ".draft"
        draft.touch(0o600)
        draft.write_bytes(gzip.decompress(base64.b64decode(request.packed)))
        draft.replace(home.traffic / request.source.name)
    return bool(request.packed)


def poll(home: Home, request: TrafficRequest) -> Reply:
    return Reply(result={"present": (home.traffic / request.source.name).exists()})
