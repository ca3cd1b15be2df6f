"""Make sure that NGINX runs with this configuration."""

from ...module_utils import commands
from ...plugin_utils.files import write_text
from ...plugin_utils.protocol.messages import BalanceRequest, Reply
from ...plugin_utils.records.keys import digest
from ..host import logs
from ..host.home import AgentError, Home, tail
from ..host.supervisor import Supervisor, is_listening, wait_for
from ..serving.startup import refuse_taken


def begin(home: Home, request: BalanceRequest) -> bool:
    """Restart NGINX if its configuration has changed. After a reload, the old workers would go on answering."""
    supervisor, port = Supervisor(home), request.port
    config = digest(request.config)
    if "nginx" in supervisor.running() and home.read("nginx").get("config") == config:
        return False
    _install_config(home, request.config)
    supervisor.stop(["nginx", "router"])
    refuse_taken(port)
    version = commands.run(str(home.prefix / "nginx/nginx"), "-v").text.partition("/")[2].split()
    home.write("nginx", {"config": config, "port": port, "version": next(iter(version), None)})
    supervisor.start(["nginx"])
    wait_for(lambda: is_listening("127.0.0.1", port) or "nginx" not in supervisor.running(), 30)
    if not is_listening("127.0.0.1", port):
        raise AgentError(f"NGINX could not start. Its log says:\n{logs.cause_of_death(tail(home.log('nginx')))}")
    return True


def _install_config(home: Home, text: str) -> None:
    """Replace nginx.conf, once NGINX has accepted the new one."""
    folder = home.prefix / "nginx"
    draft = folder / "nginx.conf.new"
    write_text(draft, text)
    checked = commands.run(str(folder / "nginx"), "-t", "-p", str(folder), "-c", str(draft))
    if not checked.ok:
        raise AgentError(f"NGINX refuses its configuration, {draft}:\n{checked.text.strip()}")
    draft.replace(folder / "nginx.conf")


def poll(home: Home, request: BalanceRequest) -> Reply:
    return Reply()
