"""What the release stored keeps its keys and its figures, and resumes without a new run."""

import csv
import shutil
from pathlib import Path

import pytest

from rentbench.plugins.plugin_utils.files import locked
from support import engine, hardware
from support.project import LOCAL_HOME, on_this_computer, rented, standins

HERE = Path(__file__).parent
FOLDERS = sorted(path.parent.name for path in HERE.glob("*/results"))


def restore(project, name):
    shutil.copytree(HERE / name, project.folder, dirs_exist_ok=True)


def assert_same_report(project, name):
    """Later versions may add columns, and checks that these runs lack the evidence for."""
    for table in ("runs", "summary"):
        with (HERE / name / f"results/{table}.csv").open(encoding="utf-8", newline="") as file:
            released = list(csv.DictReader(file))
        assert released
        for before, now in zip(released, project.rows(table), strict=True):
            assert set(before.pop("not_checked").split(";")) <= {"", *now["not_checked"].split(";")}
            assert {column: now[column] for column in before} == before


def assert_resumes(project, name, *flags):
    restore(project, name)
    stored = {path: path.read_bytes() for path in project.results.glob("runs/*/*")}
    for table in project.results.glob("*.csv"):
        table.unlink()
    project.run(*flags)
    assert {path: path.read_bytes() for path in project.results.glob("runs/*/*")} == stored
    assert_same_report(project, name)


@pytest.mark.parametrize("name", FOLDERS)
def test_a_released_folder_reports_the_same_figures(project, name):
    restore(project, name)
    for table in project.results.glob("*.csv"):
        table.unlink()
    project.rentbench("report", project.results)
    assert_same_report(project, name)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["measured", "multi-turn", "variants"])
def test_a_folder_of_real_runs_resumes_without_a_new_run(project, name):
    """The cases take turns, since this computer holds one sweep at a time. Its other users are tests that run alone."""
    with locked(LOCAL_HOME.with_suffix(".lock")), on_this_computer(project):
        assert_resumes(project, name)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "flags"), [("stand-in-tuned", ["--tune"]), ("stand-in-kv-cache", [])])
def test_a_folder_from_a_gpu_host_resumes_without_starting_a_replica(project, name, flags):
    with rented(hardware.HGX_H100) as machine, standins(project):
        project.inventory("h100", machine.host)
        assert_resumes(project, name, *flags)
        assert engine.calls(machine.host, "serve") == []
