"""What the release stored keeps its keys and its figures, and resumes without a new run."""

import csv
import json
import shutil
from pathlib import Path

import pytest

from rentbench.plugins.plugin_utils.config import catalogue
from rentbench.plugins.plugin_utils.files import locked
from rentbench.plugins.plugin_utils.scheduling.host_plan import HostPlan
from support import engine, hardware
from support.project import LOCAL_HOME, on_this_computer, rented, standins

HERE = Path(__file__).parent
KEYS = json.loads((HERE / "keys.json").read_text())
# Conversations are left out: the release opened all of a run's at once, which is another measurement.
# So is a default that was written out: in a new folder it has the key of the default.
FIXED = [
    case
    for case in KEYS
    if "layout" not in case["variables"] and case["study"] != "kv-cache" and case["variables"].get("kv_memory_gb") != 16
]
FOLDERS = sorted(path.parent.name for path in HERE.glob("*/results"))


def first_keys(case, results):
    variables = case["variables"] | {"study": case["study"], "results": str(results)}
    given = {f"rentbench_{name}": value for name, value in variables.items()} | {"group_names": [case["gpu"]]}
    cells = HostPlan.of("box", given, lambda model, revision: catalogue.model_shape(model)).cells
    return {
        job.label: job.schedule.key(max(job.schedule.concurrency, default=job.capacity), 0)
        for cell in cells
        if cell.fits
        for job in cell.jobs
    }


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


@pytest.mark.parametrize("case", KEYS, ids=lambda case: f"{case['study']}-{case['gpu']}")
def test_a_released_folder_keeps_its_keys(project, case):
    """A shipped study may gain variants."""
    restore(project, "measured")
    assert case["keys"].items() <= first_keys(case, project.results).items()


@pytest.mark.parametrize("case", FIXED, ids=lambda case: f"{case['study']}-{case['gpu']}")
def test_fixed_layouts_have_the_same_keys_in_a_new_folder(project, case):
    assert first_keys(case, project.results) == case["keys"]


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
