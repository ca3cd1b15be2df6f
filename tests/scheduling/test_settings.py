"""The settings that `--tune` tries, from the real workers to the report, with made-up playbooks in place of hosts.

No figure here is a measurement.
"""

import json
import math
import os
import shutil
import uuid
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import pytest

from rentbench.analysis.cells.gains import gains
from rentbench.analysis.cells.grouping import build_cells
from rentbench.analysis.runs import load
from rentbench.commands.compare import compare_folders
from rentbench.commands.run import conclude
from rentbench.control.inventory import Host
from rentbench.control.playbooks import PlayResult
from rentbench.plugins.plugin_utils.config import catalogue
from rentbench.plugins.plugin_utils.config.variable_names import OTHERS
from rentbench.plugins.plugin_utils.planning.setting_search import UNSCORED
from rentbench.plugins.plugin_utils.protocol import wire
from rentbench.plugins.plugin_utils.protocol.messages import BenchJob
from rentbench.plugins.plugin_utils.scheduling import forming_teams
from rentbench.plugins.plugin_utils.scheduling.budget import REFUSED
from rentbench.plugins.plugin_utils.scheduling.forming_teams import Assist
from rentbench.plugins.plugin_utils.scheduling.host_plan import HostPlan
from rentbench.plugins.plugin_utils.scheduling.next_step import Finish
from rentbench.report.formats import terminal
from rentbench.report.wording import gains as wording
from rentbench.sweep.handle import HostHandle
from rentbench.sweep.invocation import Invocation
from rentbench.sweep.meter import Meter
from rentbench.sweep.screen import Screen
from rentbench.sweep.worker import Worker
from support import hardware, probes
from support.exported import REVISION, exported, replicas_on_host
from support.records import made_run
from support.reports import content_in, markdown_of, said, summary_of
from support.traffic import lines

QWEN, CODER = "Qwen/Qwen2.5-7B-Instruct", "QuantTrio/Qwen3-Coder-30B-A3B-Instruct-AWQ"
STUDY = {"models": [QWEN], "layout": "search", "gpus": 1, "concurrency": 8, "prices": {"h100": 3.6}}
FP8 = "fp8-kv-cache"


@dataclass
class MadePlaybooks:
    """Every run has a full KV cache. `speeds` are the settings' factors on throughput, and None fails a start."""

    speeds: dict = field(default_factory=dict)
    perplexity: float | None = 1  # with an fp8 cache, over that without. With None, only that cache gets no score.
    busy_api_server: bool = False
    spoil: object = lambda made: None
    served: list = field(default_factory=list)
    verbosity = 0

    def run(self, name, variables, *_):
        if name == "measure":
            order = variables["rentbench_job"]
            job = wire.decode(BenchJob, order["bench"])
            tried = job.setup.tried.settings if job.setup.tried else ()
            self.served.append((job.setup.model, *tried))
            if any(self.speeds.get(setting, 1) is None for setting in tried):
                return PlayResult({job.setup.host: "it would not start"})
            self.made(job, order["server_args"], tried).write(self.results, uuid.uuid4().hex)
        return PlayResult(results={"box": [{"collected": True}]})

    def made(self, job, args, tried):
        fields = job.setup.model_dump() | {"key": job.schedule.key(8, 0), "machine": job.schedule.machine}
        tok_s = 1000 * math.prod(self.speeds.get(setting, 1) for setting in tried)
        run = made_run(tok_s=tok_s, tp=job.setup.gpus, concurrency=8, started_at=str(datetime.now(UTC)), **fields)
        (first,) = replicas_on_host("h100", "vllm", 1, 1, job.setup.model, args)
        run.record["provenance"] |= {"server_command": first.argv, "server_env": first.env, "revision": REVISION}
        (replica,), (gpu, *_) = run.samples["replicas"], run.samples["gpus"]
        replica["kv_usage"] = [0.98 * bool(running) for running in replica["running"]]
        if self.busy_api_server and not tried:
            replica["api_server_cpu_s"], gpu["utilization"] = run.samples["t"], [50] * len(run.samples["t"])
        if {"n-gram", "draft-layers"} & set(tried):
            replica["draft_tokens"] = replica["generation_tokens"]
            replica["accepted_tokens"] = [0.4 * count for count in replica["draft_tokens"]]
        if job.passages and (self.perplexity or FP8 not in tried):
            losses = [100 * (2 + n / 10 + math.log(self.perplexity if FP8 in tried else 1)) for n in range(10)]
            run.record["evidence"]["text_score"] = {"text": "a", "tokens": [100] * 10, "losses": losses}
        self.spoil(run)
        return run


