"""What the report ranks once a study has changed. The runs are made up, and planned by the real planner."""

import json
import os
import re
import shutil

import pytest

from rentbench.analysis.runs import load
from rentbench.commands.url import plan_for
from rentbench.control.inventory import Overrides
from rentbench.plugins.plugin_utils.config import catalogue
from rentbench.plugins.plugin_utils.records.record import StatedLayout
from rentbench.plugins.plugin_utils.scheduling.host_plan import HostPlan
from support import hardware, probes
from support.project import ROOT
from support.records import made_run, store_runs
from support.reports import content_in, markdown_of, runs_in, summary_of

QWEN, AIR = "Qwen/Qwen2.5-7B-Instruct", "cpatonn/GLM-4.5-Air-AWQ-4bit"
STUDY = {"models": [QWEN], "concurrency": 10, "gpus": 2}
FP8 = {"server_args": "--kv-cache-dtype fp8"}
MACHINES = {"h100": hardware.HGX_H100, "b200": hardware.HGX_B200}


@pytest.fixture
def run(project):
    """Plans a study on a host, and stores the runs that are missing. With no `tok_s`, the host is never reached."""

    def sweep(study, tok_s=1000, gpu="h100", host="box", name="study", others=(), **variables):
        variables |= {"study": str(project.write(f"{name}.yml", STUDY | study)), "results": str(project.results)}
        given = {f"rentbench_{key}": value for key, value in variables.items()} | {"group_names": [gpu]}
        given["inventory_hosts"] = [host, *others]
        plan = HostPlan.of(host, given, lambda model, revision: catalogue.model_shape(model))
        plan.begin(os.getpid())
        plan.publish()
        if tok_s:
            plan = plan.probed(probes.sound(MACHINES[gpu]))
            plan.publish()
            for job in (job for cell in plan.remaining() for job in cell.jobs):
                store_runs(project.results, job.setup, job.schedule, tok_s, job.schedule.own(plan.progress().trials))

    return sweep


@pytest.fixture
def answers(project):
    def summary(*columns, **flags):
        rows = summary_of(content_in(project.results, **flags))
        return [tuple(row[column] for column in columns) for row in rows]

    return summary


def markdown(project):
    return markdown_of(content_in(project.results))


def runs(project):
    return runs_in(content_in(project.results))


@pytest.mark.parametrize("where", ["study", "variable"])
def test_a_removed_flag_takes_its_runs_out_of_the_ranking_until_it_is_back(project, run, answers, where):
    with_flag = {"study": FP8} if where == "study" else {"study": {}, **FP8}
    run(tok_s=2000, **with_flag)
    run({}, tok_s=1000)
    assert answers("output_tok_s") == [("1000",)]
    assert {row["output_tok_s"]: row["superseded"] for row in runs(project)} == {"2000": "True", "1000": "False"}
    assert re.search(r"(?s)Superseded.*--kv-cache-dtype fp8", markdown(project))
    assert sorted(answers("output_tok_s", include_superseded=True)) == [("1000",), ("2000",)]

    run(tok_s=5, **with_flag)
    assert answers("output_tok_s") == [("2000",)]


def test_a_changed_study_supersedes_the_runs_of_hosts_that_are_gone(run, answers):
    run(FP8, 2000, "b200", host="gone")
    run(FP8, 1500, host="also gone")
    run({}, 1000)
    assert answers("gpu", "output_tok_s") == [("h100", "1000")]


@pytest.mark.parametrize("change", [{"models": [AIR]}, {"gpus": 4}, {"workload": {"input_len": 7}}, {"tp": 2}])
def test_whatever_the_study_no_longer_has_is_superseded(run, answers, change):
    run({}, 2000)
    run(change, 1000)
    assert answers("output_tok_s") == [("1000",)]


