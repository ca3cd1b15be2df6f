"""Workloads from files and ranges, and rates, from the study to the requests that a host is given."""

import json
import random
from statistics import fmean

import pytest

from rentbench.plugins.plugin_utils.config import documents
from rentbench.plugins.plugin_utils.config.settings import Settings, resolve
from rentbench.plugins.plugin_utils.config.traffic import workloads
from rentbench.plugins.plugin_utils.errors import InputError
from rentbench.plugins.plugin_utils.planning import estimate
from rentbench.plugins.plugin_utils.protocol import wire
from rentbench.plugins.plugin_utils.records.trial import Trial
from rentbench.plugins.plugin_utils.records.workload import Workload
from rentbench.plugins.plugin_utils.scheduling import orders
from rentbench.plugins.plugin_utils.scheduling.host_plan import HostPlan
from rentbench.plugins.plugin_utils.scheduling.next_step import Measure
from rentbench.plugins.plugin_utils.search.search import Search

TINY = "rentbench/tiny-2-layers"  # with a context of 8,192
FILE = {"kind": "file", "path": "traffic"}
CSV = "time,prompt_tokens,completion_tokens\n0,1000,10\n100,3000,30\n700,8000,500\n"


@pytest.fixture
def planned(project):
    def plan(content=CSV, gpu="h100", **settings):
        project.write("studies/traffic", content)
        study = project.write("studies/study.yml", {"models": [TINY], "gpus": 1, "workload": FILE} | settings)
        variables = {"rentbench_gpu": gpu, "rentbench_study": str(study), "rentbench_results": str(project.results)}
        (cell,) = HostPlan.of("box", variables).cells
        return cell

    return plan


def lines(objects):
    return "".join(json.dumps(one) + "\n" for one in objects)


