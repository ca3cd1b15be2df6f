"""One host's way through a sweep, with made-up playbooks in place of a host. No figure here is a measurement."""

import json
import os
import time
from dataclasses import dataclass, field, replace
from functools import partialmethod
from unittest.mock import Mock

import pytest
from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.connection import ssh

from rentbench.analysis.runs import load
from rentbench.commands.run import conclude
from rentbench.control.inventory import Host
from rentbench.control.playbooks import PlayResult
from rentbench.plugins.plugin_utils.errors import InputError
from rentbench.plugins.plugin_utils.protocol import wire
from rentbench.plugins.plugin_utils.protocol.messages import BenchJob, News
from rentbench.plugins.plugin_utils.protocol.reconnecting import ssh_retries
from rentbench.sweep.ending import HostState
from rentbench.sweep.handle import HostHandle
from rentbench.sweep.invocation import Invocation
from rentbench.sweep.meter import Meter
from rentbench.sweep.screen import Screen
from rentbench.sweep.worker import Worker
from support import hardware, probes
from support.records import store_runs

QWEN, AIR = "Qwen/Qwen2.5-7B-Instruct", "cpatonn/GLM-4.5-Air-AWQ-4bit"
STUDY = {"models": [QWEN, AIR], "concurrency": 8, "gpus": 2, "on_finish": "echo finished: $RENTBENCH_STATUS"}
PROBE = probes.sound(hardware.HGX_H100)


@dataclass
class MadePlaybooks:
    plan: object
    trouble: object  # given a playbook's name and its job, the result of a failure or None
    played: list = field(default_factory=list)
    jobs: list = field(default_factory=list)
    verbosity = 0

    def run(self, name, variables, on_event, on_news, should_cancel):
        job = wire.decode(BenchJob, variables["rentbench_job"]["bench"]) if name == "measure" else None
        self.played.append(name)
        if should_cancel():
            return PlayResult(cancelled=True)
        if failure := self.trouble(name, job):
            return failure
        if name == "provision":
            self.plan.probed(PROBE).begin(os.getpid())
            self.plan.results.host_folder("box").mkdir(parents=True, exist_ok=True)
            (self.plan.results.host_folder("box") / "probe.json").write_text(json.dumps(PROBE))
        elif job:
            self.jobs.append(job)
            on_news(News("box", "a line that ends in ...", ongoing=False))
            store_runs(self.plan.results.folder, job.setup, job.schedule, earlier=job.earlier)
        return PlayResult(results={"box": [{"collected": True}]})


@pytest.fixture
def work(sweep):
    def run(study=STUDY, trouble=lambda name, job: None, budget=None, **variables):
        plan = sweep(study, **variables)
        meter, invocation = Meter("box", plan.usd_per_hour), Invocation(plan.begin(os.getpid()), budget)
        playbooks = MadePlaybooks(plan, trouble)
        invocation.handles["box"] = HostHandle(
            Host("box", (), {}, {}), plan, playbooks, meter, Screen([meter]), invocation.interrupted
        )
        worker = Worker(plan, invocation.handles["box"], invocation)
        worker.playbooks, worker.meter = playbooks, meter
        plan.publish()
        worker.work()
        return worker

    return run


def failing(when, *, lost=False):
    failure = PlayResult({"box": "it broke"}, {"box"} if lost else set())
    return lambda name, job: failure if when(name, job) else None


def test_a_sweep_provisions_measures_each_cell_stops_and_finishes_and_a_second_measures_nothing(work, capsys):
    first = work()
    assert (first.playbooks.played, first.failed) == (["provision", "measure", "measure", "stop"], False)
    printed = capsys.readouterr().out
    assert "finished: ok" in printed
    assert "box: a line that ends in ...\n" in printed
    assert work().playbooks.played == ["provision", "stop"]


def test_a_cell_that_fails_costs_only_itself_and_the_report_says_why(work, project, capsys):
    worker = work(trouble=failing(lambda name, job: job and job.setup.model == QWEN))
    loaded = load([project.results])
    assert (worker.failed, [run.record.model for run in loaded.runs]) == (True, [AIR])
    assert [(cell.model, cell.reason) for cell in loaded.skipped] == [(QWEN, "it broke")]
    assert "finished: failed" in capsys.readouterr().out


def test_a_host_that_keeps_failing_leaves_its_cells_to_a_working_one_and_is_ended(work, sweep, capsys):
    study = STUDY | {"models": [f"acme/{name}" for name in ("one", "two", "three", "four")]}
    planned = sweep(study).probed(PROBE)
    peer = replace(planned, machine=replace(planned.machine, host="peer"))
    peer.begin(os.getpid())
    peer.next()
    worker = work(study, failing(lambda name, job: job))
    assert worker.playbooks.played == ["provision", "measure", "measure", "stop"]
    assert (worker.failed, worker.meter.billing) == (True, False)
    assert "the other hosts take its remaining cells" in capsys.readouterr().out


