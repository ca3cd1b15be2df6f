"""Logs as gateways and tracing export them: nested, wrapped, packed, and with rows that are no request."""

import gzip
import io
import json
import re
import shlex
from datetime import datetime

import pandas as pd
import pytest

from rentbench.plugins.plugin_utils.config.traffic import columns, formats
from rentbench.plugins.plugin_utils.errors import InputError
from support.traffic import lines, main_figures

START = 1_780_000_007
REQUESTS = (0, 1200, 10), (4, 400, 30)  # the second, the input and the output
FIGURES = 2, 800, 20, 4
CHAT = [{"role": "user", "content": "Which tide is higher?"}]


def iso(second):
    return f"{pd.Timestamp(START + second, unit='s').isoformat()}Z"


def each(row):
    return [row(*request) for request in REQUESTS]


def plain(second, asked, made):
    return {"timestamp": iso(second), "prompt_tokens": asked, "completion_tokens": made}


def as_csv(rows):
    return pd.DataFrame(rows).to_csv(index=False)


def saved(write, **options):
    file = io.BytesIO()
    write(file, **options)
    return file.getvalue()


def workbook(**sheets):
    file = io.BytesIO()
    with pd.ExcelWriter(file, engine="xlsxwriter") as book:
        for name, rows in sheets.items():
            pd.DataFrame(rows).to_excel(book, sheet_name=name, index=False, startrow=2)
    return file.getvalue()


def litellm(second, asked, made):
    usage = {"prompt_tokens": asked, "completion_tokens": made, "total_tokens": asked + made}
    return {
        "id": f"chat-{second}",
        "completionStartTime": START + 2 * second,
        "startTime": START + second,
        "status": "success",
        "cache_hit": None,
        "messages": "redacted-by-litellm",
        "model_map_information": {"model_map_value": {"max_input_tokens": 128000, "max_tokens": 16384}},
        "metadata": {"usage_object": usage | {"cache_read_input_tokens": 300}, "user": {"created_at": START - 999}},
        **usage,
    }


def langfuse(second, asked, made):
    parts = {"input": asked - 300, "input_cached_tokens": 300, "output": made - 4, "output_reasoning_tokens": 4}
    return {
        "type": "GENERATION",
        "startTime": iso(second),
        "input": json.dumps(CHAT),
        "output": json.dumps({"role": "assistant", "content": "The spring tide.", "status": "error"}),
        "costDetails": json.dumps({"input": 0.004, "input_cached_tokens": 0.001, "output": 0.002}),
        "usageDetails": json.dumps(parts),
    }


def helicone(second, asked, made):
    return {
        "response_created_at": iso(3 * second),
        "request_created_at": iso(second),
        "response_status": 200,
        "cache_enabled": True,
        "cache_reference_id": "00000000-0000-0000-0000-000000000000",
        "request_body": {"messages": [{"role": "user", "content": [{"image_url": {"url": "tide.png"}}]}]},
        "prompt_tokens": str(asked - 64),
        "prompt_cache_read_tokens": 64,
        "completion_tokens": str(made),
    }


def bedrock(second, asked, made):
    return {
        "timestamp": iso(second),
        "input": {"inputBodyJson": {"messages": CHAT}, "inputTokenCount": asked - 100, "cacheReadInputTokenCount": 100},
        "output": {"outputBodyJson": {"output": {"message": {"content": []}}}, "outputTokenCount": made},
    }


def bedrock_stream(second, asked, made):
    totals = {"amazon-bedrock-invocationMetrics": {"inputTokenCount": asked, "outputTokenCount": made}}
    events = [{"message": {"usage": {"input_tokens": asked, "output_tokens": 1}}}, totals]
    return bedrock(second, asked, made) | {"output": {"outputBodyJson": events, "outputTokenCount": made}}


