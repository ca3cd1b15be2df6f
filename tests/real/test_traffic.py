"""Users' own traffic on real vLLM, through the playbooks and with one start of the replicas."""

import json
import random
import stat

import pytest

from support.project import LOCAL_PREFIX, findings, on_this_computer

pytestmark = pytest.mark.slow

PRIVATE = "w4001 w4002 w4003"


def words(first, count):
    return " ".join(f"w{first + place}" for place in range(count))


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def holding_prompts(*folders):
    files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return [path for path in files if PRIVATE.encode() in path.read_bytes()]


def test_a_trace_is_replayed_and_private_prompts_are_sent_at_a_rate(project):
    draw, trace = random.Random(1), []
    for place in range(40):
        length = draw.randint(260, 500)
        hashes = [0, 1, *range(10 * place + 10, 10 * place + 12)][: -(-length // 128)]
        row = {"timestamp": 5000 + place // 2 * 200, "input_length": length, "output_length": draw.randint(1, 12)}
        trace.append(row | {"hash_ids": hashes})
    too_long = {"timestamp": 6000, "input_length": 1100, "output_length": 5, "hash_ids": list(range(900, 909))}
    project.write("trace.jsonl", lines([*trace, too_long]))
    system = {"role": "system", "content": f"{PRIVATE} {words(10, 297)}"}
    chats = [
        [system, {"role": "user", "content": words(500 + n, size)}, {"role": "assistant", "content": words(4, 1 + n)}]
        for n, size in enumerate((10, 20, 30, 40, 50, 3000))
    ]
    project.write("chats.jsonl", lines({"messages": messages} for messages in chats))
    study = {"models": ["rentbench/tiny-2-layers"], "gpus": 1, "server_args": {"--max-model-len": 1024}}
    project.write("study.yml", study | {"workload": {"kind": "file", "path": "trace.jsonl"}, "rate": "recorded"})

    with on_this_computer(project):
        for playbook in ("provision", "serve", "bench"):
            project.playbook(f"playbooks/{playbook}.yml")
        project.env["ANSIBLE_VERBOSITY"] = "4"
        chat = {"rentbench_workload": {"path": "chats.jsonl"}, "rentbench_rate": 10, "rentbench_num_prompts": 10}
        project.playbook("playbooks/bench.yml", **chat)
        del project.env["ANSIBLE_VERBOSITY"]
        (pool,) = holding_prompts(LOCAL_PREFIX / "run", LOCAL_PREFIX / "logs", LOCAL_PREFIX / "runs")
        assert stat.S_IMODE(pool.stat().st_mode) == 0o600
    assert not pool.parent.exists()
    project.rentbench("report", project.results)
    assert [path.name for path in holding_prompts(project.folder)] == ["chats.jsonl"]

    names = {record["rate"]: name for name, record in project.records().items()}
    timings, samples = project.records("timings.json"), project.records("samples.json")
    replay, (engine,) = timings[names["recorded"]], samples[names["recorded"]]["replicas"]
    for side, counter in (("input", "prompt_tokens"), ("output", "generation_tokens")):
        assert replay[f"{side}_len"] == [row[f"{side}_length"] for row in trace]
        assert engine[counter][-1] == sum(replay[f"{side}_len"])
    late_ms = [sent - (row["timestamp"] - 5000) for sent, row in zip(replay["start_ms"], trace, strict=True)]
    assert -1 <= min(late_ms) <= max(late_ms) < 1000
    assert engine["prefix_hits"][-1] == 39 * 256

    # The second time round, a number stands before each prompt.
    sent = sorted(zip(timings[names[10]]["input_len"], timings[names[10]]["output_len"], strict=True))
    assert sent == [(310 + 10 * n + lap, 1 + n) for n in range(5) for lap in (0, 1)]
    assert samples[names[10]]["replicas"][0]["prefix_hits"][-1] == 8 * 256
    assert [(row["verdict"], "left-out" in findings(row)) for row in project.rows()] == [("warning", True)] * 2