@pytest.fixture
def plans(project):
    def begin(study, *hosts):
        common = {"study": str(project.write("study.yml", STUDY | study)), "results": str(project.results)}
        own = {host: common | {"gpu": "h100", "offer": host if host == "dear" else ""} for host in hosts}
        every = {host: {f"rentbench_{name}": value for name, value in own[host].items()} for host in hosts}
        made = []
        for number, host in enumerate(hosts, 1):
            probe = probes.at(probes.sound(hardware.HGX_H100), f"10.0.0.{number}/24")
            project.write(f"{project.results}/hosts/{host}/probe.json", json.dumps(probe))
            plan = HostPlan.of(host, every[host] | {OTHERS: every}, lambda model, _: catalogue.model_shape(model))
            made.append(plan.probed(probe))
        for plan in made:
            plan.begin(os.getpid())
            plan.publish()
        return made

    return begin


@pytest.fixture
def work(plans):
    """Makes one invocation on one host, beside `others` that do nothing yet. Returns what it served."""

    def run(study=(), seconds=None, others=(), **host):
        plan, playbooks = plans(dict(study), "box", *others)[0], MadePlaybooks(**host)
        playbooks.results = plan.results.folder
        meter = Meter("box", plan.usd_per_hour)
        invocation = Invocation("sweep", seconds and seconds / 3600 * plan.usd_per_hour)
        handle = HostHandle(Host("box", (), {}, {}), plan, playbooks, meter, Screen([meter]), invocation.interrupted)
        invocation.handles["box"] = handle
        run.worker = Worker(plan, handle, invocation)
        run.worker.work()
        assert not run.worker.failed
        return playbooks.served

    return run


@pytest.fixture
def text(project):
    rows = ({"prompt": f"{n} " + "some words " * 70, "output_tokens": 100} for n in range(50))
    return {"workload": {"kind": "file", "path": str(project.write("log.jsonl", lines(*rows)))}}


def test_settings_that_gain_are_recommended_together_and_exported(work, project, text, capsys):
    served = work(text, speeds={"api-servers": 1.2, "n-gram": 1.5, FP8: 1.25}, busy_api_server=True, perplexity=1.002)
    assert served[-1] == (QWEN, "api-servers", "n-gram", FP8)
    content = content_in(project.results)
    assert "HBM3 (more API servers + n-gram speculation + fp8 KV cache)" in said(content, "title")
    terminal.show(content)
    printed = " ".join(capsys.readouterr().out.split())
    for sentence in (
        "On 1 × H100 80GB HBM3, more API servers served 1.20× the requests.",
        "(more API servers), n-gram speculation served 1.50× the requests. 40% of its draft tokens were accepted.",
        "fp8 KV cache served 1.25× the requests. Its perplexity is 11.61, against 11.59.",
        "It needs the flags that --tune added: --api-server-count 4 --speculative-config '{",
    ):
        assert sentence in printed
        assert sentence in markdown_of(content)
    assert (len(served), content.general_notes) == (4, [])
    script = (exported(project.results) / "serve.sh").read_text()
    assert all(flag in script for flag in ("--api-server-count 4", '"method":"ngram"', "--kv-cache-dtype fp8"))


def on_another_machine(made):
    if made.record["tried"]:
        made.record["machine"] = "another"


@pytest.mark.parametrize(
    ("host", "why"),
    [
        ({"speeds": {FP8: 2}, "perplexity": 1.05}, "That is measurably worse, so it is not recommended."),
        ({"speeds": {FP8: 2}, "perplexity": None}, "its perplexity could not be compared"),
        ({"speeds": {FP8: 1.08}}, "gained nothing: it served 1.08× the requests, which is within the noise."),
        ({"speeds": {FP8: 1.15}, "spoil": on_another_machine}, "within the noise. The two ran on different machines"),
        ({"speeds": {FP8: 0.8}}, "gained nothing: it served 0.80× the requests."),
    ],
    ids=["worse", "unscored", "noise", "other machine", "slower"],
)
def test_a_setting_that_is_no_gain_has_its_row_and_is_never_recommended(work, project, host, why):
    work(**host)
    content = content_in(project.results, demand="100")
    assert why in markdown_of(content)
    rows = {row["tried"]: row for row in summary_of(content)}
    assert [rows[tried]["set_aside"] for tried in ("", FP8)] == ["False", "True"]
    assert bool(rows[FP8]["perplexity"]) == ("could not" not in why)
    assert (rows[FP8]["lower_quality"] == "True") == ("worse" in why)
    sized = (fleet.machine.entry.cell.label for one in content.complete_sizings for fleet in one.fleets)
    assert list(sized) == ["1 × H100 80GB HBM3"]
    assert "fp8" not in (exported(project.results) / "serve.sh").read_text()