def span(second, asked, made, **fields):
    counts = {"input_tokens": asked, "cache_read.input_tokens": asked // 4, "output_tokens": made}
    attributes = [{"key": f"gen_ai.usage.{key}", "value": {"intValue": str(n)}} for key, n in counts.items() if n]
    attributes.append({"key": "gen_ai.system", "value": {"stringValue": "vllm"}})
    return {"startTimeUnixNano": f"{START + second}000000000", "attributes": attributes, **fields}


def otlp(spans, service="chat"):
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": service}}]}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]}


def console_span(second, asked, made):
    counts = {"llm.token_count.prompt": asked, "llm.token_count.completion": made}
    return {"start_time": iso(second), "status": {"status_code": "OK"}, "attributes": counts}


def gemini(second, asked, made):
    usage = {"promptTokenCount": asked, "cachedContentTokenCount": 9, "candidatesTokenCount": made - 7}
    return {"ts": second, "reply": {"usageMetadata": usage | {"thoughtsTokenCount": 7}}}


def openai(second, asked, made):
    details = {"input_tokens_details": {"cached_tokens": 256}, "output_tokens_details": {"reasoning_tokens": 8}}
    return {"created_at": START + second, "usage": {"input_tokens": asked, "output_tokens": made, **details}}


def with_parts_beside_the_total(second, asked, made):
    parts = {"prompt_tokens": asked - 50, "cached_tokens": 50, "completion_tokens": made - 2, "reasoning_tokens": 2}
    return {"ts": second, **parts, "total_tokens": asked + made}


FORMS = {
    "litellm": lines(*each(litellm)),
    "litellm as pandas saves it": as_csv(each(litellm)),
    "litellm flattened": pd.json_normalize(each(litellm)).to_csv(index=False),
    "langfuse csv": as_csv(each(langfuse)),
    "spaces around json": as_csv(
        one | {"usageDetails": f" {one['usageDetails']} ".replace(" ", "\xa0")} for one in each(langfuse)
    ),
    "langfuse page": json.dumps({"data": each(langfuse), "meta": {"page": 1}, "count": 2}, indent=1),
    "old line ends": json.dumps({"data": each(plain)}, indent=1).replace("\n", "\r"),
    "helicone": json.dumps({"data": each(helicone), "error": None}),
    "bedrock": lines(*each(bedrock)),
    "bedrock in cloudwatch": as_csv({"@message": json.dumps(one)} for one in each(bedrock)),
    "bedrock's streams": lines(*each(bedrock_stream)),
    "two providers": lines(
        {"ts": 0, "usage": {"prompt_tokens": 1200, "cached_tokens": 600, "completion_tokens": 10}},
        {"ts": 4, "usage": {"input_tokens": 300, "cache_read_input_tokens": 100, "output_tokens": 30}},
    ),
    "a cache within the input": "ts,input_tokens,cache_read_tokens,output_tokens\n0,1200,600,10\n4,400,0,30\n",
    "hits of the prefix cache": "ts,isl,osl,cache_hit,cached_tokens\n0,1200,10,true,256\n4,400,30,false,0\n",
    "a day beside the time": as_csv(one | {"date": "2026-05-28"} for one in each(plain)),
    "otlp": lines(otlp(each(span))),
    "otlp a line each": lines(*(otlp([one]) for one in each(span))),
    "console exporter": "\n".join(json.dumps(one, indent=4) for one in each(console_span)),
    "gemini": lines(*each(gemini)),
    "openai": lines(*each(openai)),
    "parts beside the total": lines(*each(with_parts_beside_the_total)),
    "only a total": "ts,prompt_tokens,total_tokens\n0,1200,1210\n4,400,430\n",
    "wrapper with totals": json.dumps({"created": 5, "prompt_tokens": 1600, "total": 2, "requests": each(plain)}),
    "gzip": gzip.compress(as_csv(each(plain)).encode()),
    "gzip of json": gzip.compress(lines(*each(bedrock)).encode()),
    "parquet": saved(pd.DataFrame(each(plain)).astype({"timestamp": "datetime64[ns, UTC]"}).to_parquet),
    "nested parquet": saved(pd.DataFrame(each(openai)).to_parquet),
    "xlsx": workbook(
        Notes=[{"From": "the gateway"}],
        Log=[one | {"timestamp": datetime.fromisoformat(one["timestamp"][:-1])} for one in each(plain)],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_two_requests_as_each_tool_writes_them(summary, form):
    assert main_figures(found := summary(FORMS[form])) == FIGURES
    assert (found["form"], found["estimated"]) == ("lengths", False)


@pytest.mark.parametrize("form", ["otlp a line each", "litellm as pandas saves it", "xlsx", "console exporter"])
def test_the_size_of_a_part_changes_nothing(summary, monkeypatch, form):
    whole = summary(FORMS[form])
    monkeypatch.setattr(formats, "PART_BYTES", 1)
    monkeypatch.setattr(formats, "PART_ROWS", 1)
    assert summary(FORMS[form]) == whole


@pytest.mark.parametrize(
    ("meaning", "names"),
    [
        ("input", "number_input_tokens acme_prompt_tokens tokens_in Input(tokens) inputtokencount tokens.prompt"),
        ("input", "total_prompt_tokens response_prompt_tokens completion.usage.prompt_tokens prompt_tokens_used"),
        ("output", "number_output_tokens TokensOut output.tokens usage.output n_generated_tokens"),
        ("time", "@timestamp request_timestamp_ms span_start_time"),
        (None, "max_input_tokens avg_prompt_tokens input_tokens_per_s cost.input_tokens system_prompt_tokens"),
        (None, "request_output_throughput_token_per_s prompt_token_ids request_length context_length response.text_id"),
        (None, "completionStartTime end_timestamp prefix_cache_hit input.count metadata.text response.messages"),
    ],
)
def test_what_a_name_means(meaning, names):
    assert {name: columns.meaning_of(name) for name in names.split()} == dict.fromkeys(names.split(), meaning)


def test_llmperf_has_no_times_and_marks_its_failures(summary):
    rows = each(lambda _, asked, made: {"error_code": None, "number_input_tokens": asked, "number_output_tokens": made})
    failed = {"error_code": 429, "number_input_tokens": 900, "number_output_tokens": 1, "request_time": 0.4}
    assert main_figures(summary(json.dumps([*rows, failed], indent=4))) == (2, 800, 20, None)


@pytest.mark.parametrize(
    ("odd", "told"),
    [
        ({"cache_hit": True}, "cache_hit says that a gateway answered from its cache"),
        ({"cacheStatus": "SEMANTIC HIT"}, "cacheStatus says"),
        ({"cache_reference_id": "0a1b2c3d-1111-4222-8333-444455556666"}, "cache_reference_id says"),
        ({"x-cache": "HIT"}, "x-cache says"),
        ({"status": "429 Too Many Requests"}, "status says"),
        ({"usage.unit": "CHARACTERS"}, "not tokens"),
        ({"timestamp": "0001-01-01T00:00:00Z"}, "far from the others"),
        ({"status": "failure"}, "status says that the request failed"),
        ({"timestamp": "1970-01-01T00:00:00Z"}, "timestamp that is far from the others"),
        ({"type": "SPAN", "prompt_tokens": None, "completion_tokens": None, "input": "Look it up"}, "no model"),
        (plain(*REQUESTS[0]) | {"id": "first"}, "repeating the id"),
    ],
    ids=lambda value: str(value)[:24],
)
@pytest.mark.parametrize(("write", "line"), [(lambda rows: lines(*rows), 3), (as_csv, 4)], ids=["json", "csv"])
def test_a_row_that_is_no_request_is_left_out_and_named(summary, write, line, odd, told):
    first, second = each(plain)
    found = summary(write([first | {"id": "first"}, second, plain(2, 7000, 700) | odd]))
    assert main_figures(found) == FIGURES
    assert re.search(rf"{told}.*: 1 row \(line {line}\)", found["notes"][0])


@pytest.mark.parametrize("stray", [0, START - 400 * 86400, START + 30 * 86400])
def test_one_time_far_from_the_rest_does_not_stretch_the_log(summary, stray):
    found = summary(lines(*({"ts": at, "isl": 9, "osl": 9} for at in (*range(START, START + 21), stray))))
    assert (found["requests"], found["duration_s"], "line 22" in found["notes"][0]) == (21, 20, True)


def test_several_missing_times_do_not_stretch_it_either(summary):
    found = summary("ts,isl\n" + "".join(f"{iso(at)},9\n" for at in (*range(6), -START, 1 - START)))
    assert (found["requests"], found["duration_s"]) == (6, 5)


def test_a_long_pause_is_kept_and_named(summary):
    found = summary(lines(*({"ts": START + at, "isl": 9} for at in (*range(20), 3 * 86400))))
    assert (found["requests"], "gap of 3.0 days before line 21" in found["notes"][0]) == (21, True)


def test_equal_requests_of_one_tenant_all_count(summary):
    assert summary("id,ts,isl\n" + "acme,1,9\n" * 5 + "acme,2,9\n" * 5)["requests"] == 10


@pytest.mark.parametrize("other", [{"prompt_length": 400}, {"meta": {"context_tokens": 128000}}])
def test_a_figure_that_is_no_count_does_not_replace_the_text(summary, other):
    assert summary(lines({"prompt": "word" * 100, **other}))["mean_input_len"] == 100


@pytest.mark.parametrize(
    ("content", "told"),
    [
        ("total_input_tokens\n9000\n", "total_input_tokens is taken for one request"),
        ("run_type,isl\nchain,9\nllm,9\n", "by its run_type no call to a model: 1 row"),
        ("isl,osl,total_tokens\n100,10,900\n", "790 tokens that are in neither"),
        ("input_tokens,cache_read_input_tokens\n100,50\n", "cache_read_input_tokens is added to the input"),
    ],
)
def test_what_may_be_misread_is_named(summary, content, told):
    assert told in summary(content)["notes"][0]


def test_sums_last_until_their_end_and_over_empty_periods(summary):
    found = summary("start_time,end_time,requests,isl\n0,60,10,900\n600,660,10,900\n660,720,,\n")
    assert (found["requests"], found["duration_s"]) == (20, 720)


def test_a_quiet_night_or_weekend_is_part_of_the_log(summary):
    seconds = [START + day * 86400 + 1201 * n for day in (0, 1, 2, 3, 4) for n in range(24)] + [START + 7 * 86400]
    assert summary(lines(*({"ts": at, "isl": 9} for at in seconds)))["duration_s"] == 7 * 86400


def test_times_that_are_only_days_give_no_rate(summary):
    found = summary("date,isl\n2026-05-01,9\n2026-05-01,9\n2026-05-02,9\n")
    assert (found["requests"], found["peak_rate"], "sum of requests" in found["notes"][0]) == (3, None, True)


def test_a_span_around_calls_is_not_a_further_request(summary):
    calls = [span(*one, spanId=f"call{one[0]}", parentSpanId="step") for one in REQUESTS]
    around = span(0, 0, 0, spanId="step", parentSpanId="agent"), span(0, 1600, 40, spanId="agent")
    assert main_figures(summary(lines(otlp(calls), otlp(around[:1]), otlp(around[1:])))) == FIGURES


def test_the_turn_before_is_a_request_although_it_is_a_parent(summary):
    first, second = each(plain)
    assert main_figures(summary(lines(first | {"id": 1}, second | {"id": 2, "parent_id": 1}))) == FIGURES


def test_several_answers_are_named_and_keep_all_their_tokens(summary):
    found = summary(lines({"body": {"messages": CHAT, "max_tokens": 20, "n": 3}}))
    assert (found["mean_output_len"], "several answers (body.n): 1 request" in found["notes"][0]) == (60, True)
    assert summary("n,isl,max_tokens\n1,9,20\n2,9,20\n3,9,20\n")["mean_output_len"] == 20


@pytest.mark.parametrize("wrapped", [False, True])
def test_sums_give_their_means_and_no_spread_or_peak(summary, wrapped):
    periods = (0, 30, 9000, 600), (120, 60, 45000, 3000), (180, 10, 6000, 400)
    names = "num_model_requests", "input_tokens", "output_tokens"
    rows = [({"start_time": START + at}, dict(zip(names, counts, strict=True))) for at, *counts in periods]
    if wrapped:
        found = summary(json.dumps({"data": [period | {"results": [counts]} for period, counts in rows]}))
    else:
        found = summary(as_csv(period | counts for period, counts in rows))
    assert main_figures(found) == (100, 600, 40, 240)
    assert (found["input_len"], found["peak_rate"], "num_model_requests" in found["notes"][0]) == (None, None, True)


@pytest.mark.parametrize(("tokens", "form"), [(250, "text"), (900, "lengths"), (60, "lengths")])
def test_text_is_sent_only_if_it_is_what_the_stated_count_was_made_of(summary, tokens, form):
    found = summary(lines({"prompt": "word " * 200, "prompt_tokens": tokens, "completion_tokens": 5}))
    assert (found["form"], found["mean_input_len"]) == (form, tokens)


def test_an_estimate_names_the_counts_that_were_not_read(summary):
    found = summary(lines({"prompt": "Hello", "billed_token_units": 700}))
    assert "Not read: billed_token_units" in found["notes"][0]


def test_a_prompt_that_is_json_stays_text(summary):
    found = summary(as_csv([{"prompt": json.dumps({"input_tokens": 9000, "model": "Estate"})}]))
    assert (found["form"], found["mean_input_len"], found["models"]) == ("text", 11, {})


MIXED = as_csv(
    [
        *(one | {"Model Name": "big one", "stream": True, "code": 200} for one in each(plain)),
        plain(1, 50, 5) | {"Model Name": "small", "stream": False, "code": 200},
        plain(2, 70, 0) | {"Model Name": "embedder", "stream": False, "code": None},
    ]
)


def test_several_models_are_named_and_the_offered_flag_chooses_one(summary):
    found = summary(MIXED)
    assert found["models"] == {"big one": 2, "small": 1, "embedder": 1}
    (offered,) = shlex.split(re.search("--where (.*), or", found["notes"][0])[1])
    assert (main_figures(chosen := summary(MIXED, where=[offered])), chosen["notes"]) == (FIGURES, [])


@pytest.mark.parametrize(
    ("content", "where", "requests"),
    [
        (MIXED, ["stream=true"], 2),
        (MIXED, ["model_name=small", "model_name=Big One"], 3),
        (MIXED, ["code=200", "stream=False"], 1),
        (lines(otlp(each(span)), otlp([span(9, 8, 7)], "search")), ["service.name=search"], 1),
        (lines(*each(plain), plain(1, 5, 5) | {"cache_hit": True}), ["cache_hit=true"], 1),
        ("region,isl\nNA,5\nEU,5\nAP,5\n", ["region=NA", "region=EU"], 2),
        (lines({"isl": 5, "cached": True}, {"isl": 5}), ["cached=true", "cached=false", "cached=null"], 2),
        ("app,isl\na,5\nb,many\n", ["app=a"], 1),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else str(value)[-24:],
)
def test_where_chooses_rows_by_any_column(summary, content, where, requests):
    assert summary(content, where=where)["requests"] == requests


@pytest.mark.parametrize(
    ("content", "where", "told"),
    [
        (MIXED, ["model name=huge"], "no row has model name=huge. Its model name has big one, small, embedder"),
        (MIXED, ["code=200", "code=2000"], "no row has code=2000"),
        ("question,isl\nwhat is my secret,5\n", ["question=x"], r"question=x\. Change"),
        ("starting_at,input_tokens\n2026-05-01,9000\n", [], "starting_at shows that a row is a sum"),
        ("sum(prompt_tokens)\n9000\n", [], "shows that a row is a sum"),
        ("team,isl\na,5\nSubtotal,5\n" + "b,5\n" * 4, [], "line 3 holds totals"),
        (json.dumps({"calls": each(plain), "by_model": each(plain)}), [], "lists calls, by_model"),
        ('[{"prompt": "Hi \\ud83d"}]', [], "half a character"),
        (MIXED, ["team=a"], "no column team .* Its columns are timestamp, prompt_tokens"),
        (MIXED, ["stream"], "not COLUMN=VALUE"),
        (MIXED, ["stream!=true"], "not COLUMN=VALUE"),
        ("prompt\nmy secret\n", ["prompt=x"], r"no row has prompt=x\. Change"),
        (lines({"call": {"cost": 3, "ms": 5}}), [], "Its columns are call.cost, call.ms"),
        ("ts,requests,isl\n0,1.2E+03,900000\n", [], "line 2 has .* as requests"),
        ("input,output\n1.200,30\n", [], "line 2 has 1.200 as input"),
        ("// exported\n" + FORMS["bedrock"], [], "other text above its JSON"),
        ("isl,osl,count\n500,50,3\n", [], "its count gives a row several requests"),
        (json.dumps({"a": plain(0, 5, 5), "b": plain(1, 9, 5)}), [], "a.prompt_tokens, b.prompt_tokens differ"),
        ("day,input_tokens\nMonday,90000000\n", [], "line 2 has 90,000,000 input tokens"),
        ("isl,osl\n" + "10,2\n" * 5 + "50,10\n", [], "line 7 holds totals"),
        (workbook(May=each(plain), June=each(plain)), [], "sheets May and June"),
        (FORMS["gzip"][:-12], [], "gzip file that is damaged"),
        (FORMS["parquet"][:-12], [], "Parquet file that cannot be read"),
        (FORMS["xlsx"][:200], [], "not UTF-8 text, gzip, Parquet or xlsx"),
        (FORMS["langfuse page"][:-12], [], r"line \d+ is not valid JSON"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else str(value)[-24:],
)
def test_a_refusal_says_what_was_found(summary, content, where, told):
    with pytest.raises(InputError, match=told):
        summary(content, where=where)


def test_a_small_gzip_file_is_held_to_the_limit_of_what_it_unpacks_to(summary, monkeypatch):
    monkeypatch.setattr(formats, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        summary(gzip.compress(b"isl\n" + b"9\n" * 1000))
