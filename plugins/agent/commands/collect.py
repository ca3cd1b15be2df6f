"""Nothing but the records, which come with every reply."""

from ...plugin_utils.protocol.messages import Call, Reply
from ..host.home import Home


def begin(home: Home, request: Call) -> bool:
    return False


def poll(home: Home, request: Call) -> Reply:
    return Reply()
