from pathlib import Path

import pytest

from support import clouds, rentable
from support.faults import kill_all
from support.project import Running


@pytest.fixture
def cloud(project, tmp_path_factory):
    """The project's commands now run on an island, where nothing is in stock yet."""
    project.study()
    with clouds.serve(project, tmp_path_factory.mktemp("computer")) as served:
        yield served
        for process in (process for process in project.started if process.poll() is None):
            kill_all(Running(process, None))


@pytest.fixture
def home(project, cloud):
    return Path(project.env["HOME"])


@pytest.fixture
def skypilot(project, cloud):
    rentable.install_skypilot()
    rentable.layers()
    project.env["XDG_CACHE_HOME"] = str(rentable.CACHE_HOME)
