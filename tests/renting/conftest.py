from pathlib import Path

import pytest

from support import provider, rentable
from support.faults import kill_all
from support.project import Running

STUDY = {"workload": {"input_len": 64, "output_len": 32}, "concurrency": [8], "min_duration_s": 0, "gpus": 2}


@pytest.fixture
def study(project):
    def write(*models, **settings):
        project.write("study.yml", STUDY | settings | {"models": list(models) or ["acme/one"]})

    return write


@pytest.fixture
def cloud(project, study, tmp_path_factory):
    """The project's commands now run on an island, where nothing is in stock yet."""
    study()
    with provider.serve(project, tmp_path_factory.mktemp("computer")) as served:
        yield served
        for process in (process for process in project.started if process.poll() is None):
            kill_all(Running(process, None))


@pytest.fixture
def home(project, cloud):
    return Path(project.env["HOME"])


@pytest.fixture
def skypilot(project, cloud):
    rentable.install_skypilot()
    rentable.system_image()
    project.env["XDG_CACHE_HOME"] = str(rentable.CACHE_HOME)
