"""Several ways to pay for one GPU type, from the inventory and price lists to the report. The runs are made up."""

import os

import pytest

from rentbench.commands import plan as plan_command
from rentbench.commands.import_results import import_results
from rentbench.plugins.plugin_utils.config import catalogue, price_edits
from rentbench.plugins.plugin_utils.config.offers import terms_of
from rentbench.plugins.plugin_utils.config.price_list import read_price_list
from rentbench.plugins.plugin_utils.errors import InputError
from rentbench.plugins.plugin_utils.scheduling.host_plan import HostPlan
from rentbench.plugins.plugin_utils.scheduling.sweep_state import SweepState
from rentbench.report.sheets.rows import summary_row
from rentbench.report.wording import decision
from support import hardware, probes
from support.records import made_run, store_runs, with_prefill
from support.reports import content_in, runs_in, said, summary_of

OWNED = {"purchase_usd": 26298, "years": 3, "utilization": 0.5, "watts": 700, "usd_per_kwh": 0.2}  # $1.14 an hour
INSTANCES = """\
InstanceType,AcceleratorName,AcceleratorCount,vCPUs,Price,Region,GpuInfo,SpotPrice
cpu_4x,,,4,0.2,east,,0.1
one,H100,1.0,26,3.29,east,"{'Gpus': [{'Name': 'H100', 'Count': 1}]}",
two,H100-SXM,2.0,52,6.4,east,,0.0
two,H100-SXM,2.0,52,6.0,west,,2.4
part,A10,0.125,4,0.1,east,,
big,B200,8.0,208,40,east,,
"""


def summary(content, *columns):
    rows = {cell.label: summary_row(cell, content.prices) for cell in content.cells}
    return {label: tuple(row[column] for column in columns) for label, row in rows.items()}


@pytest.fixture
def host(project):
    def plan(name, study=None, **variables):
        written = {"models": ["Qwen/Qwen2.5-7B-Instruct"], "concurrency": 10, "gpus": 2} | (study or {})
        variables |= {"study": str(project.write("study.yml", written)), "results": str(project.results)}
        given = {f"rentbench_{key}": value for key, value in variables.items()} | {"group_names": ["h100"]}
        return HostPlan.of(name, given, lambda model, revision: catalogue.model_shape(model))

    return plan


def measure(plan, tok_s):
    plan.begin(os.getpid())
    plan.publish()
    plan = plan.probed(probes.sound(hardware.HGX_H100))
    plan.publish()
    for job in (job for cell in plan.remaining() for job in cell.jobs):
        store_runs(plan.results.folder, job.setup, job.schedule, tok_s)


def test_hosts_of_two_offers_are_measured_and_ranked_apart_and_a_third_borrows_the_slower(project, host):
    study = {"prices": {"H100": {"Acme": 3, "spot": "$1", "ours": OWNED}}}
    plans = host("a", study, offer="ACME"), host("b", study, offer="other", price=2)
    assert [group.hosts for group in plan_command.groups(plans)] == [["a"], ["b"]]
    measure(plans[0], 2000)
    measure(plans[1], 1000)
    content = content_in(project.results)
    assert sorted(summary(content, "offer", "output_tok_s", "usd_per_hour", "borrowed", "owned").values()) == [
        ("acme", 2000, 6, False, False),
        ("other", 1000, 4, False, False),
        ("ours", 1000, pytest.approx(2.28), True, True),
        ("spot", 1000, 2, True, False),
    ]
    (ranking,) = content.questions
    assert "(spot, borrowed runs), interruptible, for" in said(content, "title")
    assert "H100 (spot) was not measured" in said(content, "trust")
    assert decision.fastest(ranking).startswith("Fastest: 2 × H100 80GB HBM3 (acme),")
    assert content_in(project.results, prices=["h100@acme=5"]).prices["h100@acme"] == 5


def test_an_offer_without_a_price_takes_its_types_and_says_so(project, host):
    measure(host("a", {"prices": {"h100": 2.5}}, offer="acme"), 1000)
    content = content_in(project.results)
    assert content.prices == {"h100@acme": 2.5}
    assert "H100 (acme) has no price of its own, so its type's $2.5 is used" in content.notes[0]


