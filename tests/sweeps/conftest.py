import pytest

from support import hardware
from support.project import rented, standins


@pytest.fixture
def hub(project):
    with standins(project) as models:
        yield models


@pytest.fixture
def machine(project, hub):
    """A fresh host in the project's inventory, which already has what provisioning would download."""
    with rented(hardware.RTX_5090, installed=True) as made:
        project.inventory("rtx5090", made.host)
        yield made
        project.close()
