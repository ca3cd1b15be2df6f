"""What the benchmarks share: the tests' working folders and hosts, and a clock."""

import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType

sys.path[:0] = [str(Path(__file__).parents[1] / folder) for folder in ("", "tests")]

from support.project import ROOT, Project, on_this_computer

RELEASE = "1627ca0"
MODEL = "rentbench/tiny-2-layers"


@contextlib.contextmanager
def workspace() -> Iterator[Project]:
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        try:
            yield project
        finally:
            project.close()


@contextlib.contextmanager
def real_vllm(study: dict[str, object]) -> Iterator[tuple[Project, int]]:
    """A project whose study is being served on this computer, and NGINX's port."""
    with workspace() as project, on_this_computer(project) as port:
        project.write("study.yml", study)
        project.playbook("playbooks/provision.yml")
        project.playbook("playbooks/serve.yml")
        yield project, port


@cache
def released_schedule() -> ModuleType:
    """The search of the release, out of git's history."""
    with tempfile.TemporaryDirectory() as folder:
        (package := Path(folder, "released_search")).mkdir()
        for name in ("schedule.py", "search.py"):
            shown = ["git", "-C", str(ROOT), "show", f"{RELEASE}:plugins/plugin_utils/{name}"]
            (package / name).write_bytes(subprocess.run(shown, check=True, capture_output=True).stdout)
        sys.path.append(folder)
        return import_module("released_search.schedule")


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started