def test_measuring_a_part_at_a_time_supersedes_nothing(project, run, answers):
    both = {"models": [QWEN, AIR]}
    run(both, only="Qwen2")
    run(both, only="Air")
    run(both, gpu="b200", host="other", only="Air")
    run(both | {"concurrency": 20, "repeats": 1, "tp": 1, "gpus": [2, 4]}, only="Air")
    run(both | {"gpus": [2, 4]}, only="Air", workload={"input_len": 7}, gpus=2)
    run(both | {"gpus": [2, 4]}, only="Air", host="with TP", others=["box"], tp=2, gpus=2)
    run(FP8, name="another study")
    assert len(answers("gpu")) == 6
    assert {row["superseded"] for row in runs(project)} == {"False"}


@pytest.mark.parametrize(
    ("before", "variables", "after"),
    [
        ({"kv_cache": "host"}, {}, {"kv_cache": "host", "kv_memory_gb": 16}),
        ({}, {}, {"expert_parallel": False, "server_args": "--gpu-memory-utilization 0.9"}),
        ({"gpus": 8}, {}, {"gpus": []}),
        ({}, {"layout": "search"}, {"layout": "search"}),
        ({}, {"tp": 2, "workload": {"output_len": 5}}, {"tp": 4, "gpus": [2, 4]}),
        (
            {"waves": 4},
            {"client_args": "--header Authorization=Bearer planted", "server_args": {"--seed": False}},
            {"waves": 9},
        ),
    ],
)
def test_an_edit_that_changes_no_key_supersedes_nothing_on_a_host_that_is_gone(project, run, before, variables, after):
    run(before, gpu="b200", host="gone", **variables)
    run(after)
    assert not any(one.superseded for one in load([project.results]).runs)
    assert "planted" not in (project.results / "plan.json").read_text()


def test_a_host_that_is_gone_takes_on_the_new_objective_and_baseline(run, answers, project):
    run({"variants": {"plain": {}, "fp8": FP8}, "objective": {"p99_ttft_ms": 5}}, gpu="b200", host="gone")
    run({"variants": {"fp8": FP8, "plain": {}}, "objective": {"p99_ttft_ms": 7}})
    assert set(answers("objective")) == {("p99_ttft_ms<=7",)}
    assert {one.record.variant for one in load([project.results]).runs if one.record.baseline} == {"fp8"}


@pytest.mark.parametrize(("others", "best"), [([], "1000"), (["first"], "2000")])
def test_a_hosts_own_settings_count_for_as_long_as_it_is_in_the_inventory(run, answers, others, best):
    run({}, 2000, host="first", tp=2)
    run({}, 1000, host="second", others=others)
    assert answers("output_tok_s") == [(best,)]


def test_a_run_that_was_made_again_at_another_size_is_not_averaged_in(run, answers):
    run({"num_prompts": 10}, 820)
    run({"num_prompts": 1000}, None)
    assert answers("output_tok_s") == [("820",)]
    run({"num_prompts": 1000}, 1000)
    assert answers("output_tok_s", "repeats") == [("1000", "1")]


def test_a_host_that_is_never_reached_changes_no_answer(project, run, answers):
    run({}, 2000, **FP8)
    run({}, tok_s=None)
    assert answers("output_tok_s") == [("2000",)]
    assert [(cell.settings, cell.reason) for cell in load([project.results]).skipped] == [
        ("without --kv-cache-dtype", "Host box did not get to it. Run again to resume.")
    ]


@pytest.mark.parametrize(
    ("entry", "labels"),
    [
        (FP8, ["--kv-cache-dtype fp8", "without --kv-cache-dtype"]),
        ({"revision": "v2"}, ["revision v2", "without revision"]),
    ],
)
def test_one_model_listed_twice_has_two_rows_labelled_by_what_differs(project, run, answers, entry, labels):
    run({"models": [QWEN, {"id": QWEN, **entry}]})
    assert sorted(labels[0] in settings for (settings,) in answers("settings")) == [False, True]
    assert all(f"2 × H100 80GB HBM3 ({label})" in markdown(project) for label in labels)


def test_unlike_settings_on_two_gpu_types_get_a_note(project, run, answers):
    for gpu in MACHINES:
        run({"per_gpu": {"b200": FP8}}, gpu=gpu, host=gpu)
    assert len(answers("gpu")) == 2
    assert "the GPUs differ in --kv-cache-dtype" in markdown(project)


