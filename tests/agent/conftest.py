"""One stand-in engine to measure, with no root and no NGINX."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass, replace

import pytest

from rentbench.plugins.agent.host.home import Home
from rentbench.plugins.agent.measuring.client import InstalledClient
from rentbench.plugins.agent.measuring.measurement import Measurement
from rentbench.plugins.agent.measuring.target import Engine, Target
from rentbench.plugins.plugin_utils.engines.vllm.profile import PROFILE
from rentbench.plugins.plugin_utils.records.record import Provenance
from rentbench.plugins.plugin_utils.search.search import Search
from support import engine, hosts, hub
from support.jobs import bench_job
from support.nspawn import wait_until
from support.project import ROOT


@dataclass
class OneServer:
    target: Target
    process: subprocess.Popen
    folder: object
    gpus = ()

    def provenance(self):
        return Provenance()

    def prepare_run(self):
        pass

    def replicas_alive(self):
        return self.process.poll() is None

    def log(self, replica):
        return (self.folder / "server.log").read_text()

    def slow_kernels(self):
        return None

    def xid_lines(self):
        return []

    def steer(self, **knobs):
        (self.folder / "engine.json").write_text(json.dumps(knobs))

    def measure(self, job=None, pool=None, stall_timeout_s=300, **knobs):
        """Make the job's first run. Only a test of stalls shortens the timeout, which a busy machine could reach."""
        self.steer(**knobs)
        job = replace(job or bench_job([4]), stall_timeout_s=stall_timeout_s)
        client = InstalledClient("rust", engine.rust_client(), job.client)
        return Measurement(job, self, client, self.folder / "runs", pool).run(
            Search(job.schedule, [], capacity=256).next()
        )


@pytest.fixture
def home(project):
    """A prefix whose `venv/bin/python` runs the agent's programs, with the stand-in torch."""
    project.write("logs/all-reduce.log", "from an earlier layout")
    project.write("agent.pyz/__main__.py", "from plugins.agent.main import main\n\nmain()\n")
    env = f"PYTHONPATH={ROOT}:{ROOT / 'tests/standins'} STANDIN_STATE={project.folder}"
    project.write("venv/bin/python", f'#!/bin/sh\n{env} exec {sys.executable} "$@"\n').chmod(0o755)
    return Home(project.folder)


@pytest.fixture
def server(project, request):
    """Its parameter holds the knobs that the engine reads as it starts."""
    project.write("engine.json", json.dumps(getattr(request, "param", {})))
    with hub.serve() as models:
        for name, data in models.files("acme/one").items():
            if name.endswith(".json") and "/" not in name:
                project.write(f"model/{name}", data.decode())
    model = project.folder / "model"
    env = os.environ | {"PYTHONPATH": str(ROOT / "tests/standins"), "STANDIN_STATE": str(project.folder)}
    with hosts.free_ports() as port, (project.folder / "server.log").open("w") as log:
        command = [sys.executable, "-c", "from vllm.cli import main; main()", "serve", model, "--port", str(port)]
        process = subprocess.Popen(
            [*command, "--served-model-name", "acme/one"], env=env, stdout=log, stderr=log, process_group=0
        )
        try:
            front = Engine(f"http://127.0.0.1:{port}", "acme/one", PROFILE)
            wait_until(front.healthy, "the engine")
            yield OneServer(Target(front, str(model), [front]), process, project.folder)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
