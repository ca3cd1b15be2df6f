"""What only an idle machine can show, on one start of two real replicas. Other tests would be a true cpu-contention."""

import contextlib
import os
import subprocess
import sys

import psutil
import pytest

from support import real_vllm
from support.project import left_running

pytestmark = [pytest.mark.slow, pytest.mark.alone]

BATCH_LIMIT = 128  # of each replica, by default on a CPU
STUDY = {
    "models": [real_vllm.TINY],
    "workload": {"input_len": 300, "output_len": 32},
    "concurrency": 8,
    "min_duration_s": 0,
    "env": {"NEVER_FORK": 1},  # see support/quick_start.py
}


@pytest.fixture(scope="module")
def replicas(tmp_path_factory):
    with real_vllm.served(tmp_path_factory.mktemp("idle"), STUDY) as served:
        yield served


@pytest.fixture(scope="module")
def healthy_runs(replicas):
    runs = replicas.measure(concurrency=[4, 16], repeats=2, waves=6, min_duration_s=4)
    assert len(runs) == 4
    return runs


def test_both_replicas_work_and_count_the_tokens_that_the_client_counts(replicas, healthy_runs):
    for run in healthy_runs:
        first, second = (engine["generation_tokens"][-1] for engine in replicas.engines(run))
        assert min(first, second) > 0
        assert first + second == run.client.total_output_tokens


def test_healthy_runs_have_no_untrue_finding(healthy_runs):
    """Time that a hypervisor takes is a true finding, and so is a run that could not keep its slots full."""
    for run in healthy_runs:
        busy = run.client.completed * run.window.latency_s / run.client.duration / run.record.concurrency
        ours = [name for name, found in run.assessment.findings.items() if "hypervisor" not in found.evidence]
        assert ours == ([] if busy >= 0.9 else ["short-run"])
        assert run.record.provenance.client == "rust"
    assert any("cpu-contention" not in run.assessment.not_checked for run in healthy_runs)


@pytest.mark.parametrize("load", [{"concurrency": 16}, {"rate": [8]}], ids=["concurrency", "rate"])
def test_healthy_steady_runs_pass_every_check_of_their_window(replicas, load):
    runs = replicas.measure(min_duration_s=2, **load)
    for run in runs:
        ours = [name for name, found in run.assessment.findings.items() if "hypervisor" not in found.evidence]
        if (run.record.concurrency or 0) >= 0.9 * 2 * BATCH_LIMIT:  # a search on a fast computer truly gets there
            ours = [name for name in ours if name != "batch-limit"]
        assert (run.record.measure, ours) == ("steady", [])
        assert not {"counter-mismatch", "window-mismatch", "cache-hits"} & set(run.assessment.not_checked)
    assert not runs[-1].record.is_search


def test_busy_loops_beside_a_run_are_found(replicas):
    with contextlib.ExitStack() as stack:

        def start_loops():
            for _ in range(2 * len(os.sched_getaffinity(0))):
                loop = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
                stack.callback(loop.kill)

        (run,) = replicas.measure(start_loops, concurrency=8, num_prompts=100)
    assert run.assessment.findings["cpu-contention"].evidence.startswith("Other programs used")
    assert run.verdict == "warning"


def test_a_replica_that_is_killed_fails_the_run_and_the_other_is_stopped(replicas):
    """This comes last, since it ends the replicas. It is here because only this module keeps two of them up."""
    victim = psutil.Process(int((replicas.host.prefix / "run/replica-1/group").read_text()))
    (run,) = replicas.measure(victim.kill, status=2, concurrency=8, num_prompts=200)
    assert set(run.findings) >= {"replica-down", "failed-requests"}
    assert left_running(replicas.host.prefix / "run") == []
