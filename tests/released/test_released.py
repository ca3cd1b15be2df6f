"""Resuming the results folders that releases wrote. All but one of the sweeps are only planned."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from rentbench.commands import plan as plan_command
from rentbench.commands import url as url_command
from rentbench.control.inventory import Overrides
from rentbench.plugins.action import plan as plan_action
from rentbench.plugins.plugin_utils.config import catalogue
from rentbench.plugins.plugin_utils.config.variable_names import OTHERS
from rentbench.plugins.plugin_utils.planning import wanted
from rentbench.plugins.plugin_utils.records import run_folder
from rentbench.plugins.plugin_utils.scheduling.host_plan import HostPlan
from rentbench.results import load
from support import engine, hardware, probes
from support.faults import status
from support.project import rented, standins
from support.records import made_run, store_runs

HERE = Path(__file__).parent
NOTICE = "runs of an older measuring method"
URL = "http://127.0.0.1:16384/v1"  # that the stored runs were made at
TUNE = {"layout": "search", "concurrency": "auto"}

ON_HOSTS = sorted(f"0.2.0/{path.name}" for path in HERE.glob("0.2.0/*") if path.name != "url")
# Of 0.1.0's folders, these were measured as they would be today. The others give the cells that are measured again.
UNCHANGED = ["0.1.0/measured", "0.1.0/variants"]
OUTDATED = {"0.1.0/multi-turn": 1, "0.1.0/stand-in-kv-cache": 2, "0.1.0/stand-in-tuned": 1}


@pytest.fixture
def restore(project, monkeypatch):
    def copy(name):
        shutil.copytree(HERE / name, project.folder, dirs_exist_ok=True)
        monkeypatch.chdir(project.folder)

    return copy


@pytest.fixture
def resume(project, restore):
    """Copy a released folder, and plan its study for the hosts that measured it, before they are probed."""

    def plans(name):
        restore(name)
        cells = wanted.read(project.results)
        shapes = {cell.first.model: cell.shape for cell in cells}
        machines = [one for cell in cells for one in (cell.machine, *cell.mates)]
        machines = machines or [
            run.record.model_dump() for run in run_folder.read_measured(project.results / "runs").values()
        ]
        common = {"study": "study.yml", "results": "results"} | (TUNE if name.endswith("tuned") else {})
        hosts = {
            one["host"]: {
                f"rentbench_{key}": value
                for key, value in (common | {"gpu": one["gpu"], "offer": one["offer"]}).items()
            }
            for one in machines
        }
        return [
            HostPlan.of(
                host, variables | {OTHERS: hosts}, lambda model, _: shapes.get(model) or catalogue.model_shape(model)
            )
            for host, variables in hosts.items()
        ]

    return plans


def begin(plan):
    """Do what a sweep does to the folder before its first run."""
    for stage in (plan, probed(plan)):
        stage.begin(os.getpid())
        stage.publish()
    return stage


def probed(plan):
    machines = {"h100": hardware.HGX_H100, "rtx5090": hardware.RTX_5090}
    probe = probes.sound(machines.get(plan.machine.gpu, hardware.HGX_H100))
    records = [run.record for run in run_folder.read_measured(plan.results.folder / "runs").values()]
    name = next((one.gpu_name for one in records if one.gpu == plan.machine.gpu), None)
    return plan.probed(probe | {"gpus": [gpu | {"name": name or gpu["name"]} for gpu in probe["gpus"]]})


def counted_runs(results):
    return {run.name for run in load([results]).runs if not run.superseded}


def stored_files(results):
    return {path: path.read_bytes() for path in results.glob("*/*/*") if path.is_file()}


@pytest.mark.parametrize("name", [*ON_HOSTS, *UNCHANGED])
def test_a_folder_resumes_without_a_new_run(project, resume, name):
    plans = resume(name)
    runs, files = counted_runs(project.results), stored_files(project.results)
    for plan in plans:
        assert (plan.as_last_probed().remaining(), plan.remeasuring()) == ([], None)
        assert begin(plan).remaining() == []
    assert any(cell.fits for plan in plans for cell in plan.cells)
    assert (counted_runs(project.results), stored_files(project.results)) == (runs, files)


@pytest.mark.slow
def test_a_folder_resumes_on_a_host_without_starting_a_replica(project, restore):
    restore("0.2.0/stand-in-probes")
    files, (best,) = stored_files(project.results), project.rows("summary")
    with rented(hardware.RTX_5090, installed=True) as machine, standins(project):
        project.inventory("rtx5090", ("rtx5090-1", machine.host.inventory_vars()))
        assert "Earlier commands on this folder spent" in project.run()
        assert engine.calls(machine.host, "serve") == []
        assert status(project)["hosts"][0]["uncopied_runs"] == 0
    assert files.items() <= stored_files(project.results).items()
    assert [row["output_tok_s"] for row in project.rows("summary")] == [best["output_tok_s"]]


def url_plan(project, url, gpu, gpus):
    return url_command.plan_for(url, gpu, gpus, Overrides.parse(str(project.folder / "study.yml"), project.results), {})


def test_a_folder_from_a_url_resumes_without_a_request(project, restore, capsys):
    restore("0.2.0/url")
    runs, plan = counted_runs(project.results), url_plan(project, URL, "cpu", 1)
    assert [cell.machine for cell in wanted.read(project.results)] == [None, None]
    url_command.announce(plan)
    plan.publish()
    output = capsys.readouterr().out
    assert "at most 0 tokens" in output
    assert output.count("nothing is left to measure") == 2
    assert counted_runs(project.results) == runs


def test_an_edited_study_plans_the_cells_of_a_host_that_is_gone(project, resume):
    spot, acme = sorted(resume("0.2.0/stand-in-offers"), key=lambda plan: plan.machine.offer, reverse=True)
    edited = acme.study.model_copy(update={"objective": {"p99_ttft_ms": 900.0}})
    begin(replace(acme, study=edited))
    (theirs,) = (cell for cell in wanted.read(project.results) if cell.first.host == spot.machine.host)
    assert (theirs.withdrawn, theirs.first.objective) == (False, {"p99_ttft_ms": 900})


def test_an_edited_study_does_not_withdraw_what_an_older_method_planned(project, resume):
    """0.2.0 went on with method 1 in a folder of 0.1.0, so a plan.json can have keys that no plan leads to."""
    acme = next(plan for plan in resume("0.2.0/stand-in-offers") if plan.machine.offer == "acme")
    cells = json.loads((project.results / "plan.json").read_text())
    for layout in (layout for cell in cells for layout in cell["layouts"]):
        layout["setup"]["method"], layout["signature"] = 1, "of method 1"
    project.write("results/plan.json", json.dumps(cells))
    runs = counted_runs(project.results)
    begin(replace(acme, study=acme.study.model_copy(update={"objective": {"p99_ttft_ms": 900.0}})))
    assert counted_runs(project.results) == runs


@pytest.mark.parametrize(("name", "cells"), OUTDATED.items())
def test_the_plan_says_what_is_measured_again_and_what_that_costs(resume, capsys, name, cells):
    (plan,) = resume(name)
    plan_command.print_json([plan])
    again = json.loads(capsys.readouterr().out)["totals"][0]["measured_again"]
    assert again["cells"] == [cell.job.label for cell in probed(plan).remaining()]
    assert len(again["cells"]) == cells
    assert 0 < again["seconds"][0] < again["seconds"][1]
    assert again["usd"] == pytest.approx([plan.usd_per_hour * seconds / 3600 for seconds in again["seconds"]])

    plan_command.show([plan])  # as `plan` and `run` both do
    (line,) = (line for line in capsys.readouterr().out.splitlines() if NOTICE in line)
    assert (f"{cells} cell" in line, line.count("$")) == (True, 2)


def test_site_yml_says_so_too(resume, capsys):
    (plan,) = resume("0.1.0/multi-turn")
    plan_action._begin(plan, os.getppid(), announce=True)
    assert NOTICE in capsys.readouterr().err


@pytest.mark.parametrize("name", OUTDATED)
def test_older_runs_stay_in_the_report_until_their_cell_has_a_new_one(project, resume, name):
    (plan,) = resume(name)
    older, files = counted_runs(project.results), stored_files(project.results)
    plan = begin(plan)
    assert counted_runs(project.results) == older

    for cell in plan.cells:
        setup = cell.job.setup.model_dump()
        made_run(**setup, error="The host was lost.").write(project.results)
    assert older < counted_runs(project.results)

    for cell in plan.cells:
        store_runs(project.results, cell.job.setup, replace(cell.job.schedule, concurrency=[4]))
    assert {run.name for run in load([project.results]).runs if run.superseded} == older
    assert files.items() <= stored_files(project.results).items()
    assert plan.remeasuring() is None


def test_a_url_says_what_is_measured_again(project, capsys):
    workload = {"kind": "multi-turn", "turns": 2, "input_len": 300, "output_len": 100}
    project.write("study.yml", {"models": ["org/model"], "workload": workload, "prices": {"h100": 36}})
    made_run(workload=workload, method=1, settings={"url": URL}).write(project.results)  # 200 requests in 20 s
    url_command.announce(url_plan(project, URL, "h100", 2))
    told = capsys.readouterr().out
    assert "1 cell will be measured again. There is no estimate for that. The older runs alone took 20 s, $0.40" in told
    assert url_plan(project, "http://127.0.0.1:1", "h100", 2).remeasuring() is None


def test_older_runs_that_are_stored_under_their_gpus_family_are_replaced_too(project, restore):
    restore("0.1.0/stand-in-kv-cache")
    for path in project.results.glob("runs/*/record.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"gpu": "h100", "gpu_name": "NVIDIA H100 PCIe"}))
    older = counted_runs(project.results)
    variables = {"rentbench_study": "study.yml", "rentbench_results": "results", "rentbench_gpu": "h100pcie"}
    probe = probes.sound(hardware.HGX_H100)
    probe["gpus"] = [gpu | {"name": "NVIDIA H100 PCIe"} for gpu in probe["gpus"]]
    plan = HostPlan.of("box", variables, lambda model, _: catalogue.model_shape(model)).probed(probe)
    assert len(plan.remeasuring().labels) == 2
    plan.begin(os.getpid())
    plan.publish()
    assert counted_runs(project.results) == older

    for cell in plan.cells:
        store_runs(project.results, cell.job.setup, replace(cell.job.schedule, concurrency=[4]))
    assert {run.name for run in load([project.results]).runs if run.superseded} == older
