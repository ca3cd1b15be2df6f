"""Teams, a separate prefill and routing by prefix, in findings and in the report. The runs are made up."""

import copy
import csv
import subprocess

import openpyxl
import pytest

from rentbench.analysis.pricing.in_force import resolve
from rentbench.analysis.runs import load
from rentbench.report import advice
from rentbench.report.command import report
from rentbench.report.content import compose
from rentbench.report.needs import Needs
from support.browser import chromium, rows, show, tab, texts
from support.records import made_run

LINK = {"interface": "eth0", "transport": "tcp", "gbit_s": 10}


def in_team(run, *, tcp_gbit_s=1, rdma_gbit_s=0, **link):
    samples = run.samples
    samples["members"] = {"other": copy.deepcopy({name: samples[name] for name in ("gpus", "host_cpu", "cores")})}
    rates = {"tcp": tcp_gbit_s, "rdma": rdma_gbit_s}
    samples["link"] = {name: [t * gbit_s * 1e9 / 8 for t in samples["t"]] for name, gbit_s in rates.items()}
    run.record["provenance"] |= {"link": LINK | link, "members": {"other": dict(run.record["provenance"])}}
    return run


def split(tok_s=1000, *, computed=0, prefill_s=1, queue=None, **link):
    """Two RTX PRO 6000s decode, and an H100 reads their prompts. Every engine counts what it sees, as vLLM's do."""
    run = made_run("pro6000", tok_s, prefill={"gpu": "h100", "gpus": 1, "own_machine": True})
    decoders = run.samples["replicas"]
    reader = {name: [2 * value for value in series] for name, series in decoders[0].items()}
    reader |= {"generation_tokens": reader["requests"], "running": reader["waiting"]}
    run.samples["prefill"] = [reader | {"request_s": [prefill_s * count for count in reader["requests"]]}]
    for decoder in decoders:
        decoder["computed_tokens"] = [computed * count for count in decoder["prompt_tokens"]]
        decoder["external_hits"] = [(1 - computed) * count for count in decoder["prompt_tokens"]]
        decoder["request_s"] = [3 * count for count in decoder["requests"]]
    for engine in run.samples[queue] if queue else ():
        engine["waiting"] = decoders[0]["running"]
    return in_team(run, **link)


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


@pytest.fixture
def folder(results):
    """At these prices, the pair costs $4 an hour, the two RTX cards $2, and the team $8."""
    team = made_run("h100", 2000, gpus=4, layout={"tp": 2, "pp": 2, "replicas": 1, "nodes": 2})
    team.samples["replicas"] = made_run("h100", 2000, gpus=1).samples["replicas"]
    for run in (split(3000), made_run("pro6000", 1000), in_team(team)):
        run.write(results)
    return results


PAIR = "2 × RTX PRO 6000 + 1 × H100 for prefill"


def table(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines()))


def test_every_gpu_is_paid_for_in_each_file(folder, tmp_path):
    report([folder], tmp_path, demand="60", headroom="0")
    found = {
        (row["gpus"], row["nodes"], row["prefill_gpu"]): row["usd_per_hour"] for row in table(tmp_path / "summary.csv")
    }
    assert found == {("2", "1", ""): "2", ("2", "1", "h100"): "4", ("4", "2", ""): "8"}
    assert sorted(row["usd_per_hour"] for row in table(tmp_path / "runs.csv")) == ["2", "4", "8"]
    assert [float(row["usd_per_month"]) / 730 for row in table(tmp_path / "sizing.csv")] == [2 * 4, 6 * 2, 3 * 8]
    text = (tmp_path / "report.md").read_text()
    assert f"On {PAIR}, decoding was the bottleneck" in text.replace("\\", "")

    book = openpyxl.load_workbook(tmp_path / "report.xlsx")
    next(row for row in book["Prices"] if row[0].value == "h100")[1].value = 5
    book.save(tmp_path / "edited.xlsx")
    convert = ["soffice", f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--convert-to", "xlsx"]
    subprocess.run([*convert, "--outdir", tmp_path / "out", tmp_path / "edited.xlsx"], check=True, capture_output=True)
    sheet = openpyxl.load_workbook(tmp_path / "out/edited.xlsx", data_only=True)["Sizing"]
    assert [line[2] for line in sheet.values if line[0] == PAIR] == [2 * 7 * 730]


def test_the_page_follows_the_price_of_either_side(folder, tmp_path):
    report([folder], tmp_path, demand="60")
    loaded = load([folder])
    with chromium() as browser, tab(browser) as page:
        show(page, tmp_path / "report.html")
        for usd, winner in (("2", PAIR), ("5", "2 × RTX PRO 6000"), ("0.5", PAIR)):
            page.fill("[data-offer='h100']", usd)
            prices = resolve(loaded.runs, [folder], None, [f"h100={usd}"])
            content = compose(loaded, prices, False, None, needs=Needs.parse(demand="60"))
            (sizing,), (contest,) = content.sizings, content.questions
            assert texts(page, ".cheapest b") == [winner]
            assert texts(page, ".cheapest p") == [contest.cheapest(content.prices).detail]
            assert texts(page, "#advice .assumptions p") == [advice.advise(sizing).assumptions]
            assert rows(page, "#sizing") == advice.table(sizing).rows
            ties = sorted(text for text in texts(page, ".ranking .tie") if "$" in text)
            assert [float(text[1:]) for text in ties] == pytest.approx(
                sorted(contest.tie_prices(content.prices).values()), rel=1e-3
            )
        page.fill("[data-offer='h100']", "")
        assert f"Not ranked, with no price: 4 × H100 (2 machines) and {PAIR}." in texts(page, ".cheapest p")[0]
