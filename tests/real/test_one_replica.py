"""Findings and users' own traffic, on one start of one real replica, through serve.yml and bench.yml."""

import json
import random
import stat
from statistics import median

import httpx2
import pytest

from support import real_vllm
from support.project import findings
from support.reports import content_in

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("one-replica")]

BLOCK_TOKENS, BLOCK_BYTES = 128, 128 * 2048
STUDY = {
    "models": [real_vllm.TINY],
    "gpus": 1,
    "server_args": {"--max-model-len": 1024, "--kv-cache-memory-bytes": 48 * BLOCK_BYTES},
    "workload": {"input_len": 300, "output_len": 16},
    "concurrency": 8,
    "min_duration_s": 0,
}
PRIVATE = "w4001 w4002 w4003"


@pytest.fixture(scope="module")
def replica(tmp_path_factory):
    with real_vllm.served(tmp_path_factory.mktemp("one-replica"), STUDY) as served:
        yield served


@pytest.fixture(scope="module")
def twice_the_same_few_prompts(replica):
    return replica.measure(num_prompts=10, repeats=2, client_args={"--seed": 7, "--extra-body": "{}"})


def test_a_run_of_less_than_two_waves_is_too_short(twice_the_same_few_prompts):
    assert "short-run" in twice_the_same_few_prompts[0].findings


def test_prompts_that_an_earlier_run_left_in_the_cache_make_a_run_invalid(twice_the_same_few_prompts):
    first, second = twice_the_same_few_prompts
    assert "cache-hits" not in first.findings
    assert ("cache-hits" in second.findings, second.verdict) == (True, "invalid")


def test_other_traffic_on_a_replica_makes_a_run_invalid(replica):
    def ask():
        body = {"model": real_vllm.TINY, "prompt": [5, 6], "max_tokens": 50, "ignore_eos": True}
        url = f"http://127.0.0.1:{replica.host.port + 1}/v1/completions"
        httpx2.post(url, json=body, timeout=None, trust_env=False).raise_for_status()

    (run,) = replica.measure(ask, concurrency=4, num_prompts=48)
    assert ("counter-mismatch" in run.findings, run.verdict) == (True, "invalid")


def test_a_kv_cache_that_is_too_small_keeps_requests_waiting(replica):
    """Each request takes 8 of the 48 blocks. A queue is seen only in samples, which are a second apart.

    vLLM sets its gauges when a step ends, so during a prefill they still show the room that the last requests freed.
    Long answers make most samples fall in decode steps, when they show a full cache.
    """
    run = replica.measure_for(8, num_prompts=48, concurrency=16, workload={"input_len": 900, "output_len": 120})
    assert "kv-starved" in run.findings
    assert run.record.evidence.backlog is True


def test_a_curve_that_is_still_rising_is_unsaturated(replica):
    """A step of this model costs nearly the same at either load, so the gain is far above any noise."""
    replica.measure(concurrency=[2, 16], workload={"input_len": 16})
    replica.project.rentbench("report", replica.project.results)
    (row,) = (row for row in replica.project.rows("summary") if row["input_len"] == "16")
    assert "unsaturated" in findings(row)


