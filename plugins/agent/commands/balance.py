"""Make sure that NGINX runs with the config that is on the disk."""

from ...module_utils import commands
from ...plugin_utils.protocol.messages import BalanceRequest, Reply
from ...plugin_utils.records.keys import digest
from ..host import logs
from ..host.home import AgentError, Home, tail
from ..host.supervisor import Supervisor, is_listening, wait_for
from ..serving.startup import refuse_taken


def begin(home: Home, request: BalanceRequest) -> bool:
    """A restart, since after a reload the old workers go on answering for a moment."""
    supervisor, port = Supervisor(home), request.port
    config = digest((home.prefix / "nginx/nginx.conf").read_text())
    if "nginx" in supervisor.running() and home.read("nginx").get("config") == config:
        return False
    supervisor.stop(["nginx", "router"])
    refuse_taken(port)
    version = commands.run(str(home.prefix / "nginx/nginx"), "-v").text.partition("/")[2].split()
    home.write("nginx", {"config": config, "port": port, "version": next(iter(version), None)})
    supervisor.start(["nginx"])
    wait_for(lambda: is_listening("127.0.0.1", port) or "nginx" not in supervisor.running(), 30)
    if not is_listening("127.0.0.1", port):
        raise AgentError(f"NGINX could not start. Its log says:\n{logs.cause_of_death(tail(home.log('nginx')))}")
    return True


def poll(home: Home, request: BalanceRequest) -> Reply:
    return Reply()
