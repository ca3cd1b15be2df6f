import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

from support.project import Project

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

gc.set_threshold(50_000)  # the default spends a tenth of the quick tests' time on looking for garbage

LONGEST_FIRST = ("renting", "real", "sweeps")


def pytest_collection_modifyitems(items):
    """Leave the short tests for last, so that the workers end together."""
    places = {folder: place for place, folder in enumerate(LONGEST_FIRST)}
    items.sort(key=lambda item: places.get(item.path.parent.name, len(places)))


@pytest.fixture(scope="session", autouse=True)
def _own_state_folder(tmp_path_factory):
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session", autouse=True)
def _commands_reuse_their_work(tmp_path_factory):
    support = Path(__file__).parent / "support"
    os.environ["ANSIBLE_CALLBACK_PLUGINS"] = str(support / "callbacks")
    os.environ["PYTHONPATH"] = str(support / "quick_controller")
    os.environ["RENTBENCH_TEST_PACKED"] = str(tmp_path_factory.mktemp("packed"))


@pytest.fixture
def project(tmp_path):
    working = Project(tmp_path)
    yield working
    working.close()


@pytest.fixture
def shared_data():
    folder = Path(__file__).parents[2] / "shared/data"
    if not folder.is_dir():
        pytest.skip("the real outputs in ../shared/data are absent")
    return folder
