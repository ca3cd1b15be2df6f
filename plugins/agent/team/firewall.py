"""Admitting only the team. The engine's ports between machines ask for no password, and most are chosen at random."""

from collections.abc import Iterable

import psutil

from ...module_utils import commands
from ...plugin_utils.files import write_text
from ...plugin_utils.protocol.team import PORTS, Team
from ..host.home import Home

TABLE = "inet rentbench"
_RULES = "run/firewall.nft"


def rules(team: Team, open_ports: Iterable[int]) -> str:
    """No new TCP connection is accepted, but from this machine, from the team, and to the ports that were open."""
    ours = range(team.me.port, team.me.port + PORTS)
    kept = ", ".join(str(port) for port in sorted(set(open_ports)) if port not in ours)
    lines = [
        "type filter hook input priority filter; policy accept",
        "iifname lo accept",
        f"ip saddr {{ {', '.join(member.address for member in team.others)} }} accept",
        *([f"tcp dport {{ {kept} }} accept"] if kept else []),
        "tcp flags & (syn | ack) == syn drop",
    ]
    chain = "".join(f"    {line}\n" for line in lines)
    return f"table {TABLE}\ndelete table {TABLE}\ntable {TABLE} {{\n  chain input {{\n{chain}  }}\n}}\n"


def _open_ports() -> list[int]:
    listening = (one.laddr for one in psutil.net_connections("tcp") if one.status == psutil.CONN_LISTEN)
    return [address.port for address in listening if address and not address.ip.startswith(("127.", "::1"))]


def put_up(home: Home, team: Team, *, sudo: bool) -> str | None:
    """Why that cannot be done, if it cannot. No other table is touched, and a reboot removes this one."""
    write_text(home.prefix / _RULES, rules(team, _open_ports()))
    done = commands.run_as_root("nft", "-f", str(home.prefix / _RULES), sudo=sudo)
    return None if done.ok else next(iter(done.text.strip().splitlines()), "nft is not installed")


def take_down(*, sudo: bool) -> None:
    commands.run_as_root("nft", f"delete table {TABLE}", sudo=sudo)
