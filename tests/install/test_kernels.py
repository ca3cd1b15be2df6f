"""`vllm download-kernels`. The real one calls FlashInfer's site, so tests/cuda tries that with its index turned off."""

import json
import sys

import pytest

from rentbench.plugins.module_utils import environment
from rentbench.plugins.modules import kernels

INDEX = "https://me:secret@mirror.example/simple"
FLAKY = """#!{python}
import json, os, pathlib, sys, time
calls = pathlib.Path(__file__).with_name("calls")
with calls.open("a") as file:
    print(json.dumps([sys.argv[1:], dict(os.environ)]), file=file)
time.sleep({seconds})
if len(calls.read_text().splitlines()) <= {failures}:
    sys.exit("Looking in indexes\\nERROR: No matching distribution found for flashinfer-cubin\\nDone")
"""


@pytest.fixture
def vllm(project, monkeypatch):
    """Writes a `vllm` that fails so many times. Returns a function that lists its calls."""
    monkeypatch.setattr(kernels, "PAUSE_S", 0)

    def write(failures, seconds=0):
        text = FLAKY.format(python=sys.executable, failures=failures, seconds=seconds)
        project.write("venv/bin/vllm", text).chmod(0o755)
        return lambda: [json.loads(line) for line in (project.folder / "venv/bin/calls").read_text().splitlines()]

    return write


def test_it_is_retried_with_the_users_settings_in_its_environment(project, vllm):
    calls, authority = vllm(failures=2), str(project.write("ca.pem", ""))
    project.write(environment.FILE, json.dumps({"PIP_INDEX_URL": INDEX, "SSL_CERT_FILE": authority}))
    assert kernels.download(project.folder, project.folder / "venv", 3) is None
    assert [argv for argv, _ in calls()] == [["download-kernels"]] * 3
    env = calls()[-1][1]
    assert env["PIP_CERT"] == env["SSL_CERT_FILE"] == authority
    assert env["PIP_EXTRA_INDEX_URL"].split()[0] == env["UV_EXTRA_INDEX_URL"].split()[0] == INDEX
    assert env["FLASHINFER_WORKSPACE_BASE"] == f"{project.folder}/cache/flashinfer"


def test_a_failure_gives_the_line_that_says_why(project, vllm):
    vllm(failures=9)
    cause = kernels.download(project.folder, project.folder / "venv", 3)
    assert cause == "ERROR: No matching distribution found for flashinfer-cubin"


def test_a_download_that_runs_out_of_time_is_not_repeated(project, vllm, monkeypatch):
    calls = vllm(failures=0, seconds=60)
    monkeypatch.setattr(kernels, "LIMIT_S", 2)
    assert "had not finished" in kernels.download(project.folder, project.folder / "venv", 3)
    assert len(calls()) == 1
