"""Teams, a separate prefill and routing by prefix, in findings and in the report. The runs are made up."""

import csv

import pytest

from rentbench.report.command import report
from support.purchase import PAIR, split, write_team_results
from support.records import in_team, made_run


def test_a_prompt_that_both_sides_count_is_counted_once():
    run = split().checked()
    assert (run.findings, run.metrics.total_tok_s, run.metrics.store_hit_rate) == ([], 4000, 0)


def test_a_decoder_that_did_its_own_prefill_makes_the_run_invalid():
    run = split(computed=0.1).checked()
    assert (run.verdict, run.findings) == ("invalid", ["decoder-prefilled"])
    assert split(computed=1 / 300).checked().findings == []  # each prompt's last token
    silent = split()
    del silent.samples["replicas"][0]["computed_tokens"]
    assert silent.checked().verdict == "invalid"


@pytest.mark.parametrize(("each", "told"), [(0, None), (10, "20 times, and so computed up to about 6,000 of 30,000")])
def test_prompts_that_a_decoder_reads_again_after_a_preemption_are_seen(each, told):
    run = split()
    for decoder in run.samples["replicas"]:
        decoder["preemptions"] = [*decoder["preemptions"][:-1], each]
    found = run.checked().assessment.findings.get("decoder-prefilled")
    assert (found.severity, told in found.evidence) == ("warning", True) if told else found is None


@pytest.mark.parametrize(
    ("run", "side"),
    [
        (split(), "decode"),
        (split(prefill_s=4), "prefill"),
        (split(queue="prefill"), "prefill"),
        (split(prefill_s=4, queue="replicas"), "decode"),
        (split(tcp_gbit_s=8), "link"),
        (split(queue="prefill", tcp_gbit_s=8), "prefill"),
    ],
)
def test_the_bottleneck_is_the_link_or_the_queue_or_where_requests_spend_their_time(run, side):
    assert run.checked().sides.bottleneck == side
    assert ("slow-link" in run.checked().findings) == (side == "link")


@pytest.mark.parametrize(("share", "side"), [(0.25, "decode"), (0.75, "link")])
def test_waiting_for_a_kv_cache_is_no_queue_and_blames_the_link_however_idle_that_looks(share, side):
    run = split()
    for decoder in run.samples["replicas"]:
        decoder["deferred"] = decoder["waiting"] = [share * count for count in decoder["running"]]
        decoder["running"] = [(1 - share) * count for count in decoder["running"]]
    assert run.checked().sides[:5] == (side, pytest.approx(0.25), 0, 0, pytest.approx(share))
    assert run.checked().findings == ["slow-link"] * (side == "link")


def test_tcp_is_flagged_where_there_is_infiniband():
    assert in_team(made_run(), infiniband=True).checked().findings == ["no-rdma"]
    assert in_team(made_run(), infiniband=True, rdma_gbit_s=1.1).checked().findings == [
        "no-rdma"
    ]  # TCP over InfiniBand
    by_rdma = in_team(made_run(), infiniband=True, transport="rdma", gbit_s=400, rdma_gbit_s=40).checked()
    assert (by_rdma.findings, by_rdma.sides.transport, by_rdma.sides.link_use_share) == ([], "rdma", pytest.approx(0.1))


def test_unused_roce_and_a_driver_without_gpudirect_are_flagged():
    unused = in_team(made_run(), roce=True, rdma_problem="On b, it failed.").checked().assessment.findings["no-rdma"]
    assert ("have RoCE" in unused.evidence, unused.remedy) == (True, "On b, it failed.")
    staged = in_team(made_run(), roce=True, transport="rdma", gbit_s=400, rdma_gbit_s=40, gpu_direct=False)
    assert "no GPUDirect" in staged.checked().assessment.findings["no-rdma"].evidence


def test_findings_and_power_cover_every_member():
    run = in_team(made_run(tp=2))
    assert (run.checked().findings, run.checked().metrics.mean_power_w) == ([], 4 * 500.25)
    run.samples["members"]["other"]["gpus"][1]["throttle"] = [0x40] * len(run.samples["t"])
    run.record["provenance"]["members"]["other"] |= {"p2p_disabled": True, "interconnect": "nvlink"}
    found = run.checked().assessment.findings
    assert {name: one.evidence[:9] for name, one in found.items()} == dict.fromkeys(
        ("no-peer-to-peer", "throttled"), "On other:"
    )


@pytest.mark.parametrize(
    ("routed", "verdict"),
    [
        ({"hit": 50, "miss": 30, "balanced": 20, "blind": 1}, "valid"),
        ({"miss": 100}, "warning"),
        ({"hit": 1, "blind": 99}, "invalid"),
        ({}, "invalid"),
    ],
)
def test_cache_aware_routing_must_really_have_gone_by_prefix(routed, verdict):
    run = made_run(routing="cache-aware")
    run.record["evidence"]["routed"] = routed
    assert run.checked().verdict == verdict


def table(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def test_every_gpu_is_paid_for_in_each_file(results, tmp_path, no_charts):
    report([write_team_results(results)], tmp_path, demand="60", headroom="0")
    found = {
        (row["gpus"], row["nodes"], row["prefill_gpu"]): row["usd_per_hour"] for row in table(tmp_path / "summary.csv")
    }
    assert found == {("2", "1", ""): "2", ("2", "1", "h100"): "4", ("4", "2", ""): "8"}
    assert sorted(row["usd_per_hour"] for row in table(tmp_path / "runs.csv")) == ["2", "4", "8"]
    assert [float(row["usd_per_month"]) / 730 for row in table(tmp_path / "sizing.csv")] == [2 * 4, 6 * 2, 3 * 8]
    text = (tmp_path / "report.md").read_text()
    assert f"On {PAIR}, decoding was the bottleneck" in text.replace("\\", "")
