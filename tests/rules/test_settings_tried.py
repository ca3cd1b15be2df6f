"""Which settings `--tune` tries, on simulated engines. No figure here is a measurement."""

import json
from dataclasses import replace

import pytest

from rentbench.plugins.plugin_utils.capacity.gpus import is_before_ada
from rentbench.plugins.plugin_utils.config import catalogue
from rentbench.plugins.plugin_utils.config.study import Study
from rentbench.plugins.plugin_utils.planning import estimate, machine, plan, setting_choice
from rentbench.plugins.plugin_utils.planning.setting_search import CUT_SHORT, SettingSearch
from rentbench.plugins.plugin_utils.records.tried import SETTINGS
from rentbench.plugins.plugin_utils.scheduling import next_step, time_left
from support import planning
from support.simulated_sweep import HostWithLimits
from support.traffic import lines

QWEN, GLM, R1 = "Qwen/Qwen2.5-7B-Instruct", "zai-org/GLM-4.6-FP8", "deepseek-ai/DeepSeek-R1"
OSS = "openai/gpt-oss-120b"
ROOMY = {"gpus": 1, "workload": {"input_len": 200, "output_len": 200}, "server_args": {"--max-num-seqs": 64}}
CRAMPED = {"gpu": "rtx4090", "gpus": 1, "workload": {"input_len": 1000, "output_len": 1000}}
SLOW_TOKEN_S = 3e-4


def cell_of(model=QWEN, gpu="h100", **settings):
    study = Study.model_validate({"models": [model], "layout": "search"} | settings)
    box = machine.from_inventory("box", {"rentbench_gpu": gpu})
    return plan.plan(study, box, lambda name, _: catalogue.model_shape(name))[0]


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "log.jsonl"
    rows = ({"timestamp": n, "prompt": f"{n} " + "some words " * 70, "output_tokens": 200} for n in range(50))
    path.write_text(lines(*rows))
    return {"kind": "file", "path": str(path)}


def gains(host):
    """Return what each tried setting made of the sustained throughput, at the loads that were ranked."""

    def sustained(job):
        (run,) = job.schedule.ranked(host.trials)
        return host.sustained(job, run.concurrency)

    return {job.setting: sustained(job) / sustained(job.base) for job in host.started if job.setting}


def tried(host):
    return [job.setup.tried.settings for job in host.started if job.setting]


@pytest.mark.parametrize("seed", range(3))
def test_nothing_is_tried_where_nothing_would_help(seed):
    cell = cell_of(**ROOMY)
    host = HostWithLimits(seed, token_s=SLOW_TOKEN_S / 10).tune(cell)
    assert host.started == [cell.job]
    plain = host.sustained(cell.job, 64)
    for setting in ("api-servers", "stream-interval"):
        assert host.sustained(cell.job.with_setting(setting), 64) == pytest.approx(plain)
    assert host.sustained(cell.job.with_setting("fp8-kv-cache"), 64) < 1.06 * plain


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("study", "machine", "expected"),
    [
        (ROOMY, {"token_s": SLOW_TOKEN_S}, ["api-servers"]),
        (ROOMY, {"token_s": SLOW_TOKEN_S, "cores": 0}, ["stream-interval"]),
        (ROOMY, {"token_s": 5 * SLOW_TOKEN_S}, ["api-servers", "stream-interval"]),
        (CRAMPED, {}, ["fp8-kv-cache"]),
    ],
    ids=["busy API server", "and no idle core", "very busy API server", "full cache"],
)
def test_a_setting_is_tried_where_it_helps_and_no_other_is(study, machine, expected, seed):
    found = gains(HostWithLimits(seed, **machine).tune(cell_of(**study)))
    assert list(found) == expected
    assert min(found.values()) > 1.3


def test_real_text_gets_the_models_draft_layers_or_else_n_grams(text):
    limit = {"workload": text, "server_args": {"--max-num-seqs": 16}}
    small, large = (cell_of(**limit, **own) for own in ({"gpus": 1}, {"model": GLM, "gpu": "h200", "gpus": 4}))
    found = [gains(HostWithLimits().tune(cell)) for cell in (small, large)]
    assert [list(one) for one in found] == [["n-gram"], ["draft-layers"]]
    assert min(gain for one in found for gain in one.values()) > 1.1