def test_a_setting_that_meets_the_objective_where_its_layout_does_not_is_recommended(work, project):
    work({"objective": {"mean_ttft_ms": 600}}, speeds={FP8: 2})
    content = content_in(project.results)
    assert "(fp8 KV cache)" in said(content, "title")
    assert "met the objective, which was missed without it" in markdown_of(content)


@pytest.mark.parametrize(("shares", "result"), [((0.98, 1.02), "gain"), ((0.8, 1, 1.2), "noise")])
def test_only_repeats_that_overlap_hide_a_gain(work, project, shares, result):
    work(speeds={FP8: 1.1})
    runs = [
        replace(run, metrics=run.metrics._replace(output_tok_s=share * run.metrics.output_tok_s))
        for run in load([project.results]).runs
        for share in shares
    ]
    assert [gain.result for gain in gains(build_cells(runs, False))] == [result]


def test_a_setting_must_gain_more_under_an_objective(work, project):
    work(speeds={FP8: 1.1})
    assert [gain.result for gain in content_in(project.results).gains] == ["gain"]
    work({"objective": {"mean_ttft_ms": 60_000}})
    assert [gain.result for gain in content_in(project.results).gains] == ["noise"]


@pytest.mark.parametrize(("is_changed", "result"), [(False, "gain"), (True, "unsought")])
def test_a_slower_setting_that_meets_the_objective_counts_only_if_its_layout_was_measured_for_that(
    work, project, text, is_changed, result
):
    def answer_sooner(made):
        ttft_ms = 500 if made.record["tried"] else 700
        made.client["mean_ttft_ms"] = made.record["evidence"]["window"]["latency_ms"]["mean_ttft_ms"] = ttft_ms

    study = text | {"objective": {"mean_ttft_ms": 600}}
    served = work(text if is_changed else study, speeds={"n-gram": 0.6, FP8: None}, spoil=answer_sooner)
    assert served[:2] == [(QWEN,), (QWEN, "n-gram")]
    assert work(study, speeds={FP8: None}) == [(QWEN, FP8) if is_changed else (QWEN, "n-gram", FP8)]
    assert [gain.result for gain in content_in(project.results).gains] == [result]


def test_a_setting_is_no_gain_over_a_search_that_the_budget_cut_short(work, project):
    work(speeds={FP8: 2})
    loaded = load([project.results])
    runs = [replace(run, record=run.record.model_copy(update={"stop": "budget"})) for run in loaded.runs]
    (gain,) = gains(build_cells(runs, False))
    assert (gain.result, "the budget cut short" in wording.sentence(gain)) == ("cut-short", True)
    (base,) = (run for run in runs if not run.record.tried)
    resumed = replace(base, record=base.record.model_copy(update={"is_search": True, "started_at": "2999"}))
    assert [gain.result for gain in gains(build_cells([*runs, resumed], False))] == ["gain"]


@pytest.mark.parametrize("flag", ["--kv-cache-dtype", "--speculative-config"])
def test_a_setting_that_is_later_ruled_out_is_superseded_with_those_that_rest_on_it(work, project, text, flag):
    work(text, speeds={"n-gram": 1.5, FP8: 1.5})
    work(text | {"server_args": {flag: False}})
    runs = load([project.results]).runs
    assert [run.superseded for run in runs[:3]] == [False, "spec" in flag, True]
    assert flag not in (exported(project.results) / "serve.sh").read_text()


def test_an_fp8_cache_is_tried_only_if_its_layout_was_scored_as_it_is_under_auto(work, project):
    work({"layout": "auto"})
    assert work() == [(QWEN, FP8)]
    shutil.rmtree(project.results)
    assert work(spoil=lambda made: made.record["evidence"].pop("text_score")) == [(QWEN,)]
    assert [(one.settings, one.reason) for one in load([project.results]).skipped] == [("fp8 KV cache", UNSCORED)]


def test_a_note_names_the_rival_that_did_not_get_its_setting(work, plans, project, capsys):
    study = {"prices": {"h100": 3.6, "h100@dear": 4.5}}
    work(study, speeds={FP8: 1.5})
    plan, host = plans(study, "box", "dear")[1], MadePlaybooks()
    host.results = project.results
    host.run("measure", {"rentbench_job": wire.encode(plan.order(plan.next(), "sweep"))})
    plan.note_failure(plan.next().id, REFUSED)
    terminal.show(content := content_in(project.results))
    printed = " ".join(capsys.readouterr().out.split())
    assert "their rivals lack a run of fp8 KV cache on 1 × H100 80GB HBM3 (dear)" in printed
    assert said(content, "ranking").startswith("Next is 1 × H100 80GB HBM3 (dear)")


