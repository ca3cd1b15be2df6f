"""The results of aiperf, genai-perf, guidellm, inference-perf, trtllm-bench and InferenceX."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rentbench
from rentbench.analysis.runs import load
from rentbench.commands.import_results import import_results
from rentbench.importing.client_json import read_json
from rentbench.importing.convert import Given, to_record
from rentbench.importing.path_names import PathNames
from rentbench.plugins.plugin_utils.errors import InputError
from support.printed import COMMAND, client_json, table, timed_json
from support.tool_results import (
    aiperf,
    genai_perf,
    genai_perf_csv,
    inference_perf,
    inferencex,
    inferencex_api,
    old_guidellm,
    trtllm_json,
    trtllm_log,
)

REAL = Path(__file__).with_name("real")
FLAGS = {"gpu": "h100", "gpus": 2, "model": "org/model"}
CONCURRENT = {"type_": "concurrent", "streams": 20}
OLD_AIPERF = {"endpoint": {"model_names": ["org/model"]}, "loadgen": {"concurrency": 20}}
FORMS = {
    "aiperf.json": aiperf(),
    "old-aiperf.json": aiperf(input_config=OLD_AIPERF),
    "other-units.json": aiperf(
        time_to_first_token={"unit": "sec", "p99": 0.7},
        inter_token_latency={"unit": "us", "p50": 24_000},
        output_token_throughput={"unit": "tokens/min", "avg": 48_000},
    ),
    "wrapped.json": {"note": "by a script", "result": aiperf()},
    "genai-perf.json": genai_perf(),
    "old-genai-perf.json": genai_perf(request_count=None, input_config={"model": ["org/model"], "concurrency": 20}),
    "m-openai-chat-concurrency20/profile_export_genai_perf.csv": genai_perf_csv(),
    "guidellm.json": {"benchmarks": [old_guidellm(CONCURRENT)]},
    "stage_0_lifecycle_metrics.json": inference_perf({"requested_rate": 120, "concurrency": 20}),
    "trtllm.log": trtllm_log(),
    "old-trtllm.log": trtllm_log(rate_label="Token Throughput"),
    "report-conc20.json": trtllm_json(),
    "agg.json": [inferencex()],
    "api.json": {"rows": [inferencex_api()]},
}


@pytest.mark.parametrize("name", FORMS)
def test_every_tool_gives_the_same_run(import_files, name):
    [run] = import_files({name: FORMS[name]}, **FLAGS)
    record, metrics = run.record, run.metrics
    assert (record.workload.label, record.concurrency, run.pacing, run.verdict) == ("600 / 200", 20, "", "valid")
    assert (metrics.output_tok_s, metrics.total_tok_s, metrics.requests_s) == pytest.approx((800, 3200, 4))
    assert (metrics.p99_ttft_ms, metrics.median_tpot_ms) == (700, 24)


@pytest.mark.parametrize("suffix", ["json", "csv"])
def test_real_aiperf_gives_what_it_printed(tmp_path, suffix):
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    assert import_results([REAL / f"profile_export_aiperf.{suffix}"], tmp_path, gpu="cpu", gpus=1, model=model) == 0
    [run] = load([tmp_path]).runs
    figures = run.metrics.output_tok_s, run.metrics.total_tok_s, run.metrics.requests_s, run.metrics.p99_ttft_ms
    assert figures == pytest.approx((15.65, 78.00, 0.97, 2656.82), abs=0.011)
    assert (run.record.workload.label, run.client.completed, run.failed) == ("64 / 16", 16, 0)


def test_real_guidellm_gives_a_run_for_each_load_with_what_it_printed(tmp_path):
    assert import_results([REAL / "benchmarks.json"], tmp_path, gpu="cpu", gpus=1) == 0
    two, four = sorted(load([tmp_path]).runs, key=lambda run: run.record.concurrency)
    for run, printed in ((two, (2, 26, 21.2, 496.3, 69.9)), (four, (4, 36, 28.7, 990.9, 67.7))):
        metrics = run.metrics.output_tok_s, run.metrics.mean_ttft_ms, run.metrics.median_tpot_ms
        assert (run.record.concurrency, run.client.completed, *metrics) == pytest.approx(printed, abs=0.06)
    assert two.record.settings == {"tool": "guidellm"}
    assert (two.record.setup, two.failed, two.record.workload.label) == (four.record.setup, 0, "64 / 16")


@pytest.mark.parametrize(("stated", "taken"), [(4000, 3200), (3000, 3000)])
def test_guidellms_total_is_never_above_its_own_or_that_of_whole_requests(import_files, stated, taken):
    benchmark = old_guidellm(CONCURRENT)
    benchmark["metrics"]["tokens_per_second"] = {"total": {"mean": stated}}
    [run] = import_files({"b.json": {"benchmarks": [benchmark]}}, **FLAGS)
    assert run.metrics.total_tok_s == taken


def test_a_sweep_of_guidellm_keeps_each_load_and_its_failures(import_files):
    strategies = [{"type_": "synchronous"}, {"type_": "throughput"}, {"rate": 4.5, "max_concurrency": 512}]
    benchmarks = [old_guidellm(strategy, errored=index * 5) for index, strategy in enumerate(strategies)]
    for index, benchmark in enumerate(benchmarks):
        benchmark["metrics"]["output_tokens_per_second"]["successful"]["mean"] += index
    runs = sorted(import_files({"b.json": {"benchmarks": benchmarks}}, **FLAGS), key=lambda run: run.failed)
    assert [(run.record.concurrency, run.pacing, run.verdict) for run in runs] == [
        (1, "", "valid"),
        (None, "", "invalid"),
        (None, "--request-rate 4.5", "invalid"),
    ]


def test_aiperfs_folder_gives_one_run_without_its_warm_up_or_its_copies(import_files, capsys):
    warmup = aiperf(request_count={"avg": 5})
    files = {
        "profile_export_aiperf.json": aiperf(warmup_metrics=warmup),
        "profile_export_aiperf.csv": genai_perf_csv().replace("800.00", "800.10"),
        "profile_export_aiperf_timeslices.json": {"timeslices": [warmup], "input_config": {}},
        "phases/warmup/profile_export_aiperf.json": warmup,
        "phases/profiling/profile_export_aiperf.json": aiperf(),
        "console.txt": "NVIDIA AIPerf | LLM Metrics\n",
    }
    [run] = import_files(files, **FLAGS)
    assert (run.client.completed, capsys.readouterr().err) == (120, "")


def test_several_phases_of_aiperf_are_read_apart_and_not_as_their_sum(import_files):
    phases = [{"name": "low", "concurrency": 8}, {"name": "high", "type": "poisson", "rate": 5}]
    counts = {"phases/low": 100, "phases/high": 140, ".": 240}
    files = {f"{at}/export.json": aiperf(phases, request_count={"avg": count}) for at, count in counts.items()}
    found = {(run.client.completed, run.record.concurrency, run.pacing) for run in import_files(files, **FLAGS)}
    assert found == {(100, 8, ""), (140, None, "--request-rate 5")}


def short(tokens):
    return aiperf(output_sequence_length={"avg": tokens}, output_token_throughput={"avg": 4 * tokens})


@pytest.mark.parametrize(
    ("result", "workload", "findings"),
    [
        (aiperf(error_request_count={"unit": "requests", "avg": 6}), "600 / 200", ["failed-requests"]),
        (aiperf(error_summary=[{"count": 6}]), "600 / 200", ["failed-requests"]),
        (short(90), "600 / 200", ["short-output", "short-run"]),
        (short(194), "600 / 194", []),  # tokenising the text again can lose this much
        (aiperf(usage_prompt_cache_read_tokens={"avg": 500}), "600 / 200", ["cache-hits"]),
        (
            aiperf(None, {"prefix_prompts": {"length": 500}}, usage_prompt_cache_read_tokens={"avg": 500}),
            "600 / 200",
            [],
        ),
        (inference_perf({"concurrency": 20}, prompt_tokens={"cached": 36_000}), "600 / 200", ["cache-hits"]),
        (inference_perf({"requested_rate": 5}), "600 / 200", ["paced"]),
    ],
)
def test_what_went_wrong_in_a_tools_run_is_found(import_files, result, workload, findings):
    [run] = import_files({"run.json": result}, **FLAGS)
    assert (run.record.workload.label, run.findings) == (workload, findings)


@pytest.mark.parametrize(
    ("result", "dataset"),
    [
        (aiperf(None, {"prefix_prompts": {"length": 500}}), "aiperf input-len 600 output-len 200 prefix-len 500"),
        (old_guidellm(CONCURRENT, "['data/chats.jsonl']"), "guidellm file chats.jsonl"),
        (
            old_guidellm(CONCURRENT, '{"prompt_tokens": 600, "prompt_tokens_stdev": 50}'),
            "guidellm input-len 600 input-stdev 50",
        ),
    ],
)
def test_prompts_that_are_not_of_fixed_lengths_are_a_dataset(import_files, result, dataset):
    [run] = import_files({"run.json": result}, **FLAGS)
    assert (run.record.settings["dataset"], run.record.provenance.mean_lengths) == (dataset, True)


def test_the_sum_of_inference_perfs_stages_is_no_run(import_files, capsys):
    summary = {"summary_lifecycle_metrics.json": inference_perf({}, count=240)}
    assert import_files(summary, status=2, **FLAGS) == []
    assert "inference-perf's sum of all its stages" in capsys.readouterr().err
    stage = {"stage_0_lifecycle_metrics.json": inference_perf({"requested_rate": 5})}
    servers = {"stage_0_prometheus_metrics.json": {"load_summary": {}, "successes": {"count": 119}}}
    [run] = import_files(summary | stage | servers, **FLAGS)
    assert run.client.completed == 120


def test_repeats_with_a_time_limit_are_repeats_although_their_counts_differ(import_files):
    runs = import_files({f"{n}.json": inference_perf({"concurrency": 20}, count=n) for n in (118, 120, 123)}, **FLAGS)
    assert (len(runs), len({run.record.setup for run in runs})) == (3, 1)


def test_token_times_that_do_not_fill_an_answer_are_left_out(import_files, capsys):
    stage = inference_perf({"concurrency": 20})
    stage["successes"]["latency"]["time_per_output_token"] = {"mean": 0.012, "median": 0.012}
    [run] = import_files({"stage.json": stage}, **FLAGS)
    assert (run.metrics.median_tpot_ms, run.metrics.p99_ttft_ms) == (None, 700)
    assert "TPOT was left out" in capsys.readouterr().err


def test_each_report_of_trtllm_bench_has_its_own_layout(import_files):
    log = trtllm_log() + trtllm_log(tp=4, per_gpu=100).replace("concurrency 20", "concurrency 32")
    found = {
        (run.record.gpus, run.record.layout.label, run.record.concurrency) for run in import_files({"h100.log": log})
    }
    assert found == {(2, "1 × TP2", 20), (8, "1 × TP4 PCP2", 32)}


SPREAD = {"is_multinode": True, "disagg": True, "prefill_num_workers": 1, "num_prefill_gpu": 4}


@pytest.mark.parametrize(
    ("row", "gpus", "layout"),
    [
        (inferencex(8, ep=8, dp_attention="true"), 8, "1 × DP8 EP"),
        (inferencex(8, tp=2, pp=2, pcp_size=2, dcp_size=2), 8, "1 × TP2 PP2 PCP2"),
        (inferencex_api(), 2, "1 × TP2 EP"),
        (inferencex(20, decoding=16, num_decode_gpu=16, **SPREAD), 20, "not stated"),
        (inferencex(4, num_decode_gpu=0, **SPREAD | {"disagg": False}), 4, "not stated"),
    ],
)
def test_inferencexs_rates_are_multiplied_by_the_gpus_that_they_were_divided_by(import_files, row, gpus, layout):
    [run] = import_files({"agg.json": [row]})
    assert (run.record.gpu, run.record.gpus, run.record.layout.label) == ("h100", gpus, layout)
    assert (run.metrics.output_tok_s, run.metrics.total_tok_s) == (800, 3200)


def test_a_result_without_counts_shows_none_and_passes_no_check_by_them(import_files):
    [run] = import_files({"agg.json": [inferencex()]})
    assert {"failed-requests", "short-output", "short-run"} <= set(run.assessment.not_checked)
    (import_files.out / "prices.yml").write_text("h100: 3\n")
    assert rentbench.load(import_files.out)[["completed", "failed", "duration_s"]].isna().all(axis=None)


@pytest.mark.parametrize(
    ("sizes", "gpus", "layout"),
    [
        ("tp2-pp1-dcp2-pcp1-ep2-dpafalse_disagg-false_spec-none_conc20_b200-site_3", 2, "1 × TP2 EP"),
        ("tp2-pp2-dcp1-pcp2-ep1-dpafalse_disagg-false_spec-none_conc20_b200-site_3", 8, "1 × TP2 PP2 PCP2"),
        ("tp8_ep8_dpa_true_conc20_b200-site_3", 8, "1 × DP8 EP"),
        ("prefill-tp4-ep1-dpfalse-nw1_decode-tp4-ep1-dpfalse-nw2_disagg-true_b200-site_3_gpus_12", 12, "not stated"),
    ],
)
def test_inferencexs_file_name_gives_the_gpus(import_files, sizes, gpus, layout):
    [run] = import_files({f"key_1k1k_fp8_vllm_{sizes}.json": client_json()})
    assert (run.record.gpu, run.record.gpus, run.record.layout.label) == ("b200", gpus, layout)


@pytest.mark.parametrize(
    ("content", "told"),
    [
        (aiperf(was_cancelled=True), "did not finish"),
        (aiperf([{"type": "fixed_schedule"}]), "a trace was replayed"),
        (aiperf(input_config={"endpoint": {"model_names": ["a/b", "c/d"]}}), "several models"),
        (aiperf(time_to_first_token={"unit": "ticks", "p99": 7}), "is in 'ticks'"),
        (aiperf(output_token_throughput={"unit": "tokens/sec/user", "avg": 800}), "not a known unit"),
        (aiperf(output_token_throughput={"avg": 8000}), "figures disagree"),
        (aiperf(input_sequence_length=None), "aiperf has no mean input length"),
        ({"aiperf_version": "0.13.0", "error_summary": [{"count": 9}]}, "no request in this result of aiperf"),
        (trtllm_log()[:700], "trtllm-bench has no output token throughput"),
        (inferencex_api(disagg=True), "how many GPUs"),
        (inferencex(20, num_decode_gpu=8, **SPREAD | {"num_prefill_gpu": 12}), "how many GPUs"),
        (inferencex(output_tput_per_gpu=None), "lacks isl, osl or output_tput_per_gpu"),
        (inferencex(prefill_hw="h100", decode_hw="b200"), "two types of GPU"),
        ({"hw": "h100", "framework": "vllm", "scenario_type": "agentic-coding"}, "InferenceX's agentic"),
        ({"results_ttft_s_mean": 0.2, "results_num_completed_requests": 120}, "llmperf"),
        ({"aggregated_metrics": {"mean_output_throughput_tokens_per_s": 800}}, "GenAI-Bench"),
        ("MLPerf Results Summary\nScenario : Offline\n", "MLPerf"),
        ([{"n_gen": 128, "avg_ts": 90.0}], "llama-bench"),
        ("Type,Name,Request Count,Failure Count,Median Response Time\n", "Locust"),
        ({"metrics": {"http_req_duration": {"avg": 3}}}, "k6"),
        ("Throughput: 4.00 requests/s, 3200.00 total tokens/s, 800.00 output tokens/s\n", "vllm bench throughput"),
        ("NVIDIA GenAI-Perf | LLM Metrics\n", "profile_export_genai_perf.json"),
        ("Server Throughput Statistics (All Requests)\n", "guidellm's log"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name_even_in_a_folder(import_files, capsys, content, told):
    runs = import_files({"other.log": content, "run.json": client_json()}, status=1, **FLAGS)
    assert (len(runs), told in capsys.readouterr().err) == (1, True)


def places(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        yield (*path, key)
        yield from places(child, (*path, key))


DOCUMENTS = {name: form for name, form in FORMS.items() if not isinstance(form, str)}
PLACES = [(name, place) for name, form in DOCUMENTS.items() for place in places(form)]


@given(st.sampled_from(PLACES), st.sampled_from([None, True, "x", "", [], [1], {}, -1, 0, 1e-320, 1e308, float("nan")]))
def test_a_result_with_any_value_is_read_or_refused_with_a_message(where, value):
    name, (*parents, key) = where
    holder = document = json.loads(json.dumps(DOCUMENTS[name]))
    for parent in parents:
        holder = holder[parent]
    holder[key] = value
    [found] = read_json(json.dumps(document))
    try:
        if isinstance(found, InputError):
            raise found
        assert to_record(found, name, PathNames(()), Given(**FLAGS))[0].gpus == 2
    except InputError as error:
        assert str(error).endswith(".")


def test_a_scripts_keys_around_a_tools_result_tell_setups_apart(import_files):
    wrapped = [{"my_knob": n, "result": aiperf(request_count={"avg": 120 + n})} for n in (1, 2)]
    runs = import_files({"runs.json": wrapped}, **FLAGS)
    assert {run.record.settings["my-knob"] for run in runs} == {"1", "2"}
    assert len({run.record.setup for run in runs}) == 2


@pytest.mark.parametrize(
    "content",
    [
        {"request_throughput": {"avg": 5, "std": 1}, "output_token_throughput": {"avg": 500}},
        {"total_num_tokens": 5},
        "=== PERFORMANCE OVERVIEW ===\nIt was fast.\n",
        "Metric,Value\nGPU,h100\n",
    ],
)
def test_a_scripts_summary_is_not_taken_for_a_tools_file(import_files, content):
    assert len(import_files({"summary.txt": content, "run.json": client_json()}, **FLAGS)) == 1


@pytest.mark.parametrize("held", [client_json(), [client_json()]])
def test_a_clients_result_is_read_inside_a_summary_with_a_tools_keys(import_files, held):
    [run] = import_files({"run.json": {"conc": 20, "tput_per_gpu": 999.9, "raw": held}}, **FLAGS)
    assert run.client.completed == 200


def test_a_log_of_two_tools_gives_the_runs_of_both(import_files):
    runs = import_files({"both.log": trtllm_log() + COMMAND + table()}, **FLAGS)
    assert sorted(run.client.completed for run in runs) == [120, 200]


def test_a_stage_of_inference_perf_is_read_without_its_load(import_files):
    [run] = import_files({"stage_0_lifecycle_metrics.json": inference_perf({}) | {"load_summary": None}}, **FLAGS)
    assert run.metrics.output_tok_s == 800


def test_a_part_of_trtllm_benchs_log_is_read_with_its_command(import_files):
    command = "trtllm-bench -m org/model latency --dataset d.txt\n"
    report = trtllm_log().partition("FP8\n")[2].partition("[TPOT]")[0]
    [run] = import_files({"h100.log": f"{command}{report}Average time-to-first-token [TTFT] (ms):  \t 200.0\n"})
    assert (run.record.model, run.record.concurrency, run.metrics.mean_ttft_ms) == ("org/model", 1, 200)


@pytest.mark.parametrize(
    ("old", "new"), [("EP Size:  None", "EP Size:  {}"), ("--dataset", "--config {}.yml --dataset")]
)
def test_trtllm_benchs_settings_tell_setups_apart(import_files, old, new):
    logs = {f"{n}.log": trtllm_log(4, 200).replace(old, new.format(n)).replace("120", f"12{n}") for n in (2, 4)}
    assert len({run.record.setup for run in import_files(logs, gpu="h100")}) == 2


@pytest.mark.parametrize(("failed", "tool", "verdict"), [(0, "InferenceX", "valid"), (50, None, "invalid")])
def test_an_aggregate_and_its_clients_json_are_one_run(import_files, failed, tool, verdict):
    name = "key_fp8_vllm_tp2-ep1-dpafalse_disagg-false_spec-none_conc20_h100-site_1.json"
    raw = timed_json(30, 72_000, 24_000, completed=120, failed=failed, num_prompts=120 + failed, mean_ttft_ms=200)
    [run] = import_files({name: raw, f"agg_{name}": inferencex()})
    assert (run.record.settings.get("tool"), run.verdict) == (tool, verdict)
    assert run.record.settings["named"] == "dpafalse fp8 spec-none"


@pytest.mark.parametrize(("latency_ms", "setups"), [(5200, 1), (10_000, 2)])
def test_runs_at_different_loads_that_they_do_not_state_are_not_averaged(import_files, latency_ms, setups):
    one, other = trtllm_json(), trtllm_json()
    one["performance"]["request_latency_percentiles_ms"] = {"average": 5000}
    other["performance"]["request_latency_percentiles_ms"] = {"average": latency_ms}
    other["request_info"]["num_requests"] = 121
    assert len({run.record.setup for run in import_files({"h100.json": [one, other]})}) == setups
