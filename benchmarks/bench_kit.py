"""What the benchmarks share: the tests' working folders and hosts, and a clock."""

import contextlib
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

sys.path[:0] = [str(Path(__file__).parents[1] / folder) for folder in ("", "tests")]

from support.project import Project, on_this_computer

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


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started
