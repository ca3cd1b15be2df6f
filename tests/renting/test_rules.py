"""Listings, the choice among them, the ledger, and a rented machine's own timer. All prices here are made up."""

import ast
import os

import pytest
import yaml

from rentbench.commands import release, rent, status
from rentbench.plugins.plugin_utils.errors import InputError
from rentbench.plugins.plugin_utils.files import locked
from rentbench.plugins.plugin_utils.scheduling.host_plan import HostPlan
from rentbench.renting import choice, first_boot, leases, listings, providers
from rentbench.renting.leases import Lease
from rentbench.renting.listings import Listing
from rentbench.renting.providers import PROVIDERS
from rentbench.renting.site import Site
from rentbench.renting.skypilot import SkyPilot
from rentbench.sweep import heartbeat
from support.project import ROOT

HEADING = "Region,InstanceType,AcceleratorName,AcceleratorCount,Price,SpotPrice\n"


def parsed(provider, *rows):
    return listings.parse(PROVIDERS[provider], HEADING + "\n".join(rows))


@pytest.fixture
def lease(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)
    leases.enter(one := Lease.new("lambda", ["us-east-1"], "rented-h100x8", tmp_path / "deleted", 24.0))
    return one


@pytest.mark.parametrize(
    ("provider", "instance", "name", "gpu"),
    [
        ("lambda", "gpu_1x_h100_sxm5", "H100", "h100"),
        ("lambda", "gpu_1x_h100_pcie", "H100", "h100pcie"),
        ("lambda", "gpu_1x_a100_sxm4", "A100", "a10040gb"),
        ("lambda", "gpu_1x_a100", "A100", "a10040gbpcie"),
        ("lambda", "gpu_8x_a100_80gb_sxm4", "A100-80GB", "a10080gb"),
        ("runpod", "1x_H100_SECURE", "H100", "h100pcie"),
        ("runpod", "1x_H100-SXM_SECURE", "H100-SXM", "h100"),
        ("runpod", "1x_H200-SXM_SECURE", "H200-SXM", "h200"),
        ("runpod", "1x_A100-80GB_SECURE", "A100-80GB", "a10080gbpcie"),
        ("runpod", "1x_RTXPRO6000_SECURE", "RTXPRO6000", "pro6000"),
        ("nebius", "gpu-h100-sxm_1gpu-16vcpu-200gb", "H100", "h100"),
        ("nebius", "gpu-rtx6000_1gpu-24vcpu-218gb", "RTX6000", "pro6000"),
    ],
)
def test_a_providers_name_becomes_the_product_that_it_means_there(provider, instance, name, gpu):
    assert [one.gpu for one in parsed(provider, f"r,{instance},{name},1.0,2.0,")] == [gpu]


def test_each_price_is_an_offer_and_what_cannot_be_measured_is_left_out():
    found = parsed(
        "nebius",
        *("us,big,H200,8.0,32.0,", "fi,big,H200,8.0,28.0,9", "fr,big,H200,8.0,28.0,"),
        *("fi,cpu,,,1.0,", "fi,half,L4,0.5,1.0,", "fi,unsold,L4,1,,1", "fi,amd,MI300X,8,9,", "fi,old,K80,1,1,"),
    )
    assert [(one.offer, one.usd_per_gpu_hour, one.regions) for one in found] == [
        ("nebius-8x", 3.5, ("fi", "fr")),
        ("nebius-8x-us", 4, ("us",)),
    ]
    with pytest.raises(ValueError, match="not a list of machines"):
        listings.parse(PROVIDERS["nebius"], "<html>Log in to this network</html>")


def test_the_cheapest_goes_first_within_the_cap_and_a_resumed_sweep_keeps_its_offer():
    listed = parsed("lambda", "r,a,H100,8,24,", "r,b,H100,1,2,") + parsed("nebius", "r,c,H100,8,20,")
    (wish,) = choice.wishes(["NVIDIA H100:8"])
    found = choice.candidates(wish, listed, None)
    assert [one.offer for one in found] == ["nebius-8x", "lambda-8x"]
    assert choice.candidates(wish, listed, 2.5) == found[:1]
    assert choice.resumed(found, {"lambda-8x"}) == found[1:]
    assert choice.resumed(found, {"", "acme"}) == found
    with pytest.raises(InputError, match="Choose from h100:1, h100:8"):
        choice.candidates(choice.wishes(["h100:3"])[0], listed, None)


@pytest.mark.parametrize("flag", ["h100", "h100:0", "h100:eight", ":8", "h100:8:1", "h1000:8", "cpu:2", "mi300x:8"])
def test_a_bad_rent_flag_is_refused(flag):
    with pytest.raises(InputError, match=r"as in h100:8|Choose from"):
        choice.wishes([flag])


def test_an_unknown_provider_is_refused():
    with pytest.raises(InputError, match="rents from aws, lambda, nebius, runpod, and not from 'gcp'"):
        providers.named("gcp")


