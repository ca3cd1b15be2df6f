"""Real vLLM on this computer's CPU. It is installed once, and each test links to it from a prefix of its own.

with real_vllm.host(project) as host:
    project.run()
    assert host.programs() == []
"""

import contextlib
import functools
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import psutil

from rentbench.analysis.runs import load
from rentbench.plugins.module_utils import engine_account

from . import hosts, image
from .nspawn import wait_until
from .project import LIMIT_S, ROOT, Project

TINY = "rentbench/tiny-2-layers"
BRIEF = {"workload": {"input_len": 32, "output_len": 16}, "concurrency": 4, "min_duration_s": 0}

_LOCAL = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
_QUICK_START = [Path(__file__).with_name(name) for name in ("quick_start.py", "quick_imports.py")]
_INSTALLED = ("bin/*", "cache/uv", "client", "nginx/nginx", "tools", "vllm/*")
_INSTALLERS = ("plugins/action/venv.py", *(f"roles/{role}/**/*" for role in ("nginx", "runtime", "vllm")))
# vLLM imports a model's class to inspect it, unless this folder has the answer.
_MODEL_INFOS = "cache/replica-{}/vllm/modelinfos"


@functools.cache
def installation():
    """Return a provisioned prefix in which nothing runs. It is made again when the roles would not accept it."""
    sources = [path for pattern in _INSTALLERS for path in ROOT.glob(pattern)]
    return image.cached(f"real-vllm-{image.digest([*_QUICK_START, *sources])}", _provision)


def _provision(prefix):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        project.write("study.yml", {"models": [TINY]})
        with _as_inventory(project, prefix):
            project.playbook("playbooks/provision.yml")
    (prefix / _MODEL_INFOS.format(0)).mkdir(parents=True)
    (packages,) = prefix.glob("vllm/*/lib/*/site-packages")
    # Runs on this computer leave bytecode here. With the mark, each host's engines would compile it all again.
    for mark in prefix.glob(f"vllm/*/{engine_account.UNCOMPILED}"):
        mark.unlink()
    for path in _QUICK_START:
        shutil.copy(path, packages)
    (packages / "quick_start.pth").write_text("import quick_start\n")


def _link(prefix):
    shared = installation()
    links = {prefix / path.relative_to(shared): path for pattern in _INSTALLED for path in shared.glob(pattern)}
    links |= {prefix / _MODEL_INFOS.format(replica): shared / _MODEL_INFOS.format(0) for replica in range(2)}
    for link, target in links.items():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target)


@dataclass(frozen=True)
class LocalHost:
    prefix: Path
    port: int  # of NGINX. Those of the replicas follow it.

    def programs(self):
        """Return the processes that rentbench has running here: those that work in the prefix, or name it."""
        found = psutil.process_iter(["cwd", "cmdline"], ad_value="")
        return [
            process for process in found if f"{self.prefix}/" in f"{process.info['cwd']}/ {process.info['cmdline']}"
        ]


@contextlib.contextmanager
def _as_inventory(project, prefix):
    with hosts.free_ports() as port:
        project.inventory("cpu", ("local", _LOCAL), rentbench_prefix=str(prefix), rentbench_port=port)
        local = LocalHost(prefix, port)
        try:
            yield local
            assert not engine_account.find(engine_account.name_for(prefix)), "A user was added to this computer"
        finally:
            project.close()
            if local.programs():
                project.rentbench("stop", "-i", "hosts.yml")


@contextlib.contextmanager
def host(project):
    """Make this computer the project's inventory, with a new prefix in a new home folder."""
    image.CACHE.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="home-", dir=image.CACHE) as home:  # short enough for a socket's path
        prefix = Path(home, ".rentbench")
        _link(prefix)
        with _as_inventory(project, prefix) as local:
            yield local


@contextlib.contextmanager
def client_held(running, processes, concurrency):
    """Wait among `processes()` for the client of the run at this concurrency, and suspend it during the block.

    Whatever the block does therefore happens within that run, however long it takes.
    """
    found = []

    def has_started():
        assert running.process.poll() is None, running.output
        for process in processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                if f" --max-concurrency {concurrency} " in " ".join(process.cmdline()):
                    found.append(process)
        return found

    wait_until(has_started, f"a client at concurrency {concurrency}", LIMIT_S)
    found[0].suspend()
    try:
        yield
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            found[0].resume()


@dataclass(frozen=True)
class Served:
    """Replicas that serve.yml has left up, for bench.yml to measure again and again."""

    project: Project
    host: LocalHost

    def measure(self, meanwhile=None, status=0, **settings):
        """Measure with some settings changed, and return the new runs in order.

        `meanwhile` is called within the run, which must then be the only one.
        """
        earlier = self.project.records().keys()
        variables = {f"rentbench_{name}": value for name, value in settings.items()}
        running = self.project.start_playbook("playbooks/bench.yml", **variables)
        if meanwhile:
            with client_held(running, self.host.programs, settings["concurrency"]):
                meanwhile()
        running.finish(status)
        runs = [run for run in load([self.project.results]).runs if run.name not in earlier]
        return sorted(runs, key=lambda run: run.record.started_at)

    def engines(self, run):
        """Return each replica's samples of a run."""
        return self.project.records("samples.json")[run.name]["replicas"]

    def measure_for(self, seconds, num_prompts, **settings):
        """Return a run that lasted at least that long, however fast this computer is."""
        (run,) = self.measure(num_prompts=num_prompts, **settings)
        if run.client.duration >= seconds:
            return run
        return self.measure_for(seconds, round(1.5 * num_prompts * seconds / run.client.duration), **settings)


@contextlib.contextmanager
def served(folder, study):
    project = Project(folder)
    project.write("study.yml", study)
    with host(project) as local:
        project.playbook("playbooks/provision.yml")
        project.playbook("playbooks/serve.yml")
        yield Served(project, local)