def test_a_timed_traces_own_rates_are_the_demand(project, host):
    times = [*range(0, 240, 2), *(240 + step / 4 for step in range(241))]  # the last minute is the busiest
    lines = "".join(f"{time},300,100\n" for time in times)
    trace = project.write("trace.csv", f"timestamp,input_tokens,output_tokens\n{lines}")
    measure(host("a", {"workload": {"kind": "file", "path": str(trace), "time_unit": "s"}}), 200)
    (sizing,) = content_in(project.results).sizings
    assert (sizing.demand.peak, sizing.demand.average) == (4, pytest.approx(361 / 300))
    assert (sizing.winner.kept, sizing.demand.hours) == (3, ())


@pytest.mark.parametrize("days", [1, 8])
def test_a_trace_of_a_day_or_more_has_its_own_hours_and_is_called_by_its_name(project, host, days):
    """Each hour has one burst: 6 requests by night and 30 by day. The eighth day's first hour has 12."""
    counts = [*([6] * 12 + [30] * 12) * days]
    counts[168:169] = [12] * (days == 8)
    lines = [
        f"{3600 * hour + late + n},300,100\n"
        for hour, count in enumerate(counts)
        for late in (5, 3500)
        for n in range(count)
    ]
    trace = project.write("day.csv", "".join(["timestamp,input_tokens,output_tokens\n", *lines]))
    measure(host("a", {"workload": {"kind": "file", "path": str(trace), "time_unit": "s"}}), 20)
    content = content_in(project.results)
    (sizing,) = content.sizings
    night, day = [0.1] * 12, [0.5] * 12
    assert list(sizing.demand.hours) == (night + day if days == 1 else [0.2, *((night + day) * 7)[1:]])
    assert (sizing.winner.kind, sizing.winner.hourly[11:13]) == ("scaled", [1, 4])
    assert "The demand is that of day.csv" in said(content)
    assert summary_of(content)[0]["workload"].startswith("file ")


def test_combined_folders_keep_their_own_prices_and_objectives(tmp_path):
    for name, tok_s, price, objective in (("a", 263.3, 0.05, {"p99_ttft_ms": 5000}), ("b", 351, 0.1, {})):
        made_run("cpu", tok_s, objective=objective).write(folder := tmp_path / name / "results")
        (folder / "prices.yml").write_text(f"cpu: {price}\n")
    folders = tmp_path / "a/results", tmp_path / "b/results"
    assert summary(content_in(*folders), "usd_per_mtok_output") == {
        "2 × CPU core (folder a/results)": (pytest.approx(0.1055, abs=5e-5),),
        "2 × CPU core (folder b/results)": (pytest.approx(0.1583, abs=5e-5),),
    }
    for flags in ([], ["cpu=0.07"]):
        assert content_in(*folders, prices=flags).questions[-1].objective == {"p99_ttft_ms": 5000}
    assert list(summary(content_in(*folders, prices=["cpu=0.07"]), "usd_per_hour").values()) == [(0.14,)]


