"""Findings, provoked on real vLLM. Most share one pair of replicas, through serve.yml and bench.yml."""

import contextlib
import json
import os
import subprocess
import sys
import urllib.request

import psutil
import pytest

from rentbench.analysis.runs import load
from support.nspawn import wait_until
from support.project import LOCAL_PREFIX, Project, findings, left_running, on_this_computer

pytestmark = pytest.mark.slow

MODEL = "rentbench/tiny-2-layers"
STUDY = {"models": [MODEL], "workload": {"input_len": 300, "output_len": 32}, "concurrency": 8, "min_duration_s": 0}


def client_is_running():
    return any("bench" in process.cmdline() and "serve" in process.cmdline() for process in left_running(LOCAL_PREFIX))


@contextlib.contextmanager
def busy_loops(count):
    loops = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


class TestOnOneFleet:
    @pytest.fixture(scope="class")
    @classmethod
    def fleet(cls, tmp_path_factory):
        project = Project(tmp_path_factory.mktemp("fleet"))
        project.write("study.yml", STUDY)
        with on_this_computer(project) as port:
            project.playbook("playbooks/provision.yml")
            project.playbook("playbooks/serve.yml")
            yield project, port

    @pytest.fixture
    def measure(self, fleet):
        """Measures with some settings changed, and gives the new runs in order."""
        project, _ = fleet

        def run(meanwhile=None, status=0, **settings):
            earlier = project.records().keys()
            running = project.start_playbook(
                "playbooks/bench.yml", **{f"rentbench_{k}": v for k, v in settings.items()}
            )
            if meanwhile:
                wait_until(client_is_running, "the client")
                meanwhile()
            running.finish(status)
            runs = [run for run in load([project.results]).runs if run.name not in earlier]
            return sorted(runs, key=lambda run: run.record.started_at)

        return run

    def test_ten_healthy_runs_have_no_untrue_finding(self, measure):
        """This needs an idle machine: other work on it is a true `cpu-contention`, as is a hypervisor's."""
        runs = measure(concurrency=[4, 16], repeats=5, waves=6, min_duration_s=5)
        assert len(runs) == 10
        for run in runs:
            busy = run.client.completed * run.client.mean_latency_s / run.client.duration / run.record.concurrency
            ours = [name for name, found in run.assessment.findings.items() if "hypervisor" not in found.evidence]
            assert ours == ([] if busy >= 0.9 else ["short-run"])
            assert run.record.provenance.client == "rust"
        assert any("cpu-contention" not in run.assessment.not_checked for run in runs)

    def test_busy_loops_beside_the_run(self, measure):
        with contextlib.ExitStack() as stack:
            count = 2 * len(os.sched_getaffinity(0)) + 1
            (run,) = measure(lambda: stack.enter_context(busy_loops(count)), num_prompts=160)
        assert run.assessment.findings["cpu-contention"].evidence.startswith("Other programs used")
        assert run.verdict == "warning"

    def test_a_curve_that_is_still_rising(self, fleet, measure):
        project, _ = fleet
        measure(concurrency=[2, 16], workload={"input_len": 16})
        project.rentbench("report", project.results)
        assert "unsaturated" in findings(next(row for row in project.rows("summary") if row["input_len"] == "16"))

    def test_a_run_that_is_too_short(self, measure):
        (run,) = measure(num_prompts=10)
        assert "short-run" in run.findings

    def test_replayed_prompts(self, measure):
        first, second = measure(repeats=2, client_args={"--seed": 7, "--extra-body": "{}"})
        assert "cache-hits" not in first.findings
        assert ("cache-hits" in second.findings, second.verdict) == (True, "invalid")

    def test_other_traffic_on_a_replica(self, fleet, measure):
        body = json.dumps({"model": MODEL, "prompt": [5, 6], "max_tokens": 300, "ignore_eos": True}).encode()
        request = urllib.request.Request(
            f"http://127.0.0.1:{fleet[1] + 1}/v1/completions", body, {"Content-Type": "application/json"}
        )
        (run,) = measure(lambda: urllib.request.urlopen(request).close(), num_prompts=100)
        assert ("counter-mismatch" in run.findings, run.verdict) == (True, "invalid")

    def test_the_python_client(self, measure):
        (run,) = measure(client="python")
        assert (run.record.provenance.client, run.client.completed, run.client.total_output_tokens) == (
            "python",
            32,
            1024,
        )
        assert run.verdict != "invalid"

    def test_conversations_are_reported_by_turn(self, fleet, measure):
        project, _ = fleet
        turns = {"kind": "multi-turn", "turns": 3, "prefix_len": 128, "input_len": 100, "output_len": 16}
        *_, run = waves = measure(workload=turns | {"conversations": 16, "think_time_s": 0.1}, concurrency=4)
        assert [(wave.client.completed, wave.verdict != "invalid") for wave in waves] == [(12, True)] * 4
        project.rentbench("report", project.results)
        row = next(row for row in project.rows() if row["key"] == run.record.key)
        assert min(float(row[name]) for name in ("first_turn_ttft_ms", "later_turns_ttft_ms", "prefix_hit_rate")) > 0
        assert "by turn" in (project.results / "report.md").read_text().lower()

    def test_a_replica_that_is_killed(self, measure):
        """Last, since it ends the fleet."""
        victim = psutil.Process(int((LOCAL_PREFIX / "run/replica-1/group").read_text()))
        (run,) = measure(victim.kill, status=2, num_prompts=400)
        assert set(run.findings) >= {"replica-down", "failed-requests"}
        assert left_running(LOCAL_PREFIX / "run") == []


@pytest.mark.extended
def test_a_kv_cache_that_is_too_small(project):
    blocks = {"--kv-cache-memory-bytes": 12 * 128 * 2048}  # 12 blocks, where each sequence takes 3
    project.write("study.yml", STUDY | {"gpus": 1, "server_args": blocks, "concurrency": 16, "waves": 12})
    with on_this_computer(project):
        project.run()
    assert "kv-starved" in findings(project.rows()[0])
    assert [record["evidence"]["backlog"] for record in project.records().values()] == [True]