def test_tried_runs_stand_and_are_not_repeated_for_as_long_as_their_layout_is_asked_for(work, project):
    def superseded():
        return [run.superseded for run in load([project.results]).runs]

    assert work(speeds={FP8: 1.5}) == [(QWEN,), (QWEN, FP8)]
    assert (work({"objective": {"mean_ttft_ms": 500}}), superseded()) == ([], [False, False])
    assert [cell.objective for cell in content_in(project.results).cells] == [{"mean_ttft_ms": 500}] * 2
    assert (work({"server_args": "--kv-cache-dtype fp8"}), superseded()) == ([(QWEN,)], [True, True, False])


def test_a_setting_that_does_not_start_fails_nothing_and_is_listed_until_it_is_measured(work, project):
    work(speeds={FP8: None})
    assert conclude([work.worker], project.results) == 0
    assert [(one.settings, one.reason) for one in load([project.results]).skipped] == [
        ("fp8 KV cache", "it would not start")
    ]
    assert (work(), load([project.results]).skipped) == ([(QWEN, FP8)], [])


def test_a_setting_whose_run_is_invalid_fails_nothing(work, project):
    def shorten(made):
        made.client["total_output_tokens"] //= 2 if made.record["tried"] else 1

    work(spoil=shorten)
    assert conclude([work.worker], project.results) == 0
    assert "fp8 KV cache has no usable run (short-output" in markdown_of(content_in(project.results))


def test_n_grams_stand_in_for_draft_layers_that_do_not_start_which_are_then_given_up(work, text):
    study = text | {"models": ["zai-org/GLM-4.6-FP8"], "gpus": 8, "tp": 8, "expert_parallel": False}
    tried = [settings for _, *settings in work(study, speeds={"draft-layers": None}) if settings]
    assert (tried, work(study)) == ([["draft-layers"], ["n-gram"], [FP8]], [])


@pytest.mark.parametrize(
    ("seconds", "order"),
    [(None, [(QWEN,), (QWEN, FP8), (CODER,), (CODER, FP8)]), (600, [(QWEN,), (CODER,), (CODER, FP8), (QWEN, FP8)])],
)
def test_a_short_budget_puts_settings_off_until_every_cell_has_its_answer(work, project, seconds, order):
    assert work({"models": [QWEN, CODER]}, seconds) == order
    assert load([project.results]).skipped == []


def test_no_setting_takes_the_budget_that_another_host_needs_for_its_answer(work, project):
    study = {"prices": {"h100": 3.6, "h100@dear": 9}}
    assert work(study, 600, others=["dear"]) == [(QWEN,)]
    assert any(one.tried and "budget" in one.reason for one in load([project.results]).skipped)
    assert work(study, 1200, others=["dear"]) == []  # the other host has yet to be provisioned
    assert work(study, 6000, others=["dear"]) == [(QWEN, FP8)]


def test_both_members_of_a_team_serve_a_setting_within_the_steps_that_a_playbook_has(plans, project):
    a, b = plans({"nodes": 2, "tp": 2}, "a", "b")
    host, arguments = MadePlaybooks(), []
    host.results, steps = project.results, forming_teams.most_steps(a.cells)
    b.next()
    while not isinstance(step := a.next(), Finish):
        if not isinstance(helping := b.next(), Assist):
            continue
        orders = a.order(step, "sweep"), b.order(helping, "sweep")
        arguments.append([order.server_args for order in orders])
        host.run("measure", {"rentbench_job": wire.encode(orders[0])})
    own, theirs = arguments[-1]
    assert (own, "fp8" in own, step.failures) == (theirs, True, {})
    assert 2 * len(arguments) <= steps


def test_compare_pairs_like_settings_and_checks_only_those_that_were_recommended(work, project):
    def measured(name, **host):
        work(**host)
        return shutil.move(project.results, project.folder / name)

    gained, lost, failed = (measured(str(n), speeds={FP8: speed}) for n, speed in enumerate((1.5, 0.7, None)))
    pairs = (gained, gained), (gained, lost), (lost, gained), (gained, failed), (lost, failed)
    assert [compare_folders(*pair, "95", as_json=False) for pair in pairs] == [0, 1, 0, 1, 0]


def test_compare_fails_where_the_recommended_setting_is_lost_and_says_why(work, project, capsys):
    def measured(name, **host):
        work(**host)
        return shutil.move(project.results, project.folder / name)

    gained, worse = measured("gained", speeds={FP8: 1.5}), measured("worse", speeds={FP8: 1.5}, perplexity=1.3)
    chained = measured("chained", speeds={FP8: 1.5, "api-servers": 1.3}, busy_api_server=True)
    for pair, status, why in (
        ((gained, worse), 1, "That is measurably worse"),
        ((chained, gained), 1, "so its best is compared, which is 1 × H100 80GB HBM3 (fp8 KV cache). B has no run"),
        ((gained, chained), 0, "B is 30.0% faster"),
    ):
        assert compare_folders(*pair, "95", as_json=False) == status
        assert why in capsys.readouterr().out
