import os
import subprocess

import pytest
import yaml

from rentbench.plugins.plugin_utils.errors import InputError
from rentbench.plugins.plugin_utils.scheduling.sweep_state import SweepState


@pytest.fixture
def results(project):
    return SweepState(project.results)


@pytest.fixture
def other_process():
    with subprocess.Popen(["sleep", "60"]) as process:
        yield process
        process.kill()


def test_a_folder_is_one_sweeps_until_its_process_dies(results, other_process):
    sweep = results.acquire(other_process.pid)
    assert results.take("cell", "a")
    assert not results.take("cell", "b")
    with pytest.raises(InputError, match=f"Another sweep .process {other_process.pid}."):
        results.acquire(os.getpid())

    other_process.kill()
    other_process.wait()
    assert results.acquire(os.getpid()) == sweep
    assert results.progress("b").taken == {}
    assert results.take("cell", "b")
    results.leave("b")
    assert results.take("cell", "a")


def test_an_edited_price_stands_until_the_price_in_force_changes(results, other_process):
    path = results.folder / "prices.yml"
    results.acquire(other_process.pid)
    results.price_in_force("h100", 2)
    with pytest.raises(InputError, match="two prices, 2 and 3"):
        results.price_in_force("h100", 3)

    path.write_text("H100: 1.5\n")
    results.price_in_force("h100", 2)
    assert yaml.safe_load(path.read_text()) == {"H100": 1.5}

    other_process.kill()
    other_process.wait()
    results.acquire(os.getpid())
    results.price_in_force("h100", 3)
    assert yaml.safe_load(path.read_text()) == {"H100": 3}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(("sweep.json", text) for text in ("", "[]", '{"cells": []}', '{"method": []}', '{"tried": {"box": 1}}')),
        *(("skipped.json", text) for text in ("", "{}", "[1]")),
    ],
)
def test_a_damaged_file_is_named_before_a_sweep_begins(sweep, project, name, text):
    project.write(f"results/{name}", text)
    with pytest.raises(InputError, match=f"{name} is damaged"):
        sweep("datacenter").begin(os.getpid())


def test_a_sweep_whose_file_was_deleted_keeps_its_id_and_so_its_records_on_the_hosts(results):
    sweep = results.acquire(os.getpid())
    (results.folder / "sweep.json").unlink()
    assert results.acquire(os.getpid(), sweep) == sweep
