"""What whole sweeps decide: the real plan, measuring loop and results folder, with a made-up host in between.

No figure here is a measurement.
"""

import os
import re
import subprocess
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime

import pytest

from rentbench.analysis.runs import load
from rentbench.plugins.agent.host.home import AgentError
from rentbench.plugins.agent.measuring import fullness
from rentbench.plugins.agent.measuring.loop import measure_all
from rentbench.plugins.plugin_utils.config import catalogue
from rentbench.plugins.plugin_utils.records import run_folder
from rentbench.plugins.plugin_utils.records.trial import Trial
from rentbench.plugins.plugin_utils.scheduling import budget, time_left
from rentbench.plugins.plugin_utils.scheduling.host_plan import HostPlan
from rentbench.plugins.plugin_utils.scheduling.next_step import Failure, Measure
from rentbench.report.command import report
from support import hardware, probes
from support.records import made_run, store_runs

QWEN = "Qwen/Qwen2.5-7B-Instruct"
MACHINES = {"h100": hardware.HGX_H100, "rtx5090": hardware.RTX_5090}
STUDY = {"models": [QWEN], "concurrency": [8], "min_duration_s": 0, "gpus": 2}
SEARCH = {
    "layout": "search",
    "concurrency": "auto",
    "expert_parallel": False,
    "server_args": {"--max-num-seqs": 16},
}


