"""A team's watch and its firewall. tests/real/test_teams.py has both on real hosts."""

import resource
import subprocess
from unittest.mock import Mock

import pytest

from rentbench.plugins.agent.commands import team as joining
from rentbench.plugins.agent.host.home import AgentError, Home
from rentbench.plugins.agent.team import firewall
from rentbench.plugins.agent.team.contact import Pulse
from rentbench.plugins.agent.team.watch import SILENCE_S, Neighbours
from rentbench.plugins.module_utils import commands
from rentbench.plugins.plugin_utils.protocol.messages import HostFacts, TeamRequest
from rentbench.plugins.plugin_utils.protocol.team import Team, Teammate


def pulse(process=1, loss=None):
    return Pulse(process, loss, measuring=False, knows_link=True)


def test_a_member_is_lost_if_it_says_so_falls_silent_or_begins_anew():
    heard = Neighbours()
    assert heard.losses({"a": pulse(), "b": pulse()}, 0) == []
    assert heard.losses({"a": None, "b": pulse()}, SILENCE_S) == []
    assert heard.losses({"a": None, "b": pulse(loss="It died.")}, SILENCE_S + 1) == [
        f"Host a has not answered its team for {SILENCE_S} s.",
        "It died.",
    ]
    assert heard.losses({"a": pulse(process=2)}, SILENCE_S + 2) == ["Host a has begun anew, without its team."]


def team():
    return Team("tag", [Teammate("a", "10.0.0.1", "eth0", 18000), Teammate("b", "10.0.0.2", "eth0", 18000)], 0)


def test_the_ports_that_were_open_stay_open_unless_they_are_rentbenchs():
    assert "tcp dport { 22, 8888 } accept" in firewall.rules(team(), [8888, 22, 18001, 22])
    assert "dport" not in firewall.rules(team(), [])


def test_a_private_network_without_a_firewall_is_refused_before_anything_listens(tmp_path, monkeypatch):
    monkeypatch.setattr(commands, "find", lambda program: None)
    with pytest.raises(AgentError, match=r"(?s)nft is not installed.*rentbench_allow_unprotected_network"):
        joining.begin(Home(tmp_path), TeamRequest(team(), HostFacts()))
    assert [path.name for path in tmp_path.glob("run/*")] == ["firewall.nft"]


def test_joining_a_team_with_rdma_lifts_the_limit_that_supervisords_children_inherit(tmp_path, monkeypatch):
    member = Teammate("a", "127.0.0.1", "lo", 18000, roce=["mlx5_0:1"], needs_firewall=False)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        resource.prlimit(process.pid, resource.RLIMIT_MEMLOCK, (0, resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]))
        supervisor = Mock(**{"pid.return_value": process.pid, "running.return_value": {"watchdog": 1}})
        monkeypatch.setattr(joining, "Supervisor", lambda home: supervisor)
        monkeypatch.setattr(joining, "is_listening", lambda *_: True)
        monkeypatch.setattr(firewall, "put_up", lambda *_, sudo: None)
        joining.begin(Home(tmp_path), TeamRequest(Team("tag", [member, member], 0), HostFacts()))
        soft, hard = resource.prlimit(process.pid, resource.RLIMIT_MEMLOCK)
    assert soft == hard != 0
