"""How a sweep's first runs narrow the estimate of the others. The runs here are made up."""

import json
import os
import re
import subprocess
import sys

import pytest

from rentbench.commands.plan import print_json
from rentbench.plugins.plugin_utils.capacity import speed
from rentbench.plugins.plugin_utils.planning import estimate
from rentbench.plugins.plugin_utils.planning.estimate import Span
from rentbench.plugins.plugin_utils.records.trial import Trial
from rentbench.plugins.plugin_utils.scheduling import time_left
from rentbench.plugins.plugin_utils.scheduling.budget import Need
from rentbench.plugins.plugin_utils.search.schedule import PlannedRun
from support import hardware, probes
from support.project import ROOT
from support.records import made_run

QWEN, AIR = "Qwen/Qwen2.5-7B-Instruct", "cpatonn/GLM-4.5-Air-AWQ-4bit"
STUDY = {"models": [QWEN, {"id": QWEN, "tp": 2}, AIR], "concurrency": [64, 256], "num_prompts": 1000}
AT_64 = PlannedRun("", 64, 0)


def trial(job, concurrency, share=1, **fields):
    rate = 0 if fields else share * speed.rate(job.fit, concurrency)
    return Trial("name", job.schedule.key(concurrency, 0), concurrency, 0, rate, **fields)


def test_a_run_corrects_its_own_setup_most_its_model_less_and_no_other_model(sweep):
    cells = sweep(STUDY).cells
    experience = time_left.experience_of(cells, [trial(cells[0].job, 256, share=0.25)])
    own, other_layout, other_model = (estimate.running(cell.job, AT_64, experience) for cell in cells)
    assert own.likely == pytest.approx(1000 * 1000 / (0.25 * speed.rate(cells[0].job.fit, 64)))
    assert own.high / own.low < other_layout.high / other_layout.low < other_model.high / other_model.low
    assert other_layout.low > estimate.running(cells[1].job, AT_64).high
    assert other_model == estimate.running(cells[2].job, AT_64)
    assert Need.of(cells[1].job, (), experience).refinement == other_layout.likely


def test_only_a_valid_run_is_taken_off_the_time_left(sweep):
    (cell,) = sweep(STUDY | {"models": [QWEN]}).cells

    def left(*trials):
        return time_left.on_host([cell], [cell], trials)

    next_run, others = time_left.of_job(cell.job, [trial(cell.job, 256)], estimate.NO_EXPERIENCE)
    assert (next_run, others) == (estimate.running(cell.job, AT_64), Span())
    assert left(trial(cell.job, 256, faults=("failed-requests",))) == left()
    assert left(trial(cell.job, 256)).high < left().high
    assert left(trial(cell.job, 256), trial(cell.job, 64)) == Span()


def test_unrelated_doubts_add_up_to_less_than_their_sum():
    total = estimate.together([Span(10, 40), Span(10, 40)])
    assert (total.low, total.high) == pytest.approx((40 - 10 * 2**0.5, 40 + 20 * 2**0.5))


def test_the_plan_shows_what_is_left_of_a_probed_hosts_sweep(sweep, project, capsys):
    def total():
        print_json([sweep(STUDY | {"models": [QWEN]})])
        return json.loads(capsys.readouterr().out)["totals"][0]

    before = total()
    assert before["seconds_left"] == before["seconds"]
    probed = sweep(STUDY | {"models": [QWEN]}).probed(probes.sound(hardware.HGX_H100))
    probed.begin(os.getpid())
    probed.publish()
    schedule, lefts = probed.cells[0].job.schedule, []
    for concurrency in (256, 64):
        run = made_run(concurrency=concurrency, tok_s=speed.rate(probed.cells[0].job.fit, concurrency))
        run.record["key"] = schedule.key(concurrency, 0)
        run.write(project.results)
        lefts.append(total()["seconds_left"][1])
    assert before["seconds"][1] > lefts[0] > lefts[1] == 0


@pytest.mark.slow
def test_the_time_per_token_of_models_left_out_of_the_fit(shared_data):
    script = [sys.executable, ROOT / "benchmarks/time_estimate.py", shared_data / "planner"]
    printed = subprocess.check_output(script, text=True)
    assert float(re.search(r"All +([\d.]+)% of 765 within 1.5", printed)[1]) >= 80
    refitted, shipped = re.findall(r"Work\(.*\)", printed)
    assert refitted == shipped