def test_an_owned_gpu_and_a_rented_one_are_both_paid_for_every_hour(results):
    made_run("h100").write(results)
    made_run("b200").write(results)
    (results / "prices.yml").write_text(f"h100: {OWNED}\nb200: 1.5\n")
    content = content_in(results)
    assert said(content).startswith("Cheapest: 2 × H100 (owned), for")
    assert "H100 is owned: $26,298 over 3 years and 700 W at $0.2 per kWh make $1.14 per GPU-hour" in content.notes[0]
    assert "utilization of 50% is not charged" in content.notes[0]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.yml", "h100: 2\nH100 @ Spot: 1\n"),
        ("p.yml", "prices:\n  h100:\n    spot: $1\n  H100: 2\n"),
        ("p.csv", "gpu,offer,price\nh100,,2\nh100,spot,1\n"),
        ("p.csv", "INSTANCETYPE,ACCELERATORNAME,ACCELERATORCOUNT,PRICE,SPOTPRICE\na,H100,8,16,8\n"),
        ("p.csv", "gpu,price,spot price\nh100,2,1\n"),
        ("p.csv", "GPU;Price per instance\n8x H100;16\n1x H100;2\n2x h100@spot;2\n"),
        ("p.csv", "instance_name,gpu_name,gpu_count,price,spot\na,H100,4,8,False\na,H100,4,4,True\n"),
    ],
)
def test_offers_in_any_form_of_list(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read_price_list(tmp_path / name) == {"h100": 2, "h100@spot": 1}


def test_an_instance_is_an_offer_only_for_machines_of_its_size(results, tmp_path):
    (listed := tmp_path / "vms.csv").write_text(INSTANCES)
    assert read_price_list(listed) == {"h100@one": 3.29, "h100@two west": 3, "h100@spot": 1.2, "b200": 5}
    made_run("h100", gpus=2).write(results)
    content = content_in(results, prices_file=listed)
    assert summary(content, "usd_per_hour") == {"2 × H100": (6,), "2 × H100 (spot, borrowed runs)": (2.4,)}
    assert any(note.endswith("has a usable run: h100@one.") for note in content.notes)


@pytest.mark.parametrize(
    ("offer", "lines", "prices"),
    [
        ("", "Acme,H100,3\n", {"h100": 3}),
        ("", "Acme,H100,3\nOther,H100,3\n", {"h100": 3}),
        ("acme", "Acme,H100,3\n", {"h100@acme": 3}),
        ("", "Acme,H100,3\nOther,H100,4\n", {"h100": 2, "h100@acme": 3, "h100@other": 4}),
        ("other", "Acme,H100,3\n", {"h100@other": 2, "h100@acme": 3}),
    ],
)
def test_a_providers_price_goes_to_its_own_runs(results, tmp_path, offer, lines, prices):
    (tmp_path / "p.csv").write_text(f"Provider,GPU,Price\n{lines}")
    made_run(offer=offer).write(results)
    assert content_in(results, prices_file=tmp_path / "p.csv").prices == prices


def test_a_listed_offer_of_the_sxm_form_does_not_borrow_the_runs_of_a_pcie_card(results, tmp_path):
    made_run(gpu_name="NVIDIA H100 PCIe").write(results)
    (listed := tmp_path / "p.yml").write_text("h100@sxm: 3\nh100pcie@spot: 1\n")
    content = content_in(results, prices_file=listed, prices=["h100@mine=1.5"])
    assert content.prices == {"h100": 2, "h100@spot": 1, "h100@mine": 1.5}
    assert any(note.endswith("another form of the GPU: h100@sxm.") for note in content.notes)


def test_the_offers_of_a_family_are_for_the_card_that_was_measured_in_it(results, tmp_path):
    made_run("a100", gpu_name="NVIDIA A100-SXM4-80GB").write(results)
    (listed := tmp_path / "p.yml").write_text("a100: 2\na100@spot: 1\n")
    assert content_in(results, prices_file=listed).prices == {"a100": 2, "a100@spot": 1}


@pytest.mark.parametrize(
    ("lines", "prices"),
    [
        ("H100,on-demand,2.99\n", {"h100": 2.99, "h100@on-demand": 2.99}),
        ("H100,a,3\nH100,b,4\n", {"h100@a": 3, "h100@b": 4}),
        ("H100,spot,1\n", {"h100": 1.91, "h100@spot": 1}),
    ],
)
def test_the_built_in_price_does_not_compete_with_listed_offers(results, tmp_path, lines, prices):
    made_run().write(results)
    (results / "prices.yml").write_text("h100: 1.91\n")
    (tmp_path / "p.csv").write_text(f"GPU,Offer,Price\n{lines}")
    assert content_in(results, prices_file=tmp_path / "p.csv").prices == prices


@pytest.mark.parametrize("count", ["GPU Qty", "GPUs per instance", "No. of GPUs", "Accelerators", "Size"])
@pytest.mark.parametrize("price", ["Price", "GPU instance price"])
def test_an_instances_price_is_never_taken_for_one_gpus(tmp_path, count, price):
    (listed := tmp_path / "p.csv").write_text(f"Instance,GPU,{count},{price}\nbig,H100,8,24\n")
    if count == "Size":
        with pytest.raises(InputError, match=r"usd_per_instance_hour|its number of GPUs"):
            read_price_list(listed)
    else:
        assert read_price_list(listed) == {"h100": 3}


def test_another_currency_is_refused(tmp_path):
    (listed := tmp_path / "p.csv").write_text("GPU,Price,Currency\nB200,5,usd\nH100,3,EUR\n")
    with pytest.raises(InputError, match="line 3: the currency is 'EUR'"):
        read_price_list(listed)


@pytest.mark.parametrize("flags", [[], ["h100=3"]])
def test_a_machine_that_is_not_sold_pays_for_the_instance_that_holds_it(results, tmp_path, flags):
    made_run(gpus=2).write(results)
    (listed := tmp_path / "p.csv").write_text("Instance,GPU,GPUs,Price\nsmall,H100,1,3\nbig,H100,8,24\nmid,H100,4,12\n")
    content = content_in(results, prices_file=listed, prices=flags, demand=5)
    assert summary(content, "usd_per_hour", "paid_gpus") == {"2 × H100 (4 paid for)": (12, 4)}
    assert "$8,760 a month" in said(content, "title")
    assert "4 GPUs are paid for where 2 would do" in said(content)


def test_larger_instances_borrow_runs_where_nothing_else_prices_them(results, tmp_path):
    made_run(gpus=2).write(results)
    (results / "prices.yml").write_text("h100: 1.91\n")
    (listed := tmp_path / "p.csv").write_text("Instance,GPU,GPUs,Price\nsmall,H100,1,4\nbig,H100,8,24\n")
    assert summary(content_in(results, prices_file=listed), "usd_per_hour") == {
        "2 × H100": (None,),
        "2 × H100 (big, borrowed runs, 8 paid for)": (24,),
    }


def test_an_instance_that_is_too_large_has_its_spot_and_reserved_prices_too(results, tmp_path):
    made_run(gpus=1).write(results)
    (listed := tmp_path / "p.csv").write_text(
        "Instance,GPU,GPUs,Price,Spot price,Reserved price\nbig,H100,8,24,10,16\n"
    )
    assert sorted(summary(content_in(results, prices_file=listed), "usd_per_hour").values()) == [(10,), (16,), (24,)]


@pytest.mark.parametrize("offer", ["lambda-8x", "runpod-8x-eu-ro-1"])
def test_a_rented_instance_is_paid_for_whole_and_its_price_has_a_source(results, offer):
    for gpus, tok_s in ((1, 1000), (8, 7600)):
        made_run(tok_s=tok_s, gpus=gpus, concurrency=10 * gpus, offer=offer, host="rented-h100x8").write(results)
    SweepState(results).price_in_force(f"h100@{offer}", 2.99)
    content = content_in(results, demand=7)
    assert said(content).startswith(f"Rent 1 machine of 8 × H100 ({offer}), for $17,462 a month")
    assert [usd for (usd,) in summary(content, "usd_per_hour").values()] == [pytest.approx(23.92)] * 2
    assert f"{offer[:6]}'s price of 2026-01-01 is used" in said(content)
    price_edits.add_prices(results / "prices.yml", {f"h100@{offer}": 2}, replace=True)
    assert "price of" not in said(content_in(results, demand=7))


@pytest.mark.parametrize(
    ("fields", "usd_per_hour"),
    [
        ({"gpu": "pro6000", "prefill": {"gpu": "h100", "gpus": 1, "own_machine": True}}, 3 + 16),
        ({"gpus": 3, "prefill": {"gpu": "h100", "gpus": 1, "own_machine": True}}, 2 * 16),
        ({"gpus": 3, "prefill": {"gpu": "h100", "gpus": 1}}, 16),
        ({"gpus": 4, "layout": {"tp": 2, "pp": 2, "replicas": 1, "nodes": 2}}, 2 * 16),
    ],
)
def test_each_machine_of_a_team_is_a_whole_instance(results, tmp_path, fields, usd_per_hour):
    run = made_run(**fields)
    (with_prefill(run) if "prefill" in fields else run).write(results)
    (listed := tmp_path / "p.csv").write_text("Instance,GPU,GPUs,Price\nh8,H100,8,16\np2,RTX PRO 6000,2,3\n")
    content = content_in(results, prices_file=listed, demand=1)
    assert content.sizings[0].winner.usd == pytest.approx(usd_per_hour * 730)
    assert float(runs_in(content)[0]["usd_per_hour"]) == usd_per_hour


@pytest.mark.parametrize(
    "text", ["gpu,price,reserved price\nh100,2,1\n", "gpu,price,reserved\nh100,2,no\nh100,1,TRUE\n"]
)
def test_a_list_can_mark_a_price_as_reserved(tmp_path, text):
    (tmp_path / "p.csv").write_text(text)
    assert read_price_list(tmp_path / "p.csv") == {"h100": 2, "h100@reserved": 1}


def test_an_offers_name_says_its_terms():
    named = {"reserved": ("1yr_reserved", "acme reserved"), "spot": ("spot", "gcp-preemptible")}
    named["on-demand"] = "acme", "hotspot", "non-spot", "unreserved", "folder spot", "https://spot.example/v1"
    assert {terms: {terms_of(f"h100@{name}") for name in names} for terms, names in named.items()} == {
        terms: {terms} for terms in named
    }


def test_a_built_in_price_has_its_source_and_date_until_the_user_gives_one(results, project, host, capsys):
    made_run().write(results)
    (results / "prices.yml").unlink()
    price_edits.add_prices(results / "prices.yml", {"h100": 1.91})
    source, content = "CloudRift's price of January 2026", content_in(results, demand=5)
    plan_command.show([host("a")])
    printed = " ".join(capsys.readouterr().out.split())
    for text in (said(content), (results / "prices.yml").read_text(), summary_of(content)[0]["price_source"], printed):
        assert source in text
    assert source not in said(content_in(results, demand=5, prices=["h100=1.91"]))
    made_run(offer="acme", model="a/first").write(results)
    price_edits.add_prices(results / "prices.yml", {"h100@acme": 1.91})
    assert content_in(results).prices["h100@acme"].source is None


def test_of_many_offers_the_csv_files_have_all_and_the_page_the_cheapest_on_each_terms(results):
    made_run().write(results)
    offers = [f"h100@seller-{n}: {3 - n / 100}" for n in range(40)] + ["h100@spot: 2.999", "h100: 4"]
    (results / "prices.yml").write_text("\n".join(offers))
    content = content_in(results, demand=5)
    assert content.offers == ["h100", *(f"h100@seller-{n}" for n in range(35, 40)), "h100@spot"]
    assert len(summary_of(content)) == len(content.complete_sizings[0].fleets) == 42
    assert "have 35 further offers" in content.notes[0]


def test_a_types_price_can_be_added_beside_its_offers(tmp_path):
    (tmp_path / "prices.yml").write_text("h100:\n  spot: 1 # mine\n")
    price_edits.add_prices(tmp_path / "prices.yml", {"h100": 2, "h100@spot": 1.5}, replace=True)
    assert (tmp_path / "prices.yml").read_text().endswith("# mine\n\nh100: 2\nh100@spot: 1.5\n")


@pytest.mark.parametrize(
    ("case", "name", "usd_per_hour"),
    [
        ("instance-price-list", "vms.csv", 23.6),
        ("h100-price-variants", "hgx.csv", 38.08),
        ("h100-price-variants", "sxm.csv", 23.92),
    ],
)
def test_the_lists_from_the_field(reference_data, tmp_path, case, name, usd_per_hour):
    folder = reference_data / "field" / case
    assert import_results([folder / "h100_x_8.json"], tmp_path) == 0
    assert summary(content_in(tmp_path, prices_file=folder / name), "usd_per_hour") == {"8 × H100": (usd_per_hour,)}