def test_where_chooses_the_rows_that_are_planned_and_sent(planned):
    rows = [{"model": "ab"[n % 2], "code": 200 + n // 4, "prompt": f"Question {n}", "osl": 5} for n in range(8)]
    cell = planned(lines(rows), workload=FILE | {"where": {"model": "b", "code": [200, None]}})
    assert sorted(one.prompt.text for one in workloads.pool(cell.job.traffic.source).requests) == [
        "Question 1",
        "Question 3",
    ]
    assert cell.job.setup.workload == planned(lines(rows[1:4:2])).job.setup.workload
    assert any("It names 2 models" in warning for warning in planned(lines(rows)).warnings)


def test_sums_are_not_sent_and_the_workload_that_is_offered_has_their_means(planned):
    with pytest.raises(InputError, match=r"sums of requests \(calls\).*\{input_len: 300, output_len: 20\}"):
        planned("ts,calls,input_tokens,output_tokens\n0,10,1000,100\n60,10,5000,300\n")


def test_a_workload_is_its_content_and_not_its_form_or_means(planned):
    workload = planned().job.setup.workload
    rows = (50, 1000, 10), (150, 3000, 30), (750, 8000, 500)
    as_json = lines({"ts": at, "input_tokens": asked, "output_tokens": made, "user": "x"} for at, asked, made in rows)
    assert planned(as_json, "b200").job.setup.workload == workload
    same_means = planned(CSV.replace("1000", "1001").replace("3000", "2999")).job.setup.workload
    assert (same_means.input_len, same_means.label == workload.label) == (workload.input_len, False)
    assert Workload.model_validate_json(workload.model_dump_json()) == workload


def test_requests_over_the_context_are_counted_and_the_plan_works_from_the_rest(planned):
    cell = planned()
    workload = cell.job.settings.workload
    assert (workload.input_len, workload.output_len, cell.job.server.options.context) == (2000, 20, 3072)
    assert "Left out, for exceeding the context of 8,192 tokens: 1 of the file's 3 requests." in cell.warnings
    shorter = planned(server_args="--max-model-len 2048").job.settings.workload
    assert (shorter.input_len, shorter.traffic.left_out, shorter == workload) == (1000, 2, False)


def test_every_beginning_of_a_sample_is_like_a_sorted_file_and_keeps_its_conversations(planned):
    draw, requests = random.Random(0), []
    for number in range(3000):
        blocks, output = 2 + int(draw.lognormvariate(1.5, 0.6)), 1 + int(draw.expovariate(0.01))
        for turn in range(2):
            hashes = [0, *range(1000 * number + 1, 1000 * number + blocks + turn)]
            requests.append({"input_length": 16 * len(hashes), "output_length": output, "hash_ids": hashes})
    traffic = planned(lines(sorted(requests, key=lambda one: one["input_length"]))).job.traffic
    pool = workloads.pool(traffic.source).requests
    assert len(pool) == 6000
    for sample in (pool[:128], pool[:300], pool[:1000]):
        for side in ("input", "output"):
            mean = fmean(one[f"{side}_length"] for one in requests)
            assert fmean(getattr(one, f"{side}_len") for one in sample) == pytest.approx(mean, rel=0.08)
        blocks = [block for one in sample for block in one.blocks]
        shared = 16 * (len(blocks) - len(set(blocks))) / sum(one.input_len for one in sample)
        assert shared == pytest.approx(traffic.workload.traffic.shared, abs=0.03)


def test_a_file_that_changed_after_the_plan_is_not_sent(planned, project):
    source = planned().job.traffic.source
    project.write("studies/traffic", CSV + "800,5,5\n")
    with pytest.raises(InputError, match="has changed since the sweep began"):
        workloads.pool(source)


def test_prompts_are_in_the_pool_and_in_no_order(planned):
    cell = planned(lines([{"prompt": "my secret"}]), workload=FILE | {"output_len": {"min": 10, "max": 30}})
    order = orders.measuring(Measure(cell.job, cell), [], [], "sweep")
    pool = workloads.pool(order.bench.traffic)
    assert [(one.prompt.text, one.output_len) for one in pool.requests] == [("my secret", 20)]
    assert "secret" not in json.dumps(wire.encode(order)) + repr(pool) + repr(cell)


def test_a_replay_takes_as_long_as_its_stretch_of_the_file(planned):
    content = CSV.replace("8000", "80")
    for prompts, count, seconds in (("auto", 3, 700), (2, 2, 100)):
        job = planned(content, rate="recorded", num_prompts=prompts).job
        assert (Search(job.schedule, []).next().num_prompts, estimate.first_run(job).likely) == (count, seconds)


def test_a_range_is_planned_by_its_mean_with_room_for_its_longest(planned):
    job = planned(workload={"input_len": {"min": 100, "max": 3900}, "output_len": {"min": 50, "max": 50}}).job
    workload = job.setup.workload
    assert (workload.label, workload.sequence_len, job.server.options.context) == ("100–3900 / 50", 2050, 4096)
    assert job.setup.cell_key != planned(workload={"input_len": 2000, "output_len": 50}).job.setup.cell_key


def test_a_rate_is_a_load_and_no_part_of_a_setup(planned):
    plain, slow, fast = (planned(workload={}, rate=rate).job for rate in (None, 1, [1.0, 2]))
    assert plain.setup.setup == slow.setup.setup
    peak = Trial("", slow.schedule.key(1, 0, is_search=True), 1, 0, 100, 9, is_search=True, fills_at=1)
    first, also_first = (Search(job.schedule, [peak], hurry=True).next() for job in (slow, fast))
    assert (first.rate, first.key) == (1, also_first.key)
    assert first.key != plain.schedule.key(1, 0)


@pytest.mark.parametrize(
    ("layers", "expected"),
    [
        ([{"concurrency": 8}, {"rate": "0.5, 2"}], {"concurrency": "auto", "rate": [0.5, 2]}),
        ([{"rate": "Auto"}, {"concurrency": 8}], {"concurrency": [8], "rate": None}),
        ([{"rate": "recorded"}, {"concurrency": "auto"}], {"rate": "recorded"}),  # as --tune sets it
        ([{"rate": 2}, {"rate": "none"}], {"rate": None}),
        (
            [{"workload": {"input_len": {"min": 1, "max": 9}}}, {"workload": {"input_len": 7}}],
            {"workload": Workload(input_len=7)},
        ),
        ([{"workload": {"input_len": 7, "output_len": 7}}, {"workload": FILE}], {"workload": Workload(**FILE)}),
    ],
)
def test_later_layers_win(layers, expected):
    settings = resolve(documents.check(layer, Settings, "study") for layer in layers)
    assert {name: getattr(settings, name) for name in expected} == expected


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ({"workload": {"kind": "file"}}, "needs a path"),
        ({"workload": FILE | {"path": "absent"}}, "absent: cannot be read"),
        ({"workload": FILE | {"input_len": 5}}, "Remove input_len"),
        ({"workload": {"path": "traffic"}}, "Set kind to file"),
        ({"workload": {"traffic": {}}}, "not a key of a workload"),
        ({"workload": {"input_len": {"min": 9, "max": 2}}}, "input_len is not a range"),
        ({"workload": {"kind": "multi-turn", "input_len": {"min": 1, "max": 2}}}, "takes no range"),
        ({"content": "prompt\nHello\n"}, "Set output_len"),
        ({"content": "prompt_tokens,output_tokens\n5,5\n", "rate": "recorded"}, "needs the times"),
        ({"server_args": "--max-model-len 512"}, "Every request"),
        ({"rate": 0}, "rate"),
        ({"rate": True}, "not a rate"),
        ({"rate": "2,5"}, "one rate or two"),
        ({"rate": 2, "concurrency": 8}, "a rate or a concurrency"),
        ({"objective": {"p97_ttft_ms": 5}}, "p90, p95 or p99"),
    ],
)
def test_a_mistake_in_the_study_is_named(planned, settings, told):
    with pytest.raises(InputError, match=told):
        planned(**settings)


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ({"workload": {}, "rate": "recorded"}, "needs a file with times"),
        ({"workload": {"kind": "multi-turn"}, "rate": 1}, "have no rate"),
        ({"workload": {"input_len": {"min": 1, "max": 9000}}}, "10,000 tokens exceed the context"),
        ({"rate": 1, "client_args": "--request-rate 2"}, "Remove it from client_args"),
        ({"client": "python"}, "Rust client"),
        ({"content": "prompt,output_tokens\nHi,5\n", "server_args": "--enable-log-req"}, "write your prompts"),
        ({"content": "prompt,output_tokens\nHi,5\n", "env": {"VLLM_LOGGING_LEVEL": "debug"}}, "write your prompts"),
        ({"content": "text,osl\nHi,5\n", "env": {"VLLM_DEBUG_LOG_API_SERVER_RESPONSE": "true"}}, "write your prompts"),
    ],
)
def test_what_cannot_work_is_refused_before_renting(planned, settings, told):
    cell = planned(**settings)
    assert (cell.impossible, told in cell.reason) == (True, True)


@pytest.mark.parametrize(("longest", "waves"), [(100, 2.7), (2000, 8.4), (30_000, 2.7)])
def test_the_ramp_of_a_text_lasts_until_its_longest_answers_have_filled_the_cache(planned, longest, waves):
    """With one answer of 2,000 tokens in 25, the mean is 176. After 1,645 steps they lack 3% of the lasting cache.

    Those of 30,000 tokens exceed the context, and are not sent.
    """
    rows = ({"prompt": "Why?", "output_tokens": longest if place % 25 == 0 else 100} for place in range(100))
    schedule, paced = planned(lines(rows), concurrency=100).job.schedule, Trial("", "", 100, 0, requests_s=100)
    run = Search(schedule, [], capacity=100, too_short=[paced]).next()
    assert run.seconds == pytest.approx((run.num_prompts - run.under_way) / 100)
    assert (run.ramp - run.under_way) / 100 == pytest.approx(waves, abs=0.1)
