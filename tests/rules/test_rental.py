"""A rented machine's endings that are slow to bring about for real, with SkyPilot and the playbooks made up."""

import itertools
import os
import time
from types import SimpleNamespace

import pytest

from rentbench.control.inventory import Host, Overrides
from rentbench.control.login import Login
from rentbench.control.playbooks import Playbooks, PlayResult
from rentbench.renting import first_boot, leases, rented_hosts
from rentbench.renting.bridge.messages import Machine, Reply
from rentbench.renting.choice import Wish
from rentbench.renting.listings import Listing
from rentbench.renting.rental import Rental
from rentbench.renting.site import Site
from rentbench.renting.skypilot import SkyPilot
from rentbench.sweep import last_copy, rented_worker
from rentbench.sweep.handle import HostHandle
from rentbench.sweep.invocation import Invocation
from rentbench.sweep.ledger import Ledger
from rentbench.sweep.meter import Meter
from rentbench.sweep.rented_worker import RentedWorker
from rentbench.sweep.screen import Screen
from rentbench.sweep.spending import Spending

LISTINGS = [
    Listing("h100", 8, "nebius-8x", "nebius", "a", 16.0, ("r",)),
    Listing("h100", 8, "lambda-8x", "lambda", "b", 24.0, ("r",)),
]

SOLD_OUT = Reply("unavailable", ["r: sold out"])


@pytest.fixture(autouse=True)
def lease_file(project, monkeypatch):
    """It stands for a running timer."""
    monkeypatch.setattr(first_boot, "LEASE", project.write("lease", ""))
    return first_boot.LEASE


@pytest.fixture
def rent(sweep, project, monkeypatch):
    """Nebius is sold out. The machine's shell is this computer's, in the project's folder."""
    monkeypatch.setenv("XDG_STATE_HOME", str(project.folder / "state"))
    monkeypatch.setenv("HOME", str(project.folder))
    plan = sweep({"models": ["Qwen/Qwen2.5-7B-Instruct"], "on_finish": f"touch {project.folder}/finished"})
    variables = {"rentbench_study": str(plan.study_path), "rentbench_results": str(project.results)}
    host, seen = Host("box", (), variables, {}, Login(local=True)), SimpleNamespace(released=[], extra={})

    def launch(sky, lease, order, must_end):
        if lease.provider == "nebius":
            return SOLD_OUT
        return Reply(machine=Machine("up", region="r", usd_per_hour=next(seen.prices, None)))

    def run(provisioning, *, confirms=True, least_s=0, prices=()):
        seen.prices = iter(prices)

        def release(sky, lease, patience_s, was_launching):
            seen.released.append(lease.provider)
            if lease.provider == "lambda" and not confirms:
                return Reply("unconfirmed", ["it still lists the machine"])
            return Reply()

        def play(playbooks, name, extra, *listeners):
            seen.extra = extra
            return provisioning()

        monkeypatch.setattr(SkyPilot, "launch", launch)
        monkeypatch.setattr(SkyPilot, "release", release)
        monkeypatch.setattr(Playbooks, "run", play)
        monkeypatch.setattr(rented_hosts, "load", lambda _, of, *__: {"box": rented_hosts.on_terms(host, of["box"])})
        meter, invocation = Meter("box", 16.0), Invocation(plan.state.acquire(os.getpid()), 50)
        invocation.handles["box"] = HostHandle(
            host, plan, Playbooks(()), meter, Screen([meter]), invocation.interrupted
        )
        rental = Rental(Wish("box", "h100", 8), host, LISTINGS, Overrides(), least_s=least_s)
        seen.worker = RentedWorker(plan, invocation.handles["box"], invocation, rental=rental)
        seen.worker.work()
        return seen

    return run


@pytest.mark.parametrize(
    ("provisioning", "message"),
    [
        (lambda: PlayResult({"box": "pip failed"}), "pip failed"),
        (lambda: PlayResult(cancelled=True), "The budget ran out"),
        (lambda: 1 / 0, "ZeroDivisionError"),
    ],
)
def test_the_next_offer_is_rented_and_released_whatever_goes_wrong(rent, project, capsys, provisioning, message):
    seen = rent(provisioning)
    assert message in capsys.readouterr().out
    assert (seen.released, leases.read()) == (["nebius", "lambda"], ([], []))
    assert (seen.worker.failed, seen.worker.handle.meter.billing) == (True, False)
    assert (seen.extra["rentbench_offer"], seen.extra.get("driver_reboot")) == ("lambda-8x", None)
    assert (project.results / "prices.yml").read_text().count("h100@") == 1
    assert "h100@lambda-8x: 3" in (project.results / "prices.yml").read_text()
    assert not (project.folder / "finished").exists()


@pytest.mark.parametrize(
    "failure",
    [
        PlayResult({"box": "No route to host"}, {"box"}),
        PlayResult({"box": "gpu-busy"}, failed_roles={"box": "doctor"}),
        PlayResult({"box": "a GPU has fallen off the bus"}, failed_roles={"box": "driver"}),
    ],
)
@pytest.mark.parametrize(("least_s", "machines"), [(0, 2), (3 * 3600, 1)])
def test_a_bad_machine_is_exchanged_if_the_budget_allows_a_run(rent, capsys, failure, least_s, machines):
    seen = rent(lambda: failure, least_s=least_s)
    assert ("The machine is exchanged" in capsys.readouterr().out) == (machines > 1)
    assert (seen.released.count("lambda"), leases.read(), seen.worker.failed) == (machines, ([], []), True)