def test_aws_is_used_only_when_it_is_named_and_then_only_in_the_regions_that_are_given(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_PROFILE", "production")
    with pytest.raises(InputError, match="For AWS, add --provider aws"):
        providers.to_rent_from(None, needs_key=True)
    (aws,) = providers.to_rent_from("AWS/us-west-2, eu-west-1", needs_key=True)
    rows = [
        "Region,InstanceType,AcceleratorName,AcceleratorCount,Price,vCPUs",
        *("us-east-1,g6.xlarge,L4,1,0.8,4", "us-east-1,g6.2xlarge,L4,1,1,8", "us-east-1,g6.4xlarge,L4,1,1.3,16"),
        *("us-west-2,g6.2xlarge,L4,1,1,8", "eu-west-1,g6.2xlarge,L4,1,1.2,8", "us-west-2,p4d.24xlarge,A100,8,22,96"),
    ]
    assert [(one.gpu, one.offer, one.instance, one.regions) for one in listings.parse(aws, "\n".join(rows))] == [
        ("a10040gb", "aws-8x", "p4d.24xlarge", ("us-west-2",)),
        ("l4", "aws-1x", "g6.2xlarge", ("us-west-2",)),
        ("l4", "aws-1x-eu-west-1", "g6.2xlarge", ("eu-west-1",)),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "api_key = {}\n",
        "api_key={}",
        '# mine\r\n  API_KEY :  "{}"  # new\r\n',
        "{}\n",
        "apikey = '{}'\napiurl = 'https://example.org'\n",
        '[old]\napi_key = "other"\n[default]\napi_key = "{}"\n[test]\napi_key = "third"\n',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_key_is_read_however_its_file_was_typed_and_saved(text, encoding, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    (tmp_path / ".lambda_cloud").mkdir()
    (tmp_path / ".lambda_cloud/lambda_keys").write_text(text.format("secret_a-1_0123456789.xyz"), encoding)
    (sky := SkyPilot(PROVIDERS["lambda"])).furnish()
    assert (sky.home / ".lambda_cloud/lambda_keys").read_text() == "api_key = secret_a-1_0123456789.xyz\n"


@pytest.mark.parametrize(("text", "message"), [("api_key =\n", "no key"), ("api_key=a\napi_key=b", "several keys")])
def test_a_file_without_one_key_is_refused(text, message):
    with pytest.raises(InputError, match=f"lambda_keys has {message}. Please put the line"):
        PROVIDERS["lambda"].key_in(text)


def test_a_failed_offer_gets_a_second_machine_in_another_region_and_then_the_next_gets_one():
    cheap, dear = (Listing("h100", 8, name, "lambda", name, 1, ("a", "b")) for name in ("cheap", "dear"))
    assert choice.next_listing([cheap, dear], []) == cheap
    second = choice.next_listing([cheap, dear], [(dear, "a")])
    assert (second.offer, second.regions) == ("dear", ("b", "a"))
    assert choice.next_listing([cheap, dear], [(cheap, "a")] * 2) == dear
    assert choice.next_listing([cheap, dear], [(cheap, "a"), (cheap, "b"), (dear, "a")]) is None


def test_the_disk_holds_the_two_largest_models(tmp_path):
    variables = {"rentbench_study": "datacenter", "rentbench_results": str(tmp_path), "group_names": ["b200"]}
    cells = HostPlan.of("box", variables).cells
    sizes = sorted({cell.job.download.size_gb for cell in cells if cell.fits})
    disk_gb = rent.disk_gb(cells)
    assert len(sizes) > 2
    assert 100 < disk_gb - sum(sizes[-2:]) < 120


def test_a_heartbeat_gives_no_more_time_than_the_budget_and_its_grace():
    assert [heartbeat.allowance_s(1800, left) for left in (7200, 60, -heartbeat.GRACE_S)] == [1800, 660, 0]


def test_only_a_machine_at_lambda_gets_the_accounts_key_and_only_for_root():
    texts = {name: first_boot.text(one, "name", "THE-KEY", "ssh-ed25519 AAAA", 60) for name, one in PROVIDERS.items()}
    assert [name for name, text in texts.items() if "THE-KEY" in text] == ["lambda"]
    files = yaml.safe_load(texts["lambda"])["write_files"]
    assert [one["permissions"] for one in files if "THE-KEY" in one["content"]] == ["0600"]


def test_status_names_an_open_lease_even_without_its_results(lease, capsys):
    status.status(None, as_json=False)
    assert f"rented-h100x8 ({lease.name} at lambda), for {lease.results}: $24.00 an hour" in capsys.readouterr().out
    with locked(lease.lock):
        assert leases.reminders() == []
        assert release.release(None) == 1
    assert f"kill {os.getpid()}" in capsys.readouterr().out


def test_release_names_what_it_leaves_open(lease, tmp_path, capsys):
    assert release.release(tmp_path) == 0
    assert lease.name in capsys.readouterr().out
    with pytest.raises(InputError, match="no folder"):
        release.release(tmp_path / "misspelt")
    (lease.folder / leases.FILE).write_text("{")
    assert release.release(None) == 1
    assert f"end any machine whose name starts with {lease.name}" in capsys.readouterr().out


def test_only_the_bridge_imports_skypilot():
    def names(path):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                dotted = [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]
                yield from (part for name in dotted for part in name.split("."))

    paths = [*(ROOT / "runner").rglob("*.py"), *(ROOT / "plugins").rglob("*.py")]
    assert {path.parent.name for path in paths if "sky" in set(names(path))} == {"bridge"}


def test_a_teams_machines_are_rented_where_all_are_listed_and_then_where_the_first_came_up():
    def listed(gpu, provider, *regions):
        return Listing(gpu, 8, f"{provider}-8x", provider, "instance", 1, regions)

    h100 = [listed("h100", "runpod", "x"), listed("h100", "nebius", "n"), listed("h100", "lambda", "a", "b", "c")]
    site = Site.for_all({"h100:8": h100, "b200:8": [listed("b200", "lambda", "b", "c"), listed("b200", "runpod", "x")]})
    assert [(one.provider, one.regions) for one in site.narrowed(h100)] == [("lambda", ("b", "c"))]
    assert (site.settle("lambda", "c"), site.settle("lambda", "b"), site.narrowed(h100)[0].regions) == (
        True,
        False,
        ("c",),
    )
    with pytest.raises(InputError, match="needs h100:8 and rtx5090:8 in a team, and no region of lambda or nebius"):
        Site.for_all({"h100:8": h100, "rtx5090:8": [listed("rtx5090", "runpod", "x")]})
