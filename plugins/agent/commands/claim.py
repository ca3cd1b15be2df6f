"""Reserve the host for a sweep that leaves its replicas up, and so wants no `on_idle`."""

from ...module_utils import claim, idle
from ...plugin_utils.protocol.messages import Call, Reply
from ..host.home import Home
from ..host.supervisor import Supervisor


def begin(home: Home, request: Call) -> bool:
    claim.take(home.prefix, request.sweep, request.host, request.results)
    idle.disarm(home.prefix)
    return Supervisor(home).launch()


def poll(home: Home, request: Call) -> Reply:
    return Reply(result={"claimed": True})