def test_conversations_are_reported_by_turn(replica):
    project = replica.project
    turns = {"kind": "multi-turn", "turns": 3, "prefix_len": 128, "input_len": 100, "output_len": 16}
    waves = replica.measure(workload=turns | {"conversations": 8, "think_time_s": 0.1}, concurrency=4)
    assert [(wave.client.completed, wave.verdict != "invalid") for wave in waves] == [(12, True)] * 2
    project.rentbench("report", project.results)
    (row,) = (row for row in project.rows() if row["key"] == waves[-1].record.key)
    assert min(float(row[name]) for name in ("first_turn_ttft_ms", "later_turns_ttft_ms", "prefix_hit_rate")) > 0
    assert "by turn" in (project.results / "report.md").read_text().lower()


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_a_trace_is_replayed_with_its_lengths_times_and_prefixes(replica):
    draw, trace = random.Random(1), []
    for place in range(40):
        length = draw.randint(260, 500)
        hashes = [0, 1, *range(10 * place + 10, 10 * place + 12)][: -(-length // BLOCK_TOKENS)]
        row = {"timestamp": 5000 + place // 2 * 200, "input_length": length, "output_length": draw.randint(1, 12)}
        trace.append(row | {"hash_ids": hashes})
    too_long = {"timestamp": 6000, "input_length": 1100, "output_length": 5, "hash_ids": list(range(900, 909))}
    replica.project.write("trace.jsonl", lines([*trace, too_long]))

    (run,) = replica.measure(workload={"kind": "file", "path": "trace.jsonl"}, rate="recorded")
    timings, (engine,) = replica.project.records("timings.json")[run.name], replica.engines(run)
    for side, counter in (("input", "prompt_tokens"), ("output", "generation_tokens")):
        assert timings[f"{side}_len"] == [row[f"{side}_length"] for row in trace]
        assert engine[counter][-1] == sum(timings[f"{side}_len"])
    late_ms = [sent - (row["timestamp"] - 5000) for sent, row in zip(timings["start_ms"], trace, strict=True)]
    # A busy machine delays a few requests. A wrong origin moves them all, and a wrong pace moves the halves apart.
    assert abs(median(late_ms)) < 1000
    assert abs(median(late_ms[20:]) - median(late_ms[:20])) < 300
    assert engine["prefix_hits"][-1] == 39 * 2 * BLOCK_TOKENS
    assert (run.verdict, "left-out" in run.findings) == ("warning", True)


def words(first, count):
    return " ".join(f"w{first + place}" for place in range(count))


@pytest.fixture(scope="module")
def repetitive_text(replica):
    """The layout's own runs under --tune, made on the replica that is up. Returns them and their workload."""
    rows = ({"prompt": " ".join([words(10 * n + 10, 5)] * 6), "output_tokens": 48} for n in range(200))
    workload = {"kind": "file", "path": str(replica.project.write("repeats.jsonl", lines(rows)))}
    return replica.measure(workload=workload, layout="search", concurrency=4), workload


def test_an_engine_that_does_not_speculate_has_no_acceptance(repetitive_text):
    (run,), _ = repetitive_text
    assert (run.verdict != "invalid", run.metrics.draft_acceptance) == (True, None)


@pytest.fixture(scope="module")
def private_chats(replica):
    """Five chats that fit and one that does not, sent for two rounds while Ansible says all that it can."""
    system = {"role": "system", "content": f"{PRIVATE} {words(10, 297)}"}
    chats = [
        [system, {"role": "user", "content": words(500 + n, size)}, {"role": "assistant", "content": words(4, 1 + n)}]
        for n, size in enumerate((10, 20, 30, 40, 50, 3000))
    ]
    replica.project.write("chats.jsonl", lines({"messages": messages} for messages in chats))
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(replica.project.env, "ANSIBLE_VERBOSITY", "4")
        (run,) = replica.measure(workload={"kind": "file", "path": "chats.jsonl"}, rate=10, num_prompts=10)
    return run


def test_chats_are_sent_at_a_rate_and_share_prefixes_only_within_a_round(replica, private_chats):
    """In the second round, a number stands before each prompt."""
    timings = replica.project.records("timings.json")[private_chats.name]
    sent = sorted(zip(timings["input_len"], timings["output_len"], strict=True))
    assert sent == [(310 + 10 * n + lap, 1 + n) for n in range(5) for lap in (0, 1)]
    assert replica.engines(private_chats)[0]["prefix_hits"][-1] == 8 * 2 * BLOCK_TOKENS
    assert (private_chats.verdict, "left-out" in private_chats.findings) == ("warning", True)


def holding_prompts(*folders):
    files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return [path for path in files if PRIVATE.encode() in path.read_bytes()]


@pytest.mark.usefixtures("private_chats")
def test_prompts_are_in_one_private_file_on_the_host_until_it_is_stopped_and_never_in_the_results(replica):
    """This stops the replica, so no test after it can use that."""
    project, prefix = replica.project, replica.host.prefix
    (pool,) = holding_prompts(prefix / "run", prefix / "logs", prefix / "runs")
    assert stat.S_IMODE(pool.stat().st_mode) == 0o600
    project.rentbench("stop", "-i", "hosts.yml")
    assert not pool.parent.exists()
    project.rentbench("report", project.results)
    assert [path.name for path in holding_prompts(project.folder)] == ["chats.jsonl"]


def test_tune_tries_n_gram_speculation_on_repetitive_text_and_reports_its_acceptance(replica, repetitive_text):
    project, (_, workload) = replica.project, repetitive_text
    earlier = project.records().keys()
    status = int(not all(cell.best for cell in content_in(project.results).cells))  # other tests spoil their runs
    output = project.run("--tune", "--set", "concurrency=4", "--set", f"workload={json.dumps(workload)}", status=status)
    assert "Failed" not in output
    made = {name: record for name, record in project.records().items() if name not in earlier}
    ((name, record),) = ((name, one) for name, one in made.items() if "n-gram" in one["tried"]["settings"])
    assert "--speculative-config" in record["provenance"]["server_command"]
    (engine,) = project.records("samples.json")[name]["replicas"]
    accepted, drafted = engine["accepted_tokens"][-1], engine["draft_tokens"][-1]
    assert 0 < accepted <= drafted
    (row,) = (row for row in project.rows("summary") if "n-gram" in row["tried"])
    assert (float(row["draft_acceptance"]), row["failed"]) == (pytest.approx(accepted / drafted, abs=1e-4), "0")
    assert f"{accepted / drafted:.0%} of its draft tokens were accepted" in " ".join(output.split())
