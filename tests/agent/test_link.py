"""The check of a team's link, and what RDMA needs of a host. No test has an RDMA card."""

import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from rentbench.plugins.agent.programs import link
from rentbench.plugins.agent.team import rdma
from rentbench.plugins.plugin_utils.engines.vllm.profile import PROFILE
from rentbench.plugins.plugin_utils.protocol.messages import LinkRequest
from rentbench.plugins.plugin_utils.protocol.team import Team, Teammate
from support import hosts
from support.project import ROOT

OVER_TCP = {"NCCL_IB_DISABLE": "1", "UCX_NET_DEVICES": "lo"}
PORTS = ["absent_0:1"]


def members(port=0, **ports):
    return [Teammate(host, "127.0.0.1", "lo", port, **ports) for host in "ab"]


def request(home, **env):
    env |= {"CUDA_VISIBLE_DEVICES": "0"}
    python = str(home.prefix / "venv/bin/python")
    return LinkRequest(python, gpus=[0], env=env, nvlink=False, engine=PROFILE, timeout_s=60, least_gbit_s=0)


def outcomes(home, env=None, **ports):
    """Both members' real ranks meet on loopback, with the stand-in torch."""
    with hosts.free_ports() as port, ThreadPoolExecutor() as pool:
        teams = [Team("tag", members(port, **ports), rank) for rank in (0, 1)]
        return list(pool.map(lambda team: link._outcome(home, team, request(home, **env or {})), teams))


def test_every_member_refuses_infiniband_that_cannot_be_used_unless_the_study_asks_for_tcp(home):
    first, second = outcomes(home, infiniband=PORTS)
    assert first == second
    assert first.link is None and "InfiniBand cannot be used. On a, libibverbs" in first.error
    for one in outcomes(home, {"NCCL_IB_DISABLE": "1"}, infiniband=PORTS):
        assert (one.link.rdma_kind, one.link.transport, one.env) == ("InfiniBand", "tcp", {})


def test_roce_that_cannot_be_used_gives_way_to_tcp_and_the_reason_is_kept(home):
    for one in outcomes(home, roce=PORTS):
        assert (one.link.rdma_kind, one.link.gbit_s > 0, one.env) == ("RoCE", True, OVER_TCP)
        assert one.link.rdma_problem.startswith("On a, libibverbs")


@pytest.mark.parametrize(("failures", "env"), [(0, {}), (1, {}), (2, OVER_TCP)])
def test_rdma_is_given_up_after_it_has_failed_twice(home, monkeypatch, failures, env):
    results = iter([None] * failures + [{"gbit_s": 5, "problems": [None, None], "gpu_direct": True}])
    monkeypatch.setattr(link, "_all_reduce", lambda *_: next(results))
    outcome = link._outcome(home, Team("tag", members(roce=PORTS), 0), request(home))
    assert (outcome.env, outcome.link.gpu_direct) == (env, None if env else True)


def test_the_host_with_the_problem_is_named(home, monkeypatch):
    found = {"gbit_s": 0, "problems": [None, None, "it failed.", "it failed."], "gpu_direct": True}
    monkeypatch.setattr(link, "_all_reduce", lambda *_: found)
    team = Team("tag", members(infiniband=PORTS), 0)
    assert "On b, it failed." in link._outcome(home, team, request(home)).error


def test_a_running_process_gets_a_higher_limit_on_locked_memory_and_its_children_can_lock_more():
    """The parent stands for supervisord. It has neither root's right to exceed the limit, nor a limit worth having."""
    size = 2**20
    assert not 0 <= resource.getrlimit(resource.RLIMIT_MEMLOCK)[1] < size
    child = f"{sys.executable} -c 'from plugins.agent.team import rdma; print(rdma.can_lock({size}))'"
    confined = ["prlimit", "--memlock=65536:", "setpriv", "--bounding-set=-ipc_lock"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*confined, "sh", "-c", f"{child}; read go; {child}"], cwd=ROOT, **pipes) as parent:
        assert parent.stdout.readline() == "False\n"
        rdma.allow_locking(parent.pid, sudo=False)
        assert parent.communicate("go\n")[0] == "True\n"


def test_a_low_limit_on_locked_memory_is_a_problem(monkeypatch):
    monkeypatch.setattr(rdma, "_usable_devices", lambda: {"absent_0"})
    for can_lock in (True, False):
        monkeypatch.setattr(rdma, "can_lock", lambda size, answer=can_lock: answer)
        assert ("may lock only" in (rdma.problem(PORTS) or "")) != can_lock