def test_a_layout_that_fails_in_a_search_is_listed_and_fails_nothing(work, project):
    study = STUDY | {"models": [QWEN], "layout": "search"}
    worker = work(study, failing(lambda name, job: job and job.setup.layout.tp == 2))
    assert not worker.failed
    assert [(cell.layout, cell.reason) for cell in load([project.results]).skipped] == [("1 × TP2", "it broke")]


@pytest.mark.parametrize("lost_in", ["provision", "measure"])
def test_a_lost_hosts_cells_are_listed_until_they_are_measured(work, project, lost_in):
    worker = work(trouble=failing(lambda name, job: name == lost_in, lost=True))
    assert (worker.failed, worker.meter.billing, "stop" in worker.playbooks.played) == (True, True, False)
    assert [(cell.model, cell.reason) for cell in load([project.results]).skipped] == [
        (model, "Host box was lost or refused: it broke") for model in (QWEN, AIR)
    ]
    work()
    assert load([project.results]).skipped == []


def test_a_budget_reaches_the_host_as_deadlines_or_starts_nothing(work, project):
    broke = work(budget=0.01)
    assert (broke.playbooks.played, broke.failed) == (["provision", "stop"], True)
    assert {"budget" in cell.reason for cell in load([project.results]).skipped} == {True}
    first, _ = work(budget=1000).playbooks.jobs
    assert first.deadlines.first_run > first.deadlines.later_runs


def test_the_budget_counts_the_time_that_this_computer_sleeps(work, project, monkeypatch):
    def sleep_through_provisioning(name, job):
        if name == "provision":
            monkeypatch.setattr(time, "time", lambda awake=time.time: awake() + 10 * 3600)

    worker = work(trouble=sleep_through_provisioning, budget=100)
    assert (worker.playbooks.jobs, worker.meter.billing) == ([], False)
    assert worker.meter.usd == pytest.approx(10 * worker.plan.usd_per_hour, rel=0.01)


def test_even_a_bug_in_the_runner_ends_the_host(work, capsys):
    worker = work(trouble=lambda name, job: job and 1 / 0)
    assert (worker.playbooks.played[-1], worker.failed, worker.meter.billing) == ("stop", True, False)
    assert "ZeroDivisionError" in capsys.readouterr().out


@pytest.mark.parametrize("collected", [True, False])
def test_after_a_failed_stop_a_host_is_ended_only_if_its_records_are_here(work, collected):
    failure = PlayResult({"box": "replica-0 outlived SIGKILL"}, results={"box": [{"collected": collected}]})
    worker = work(trouble=lambda name, job: failure if name == "stop" else None)
    assert (worker.failed, worker.meter.billing) == (True, not collected)


@pytest.mark.parametrize("timeout_s", [1, 15, 26, 27, 600])
def test_ansible_retries_ssh_for_the_timeout_and_no_longer_than_it_must(timeout_s, monkeypatch):
    """The pauses are those of Ansible's own loop."""
    pauses = []
    monkeypatch.setattr(ssh, "time", Mock(sleep=pauses.append))
    connection = Mock(get_option={"reconnection_retries": ssh_retries(timeout_s)}.get)
    with pytest.raises(AnsibleConnectionFailure):
        ssh._ssh_retry(Mock(side_effect=AnsibleConnectionFailure, __name__="run"))(connection, [b"ssh"])
    assert sum(pauses[:-1]) < timeout_s <= sum(pauses)


@pytest.mark.parametrize("error", [ZeroDivisionError, InputError("the disk is full")])
def test_a_report_that_fails_does_not_keep_the_host_that_holds_the_results(work, project, monkeypatch, capsys, error):
    monkeypatch.setattr(HostState, "__init__", partialmethod(HostState.__init__, holds_results=True))
    worker = work(on_finish_saves_results=True)
    assert worker.meter.billing
    monkeypatch.setattr("rentbench.report.command.report", Mock(side_effect=error))
    assert (conclude([worker], project.results), worker.meter.billing) == (1, False)
    printed = capsys.readouterr()
    assert ("finished: ok" in printed.out, "error: " in printed.err) == (True, True)


def test_the_time_left_is_told_once_there_is_a_run(work, capsys):
    work()
    first, second = capsys.readouterr().out.split(f"{AIR} on 2")
    assert "Left on this host" not in first
    assert second.count("Left on this host, besides downloads: ") == 1