def test_a_released_folders_settings_are_read_from_its_commands(project, answers):
    shutil.copytree(ROOT / "tests/released/0.1.0/measured/results", project.results)
    plain = next(iter(project.records().values()))
    command = plain["provenance"]["server_command"]
    command[2] += "@refs--pr--1"
    command += ["--kv-cache-dtype", "fp8", "--max-model-len", "77"]
    before = len(answers("gpu"))
    changed = made_run(**{key: value for key, value in plain.items() if key not in ("key", "setup", "layout")})
    changed.write(project.results)
    assert len(answers("gpu")) == before + 1
    (settings,) = (run.record.settings for run in load([project.results]).runs if run.name == changed.record["key"])
    assert (settings["revision"], settings["--kv-cache-dtype"], settings["--max-model-len"]) == (
        "refs/pr/1",
        "fp8",
        "77",
    )


@pytest.mark.parametrize("reached", [1000, None])
def test_the_objective_is_the_one_that_the_study_has_now(run, answers, reached):
    run({})
    for limit, met in ((100_000, "1000"), (1, "")):
        run({"objective": {"p99_ttft_ms": limit}}, reached)
        assert answers("objective", "objective_output_tok_s") == [(f"p99_ttft_ms<={limit}", met)]
    run({}, reached)
    assert answers("objective") == [("",)]


def test_a_cell_that_does_not_fit_is_listed_though_its_model_ran_under_another_workload(project, run):
    long = {"id": AIR, "workload": {"input_len": 100_000}, "server_args": "--kv-cache-memory-bytes 1g"}
    run({"models": [AIR, long]})
    loaded = load([project.results])
    assert ([run.record.model for run in loaded.runs], [cell.workload for cell in loaded.skipped]) == (
        [AIR],
        ["100000 / 1000"],
    )


@pytest.mark.parametrize("stated_in", ["result", "command"])
def test_a_paced_run_is_never_ranked_against_capacity(project, answers, stated_in):
    made_run("h100", 1000).write(project.results)
    project.write("results/prices.yml", {"h100": 2, "b200": 3})
    paced = made_run("b200", 200)
    if stated_in == "result":
        paced.client["request_rate"] = 2
    else:
        paced.record["provenance"]["client_command"] += ["--request-rate", "2"]
    paced.write(project.results)
    assert answers("gpu", "pacing", "findings") == [("b200", "request-rate 2", "paced"), ("h100", "", "")]
    assert markdown(project).count("**Cheapest: ") == 2


def test_a_rate_that_the_engine_could_not_follow_is_not_called_the_load():
    made = made_run(tok_s=1000)
    made.client["request_rate"] = 1000
    assert (made.checked().pacing, made.checked().findings) == ("--request-rate 1000", [])


def test_a_crash_is_reported_beside_the_answer(project, answers):
    made_run(concurrency=4).write(project.results)
    crash = made_run(concurrency=64, error="replica-0 went down")
    crash.record["evidence"]["replicas_down"] = [0]
    crash.write(project.results)
    assert answers("concurrency") == [("4",)]
    assert "an engine crashed at concurrency 64 as 2 × TP1" in markdown(project)


@pytest.mark.parametrize(("second", "found"), [(1100, ""), (2000, "repeats-disagree")])
def test_repeats_that_are_far_apart_get_a_finding(project, answers, second, found):
    for repeat, tok_s in enumerate((1000, second)):
        made_run(tok_s=tok_s, repeat=repeat).write(project.results)
    assert answers("findings") == [(found,)]


@pytest.mark.parametrize("name", ["plan.json", "skipped.json"])
def test_a_damaged_note_is_named_and_loses_no_run(project, run, name):
    run({})
    project.write(f"results/{name}", "")
    loaded = load([project.results])
    assert (len(loaded.runs), f"{name} is damaged" in loaded.problems[0]) == (1, True)


def trace(project, name, input_len):
    path = project.write(name, "input_tokens,output_tokens\n" + f"{input_len},100\n" * 50)
    return {"kind": "file", "path": str(path)}