def test_a_full_disk_holds_no_machine_that_has_made_no_run(rent, monkeypatch, capsys):
    monkeypatch.setattr(last_copy, "full_disk", lambda results: results)
    seen = rent(lambda: PlayResult({"box": "gpu-busy"}, failed_roles={"box": "doctor"}))
    assert ("gpu-busy" in capsys.readouterr().out, seen.released) == (True, ["nebius", "lambda"])


def test_an_offers_first_machine_sets_the_reports_price_and_the_budget_counts_each_ones_own(rent, project, capsys):
    seen = rent(lambda: PlayResult({"box": "No route to host"}, {"box"}), prices=[26.4, 28])
    assert "charges $28.00 an hour, which the budget counts. The report keeps $26.40" in capsys.readouterr().out
    assert "h100@lambda-8x: 3.3" in (project.results / "prices.yml").read_text()
    assert seen.extra["rentbench_offer"] == "lambda-8x"


def test_a_full_disk_holds_the_machine_no_longer_than_the_budget(rent, monkeypatch, capsys):
    hours = itertools.count()

    def full_disk(results):
        now = start + 3600 * next(hours)
        monkeypatch.setattr(time, "time", lambda: now)
        return results

    start = time.time()
    monkeypatch.setattr(last_copy, "full_disk", full_disk)
    monkeypatch.setattr(RentedWorker, "_provision", lambda worker: None)
    monkeypatch.setattr(rented_worker, "POLL_S", 0)
    seen = rent(lambda: PlayResult({"box": "No space left on device"}))
    assert "is full, so finished runs cannot be saved. Free some room" in capsys.readouterr().out
    assert seen.released == ["nebius", "lambda"]
    assert 50 < seen.worker.handle.meter.usd < 50 + 4 * 24  # each look at the disk takes an hour here


def test_each_machine_is_counted_at_its_own_price_and_a_sold_out_offer_at_none(monkeypatch):
    def wait_an_hour():
        monkeypatch.setattr(time, "time", lambda before=time.time: before() + 3600)

    meter = Meter("box", 16.0, first_step="rent")
    for listed, charged in ((16, None), (20, 21), (24, 24)):
        meter.change_price(listed)
        wait_an_hour()
        meter.usd_per_hour = charged
    meter.enter("measure")
    wait_an_hour()
    assert meter.costs() == pytest.approx({"rent": 45, "measure": 24}, abs=0.01)


def test_a_release_that_is_not_confirmed_stays_in_the_ledger_and_the_machine_is_told_to_end(
    rent, project, lease_file, capsys
):
    seen = rent(lambda: PlayResult({"box": "it broke"}), confirms=False)
    assert "may still be billing: it still lists the machine. Run `rentbench release`" in capsys.readouterr().out
    assert seen.released == ["nebius", "lambda", "lambda"]
    assert seen.worker.handle.meter.billing
    assert "box (rentbench-" in leases.reminders()[1]
    assert lease_file.stat().st_mtime <= time.time()

    accounts = Spending(project.results, seen.worker.invocation, [seen.worker], Ledger())
    assert accounts.save().hosts["box"].billing
    leases.close(seen.worker.rental.lease)  # as `rentbench release` does while the sweep goes on
    assert accounts.closing() == []


def test_a_team_goes_to_the_provider_that_has_its_first_machine(project, monkeypatch):
    """Nebius is sold out, and the second machine is still starting when the first is provisioned."""
    monkeypatch.setenv("XDG_STATE_HOME", str(project.folder / "state"))
    study = project.write("study.yml", {"models": ["Qwen/Qwen2.5-7B-Instruct"], "nodes": 2})
    variables = {"rentbench_study": str(study), "rentbench_results": str(project.results)}
    site, invocation = Site.for_all({"h100:8": LISTINGS}), Invocation("sweep", 50)
    hosts = [rented_hosts.on_terms(Host(name, (), variables, {}, Login(local=True)), LISTINGS[0]) for name in "ab"]
    rentals = [Rental(Wish(one.name, "h100", 8), one.among(hosts), LISTINGS, Overrides(), site=site) for one in hosts]
    for rental in rentals:
        meter, plan = Meter(rental.host.name, 16.0), rental.host.sweep()
        invocation.handles[meter.host] = HostHandle(
            rental.host, plan, Playbooks(()), meter, Screen([]), invocation.interrupted
        )
        invocation.expected[meter.host] = rental.expected
        plan.state.acquire(os.getpid())
        plan.enlist()
    regions, released = iter(["elsewhere", "r"]), []

    def launch(sky, lease, order, must_end):
        return SOLD_OUT if lease.provider == "nebius" else Reply(machine=Machine("up", region=next(regions)))

    monkeypatch.setenv("HOME", str(project.folder))
    monkeypatch.setattr(SkyPilot, "launch", launch)
    monkeypatch.setattr(SkyPilot, "release", lambda sky, lease, *_, **__: released.append(lease.provider) or Reply())
    monkeypatch.setattr(Playbooks, "run", lambda *_: PlayResult({"a": "provisioning was reached"}))
    monkeypatch.setattr(rented_hosts, "load", lambda _, of, *__: {"a": rented_hosts.on_terms(hosts[0], of["a"])})
    first = RentedWorker(rentals[0].host.sweep(), invocation.handles["a"], invocation, rental=rentals[0])
    first.work()
    assert [(cell.fits, cell.job.machine.offer) for cell in first.plan.cells] == [(True, "lambda-8x")]
    assert released == [
        "nebius",
        "lambda",
        "lambda",
    ]  # the first at Lambda came up in a region that the team cannot use
