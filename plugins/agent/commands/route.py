"""Make sure that the router runs in front of the replicas that are up, and that a request passes through it."""

from ...plugin_utils.protocol.messages import Reply, RouteRequest
from ..host.home import Home
from ..serving import routing
from ..serving.routing import Routed


def begin(home: Home, request: RouteRequest) -> bool:
    return routing.start(home, Routed(request.router, request.timeout_s))


def poll(home: Home, request: RouteRequest) -> Reply:
    return Reply()