@dataclass
class MadeHost:
    """Stores the runs of one job. `spoil` may change each before that."""

    job: object
    results: object
    tok_s: object
    spoil: object
    made: list = field(default_factory=list)

    def capacity(self):
        return fullness.capacity(self.job, None, self.job.setup.layout.replicas)

    def run(self, run, keep):
        setup = self.job.setup
        fields = {"key": run.key, "repeat": run.repeat, "machine": self.job.schedule.machine, **setup.model_dump()}
        fields |= {"started_at": datetime.now(UTC).isoformat(), "is_search": run.is_search, "stop": run.stop}
        tok_s = self.tok_s(setup.layout, run.concurrency)
        made = made_run(tok_s=tok_s, tp=setup.gpus // setup.layout.replicas, concurrency=run.concurrency, **fields)
        self.spoil(made)
        folder = made.write(self.results, f"{run.key}-{uuid.uuid4().hex[:6]}")
        self.made.append(run.concurrency)
        return Trial.of(folder.name, run_folder.read(folder)), made.record.get("error")

    def start_engines(self):
        return True

    def start_s(self):
        return 0

    def stop_engines(self):
        pass

    def deadlines(self):
        pass

    def say(self, progress):
        pass


@pytest.fixture
def plan(project):
    def make(study, host="box", gpu="h100", **variables):
        variables["study"] = study if isinstance(study, str) else str(project.write("study.yml", STUDY | study))
        variables |= {"gpu": gpu, "results": str(project.results)}
        given = {f"rentbench_{name}": value for name, value in variables.items()}
        return HostPlan.of(host, given, lambda model, revision: catalogue.model_shape(model))

    return make


@pytest.fixture
def sweep(plan):
    """Makes one whole invocation. Returns the layout and the concurrencies of each job, and the sweep's failures."""

    def invoke(study, tok_s=lambda layout, concurrency: 1000, spoil=lambda made: None, gpu="h100"):
        planned, jobs = plan(study, gpu=gpu).probed(probes.sound(MACHINES[gpu])), []
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as runner:  # it holds the folder while it lives
            sweep_id = planned.begin(runner.pid)
            planned.publish()
            while isinstance(step := planned.next(), Measure):
                job = planned.order(step, sweep_id).bench
                host = MadeHost(job, planned.results.folder, tok_s, spoil)
                try:
                    measure_all(job, job.earlier, host)
                except AgentError as error:
                    planned.note_failure(step.id, Failure(str(error)))
                jobs.append((str(step.job.layout), host.made))
        return jobs, step.failures

    return invoke


def test_only_what_changed_is_measured_again_and_a_new_price_needs_no_run(project, sweep):
    assert sweep({}) == ([("2 × TP1", [8])], {})
    first = project.records()

    assert sweep({"prices": {"H100": "$1,50"}}) == ([], {})
    report([project.results])
    assert [row["usd_per_hour"] for row in project.rows()] == ["3"]

    assert sweep({"concurrency": [8, 16]}) == ([("2 × TP1", [16])], {})
    assert first.items() < project.records().items()


def test_a_new_price_applies_to_all_the_gpus_of_the_machine(plan):
    planned = plan({"prices": {"RTX 5090": "$1,50"}}, gpu="rtx5090")
    assert planned.probed(probes.sound(hardware.RTX_5090)).usd_per_hour == 6


def test_only_the_crashed_run_is_retried_until_it_has_had_its_attempts(project, sweep, capsys):
    def crash(made):
        if made.record["concurrency"] > 8:
            made.record["evidence"]["replicas_down"], made.record["error"] = [0], "replica-0 went down"
            made.client = made.samples = None

    study = {"concurrency": [2, 4, 64], "max_attempts": 2}
    outcomes = [sweep(study, spoil=crash) for _ in range(3)]
    assert [jobs for jobs, _ in outcomes] == [[("2 × TP1", [64, 2, 4])], [("2 × TP1", [64])], []]
    assert [bool(failures) for _, failures in outcomes] == [True, True, False]
    report([project.results])
    assert "an engine crashed at concurrency 64" in " ".join(capsys.readouterr().out.split())


def test_a_removed_flag_takes_every_attempt_with_it_out_of_the_ranking(project, sweep, capsys):
    def shorten(made):
        made.client["total_output_tokens"] //= 2

    flagged = {"server_args": "--kv-cache-dtype fp8"}
    sweep(flagged, spoil=shorten)
    assert sweep(flagged) == sweep({}) == ([("2 × TP1", [8])], {})
    report([project.results])
    assert "Superseded, and not ranked: 2 runs" in capsys.readouterr().out
    assert ["fp8" in row["settings"] for row in project.rows("summary")] == [False]


def test_finished_conversations_are_not_held_again(sweep):
    study = {"workload": {"kind": "multi-turn", "turns": 3, "input_len": 64, "output_len": 8}, "waves": 2}
    assert [sweep(study) for _ in range(2)] == [([("2 × TP1", [8, 8])], {}), ([], {})]


def split_is_fastest(layout, concurrency):
    return 100 * min(concurrency, 32 if layout.tp == 2 else 4 * layout.replicas)


def test_a_search_finds_the_best_layout_and_ranks_no_other(project, sweep):
    jobs, failures = sweep(SEARCH, split_is_fastest, gpu="rtx5090")
    assert ([layout for layout, _ in jobs], failures) == (["1 × TP2", "2 × TP1", "1 × TP2"], {})  # PP2 cannot win
    ranked = [(one["layout"]["tp"], one["concurrency"]) for one in project.records().values() if not one["is_search"]]
    assert ranked == [(2, 32)]
    report([project.results])
    (best,) = project.rows("summary")
    assert (best["tp"], best["replicas"], best["output_tok_s"]) == ("2", "1", "3200")


def test_a_search_whose_last_run_was_copied_late_still_says_what_it_did_not_start(project, sweep):
    sweep(SEARCH, split_is_fastest, gpu="rtx5090")
    (project.results / "skipped.json").unlink()
    assert sweep(SEARCH, split_is_fastest, gpu="rtx5090") == ([], {})
    assert ["it cannot win" in cell.reason for cell in load([project.results]).skipped] == [True]


def test_on_nvlink_a_layout_without_peer_to_peer_loses_the_search_however_fast(project, sweep):
    def without_peer_to_peer(made):
        if made.record["layout"]["replicas"] == 1:
            made.record["provenance"] |= {"interconnect": "nvlink", "p2p_disabled": True}

    assert sweep(SEARCH, split_is_fastest, without_peer_to_peer)[1] == {}
    report([project.results])
    (best,) = project.rows("summary")
    fastest = max(project.rows(), key=lambda row: float(row["output_tok_s"]))
    assert (fastest["tp"], fastest["verdict"], "no-peer-to-peer" in fastest["findings"]) == ("2", "invalid", True)
    assert (best["tp"], best["pp"]) == ("1", "1")


def test_a_cell_that_failed_on_one_host_is_no_longer_listed_once_another_has_measured_it(project, plan):
    bad, good = (plan({}, host) for host in ("bad", "good"))
    for host in (bad, good):
        host.begin(os.getpid())
        host.publish()
    bad.note_failure(bad.next().id, Failure("uncorrectable ECC error"))
    bad.next()
    assert [cell.reason for cell in load([project.results]).skipped] == ["uncorrectable ECC error"]

    job = good.next().job
    store_runs(project.results, job.setup, job.schedule)
    assert (good.next().failures, load([project.results]).skipped) == ({}, [])


def test_the_datacenter_study_makes_three_steady_runs_for_each_model(sweep, plan):
    jobs, failures = sweep("datacenter")
    assert (jobs, failures) == ([(layout, [256, 128, 64]) for layout in ("8 × TP1", "2 × TP4", "1 × TP8")], {})
    assert {cell.job.schedule.start for cell in plan("datacenter").cells} == {"mid-stream"}


def test_the_consumer_study_has_six_jobs_on_four_rtx_5090s(plan):
    cells = plan("consumer", gpu="rtx5090").probed(probes.sound(hardware.RTX_5090)).cells
    found = [(cell.job.model.id.split("/")[1].split("-")[0], cell.reason or str(cell.job.layout)) for cell in cells]
    assert sorted(found) == [
        ("GLM", "1 × PP4"),
        *[("GLM", "one replica needs 4 GPUs")] * 2,
        ("Meta", "1 × PP2"),
        ("Meta", "2 × PP2"),
        ("Meta", "one replica needs 2 GPUs"),
        *(("Qwen3", f"{replicas} × TP1") for replicas in (1, 2, 4)),
    ]
    assert {(*cell.job.schedule.concurrency, cell.job.schedule.start) for cell in cells} == {(400, "mid-stream")}


def test_the_window_study_reports_each_way_of_measuring_and_compares_the_windows(project, sweep, capsys):
    assert sweep("window") == ([("1 × TP1", [128] * repeats) for repeats in (1, 3, 1)], {})
    report([project.results], details=True)
    rows = {row["variant"]: (row["measure"], row["repeats"]) for row in project.rows("summary")}
    assert rows == {"long-window": ("steady", "1"), "short-window": ("steady", "3"), "batch": ("batch", "1")}
    assert re.search(r"Variant +long-window \(baseline\) +short-window", capsys.readouterr().out)


@pytest.mark.parametrize(("seconds_left", "begins"), [(100, False), (600, True)])
def test_a_budget_below_one_start_begins_no_job(plan, seconds_left, begins):
    planned = plan({})
    planned.begin(os.getpid())
    allowed = budget.for_step(seconds_left, planned.next(), [], [], time_left.experience_of(planned.cells, []))
    assert (allowed is not None) == begins
