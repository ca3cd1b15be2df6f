"""Reading users' traffic files: what `rentbench traffic` says of each form, and what it refuses."""

import json
import os

import pytest

from rentbench.commands.traffic import traffic
from rentbench.plugins.plugin_utils.config.traffic import formats, workloads
from rentbench.plugins.plugin_utils.errors import InputError
from rentbench.plugins.plugin_utils.records.workload import Workload
from support.traffic import lines, main_figures

CSV = "TIMESTAMP,ContextTokens,GeneratedTokens\n2026-01-01 10:00:00.5,1200,10\n2026-01-01 10:00:04.5,400,30\n"
QUESTION, ANSWER = "q" * 398, "a" * 80


@pytest.mark.parametrize(
    ("name", "expected", "longest", "shared"),
    [
        ("azure-code.csv", (8819, 2047.8, 27.9, 3435.9), 7437, None),
        ("mooncake-conversation-first-2000.jsonl", (2000, 13720.9, 352.3, 669), 123192, 0.294),
    ],
)
def test_the_published_traces(summary, shared_data, name, expected, longest, shared):
    found = summary((shared_data / "traces" / name).read_bytes())
    assert main_figures(found) == pytest.approx(expected, abs=0.051)
    assert (found["input_len"]["max"], found["shared"] and round(found["shared"], 3)) == (longest, shared)


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        "Requests of January\n\n" + CSV.replace(",", ";") + ";;\n",
        CSV.replace("1200", '"1,200"').replace("400", "400.0"),
        "model\tCompletion Tokens\tusage.prompt_tokens\tts\nm\t30\t400\t1767261604000\nm\t10\t1200\t1767261600000\n",
        "time_ms,input_tokens,output_tokens\n100,1200,10\n4100,400,30\n",
        lines(
            {"created": 1767261600, "usage": {"prompt_tokens": 1200, "completion_tokens": 10}},
            {"created": 1767261604, "response": {"usage": {"prompt_tokens": 400, "completion_tokens": 30}}},
        ),
        json.dumps(
            [
                {"startTime": "2026-01-01T11:00:00+01:00", "prompt_tokens": "1200", "completion_tokens": 10},
                {"startTime": "2026-01-01T10:00:04Z", "prompt_tokens": 400, "completion_tokens": 30},
            ],
            indent=2,
        ),
        lines(
            {"timestamp": 0, "input_length": 1200, "output_length": 10, "hash_ids": [1, 2, 2**64 - 1]},
            {"timestamp": 4000, "input_length": 400, "output_length": 30, "hash_ids": [-4]},
        ),
        "created_at,prompt_tokens,completion_tokens,time_ms\n1767261600,1200,10,900\n1767261604,400,30,350\n",
        "timestamp,input,output\n0,1200,10\n4,400,30\n",
        lines(
            {"ts": 0, "usage": {"input_tokens": 12, "cache_creation_input_tokens": 1188, "output_tokens": 10}},
            {"ts": 4, "usage": {"input_tokens": 12, "cache_read_input_tokens": 388, "output_tokens": 30}},
        ),
        lines(
            {"ts": 0, "messages": {}, "prompt_tokens": 1200, "completion_tokens": 10, "cache_read_input_tokens": 9},
            {"ts": 4, "messages": {}, "prompt_tokens": 400, "completion_tokens": 30},
        ),
        "ts,messages,prompt_tokens,completion_tokens\n0,redacted,1200,10\n4,redacted,400,30\n",
    ],
    ids=[
        "azure",
        "windows",
        "title",
        "numbers",
        "tabs",
        "named unit",
        "gateway",
        "array",
        "mooncake",
        "latency",
        "plain names",
        "cached",
        "no messages",
        "redacted",
    ],
)
def test_two_requests_in_each_form_of_lengths(summary, content):
    assert main_figures(found := summary(content)) == (2, 800, 20, 4)
    assert (found["form"], found["estimated"], found["mean_rate"], found["peak_rate"]) == ("lengths", False, 0.5, 1)