@pytest.mark.parametrize(("acceptance", "kept"), [(0.7, ("n-gram",)), (0, ())])
def test_a_later_setting_is_added_only_to_those_that_gained(text, acceptance, kept):
    cell = cell_of(gpus=1, workload=text, server_args={"--kv-cache-memory-bytes": 400_000_000})
    assert tried(HostWithLimits(noise=0, acceptance=acceptance).tune(cell)) == [("n-gram",), (*kept, "fp8-kv-cache")]


def test_only_the_layout_that_won_gets_a_setting_and_only_after_its_ranked_run():
    cell, host = cell_of(GLM, gpus=8, workload={"input_len": 2000, "output_len": 2000}), HostWithLimits()
    rival = cell.jobs[1]
    host.true_speed = lambda job: 1.25 if job.layout == rival.layout else 1
    *layouts, last = host.tune(cell).started
    assert (last.setting, last.base, any(job.setting for job in layouts)) == ("fp8-kv-cache", rival, False)


def test_an_objective_gets_a_setting_only_for_what_keeps_its_rate_from_rising():
    waits, tokens = (cell_of(**CRAMPED, objective=one) for one in ({"p95_ttft_ms": 2000}, {"mean_tpot_ms": 19}))
    host = HostWithLimits(noise=0, plan_error=0).tune(waits)
    without, with_it = (job.schedule.ranked(host.trials)[-1] for job in host.started)
    assert with_it.rate > 1.3 * without.rate
    assert tried(HostWithLimits(noise=0, plan_error=0).tune(tokens)) == []


@pytest.mark.parametrize(("rates", "expected"), [([0.2], []), ([0.2, 3], [("fp8-kv-cache",)])])
def test_listed_rates_get_a_setting_only_if_one_was_not_served(rates, expected):
    assert tried(HostWithLimits(noise=0).tune(cell_of(**CRAMPED, rate=rates))) == expected


def test_a_sweep_resumes_from_any_run_and_repeats_none():
    cell = cell_of(**ROOMY)
    whole = HostWithLimits(noise=0, token_s=5 * SLOW_TOKEN_S).tune(cell).trials
    for kept in range(1, len(whole) + 1):
        resumed = HostWithLimits(noise=0, token_s=5 * SLOW_TOKEN_S, trials=whole[:kept]).tune(cell)
        assert [trial.key for trial in resumed.trials] == [trial.key for trial in whole]
    assert (resumed.started, list(next_step.steps(cell, whole))) == ([], [])


def test_a_setting_is_begun_only_if_the_budget_also_holds_its_ranked_run():
    cell, counts = cell_of(**CRAMPED), []
    for minutes in range(8, 30, 2):
        host = HostWithLimits(budget_s=60 * minutes).tune(cell)
        assert all(job.schedule.ranked(host.trials) for job in host.started)
        assert host.starting_s + host.measuring_s < host.budget_s
        counts.append(len(host.started))
    assert (counts[0], counts[-1]) == (1, 2)


def test_no_setting_is_tried_on_a_layout_whose_search_the_budget_cut_short_until_a_resume_completes_it():
    cell = cell_of(**CRAMPED)
    made = [replace(run, stop="budget") for run in cell.job.schedule.own(HostWithLimits().tune(cell).trials)]
    whole, cut = (SettingSearch(cell.jobs, runs) for runs in (made, [run for run in made if not run.is_search]))
    assert (len(whole.left()), cut.left(), cut.withheld) == (1, [], [(whole.jobs[0], CUT_SHORT)])


@pytest.mark.parametrize("has_text", [False, True])
def test_the_plan_allows_for_the_settings_that_are_tried(text, has_text):
    cell = cell_of(**CRAMPED | ({"workload": text} if has_text else {}))
    host = HostWithLimits().tune(cell)
    assert [job.setting for job in host.started[1:]] == setting_choice.expected(cell.job) != []
    planned = estimate.together(time_left.of_cell(cell, (), estimate.NO_EXPERIENCE))
    assert 0.75 < planned.likely / (host.starting_s + host.measuring_s) < 1.5


def possible(cell):
    return {setting for setting in SETTINGS if setting_choice.is_possible(setting, cell.job)}


