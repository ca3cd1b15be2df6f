"""Pull an image, unless this sweep already has."""

import time

from ...plugin_utils.protocol.images import pinned
from ...plugin_utils.protocol.messages import PullRequest, Reply
from ..host.home import AgentError, Home, tail
from ..host.supervisor import Supervisor
from ..launchers import runtime_commands
from ..launchers.runtime import Runtime


def begin(home: Home, request: PullRequest) -> bool:
    """A pull by tag goes on when the digest becomes known meanwhile, since it most likely leads to the same layers."""
    supervisor, by_tag = Supervisor(home), request.image.partition("@")[0]
    is_under_way = "pull" in supervisor.running() and home.read("pull").get("image") in (request.image, by_tag)
    if is_under_way or request.image in home.read("images"):
        return False
    supervisor.stop(["pull"])
    supervisor.launch()
    Runtime.choose(home)
    home.write("pull", {"image": request.image, "since": time.time()})
    supervisor.start(["pull"])
    return True


def poll(home: Home, request: PullRequest) -> Reply:
    running, digest = "pull" in Supervisor(home).running("pull"), home.read("images").get(request.image, "")
    if digest or not request.wait:
        return Reply(result={"image": pinned(request.image, digest)})
    status, output = home.read("pull"), tail(home.log("pull"))
    if not running and status.get("image") != request.image:
        begin(home, request)
        return poll(home, request)
    if not running:
        raise AgentError(f"{request.image} could not be pulled. {status.get('error') or output[-1000:]}")
    minutes = int(time.time() - status["since"]) // 60
    name = request.image.partition("@")[0]
    return Reply(done=False, progress=f"pulling {name} for {minutes} min; {runtime_commands.layers(output)}")