@pytest.mark.parametrize(
    ("item", "form"),
    [
        ({"prompt": QUESTION, "output_tokens": 20}, "text"),
        ({"messages": [{"role": "user", "content": QUESTION}, {"role": "assistant", "content": ANSWER}]}, "chat"),
        ({"body": {"messages": [{"role": "user", "content": [{"text": QUESTION}]}], "max_tokens": 20}}, "chat"),
        (
            {
                "conversations": [
                    {"from": who, "value": text}
                    for who, text in (("gpt", "Hi"), ("human", QUESTION), ("gpt", ANSWER), ("human", "And?"))
                ]
            },
            "chat",
        ),
        ({"instruction": QUESTION, "input": "", "output": ANSWER}, "text"),
        ({"body": {"instructions": QUESTION[:390], "input": "Why?", "max_output_tokens": 20}}, "chat"),
        ({"prompt": QUESTION, "max_tokens": 4096, "response": {"choices": [{"message": {"content": ANSWER}}]}}, "text"),
        (
            {"messages": [{"role": "user", "content": QUESTION}, {"role": "assistant", "tool_calls": [ANSWER[4:]]}]},
            "chat",
        ),
    ],
    ids=["text", "messages", "batch", "sharegpt", "alpaca", "instructions", "choices", "tool call"],
)
def test_each_form_of_prompts_has_estimated_lengths(summary, item, form):
    assert main_figures(found := summary(lines(item, item))) == (2, 100, 20, None)
    assert (found["form"], found["estimated"], found["shared"]) == (form, True, 0.5)
    assert QUESTION[:10] not in json.dumps(found)


def test_failed_requests_are_counted_and_do_not_take_their_limit_for_a_length(summary):
    served = {"prompt_tokens": 100, "completion_tokens": 10, "max_tokens": 4096}
    found = summary(lines(served, served | {"completion_tokens": None}, {}, served | {"completion_tokens": 0}))
    assert (found["requests"], found["skipped"], found["mean_output_len"]) == (1, 2, 10)


def test_a_conversation_in_a_csv_file_is_read_as_json(summary):
    cell = json.dumps([{"from": "human", "value": QUESTION}, {"from": "gpt", "value": ANSWER}]).replace('"', '""')
    assert main_figures(summary(f'conversations\n"{cell}"\n')) == (1, 100, 20, None)


def test_a_time_in_no_order_is_a_latency(summary):
    found = summary("prompt_tokens,time_ms\n" + "100,900\n100,350\n" * 10)
    assert (found["duration_s"], "taken for a latency" in found["notes"][0]) == (None, True)


def test_the_limits_of_a_few_requests_do_not_stand_for_all(summary):
    found = summary(lines({"prompt": QUESTION, "max_tokens": 5}, *[{"prompt": QUESTION}] * 9))
    assert (found["requests"], found["mean_output_len"]) == (10, None)


