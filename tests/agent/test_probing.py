"""A load probe: vLLM's real Rust client against the stand-in engine."""

from dataclasses import replace

import pytest

from rentbench.plugins.agent.measuring.client import InstalledClient
from rentbench.plugins.agent.measuring.measurement import Measurement
from rentbench.plugins.plugin_utils.engines.vllm.client import probe_client
from rentbench.plugins.plugin_utils.records import keys, run_folder
from rentbench.plugins.plugin_utils.records.workload import Workload
from rentbench.plugins.plugin_utils.search.load_probe import PlannedProbe
from support import engine
from support.jobs import bench_job

WORKLOAD = Workload(input_len=100, output_len=480)
JOB = replace(bench_job([], WORKLOAD), probe_client=probe_client(WORKLOAD, {}, trust_remote_code=False))
PROBE = PlannedProbe(keys.load_probe("setup"), 24, least_s=1)


def probe(server, job=JOB, kind="rust", **knobs):
    server.steer(**knobs)
    client = InstalledClient(kind, engine.rust_client(), job.client)
    return Measurement(job, server, client, server.folder / "runs").probe(PROBE)


def test_the_staggered_requests_go_first_and_the_engine_is_idle_afterwards(server):
    (calls := server.folder / "calls.jsonl").touch()
    trial, error = probe(server, token_seconds=0.004, records_lengths=True)
    sent = [call for call in engine.read_calls(calls, "request") if sum(call["lengths"]) == WORKLOAD.sequence_len]
    assert sorted(call["lengths"][1] for call in sent[:24]) == list(range(10, 480, 20))
    assert {call["lengths"][1] for call in sent[24:]} == {480}
    assert (error, trial.valid, trial.rate) == (None, True, 0)
    assert trial.reading.rate == pytest.approx(24 / 0.004, rel=0.35)
    assert server.target.front.metrics()["running"] == 0
    assert run_folder.read(server.folder / "runs" / trial.name).record.evidence.reading == trial.reading


@pytest.mark.parametrize("server", [{"capacity": 16}], indirect=True)
def test_a_queue_shows_how_many_requests_the_engine_holds(server):
    trial, _ = probe(server, token_seconds=0.001)
    assert (trial.reading.backlog, trial.reading.fills_at) == (True, 16)


def test_an_engine_that_dies_in_a_probe_has_crashed(server):
    trial, error = probe(server, token_seconds=0.004, die_after=40)
    assert (trial.crashed, trial.unsendable, trial.reading) == (True, False, None)
    assert "went down" in error


def test_a_client_that_cannot_send_it_says_so(server):
    too_old = replace(JOB.probe_client, arguments=[*JOB.probe_client.arguments, "--unknown-flag"])
    for trial, _ in (probe(server, kind="python"), probe(server, replace(JOB, probe_client=too_old))):
        assert (trial.unsendable, trial.valid, trial.crashed) == (True, False, False)


def test_a_client_that_is_killed_is_no_reason_to_give_up_probes(server, tmp_path):
    (killed := tmp_path / "client").write_text(f'#!/bin/sh\nexec timeout -s KILL 3 {engine.rust_client()} "$@"\n')
    killed.chmod(0o755)
    measurement = Measurement(JOB, server, InstalledClient("rust", killed, JOB.client), server.folder / "runs")
    server.steer(token_seconds=0.004)
    trial, error = measurement.probe(replace(PROBE, least_s=8))
    assert (trial.valid, trial.unsendable) == (False, False)
    assert "gave no result" in error
