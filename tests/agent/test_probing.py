"""A load probe: vLLM's real Rust client against the stand-in engine."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import combinations

import psutil
import pytest

from rentbench.plugins.agent.measuring.client import InstalledClient
from rentbench.plugins.agent.measuring.measurement import Measurement
from rentbench.plugins.agent.measuring.probing import Probing
from rentbench.plugins.plugin_utils.engines.vllm.client import probe_client
from rentbench.plugins.plugin_utils.records import keys, run_folder
from rentbench.plugins.plugin_utils.records.workload import Workload
from rentbench.plugins.plugin_utils.search.load_probe import PlannedProbe, Window
from support import engine
from support.jobs import bench_job
from support.nspawn import wait_until

WORKLOAD = Workload(input_len=100, output_len=480)
JOB = replace(
    bench_job([], WORKLOAD), probe_client=probe_client(WORKLOAD, {}, trust_remote_code=False), stall_timeout_s=300
)
PROBE = PlannedProbe(keys.load_probe("setup"), 24, least_s=1)


def probe(server, job=JOB, kind="rust", planned=PROBE, **knobs):
    server.steer(**knobs)
    client = InstalledClient(kind, engine.rust_client(), job.client)
    return Measurement(job, server, client, server.folder / "runs").probe(planned)


def test_the_ordinary_requests_are_due_well_after_the_staggered_ones():
    """Requests that are due together race for the client's slots."""
    due_s = [request.at_s for request in Probing(Window(PROBE, WORKLOAD, 1, 256)).requests.requests]
    assert min(due_s[24:]) - max(due_s[:24]) > 0.2


def test_staggered_requests_are_sent_the_counters_are_read_and_the_engine_is_idle_afterwards(server):
    (calls := server.folder / "calls.jsonl").touch()
    trial, error = probe(server, token_seconds=0.002, records_lengths=True)
    sent = [call["lengths"] for call in engine.read_calls(calls, "request")]
    outputs = [output for prompt, output in sent if prompt + output == WORKLOAD.sequence_len]
    assert sorted(output for output in outputs if output != 480) == list(range(10, 480, 20))
    assert 480 in outputs
    assert (error, trial.valid, trial.rate) == (None, True, 0)
    assert server.target.front.metrics()["running"] == 0

    stored = run_folder.read(server.folder / "runs" / trial.name)
    assert stored.record.evidence.reading == trial.reading
    counted = zip(stored.samples["t"], stored.samples["replicas"][0]["generation_tokens"], strict=True)
    windows = [(end - start, after - before) for (start, before), (end, after) in combinations(counted, 2)]
    assert pytest.approx((trial.reading.window_s, trial.reading.window_s * trial.reading.rate)) in windows


@pytest.mark.parametrize("server", [{"capacity": 4}], indirect=True)
def test_a_queue_shows_how_many_requests_the_engine_holds(server):
    trial, _ = probe(server, token_seconds=0.0005)
    assert (trial.reading.backlog, trial.reading.fills_at) == (True, 4)


def test_an_engine_that_dies_in_a_probe_has_crashed(server):
    trial, error = probe(server, token_seconds=0.004, die_after=40)
    assert (trial.crashed, trial.unsendable, trial.reading) == (True, False, None)
    assert "went down" in error


def test_a_client_that_cannot_send_it_says_so(server):
    too_old = replace(JOB.probe_client, arguments=[*JOB.probe_client.arguments, "--unknown-flag"])
    for trial, _ in (probe(server, kind="python"), probe(server, replace(JOB, probe_client=too_old))):
        assert (trial.unsendable, trial.valid, trial.crashed) == (True, False, False)


def test_a_client_that_is_killed_is_no_reason_to_give_up_probes(server):
    with ThreadPoolExecutor() as threads:
        probing = threads.submit(probe, server, planned=replace(PROBE, least_s=60), token_seconds=0.004)
        wait_until(lambda: server.target.front.metrics()["first_tokens"] > 40, "requests beyond the warm-up")
        (client,) = (child for child in psutil.Process().children() if child.name() == "vllm-rs")
        client.kill()
        trial, error = probing.result()
    assert (trial.valid, trial.unsendable) == (False, False)
    assert "gave no result" in error