def test_a_text_is_one_workload_in_every_context_that_holds_it(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    (tmp_path / "text").write_text(lines({"prompt": QUESTION * 10, "output_tokens": 5}, {"prompt": "Hi", "osl": 5}))
    read = [workloads.read(Workload(kind="file", path="text"), tmp_path, n).workload for n in (None, 2048, 512)]
    assert (len({*read[:2]}), len({*read})) == (1, 2)


def test_a_log_with_redacted_prompts_is_read_for_its_lengths(summary):
    found = summary(lines({"prompt": "[redacted]", "prompt_tokens": 900, "completion_tokens": 5}))
    assert (found["form"], found["mean_input_len"], "only lengths" in found["notes"][0]) == ("lengths", 900, True)


def test_blocks_are_shared_only_after_equal_beginnings(summary):
    hashes = [1, 2, 3], [1, 2, 4], [5, 2, 3], [1, 2, 3]
    found = summary(lines(*({"input_length": 40, "output_length": 1, "hash_ids": ids} for ids in hashes)))
    assert (found["block_tokens"], found["shared"]) == (16, (32 + 40) / 160)


def test_a_stated_unit_and_block_win(summary):
    content = lines(*({"timestamp": t, "input_length": 40, "output_length": 1, "hash_ids": [1]} for t in (0, 30)))
    found = summary(content, time_unit="s", block_tokens=10)
    assert (found["duration_s"], found["shared"], summary(content)["duration_s"]) == (30, 10 / 80, 0.03)


@pytest.mark.parametrize(
    ("content", "told"),
    [
        ("", "no requests"),
        ("a,b\n1,2\n", "Its columns are a, b. Name a column prompt_tokens"),
        (CSV.splitlines()[0], "no requests"),
        (CSV.replace("1200", "1.200"), "line 2 has 1.200 as ContextTokens"),
        (CSV.replace("400", "-400"), "line 3 has -400"),
        (CSV.replace("400", "my secret"), "line 3 has something else"),
        (CSV.replace("1200", "1,200"), "not valid CSV"),
        (CSV.replace("2026-01-01", "01/02/2026"), "line 2 has 01/02/2026 10:00:00.5 as TIMESTAMP"),
        (CSV + "2000,1600,40\n", "line 4 has 2000 as TIMESTAMP"),
        (CSV + "9999-12-31,1600,40\n", "line 4 has 9999-12-31 as TIMESTAMP"),
        ("// exported\n" + lines({"prompt": "a"}), "other text above its JSON"),
        (CSV + ",1600,40\n", "line 4 has no TIMESTAMP"),
        ("id,prompt_tokens,completion_tokens\n1,5,5\nTotal,5,5\n", "line 3 holds totals"),
        ("time,prompt_tokens\n46023.41,5\n46023.42,5\n", "unit of time"),
        ("prompt_tokens,prompt_tokens\n1,2\n", "one name"),
        (CSV.encode("utf-16"), "not UTF-8"),
        ("prompt\ncaf\xe9\n".encode("cp1252"), "not UTF-8"),
        (lines({"prompt": "a"}) + '{"prompt": "b', "line 2 is not valid JSON"),
        (lines({"prompt": "a"}, 7), "line 2 is not a JSON object"),
        (lines({"prompt": ["a", "b"]}), "line 1 has a list that is not of messages"),
        (lines({"messages": [{"role": "user", "content": [{"image_url": {}}]}]}), "such as an image"),
        (lines({"messages": [{"role": "customer", "content": "Hi"}]}), "no message from the user"),
        (lines({"input_length": 9, "hash_ids": [1, 2, 3]}, {"input_length": 900, "hash_ids": [1]}), "block_tokens"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_what_could_be_misread_is_refused_with_its_place(summary, content, told):
    with pytest.raises(InputError, match=f"traffic: .*{told}"):
        summary(content)


def test_a_file_past_a_limit_is_refused_before_it_is_parsed(tmp_path):
    path = tmp_path / "large.jsonl"
    path.write_text("{not JSON\n" * (formats.MAX_LINES + 2))
    with pytest.raises(InputError, match="limit of 2,000,000 lines"):
        traffic(path)
    os.truncate(path, formats.MAX_BYTES + 1)
    with pytest.raises(InputError, match="limit of 1,024 MiB"):
        traffic(path)


def test_a_file_of_several_parts_reads_as_one(summary, monkeypatch):
    requests = [{"input_length": 32, "output_length": 2, "hash_ids": [0, n]} for n in range(1, 30)]
    content = lines({"input_length": 32, "output_length": 2}, *requests)
    whole = summary(content)
    monkeypatch.setattr(formats, "PART_BYTES", 30)
    assert (summary(content), whole["shared"]) == (whole, 28 * 16 / (30 * 32))
