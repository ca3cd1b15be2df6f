"""What a report says of the estimates. The runs are made up, as multiples of what was estimated."""

import os
from pathlib import Path

import pytest

from rentbench.analysis.estimates import MAY_GAIN_BY_TYPE
from rentbench.control.inventory import TUNE
from rentbench.plugins.plugin_utils.scheduling.host_plan import HostPlan
from rentbench.sweep import inputs
from support import hardware, probes
from support.records import made_run
from support.reports import content_in, markdown_of
from support.shortlists import QWEN, answer, list_prices

NONE_LEFT = "By estimate, no machine of the shortlist that was not tried could win."


@pytest.fixture
def estimated(project, monkeypatch):
    """A shortlist in which one H100 is expected to beat one H200 narrowly, and an L4 has no chance."""
    monkeypatch.chdir(project.folder)
    list_prices(monkeypatch)
    flags = (QWEN, "--input-len", 300, "--output-len", 100, "--prices", "prices.yml", "--out", "study.yml")
    project.write("prices.yml", {"h100": 2, "h200": 2})
    speeds = {one["gpu"]: one["requests_s"] for one in answer(*flags)["choices"] if one["gpus"] == 1}
    project.write("prices.yml", {"h100": 2, "h200": round(2.2 * speeds["h200"] / speeds["h100"], 2), "l4": 9})
    return {one["gpu"]: one for one in answer(*flags)["choices"] if one["gpus"] == 1}


@pytest.fixture
def measure(project, estimated):
    def on_one_h100(share, **variables):
        variables = {"gpu": "h100", "gpu_count": 1, "price": 2, "results": str(project.results)} | TUNE | variables
        given = {f"rentbench_{name}": value for name, value in (variables | {"study": "study.yml"}).items()}
        planned = HostPlan.of("box", given).probed(probes.sound(hardware.HGX_H100))
        planned.begin(os.getpid())
        planned.publish()
        inputs.keep(project.results, Path("study.yml"), ["rentbench", "run"])
        setup = planned.cells[0].job.setup.model_dump() | {"measure": "steady"}
        made_run(tok_s=share * 100 * estimated["h100"]["requests_s"], **setup).write(project.results)

    return on_one_h100


def notes(project, **flags):
    return [note for note in content_in(project.results, **flags).notes if "estimate" in note]


def test_it_says_how_far_the_estimate_was_off_and_what_could_still_win(project, measure, estimated):
    measure(0.9)
    error, left = notes(project)
    assert error == "Against the estimate, 1 × H100 80GB HBM3 served 10% less (within its range)."
    assert left.startswith("Not tried, and by estimate could still win: 1 × H200, at best $")
    at_best = float(left.split("$")[1].split()[0])
    assert at_best == pytest.approx(estimated["h200"]["usd_per_mtok_total"] / 0.9 / MAY_GAIN_BY_TYPE, rel=0.02)
    assert left.endswith("with --rent h200:1 in place of its machines.") and "L4" not in left
    assert "| 0.90× | yes |" in markdown_of(content_in(project.results))


def test_the_reports_own_prices_and_demand_decide_what_could_win(project, measure):
    measure(1)
    assert notes(project, prices=["h200=30"])[1] == NONE_LEFT
    assert "1 × L4, at best $7.30 a month ($0.01 a GPU-hour)" in notes(project, prices=["l4=0.01"], demand=0.01)[1]
    assert notes(project, demand=0.01)[1] == NONE_LEFT


def test_a_machine_is_tried_whichever_offer_it_was_measured_at(project, measure):
    measure(1, offer="lambda-1x", price=9)
    assert "1 × H100" not in notes(project)[1]


def test_a_setting_that_was_added_since_is_credited_to_the_untried_machines_too(project, measure):
    measure(3, server_args="--quantization fp8")
    assert "1 × H200" in notes(project)[1]


def test_the_shortlists_demand_sizes_the_report_unless_it_is_given_another(project, measure):
    answer(QWEN, "--input-len", 300, "--output-len", 100, "--demand", 7, "--gpu", "h100", "--out", "study.yml")
    measure(1)
    assert [content_in(project.results, **flags).sizings[0].demand.peak for flags in ({}, {"demand": 9})] == [7, 9]
    project.write("study.yml", Path("study.yml").read_text().replace("input_len: 300", "input_len: 301"))
    measure(1)
    assert [sizing.demand for sizing in content_in(project.results).sizings] == [None], "it was for another workload"


def test_a_machine_that_beats_its_range_does_not_rule_out_one_that_may_do_so_too(project, measure):
    measure(3)
    error, left = notes(project)
    assert "served 200% more (outside its range)" in error and "1 × H200" in left


def test_estimates_for_another_workload_or_objective_are_not_used(project, measure):
    measure(1, workload={"input_len": 301})
    assert notes(project) == []
    assert "## Estimates" in markdown_of(content_in(project.results)), "the plan's own estimate still holds"
    assert "## Estimates" not in markdown_of(content_in(project.results, objective=["mean_ttft_ms=9000"]))


def test_a_load_that_the_study_holds_down_is_not_set_against_an_estimate_of_capacity(project, measure):
    measure(0.01, rate=[1])
    assert "## Estimates" not in markdown_of(content_in(project.results))
