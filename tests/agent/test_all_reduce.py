import sys

import pytest

from rentbench.plugins.agent.host.home import AgentError, Home
from rentbench.plugins.agent.serving import all_reduce
from rentbench.plugins.agent.serving.all_reduce import Attempt
from rentbench.plugins.plugin_utils.engines.vllm.profile import PROFILE
from rentbench.plugins.plugin_utils.protocol.serving import Replica
from support.project import ROOT

WORKED, FAILED, NOT_BEGUN = Attempt


@pytest.mark.parametrize(
    ("nvlink", "outcomes", "tried", "chosen"),
    [
        (True, [WORKED], ["usual"], "usual"),
        (True, [FAILED, WORKED], ["usual"] * 2, "usual"),
        (True, [NOT_BEGUN, WORKED], ["usual"] * 2, "usual"),
        (True, [FAILED, FAILED, WORKED], ["usual", "usual", "no-nvls"], "no-nvls"),
        (True, [FAILED] * 3 + [WORKED], ["usual", "usual", "no-nvls", "no-p2p"], "no-p2p"),
        (False, [FAILED, FAILED, WORKED], ["usual", "usual", "no-p2p"], "no-p2p"),
        (False, [FAILED] * 3, ["usual", "usual", "no-p2p"], None),
        (True, [NOT_BEGUN] * 2, ["usual"] * 2, None),
    ],
)
def test_peer_to_peer_is_the_last_thing_given_up(nvlink, outcomes, tried, chosen):
    attempts = []

    def attempt(mode):
        attempts.append(mode)
        return outcomes[len(attempts) - 1]

    assert (all_reduce.choose(attempt, nvlink=nvlink), attempts) == (chosen, tried)


@pytest.fixture
def check(project):
    """Runs the real ranks on the stand-in torch, with two seconds for the collective. Gives the mode and the log."""
    home = Home(project.folder)
    project.write("logs/all-reduce.log", "from an earlier layout")
    project.write("agent.pyz/__main__.py", "from plugins.agent.main import main\n\nmain()\n")
    project.write("venv/bin/python", f'#!/bin/sh\nexec {sys.executable} "$@"\n').chmod(0o755)

    def run(**knobs):
        env = {f"STANDIN_{name.upper()}": str(value) for name, value in knobs.items()}
        env |= {"PYTHONPATH": f"{ROOT}:{ROOT / 'tests/standins'}", "STANDIN_STATE": str(project.folder)}
        replica = Replica(1, [], env | {"CUDA_VISIBLE_DEVICES": "0,1"}, gpus=(0, 1), link="nvlink")
        mode = all_reduce.working_mode(home, str(project.folder / "venv/bin/python"), [replica], PROFILE, limit_s=2)
        return mode, home.log("all-reduce").read_text()

    return run


def test_a_slow_start_of_cuda_is_not_timed(check):
    mode, log = check(cuda_start_seconds=3)
    assert (mode, log.count("An all-reduce")) == ("usual", 1)


def test_broken_multicast_costs_only_itself_and_its_error_stays_in_the_log(check):
    mode, log = check(nvls_error=True)
    assert (mode, log.count("An all-reduce")) == ("no-nvls", 3)
    assert "Failed to bind NVLink SHARP" in log
    assert "earlier layout" not in log


def test_a_cuda_that_cannot_start_is_not_blamed_on_peer_to_peer(check):
    with pytest.raises(AgentError, match=r"(?s)No all-reduce works.*system not yet initialized"):
        check(cuda_error="system not yet initialized")