def test_an_edited_traffic_file_supersedes_its_runs_on_every_host_until_it_is_back(project, run, answers):
    run({"workload": trace(project, "day.csv", 300)}, 2000, "b200", host="gone")
    run({"workload": trace(project, "day.csv", 300)}, 1500)
    run({"workload": trace(project, "day.csv", 500)}, 1000)
    assert answers("gpu", "output_tok_s") == [("h100", "1000")]
    run({"workload": trace(project, "day.csv", 300)}, 5)
    assert answers("gpu", "output_tok_s") == [("b200", "2000"), ("h100", "1500")]


def test_another_file_by_set_supersedes_nothing_even_once_the_first_has_moved(project, run, answers):
    run({}, 2000, workload=trace(project, "monday.csv", 300))
    (project.folder / "monday.csv").unlink()
    run({}, 1000, workload=trace(project, "friday.csv", 500))
    assert len(answers("gpu")) == 2


@pytest.fixture
def run_at(project):
    """Plans a study for a URL, and stores made-up runs of it."""

    def sweep(url, study, tok_s, *settings, prices=()):
        path = project.write("study.yml", {"models": [QWEN], "concurrency": 10} | study)
        plan = plan_for(url, None, None, Overrides.parse(str(path), project.results, None, False, prices, settings), {})
        if plan.price:
            plan.state.price_in_force(plan.priced_as, plan.price)
        plan.publish()
        for bench in (job.bench for job in plan.jobs):
            setup = bench.setup.model_copy(update={"layout": StatedLayout(tp=1, replicas=1)})
            store_runs(project.results, setup, bench.schedule, tok_s, bench.earlier)

    return sweep


@pytest.mark.parametrize("change", [{"models": [AIR]}, {"workload": {"input_len": 7}}, "file"])
def test_a_changed_url_study_supersedes_the_runs_at_every_url(project, run_at, answers, change):
    before = {"workload": trace(project, "day.csv", 300)} if change == "file" else {}
    run_at("http://127.0.0.1:1", before, 3000)
    run_at("http://127.0.0.1:2", before, 2000)
    run_at("http://127.0.0.1:1", {"workload": trace(project, "day.csv", 500)} if change == "file" else change, 1000)
    assert answers("output_tok_s") == [("1000",)]


def test_a_url_study_that_changes_in_what_does_not_matter_keeps_its_runs(run_at, answers):
    run_at("http://127.0.0.1:1", {}, 3000, "workload.input_len=7")
    run_at("http://127.0.0.1:1", {}, 2000)
    run_at("http://127.0.0.1:2", {"objective": {"p99_ttft_ms": 9000}}, 1000)
    assert sorted(answers("output_tok_s", "objective")) == [(f"{n}000", "p99_ttft_ms<=9000") for n in (1, 2, 3)]


def test_each_url_keeps_its_own_price(project, run_at, answers, tmp_path):
    run_at("http://127.0.0.1:1", {}, 1000, prices=["server=2"])
    run_at("http://127.0.0.1:2", {}, 2000, prices=["server=30"])
    run_at("http://127.0.0.1:3", {}, 3000)
    assert sorted(answers("output_tok_s", "usd_per_hour")) == [("1000", "2"), ("2000", "30"), ("3000", "")]
    (tmp_path / "given.yml").write_text("server: 5\n")
    for flags in ({"prices": ["server=5"]}, {"prices_file": tmp_path / "given.yml"}):
        assert answers("usd_per_hour", **flags) == [("5",)] * 3


def test_a_url_entry_whose_flags_were_not_stored_is_never_withdrawn(project, run_at, answers):
    run_at("http://127.0.0.1:1", {}, 3000, "workload.input_len=7")
    (entry,) = json.loads((project.results / "plan.json").read_text())
    del entry["flags"]
    (project.results / "plan.json").write_text(json.dumps([entry | {"edition": "earlier"}]))
    run_at("http://127.0.0.1:2", {}, 1000, "workload.input_len=7")
    assert len(answers("gpu")) == 2