def test_random_prompts_or_weights_never_get_speculation(text, tmp_path):
    lengths = tmp_path / "lengths.jsonl"
    lengths.write_text(lines({"input_length": 100, "output_length": 100}))
    assert {"draft-layers", "n-gram"} <= possible(cell_of(GLM, "b200", workload=text))
    for settings in (
        {},
        {"workload": {"kind": "repeated-prefix", "prefix_len": 500}},
        {"workload": {"kind": "multi-turn", "turns": 2}},
        {"workload": {"kind": "file", "path": str(lengths)}},
        {"workload": text, "rate": "recorded"},
        {"workload": text, "server_args": "--load-format dummy"},
    ):
        assert possible(cell_of(GLM, "b200", **settings)) == {"api-servers", "stream-interval", "fp8-kv-cache"}


@pytest.mark.parametrize(
    ("settings", "lost"),
    [
        ({"server_args": "-asc 2"}, {"api-servers"}),
        ({"server_args": "--stream-interval 1 --kv-cache-dtype auto"}, {"stream-interval", "fp8-kv-cache"}),
        ({"server_args": {"--speculative-config": False}}, {"n-gram"}),
        ({"server_args": {"-sc": json.dumps({"method": "suffix"})}}, {"n-gram"}),
        ({"variants": {"plain": {}, "small": {"server_args": "--kv-cache-dtype fp8"}}}, {"fp8-kv-cache"}),
        ({"objective": {"p99_itl_ms": 50}}, {"stream-interval"}),
        ({"nodes": 2}, {"api-servers"}),
        ({"gpu": "cpu"}, {"fp8-kv-cache"}),
        ({"gpu": "a10080gb"}, set()),
        *(
            (settings, set(SETTINGS))
            for settings in (
                {"layout": "auto"},
                {"gpus": 2, "prefill": {}},
                {"client_args": "--request-rate 5"},
                {"server_args": "--config /etc/flags.yml"},
                {"engine": "sglang", "engine_python": "/opt/bin/python"},
            )
        ),
    ],
)
def test_a_setting_that_is_stated_or_cannot_be_taken_is_not_tried(text, settings, lost):
    assert possible(cell_of(workload=text, **settings)) == set(SETTINGS) - {"draft-layers"} - lost


@pytest.mark.parametrize("gpu", [name for name, kind in catalogue.gpu_types().items() if kind.device == "cuda"])
def test_windowed_attention_gets_an_fp8_cache_only_from_ada_on_and_latent_attention_never(gpu):
    is_ampere = gpu.startswith(("a10", "rtxa"))
    assert ["fp8-kv-cache" in possible(cell_of(model, gpu)) for model in (OSS, R1)] == [not is_ampere, False]


def test_a_gpu_outside_the_catalogue_is_dated_by_its_name():
    old = "Quadro RTX 6000", "NVIDIA TITAN RTX", "RTX 3090", "rtx2080ti", "RTX A2000", "A4000", "Tesla T4", "A800"
    new = "NVIDIA RTX 2000 Ada Generation", "rtx2000ada", "RTX PRO 2000", "H20", "RTX 4070"
    assert tuple(filter(is_before_ada, (*old, *new))) == old


def test_draft_layers_count_only_if_the_checkpoint_has_them(shared_data):
    config = planning.real_config(shared_data, "deepseek-ai--DeepSeek-R1")
    assert [planning.shape(config, size_gb).weights.draft_layers for size_gb in (688.6, 674)] == [1, 0]
    config = planning.real_config(shared_data, "Qwen--Qwen3.5-27B")
    assert [planning.shape(config, size_gb).weights.draft_layers for size_gb in (55.6, 54.7)] == [1, 0]
    names = "Qwen--Qwen3.5-27B", "moonshotai--Kimi-K2-Instruct"
    assert [planning.real_shape(shared_data, name).weights.draft_layers for name in names] == [1, 0]


def test_a_hybrid_keeps_its_batch_limit_under_speculation(shared_data, text):
    job = planning.cell(
        planning.real_shape(shared_data, "Qwen--Qwen3.5-27B"), layout="search", gpus=1, workload=text
    ).job
    assert job.with_setting("draft-layers").server.args["--max-num-seqs"] == job.server.args["--max-num-seqs"]
