import pytest

from support import engine, hardware
from support.project import rented, standins

QUICK = {"workload": {"input_len": 64, "output_len": 32}, "concurrency": [8], "min_duration_s": 0, "gpus": 2}


@pytest.fixture(scope="package")
def _machine():
    with rented(hardware.RTX_5090) as machine:
        yield machine


@pytest.fixture
def hub(project):
    with standins(project) as models:
        yield models


@pytest.fixture
def machine(_machine, project, hub):
    """One host for many tests, which spares each the installation. It is healthy and idle at the start."""
    project.inventory("rtx5090", _machine.host, rentbench_reconnect_timeout_s=60)
    yield _machine
    project.close()
    engine.steer(_machine.host)
    _machine.gpus.heal()
    _machine.host.resize_disk(_machine.prefix, "2T")
    if _machine.programs():
        project.inventory("rtx5090", _machine.host)
        project.rentbench("stop", "-i", "hosts.yml")
    _machine.host.run(
        f"rm -rf {_machine.prefix}/models; : > {hardware.STATE}/calls.jsonl; sed -i /Xid/d {hardware.STATE}/dmesg"
    )


@pytest.fixture
def study(project):
    """Writes a study that takes the stand-in engine no time."""

    def write(*models, **settings):
        project.write("study.yml", QUICK | settings | {"models": list(models) or ["acme/one"]})

    return write
