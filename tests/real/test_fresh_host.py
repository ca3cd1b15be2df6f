"""Real vLLM, installed over SSH on a host that has nothing yet. The other tests of real vLLM share an installation."""

import pytest

from support import hosts
from support.real_vllm import BRIEF, TINY

pytestmark = pytest.mark.slow


def test_a_login_with_sudo_installs_vllm_and_measures_with_the_python_client(project):
    project.write("study.yml", BRIEF | {"models": [TINY], "gpus": 1})
    with hosts.systemd_host() as host:
        project.inventory("cpu", host, vllm_rust_client=False)
        project.run()
        assert ".rentbench" not in host.run("ps -eo args")
    (row,), (record,), (client,) = project.rows(), project.records().values(), project.records("client.json").values()
    assert (record["host"], record["provenance"]["client"]) == (host.name, "python")
    assert (client["completed"], client["total_output_tokens"]) == (16, 16 * 16)
    assert (row["failed"], row["verdict"] != "invalid") == ("0", True)
