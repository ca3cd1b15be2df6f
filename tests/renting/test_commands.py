"""What the commands say before anything is rented. They run on an island, and none of them needs SkyPilot."""

import json
import shutil
from pathlib import Path

import pytest

from rentbench.plugins.plugin_utils.config.price_csv import csv_entries
from support.clouds import catalogue

pytestmark = pytest.mark.slow

RUN = ("run", "study.yml", "--budget", "50")


@pytest.fixture(autouse=True)
def _nothing_is_rented_or_installed(project, cloud):
    yield
    assert [request for request in cloud.requests if "/catalogs/" not in request] == []
    assert not Path(project.env["XDG_CACHE_HOME"], "rentbench").exists()


def test_offers_need_no_account_and_are_saved_as_a_price_list(project, cloud, home):
    shutil.rmtree(home / ".lambda_cloud")
    output = project.rentbench("offers", "H100", "RTX 5090", "--out", "prices.csv")
    rows = [line.split() for line in output.splitlines() if "lambda-" in line]
    assert rows == [["h100:8", "lambda-8x", "$3.00", "$24.00", "2"], ["rtx5090:4", "lambda-4x", "$0.80", "$3.20", "2"]]
    assert "aws-4x" in output, "it comes from the mirror"
    saved = csv_entries((project.folder / "prices.csv").read_text())
    assert [(one.offer, one.quote, one.quote.sizes) for one in saved] == [
        ("h100@lambda-8x", 3, {8}),
        ("rtx5090@runpod-4x", 0.75, {4}),
        ("rtx5090@lambda-4x", 0.8, {4}),
        ("rtx5090@nebius-4x", 0.9, {4}),
        ("rtx5090@aws-4x", 1.5, {4}),
    ]
    (listed,) = json.loads(project.rentbench("offers", "h200", "--provider", "Lambda", "--json"))["offers"]
    assert (listed["instance"], listed["usd_per_gpu_hour"]) == ("gpu_8x_h200", 4)
    cloud.sites |= dict.fromkeys(catalogue.SITES, lambda request: (429, ""))
    assert "Check that this computer reaches" in project.rentbench("offers", "--provider", "nebius", status=2)


def test_a_plan_prices_rented_machines_beside_an_inventorys_and_needs_no_account(project, home):
    shutil.rmtree(home / ".lambda_cloud")
    project.inventory("b200", ("mine", {}))
    flags = ("--rent", "h100:8", "--provider", "lambda", "-i", "hosts.yml", "--price", "b200=5", "--json")
    cells = json.loads(project.rentbench("plan", "study.yml", *flags))["cells"]
    assert [(cell["hosts"], cell["offer"], cell["usd_per_gpu_hour"]) for cell in cells] == [
        (["mine"], "", 5),
        (["rented-h100x8"], "lambda-8x", 3),
    ]


def test_a_models_folder_is_not_on_a_rented_machine(project):
    project.study("/models/mine")
    assert "does not have the folder /models/mine" in project.rentbench(*RUN, "--rent", "h100:8", "--yes", status=2)


def test_the_cost_is_shown_and_only_a_yes_rents(project):
    output = project.rentbench(*RUN, "--rent", "h100:8", "--rent", "h100:8", "--rent", "rtx4090:4", status=2)
    assert "rented-h100x8-2 is not rented, since no cell is left for it." in output
    assert "To rent h100:8, with 116 GB of disk: lambda-8x at $24.00 an hour." in output
    assert "That is $26.00 an hour at list prices, within a budget of $50.00.\nAt lambda, a machine can end" in output
    assert "add --yes" in output
    project.wrapper += ["sh", "-c", 'echo no | "$@"', "sh"]
    assert "Rent? [y/N] Nothing is rented." in project.rentbench(*RUN, "--rent", "h100:8", status=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("run", "study.yml", "--rent", "h100:8"), "--rent needs --budget"),
        (("run", "--budget", "50", "--rent", "h100:8"), "--rent needs a study"),
        ((*RUN, "--rent", "h100:8", "--provider", "vast"), "any GPU at any price"),
        ((*RUN, "--rent", "h100:8", "--provider", "runpod"), "No provider's key was found, so nothing is rented."),
        ((*RUN, "--rent", "h100:8", "--max-price", "2.5"), "$3.00 per GPU-hour, at lambda, which is above --max-price"),
        ((*RUN, "--rent", "h100:8", "--yes", "--set", "gpus=16"), "No cell of the study can run"),
        (("run", "study.yml", "--budget", "0.5", "--rent", "h100:8", "--yes"), "would run out before"),
        ((*RUN, "-i", "hosts.yml", "--max-price", "3"), "--max-price applies only to rented machines"),
    ],
)
def test_a_refusal_names_its_cause(project, arguments, message):
    assert message in project.rentbench(*arguments, status=2)


def test_an_image_is_planned_only_where_a_machine_is_rented(project, home):
    shutil.rmtree(home / ".lambda_cloud")
    project.study(image="acme/engine:1")
    plan = ("plan", "study.yml", "--rent", "rtx5090:4")
    assert "with 131 GB of disk: lambda-4x" in project.rentbench(*plan)  # RunPod is cheaper
    assert "set engine_python" in project.rentbench(*plan, "--provider", "runpod", status=2)
